"""Every op is verified or counted, whether it was read or built."""

import pytest

from ptoas_check import Settings, check_text
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.ir import Value, ptr, scalar
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.source import Source

PADDED_STORE = """\
func.func @f(%ub: !pto.ptr<f32, ub>, %gm: !pto.ptr<f32, gm>, %n: i64, %pad: f32) {
  pto.mte_ub_gm %ub, %gm, %n nburst(%n, %n, %n) pad(%pad)
    : !pto.ptr<f32, ub>, !pto.ptr<f32, gm>, i64, i64, i64, i64, pad f32
  return
}
"""


@pytest.mark.parametrize(
    ("release", "codes", "unchecked"), [("0.60", ["syntax"], 0), ("any", [], 1)]
)
def test_a_new_clause_is_an_error_only_where_the_syntax_is_known(release, codes, unchecked):
    report = check_text(PADDED_STORE, settings=Settings(ptoas=release))
    assert [fault.code for fault in report.diagnostics] == codes
    assert len(report.unchecked) == unchecked


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (ptr("i32", "gm"), None),
        (ptr(None, "gm"), "element type"),
        (ptr("i32", "ub"), "cannot cast"),
    ],
)
def test_a_built_address_op_is_verified_or_counted(result, reason):
    builder, pointer = Builder(), Value(ptr("f32", "gm"), "x")
    with builder.function("f", [pointer]):
        view = builder.value("pto.castptr", [pointer], result)
        builder.value("pto.load", [view, builder.constant(0)], scalar(result.element))
    report = Checker(Settings()).finished_report(Source("", ""), builder.top)
    assert report.diagnostics == ()
    assert [reason in gap.reason for gap in report.unchecked] == [True] * bool(reason)
