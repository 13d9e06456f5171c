"""Faults that PTOAS 0.60 finds in one op only while lowering, each beside its legal neighbour."""

import pytest

from tests.support import codes
from tests.validator.kernels import Kernel


def only(code, op):
    return [(code, op)] if code else []


@pytest.mark.parametrize(("space", "code"), [("ub", None), ("gm", "memory-space")])
def test_loads_reach_only_ub(space, code):
    k = Kernel()
    k.store(k.load(64, "f32", space=space))
    assert [each for each in k.faults() if each[0] != "unaligned-offset"] == only(code, "vload")
    assert k.faults(stage="verifier") == []


@pytest.mark.parametrize(("pmode", "code"), [("zero", None), ("merge", "merge-mode")])
def test_inactive_lanes_cannot_merge(pmode, code):
    k = Kernel()
    k.store(k.op("vexp", k.load(64, "f32"), pmode=pmode))
    assert k.faults() == only(code, "vexp")


@pytest.mark.parametrize(
    ("lanes", "element", "group", "code"),
    [
        (128, "f16", 1, None),
        (128, "bf16", 1, "element-lowering"),
        (256, "f8E4M3FN", 1, "element-lowering"),
        (64, "f32", 8, None),
        (64, "f32", 64, "group-lowering"),
    ],
)
def test_reductions(lanes, element, group, code):
    k = Kernel()
    k.store(k.largest(k.load(lanes, element), group))
    assert k.faults() == only(code, "vcmax")


@pytest.mark.parametrize(("element", "code"), [("f32", None), ("si32", "element-lowering")])
def test_multiply_accumulate(element, code):
    k = Kernel()
    x = k.load(64, element)
    k.store(k.op("vmula", x, x, x, k.mask(64, 64)))
    assert k.faults() == only(code, "vmula")


@pytest.mark.parametrize(
    ("source", "result", "modes", "code"),
    [
        ("si32", "f32", {}, None),
        ("si16", "f16", {}, "conversion-lowering"),
        ("si16", "ui32", {}, "conversion-lowering"),
        ("f16", "f8E5M2", {"saturate": "SAT"}, None),
        ("f16", "f8E5M2", {"saturate": "SAT", "rounding": "H"}, "rounding"),
        ("f32", "!pto.hif8", {"saturate": "SAT", "rounding": "H"}, None),
        ("f32", "!pto.hif8", {"saturate": "SAT", "rounding": "Z"}, "rounding"),
        ("si16", "si8", {"saturate": "NOSAT"}, None),
        ("si16", "si8", {"saturate": "SAT"}, "conversion-lowering"),
    ],
)
def test_conversions(source, result, modes, code):
    k = Kernel()
    k.store(k.convert(k.load(128, source), result, **modes))
    assert k.faults() == only(code, "vcvt")


@pytest.mark.parametrize(
    ("lanes", "element", "offsets", "code"),
    [
        (128, "f32", "ui32", None),
        (8, "f32", "ui32", "shape-lowering"),
        (64, "ui16", "ui16", None),
        (256, "ui16", "ui16", "shape-lowering"),
        (64, "ui16", "ui32", "offset-lowering"),
        (64, "f16", "ui32", "element-lowering"),
    ],
)
def test_gathers(lanes, element, offsets, code):
    k = Kernel()
    operands = k.pointer(element), k.load(lanes, offsets), k.mask(lanes)
    k.store(k.op("vgather", *operands, gives=[(lanes, element)]))
    assert k.faults() == only(code, "vgather")


@pytest.mark.parametrize(
    ("lanes", "element", "offsets", "code"),
    [
        (128, "f16", "ui16", None),
        (64, "f16", "ui16", "shape-lowering"),
        (128, "f16", "ui32", "offset-lowering"),
        (256, "ui8", "ui16", "element-lowering"),
    ],
)
def test_scatters(lanes, element, offsets, code):
    k = Kernel()
    operands = k.load(lanes, element), k.pointer(element), k.load(lanes, offsets), k.mask(lanes)
    k.op("vscatter", *operands, gives=[])
    assert k.faults() == only(code, "vscatter")


@pytest.mark.parametrize(("lanes", "code"), [(64, None), (128, "shape-lowering")])
def test_a_strided_store_takes_one_register(lanes, code):
    k = Kernel()
    k.store(k.load(lanes, "f32"), k.mask(lanes), [k.number(2, "i16")], op="vsstb")
    assert k.faults() == only(code, "vsstb")


@pytest.mark.parametrize(
    ("element", "group", "stride", "code"),
    [
        ("f16", 8, 16, None),
        ("f16", 8, 32, "group-lowering"),
        ("f16", 8, None, "group-lowering"),
        ("f32", 2, None, None),
        ("f32", 8, 32, None),
        ("f32", 8, 20, "group-lowering"),
    ],
)
def test_grouped_loads(element, group, stride, code):
    k = Kernel()
    loaded = k.load(128, element, k.number(stride), group=group)
    k.store(k.largest(loaded, group))
    assert [each for each in k.faults() if each[0] != "unaligned-offset"] == only(code, "vload")


def test_a_stride_that_the_compiler_may_fold_is_not_checked():
    k = Kernel()
    k.store(k.load(128, "f16", stride := k.number(16), group=8))
    hidden = k.text().replace(f"{stride.text} = arith.constant 16 :", f"{stride.text} = x.y :")
    k.text = lambda: hidden
    assert "x.y" in hidden
    assert k.faults() == []


@pytest.mark.parametrize(("element", "code"), [("i16", None), ("ui16", "shape-lowering")])
def test_a_ramp_over_two_registers(element, code):
    k = Kernel()
    k.store(k.op("vci", k.argument(element), gives=[(256, element)]))
    assert k.faults() == only(code, "vci")


def test_an_unused_op_only_warns_because_the_compiler_drops_it():
    k = Kernel()
    k.convert(k.load(128, "si16"), "ui32")
    assert [(found.code, found.severity) for found in k.found()] == [
        ("conversion-lowering", "warning")
    ]


@pytest.mark.parametrize(("group", "found"), [(8, []), (3, ["group-size"]), (0, ["group-size"])])
def test_a_fixed_mask_has_equal_groups(group, found):
    statement = f'%m = pge "PAT_VL1" {{group = {group}}} : mask<64xpred>'
    assert codes(statement) == []
    assert codes(statement, stage="lowering") == found


@pytest.mark.parametrize(("lanes", "found"), [(64, []), (128, ["shape-lowering"])])
def test_the_halves_of_a_dealing_load_are_equal(lanes, found):
    types = f"ptr<f32, ub> -> vreg<64xf32>, vreg<{lanes}xf32>"
    statement = f'%even, %odd = vload %p[%c0] {{dist_mode = "dintlv"}} : {types}'
    assert codes(statement, stage="lowering") == found
