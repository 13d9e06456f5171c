"""The static check of PTODSL outside VMI."""

import random
import re

import pytest

from ptoas_check import Settings, load_rules
from tests.frontends.kernels import brief, line_of, marked, ptodsl, static
from tests.frontends.ptodsl.physical import PHYSICAL, kernel

NEXT = Settings(ptoas="next")


@pytest.mark.parametrize("name", PHYSICAL)
def test_a_kernel_earns_what_it_is_marked_with(name):
    report = static(PHYSICAL[name])
    assert brief(report.diagnostics) == marked(PHYSICAL[name])
    assert report.diagnostics or report.unchecked == ()


def test_a_message_has_the_authors_spelling():
    (found,) = static(kernel('pto.vsts(x, floats, 0, pto.vcmp(x, x, b32, "NEQ"))')).diagnostics
    assert found.message == '`pto.vcmp` cannot take "NEQ" for `cmp_mode`'


def test_a_slice_of_an_unknown_tile_is_no_missing_argument():
    text = kernel('tile = eval("tile")\npto.vsts(pto.vlds(tile[0, 0:]), tile[1, 0:], b32)')
    assert static(text).diagnostics == ()
    (found,) = static(kernel("pto.vlds(floats)")).diagnostics
    assert found.code == "missing-argument"


def test_a_result_type_that_is_not_known_is_not_guessed():
    text = kernel('pto.vsts(pto.vexp(pto.vlds(ints, 0, eval("type")), b32), floats, 0, b32)')
    assert static(text).diagnostics == ()


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("pto.mad(floats, floats, floats, 16, 16, 16)", "cube code"),
        ("with pto.section('cube'):\n    pass", "cube code"),
        ("lane = pto.get_tid_x()", "SIMT code"),
        ("with pto.simt(32, 1, 1):\n    pass", "SIMT code"),
        ("pto.tile.add(floats, floats, floats)", "tile code"),
        ("pto.reserve_buffer('fifo', size=64)", "`pto.reserve_buffer`"),
    ],
)
def test_other_code_is_counted_with_its_reason(statement, reason):
    report = static(text := ptodsl(statement))
    ((span, given),) = report.unchecked
    assert (report.diagnostics, span.line) == ((), line_of(text, statement.split("\n")[0]))
    assert reason in given


def test_the_functions_of_later_releases_are_followed():
    body = """
pto.init_core()
pto.set_ctrl(pto.get_ctrl() & 8)
total = pto.unspecified_value(pto.vreg_type(64, pto.f32))
for row in pto.range(0, pto.min(n, 4)):
    total = pto.vmuls(x, pto.load(floats, pto.cast(row, pto.index)), b32)
wide = pto.vunpack(pto.vbitcast(k, pto.ui16), 0)
pto.vsts(pto.vadd(total, wide, b32), floats, 1024, b32)  # error: element-mismatch
"""
    report = static(text := kernel(body), NEXT)
    assert brief(report.diagnostics) == marked(text)


@pytest.mark.slow
def test_random_calls_cause_no_internal_error():
    functions = [name for name in load_rules().surfaces["ptodsl"].functions if "pto." in name]
    functions += ["pto.vrec", "pto.vands", "pto.load", "pto.store", "pto.select", "pto.simt"]
    words = (
        "x h k b16 b32 floats source n 0 -1 1.5 True None 'V' 'ALL' pto.f16 pto.mask_b8 eval('')"
    )
    arguments = [*words.split(), "(1, 2, 3)", "[(1, 2), x]", "()", "*eval('')"]
    choose = random.Random(0)

    def call(name):
        takes = str(load_rules().surfaces["ptodsl"].functions.get(name, ""))
        keywords = sorted(set(re.findall("nburst|loops|pad|dist|event_id|post_update", takes)))
        given = choose.choices(arguments, k=choose.randrange(6))
        given += [f"{key}={choose.choice(arguments[:-1])}" for key in keywords]
        return f"{name}({', '.join(given)})"

    for _ in range(4):
        report = static(kernel("\n".join(map(call, functions))))
        assert report.errors
        assert "internal-error" not in {found.code for found in report.diagnostics}
