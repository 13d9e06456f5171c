"""Faults between ops: each op is legal, and only its neighbours decide whether it lowers."""

import json
from pathlib import Path

import pytest

from ptoas_check import Settings, check_file, check_text
from ptoas_check.rules.loader import BUILT_IN, read_rules
from tests.support import diagnose
from tests.validator.kernels import Kernel


def short_reduction(source):
    k = Kernel()
    k.store(k.largest(source(k)))
    return k


def test_a_short_reduction_fails_after_a_load_and_shows_both_ends():
    k = short_reduction(lambda k: k.load(8, "f32"))
    (found,) = k.found()
    assert (found.code, found.severity, k.op_at(found.span)) == (
        "layout-conflict",
        "error",
        "vcmax",
    )
    assert [k.op_at(label.span) for label in found.related] == ["vload"]
    assert found.given == "vreg<8xf32>"
    assert "as `contiguous`, but it comes as `num_groups = 8, slots = 8`" in found.message


def test_the_same_reduction_lowers_after_a_broadcast():
    assert short_reduction(lambda k: k.repeat(8, "f32")).faults() == []


def test_the_fault_is_followed_through_the_ops_between():
    k = short_reduction(lambda k: k.op("vexp", k.op("vsqrt", k.load(8, "f32"))))
    (found,) = k.found()
    assert {k.op_at(label.span) for label in (found, *found.related)} >= {"vload", "vcmax"}


def test_it_is_a_fault_of_one_version_and_of_lowering_alone():
    k = short_reduction(lambda k: k.load(8, "f32"))
    (found,) = k.found("any")
    assert (found.severity, found.versions) == ("warning", ("0.60",))
    assert k.found("next") == k.found(stage="verifier") == ()


@pytest.mark.parametrize(("lanes", "faults"), [(128, []), (64, [("layout-lowering", "vsel")])])
def test_a_store_can_force_a_layout_that_a_select_cannot_take(lanes, faults):
    k = Kernel()
    k.store(k.op("vsel", k.mask(lanes), k.load(lanes, "f16"), k.load(lanes, "f16")))
    assert k.faults() == faults


def test_a_fault_whose_cause_is_mended_is_said_to_be_gone():
    k = short_reduction(lambda k: k.load(8, "f32"))
    (found,) = k.found("any")
    assert "this holds for PTOAS 0.60; it is gone in 0.64" in found.notes
    assert k.report("next").unchecked == ()


@pytest.mark.parametrize(("release", "unchecked"), [("0.61", 1), ("0.66", 0), ("0.78", 0)])
def test_a_later_release_is_not_warned_of_a_fault_of_the_first(release, unchecked):
    report = short_reduction(lambda k: k.load(8, "f32")).report(release)
    assert (report.diagnostics, len(report.unchecked)) == ((), unchecked)


def test_any_other_fault_is_unchecked_where_the_passes_are_not_modelled():
    k = Kernel()
    k.store(k.op("vsel", k.mask(64), k.load(64, "f16"), k.load(64, "f16")))
    (found,) = k.found("any")
    assert "this holds for PTOAS 0.60; whether it holds for next is not known" in found.notes
    report = k.report("next")
    assert (report.diagnostics, [each.span for each in report.unchecked]) == ((), [found.span])
    assert "`layout-lowering` in PTOAS 0.60" in report.unchecked[0].reason
    assert k.report("next", stage="verifier").unchecked == ()


def test_a_reduction_can_claim_the_layout_first():
    k = Kernel()
    chosen = k.op("vsel", k.mask(64), k.load(64, "f16"), k.load(64, "f16"))
    k.store(k.largest(chosen, group=4))
    k.store(chosen)
    assert k.faults() == []


@pytest.mark.parametrize(
    ("source", "result", "faults"),
    [("si16", "si32", []), ("f16", "f32", [("layout-lowering", "vcvt")])],
)
def test_only_integers_widen_in_group_slots(source, result, faults):
    k = Kernel()
    k.store(k.convert(k.load(8, source), result))
    assert k.faults() == faults


@pytest.mark.parametrize(("shared", "faults"), [(False, [("layout-lowering", "vbrc")]), (True, [])])
def test_a_grouped_broadcast_becomes_one_with_a_load_that_only_it_uses(shared, faults):
    k = Kernel()
    scales = k.load(4, "f16", k.number(32), group=4)
    k.store(k.op("vbrc", scales, gives=[(256, "f16")], group=4))
    if shared:
        k.store(scales)
    assert k.faults() == faults


def test_a_group_mask_with_a_run_time_count_serves_only_wide_lanes():
    for element, faults in (("f32", []), ("f16", [("layout-lowering", "create_group_mask")])):
        k = Kernel()
        shape = {"gives": [(128, "pred")], "num_groups": 2, "group_size": 64}
        k.store(k.load(128, element), k.op("create_group_mask", k.number(None), **shape))
        assert k.faults() == faults


def test_logic_on_masks_of_unknown_width_is_not_judged():
    k = Kernel()
    inverse = k.op("vnot", k.mask(128, 64), gives=[(128, "pred")])
    k.store(k.largest(k.load(128, "f16"), group=8, mask=inverse))
    assert k.faults() == []


def test_nothing_is_said_of_ops_that_the_compiler_drops():
    k = Kernel()
    k.largest(k.load(8, "f32"))
    assert k.faults() == []


def test_a_choice_that_unknown_code_could_change_is_not_judged():
    k = Kernel()
    k.store(k.op("vsel", k.mask(64), k.unknown_register(64, "f16"), k.load(64, "f16")))
    assert k.faults() == []
    k = Kernel()
    k.store(chosen := k.op("vsel", k.mask(64), k.load(64, "f16"), k.load(64, "f16")))
    k.leak(chosen)
    assert k.faults() == []


def test_a_fault_that_no_choice_avoids_is_reported_beside_unknown_code():
    k = Kernel()
    k.leak(k.largest(k.op("vadd", k.load(8, "f32"), k.unknown_register(8, "f32"))))
    assert k.faults() == [("layout-conflict", "vcmax")]


def test_independent_faults_are_each_reported_once():
    k = Kernel()
    for _ in range(2):
        row = k.load(8, "f32")
        k.store(k.largest(row))
        k.store(k.largest(row))
    assert k.faults() == [("layout-conflict", "vcmax")] * 2


def test_an_illegal_op_causes_no_layout_fault():
    k = short_reduction(lambda k: k.op("vexp", k.load(8, "si32")))
    assert k.faults() == [("element-type", "vexp")]


@pytest.mark.parametrize(
    ("second", "faults"), [("bf16", []), ("f32", [("granularity-conflict", "vcmp")])]
)
def test_a_mask_keeps_the_width_of_the_lanes_compared(second, faults):
    k = Kernel()
    first = k.compare(k.load(128, "f16"), k.mask(128, 128))
    values = k.load(128, second)
    k.store(values, k.compare(values, first))
    assert k.faults() == faults
    assert all(k.op_at(found.related[0].span) == "vcmp" for found in k.found())


@pytest.mark.parametrize(("lanes", "faults"), [(64, []), (128, [("layout-conflict", "vstore")])])
def test_a_mask_that_guards_lanes_of_another_width_changes_its_layout(lanes, faults):
    k = Kernel()
    stored, compared = ("f16", "f32") if lanes == 64 else ("f32", "f16")
    k.store(k.load(lanes, stored), k.compare(k.load(lanes, compared), k.mask(lanes)))
    assert k.faults() == faults


@pytest.mark.slow
def test_a_long_chain_needs_no_recursion():
    k = Kernel()
    value = k.load(8, "f32")
    for _ in range(3000):
        value = k.op("vexp", value)
    k.store(k.largest(value))
    assert len(k.found()) == 1


@pytest.mark.slow
def test_the_tables_alone_decide(tmp_path):
    rules = json.loads(read_rules(BUILT_IN))
    relayout = rules["layout"]["behaviours"]["relayout"]
    relayout["rows"].append({"when": "N <= 8", "are": ["slots = 8 <-> contiguous"]})
    (changed := tmp_path / "rules.json").write_text(json.dumps(rules))
    assert short_reduction(lambda k: k.load(8, "f32")).faults(rules=str(changed)) == []


def test_a_conflict_of_masks_in_one_function_hides_no_fault_in_the_next():
    k = Kernel()
    first = k.compare(k.load(128, "f16"), k.mask(128, 128))
    values = k.load(128, "f32")
    k.store(values, k.compare(values, first))
    text = k.text() + short_reduction(lambda k: k.load(8, "f32")).text()
    found = diagnose(text, ptoas="0.60")
    assert [each.code for each in found] == ["granularity-conflict", "layout-conflict"]


@pytest.mark.slow
def test_a_limit_holds_in_its_own_versions(tmp_path):
    rules = json.loads(read_rules(BUILT_IN))
    rules["layout"]["versions"] = None
    select = rules["layout"]["behaviours"]["select"]
    select["limits"][0]["versions"] = {"0.60": True, "next": False}
    (changed := tmp_path / "rules.json").write_text(json.dumps(rules))
    k = Kernel()
    k.store(k.op("vsel", k.mask(64), k.load(64, "f16"), k.load(64, "f16")))
    k.store(k.largest(k.load(8, "f32")))
    found = k.found("any", rules=str(changed))
    assert [(k.op_at(each.span), each.severity) for each in found] == [
        ("vsel", "warning"),
        ("vcmax", "error"),
    ]


def test_the_example_of_the_manual():
    page = (Path(__file__).parents[3] / "docs/layouts.md").read_text(encoding="utf-8")
    example = page.partition("```mlir\n")[2].partition("```")[0]
    text = f"""func.func @kernel(%src: !pto.ptr<f32, ub>, %c0: index) {{
      %all = pto.vmi.pset "PAT_ALL" : !pto.vmi.mask<8xpred>
      {example}
      pto.vmi.vstore %top, %src[%c0] : !pto.vmi.vreg<1xf32>, !pto.ptr<f32, ub>
      return
    }}"""
    (found,) = diagnose(text, ptoas="0.60")
    assert "`contiguous`, but it comes as `num_groups = 8, slots = 8`" in found.message


def test_a_signed_ramp_splits_only_in_tilelang_which_counts_in_a_signless_type():
    k = Kernel()
    k.store(k.largest(k.op("vci", k.argument("si32"), gives=[(64, "si32")]), group=4))
    assert k.faults() == [("layout-lowering", "vci")]
    source = """import tilelang.ascend.language as T
@T.prim_func
def kernel():
    with T.Kernel(1):
        out = T.alloc_shared((64,), "int32")
        with T.SimdVF():
            ramp = T.vmi.vci(T.int32(0), size=64)
            T.vmi.vstore(T.vmi.vcmax(ramp, T.vmi.create_mask(64, size=64), group=4), out[0])
"""
    report = check_text(source, path="kernel.py", settings=Settings(ptoas="0.60"))
    assert (report.diagnostics, report.unchecked) == ((), ())


@pytest.mark.parametrize(("element", "faults"), [("ui8", ["layout-conflict"]), ("ui16", [])])
def test_a_computed_mask_spreads_over_two_lanes_but_not_four(element, faults):
    k = Kernel()
    mask = k.compare(k.load(64, element), k.mask(64, 64))
    loaded = k.load(64, "f32", dist_mode="brc")
    k.store(k.op("vsel", mask, loaded, k.load(64, "f32")))
    assert [code for code, _ in k.faults()] == faults


def test_a_grouped_ramp_is_followed_in_python(tmp_path):
    path = tmp_path / "ramp.py"
    path.write_text(
        "from ptodsl import pto\n"
        "@pto.jit(target='a5')\n"
        "def kernel():\n"
        "    to = pto.castptr(pto.i64(0), pto.ptr(pto.f32, 'ub'))\n"
        "    pto.vmi.vstore(pto.vmi.vci(pto.f32(0), size=64, group=2), to, 0)\n"
    )
    report = check_file(path, settings=Settings(ptoas="0.60"))
    assert (report.diagnostics, report.unchecked) == ((), ())
