"""The rules that authors trip over most, one behaviour at a time."""

import pytest

from ptoas_check import Settings, check_op
from tests.support import codes, diagnose, kernel
from tests.validator.kernels import Kernel

V, M, P = "vreg<64xf32>", "mask<64xpred>", "ptr<f32, ub>"

LOADS = {
    "plain": "%x = vload %p[%c0] : {p} -> {v}",
    "continuous": '%x = vload %p[%c0] {{dist_mode = "continuous"}} : {p} -> {v}',
    "brc": '%x = vload %p[%c0] {{dist_mode = "brc"}} : {p} -> {v}',
    "dintlv": '%x, %y = vload %p[%c0] {{dist_mode = "dintlv"}} : {p} -> {v}, {v}',
    "group": "%x = vload %p[%c0], %c8 {{group = 8}} : {p} -> {v}",
    "group brc": '%x = vload %p[%c0], %c8 {{group = 8, dist_mode = "brc"}} : {p} -> {v}',
    "block": "%x = vload %p[%c0], %block, %repeat : {p} -> {v}",
}
STORES = {
    "plain": "vstore %x, %p[%c0] : {v}, {p}",
    "masked": "vstore %x, %p[%c0], %m : {v}, {p}, {m}",
    "dintlv": 'vstore %x, %y, %p[%c0], %m {{dist_mode = "dintlv"}} : {v}, {v}, {p}, {m}',
    "group": "vstore %x, %p[%c0], %c8 {{group = 8}} : {v}, {p}",
    "block": "vstore %x, %p[%c0], %block, %repeat, %m : {v}, {p}, {m}",
}
MODES = {f"vload {n}": t for n, t in LOADS.items()} | {f"vstore {n}": t for n, t in STORES.items()}


@pytest.mark.parametrize("mode", MODES)
def test_memory_and_register_hold_one_element_type(mode):
    assert codes(MODES[mode].format(p=P, v=V, m=M)) == []
    assert codes(MODES[mode].format(p="ptr<f16, ub>", v=V, m=M)) == ["memory-element"]


def test_unpacking_load_and_grouped_store_may_change_the_width():
    assert codes(f'%x = vload %p[%c0] {{dist_mode = "unpack"}} : ptr<f16, ub> -> {V}') == []
    narrowing = STORES["group"].format(v="vreg<64xui32>", p="ptr<ui8, ub>")
    assert codes(narrowing, ignore=("unaligned-offset",)) == []


@pytest.mark.parametrize("mode", [mode for mode in MODES if "group" in mode])
@pytest.mark.parametrize(
    ("group", "expected"),
    [(1, []), (64, []), (3, ["group-size"]), (128, ["group-size"]), (0, ["attribute-value"])],
)
def test_groups_divide_the_lanes(mode, group, expected):
    assert codes(MODES[mode].format(p=P, v=V).replace("group = 8", f"group = {group}")) == expected


@pytest.mark.parametrize("mode", ["masked", "dintlv", "block"])
@pytest.mark.parametrize(
    ("mask", "code"), [("mask<128xpred>", "mask-lanes"), ("mask<64xb16>", "mask-width")]
)
def test_store_mask_fits_the_register(mode, mask, code):
    assert codes(STORES[mode].format(p=P, v=V, m=mask)) == [code]


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        (f"%x = vload %p[%c0], %block : {P} -> {V}", "missing-argument"),
        (f"%x = vload %p[%c0] {{group = 8}} : {P} -> {V}", "missing-argument"),
        (f'%x = vload %p[%c0], %b, %r {{dist_mode = "brc"}} : {P} -> {V}', "argument-conflict"),
        (
            f'vstore %x, %p[%c0], %b, %r {{dist_mode = "continuous"}} : {V}, {P}',
            "argument-conflict",
        ),
        (f"vstore %x, %p[%c0], %c8, %m {{group = 8}} : {V}, {P}, {M}", "argument-conflict"),
        (f"vstore %x, %y, %p[%c0] : {V}, {V}, {P}", "argument-conflict"),
    ],
)
def test_strides_masks_and_modes_that_do_not_go_together(statement, code):
    assert codes(statement) == [code]


def test_block_stride_is_16_bits():
    load = f"%x = vload %p[%c0], %b, %b : {P} -> {V}"
    assert codes("%b = arith.constant 1 : i16", load) == []
    assert codes("%b = arith.constant 1 : i32", load) == ["type-mismatch"]


@pytest.mark.parametrize(
    ("source", "result", "attributes", "expected"),
    [
        ("f32", "f16", 'saturate = "SAT"', []),
        ("f32", "f16", 'rounding = "H", saturate = "NOSAT"', []),
        ("f32", "f16", 'rounding = "F", saturate = "SAT"', ["rounding"]),
        ("f32", "f16", 'rounding = "R"', ["saturate"]),
        ("f32", "f16", 'saturate = "CLAMP"', ["saturate"]),
        ("f32", "f16", 'rounding = "X"', ["rounding", "saturate"]),
        ("f32", "si32", 'rounding = "F", saturate = "SAT"', []),
        ("f32", "si32", 'rounding = "H", saturate = "SAT"', ["rounding"]),
        ("f16", "f32", "", []),
        ("f16", "f32", 'rounding = "R"', ["rounding"]),
        ("f16", "f32", 'saturate = "SAT"', ["saturate"]),
        ("f16", "si32", 'saturate = "SAT"', ["saturate"]),
        ("si32", "si8", 'saturate = "NOSAT"', []),
        ("si32", "si8", 'saturate = "SAT"', ["saturate"]),
        ("f32", "ui8", 'rounding = "X"', ["conversion", "rounding"]),
    ],
)
def test_vcvt_rounding_and_saturation(source, result, attributes, expected):
    types = f"vreg<64x{source}> -> vreg<64x{result}>"
    assert codes(f"%y = vcvt %x {{{attributes}}} : {types}") == expected


@pytest.mark.parametrize(
    "statement",
    [
        f"%y = vgather %p, %i, %m : {P}, vreg<64xui32>, {M} -> {V}",
        f"%y = vgatherb %p, %i, %m : {P}, vreg<64xui32>, {M} -> {V}",
        f"vscatter %x, %p, %i, %m : {V}, {P}, vreg<64xui32>, {M}",
    ],
)
def test_indexed_memory_is_in_ub(statement):
    assert codes(statement) == []
    for space in ("gm", "l1"):
        (found,) = diagnose(kernel(statement.replace("ub>", f"{space}>")), stage="verifier")
        assert (found.code, found.value, found.expected) == ("memory-space", "%p", ("ub",))


def test_vsstb_needs_its_mask_and_cannot_merge():
    store = f'vsstb %x, %p[%c0], %block, %m {{pmode = "zero"}} : {V}, {P}, {M}'
    assert codes(store) == []
    assert codes(store.replace("zero", "merge")) == ["merge-mode"]
    assert codes(f"vsstb %x, %p[%c0], %block : {V}, {P}") == ["operand-count"]
    (found,) = check_op("vsstb", [V, P, "index", "i16"], settings=Settings()).diagnostics
    assert (found.code, found.value) == ("missing-argument", "mask")


def test_vinterpret_cast_to_32_lanes_is_refused():
    cast = "%packed = vinterpret_cast %scale : vreg<8xf32> -> vreg<32xsi8>"
    (found,) = diagnose(kernel(cast))
    assert (found.code, found.value, found.given) == ("lane-count", "%packed", "vreg<32xsi8>")
    assert found.expected == ("1", "2", "4", "8", "64", "128", "256")
    assert found.detail == "8 x f32 is 256 bits, which is 32 x si8"
    assert codes(cast, profile="internal") == []


def test_vinterpret_cast_keeps_the_layout_only_for_the_same_lanes():
    def cast(element):
        source, settings = "vreg<128xf32, layout<deinterleaved = 2>>", Settings(stage="verifier")
        return check_op(
            "vinterpret_cast", [source], results=[f"vreg<?x{element}>"], settings=settings
        )

    assert cast("ui32") == ((), ("!pto.vmi.vreg<128xui32, #pto.vmi.layout<deinterleaved = 2>>",))
    assert [found.code for found in cast("ui16").diagnostics] == ["layout-mismatch"]


def test_independent_faults_are_each_reported_once():
    assert codes(
        '%y = vexp %x {pmode = "keep"} : vreg<64xsi32> -> vreg<64xsi32>',
        "%z = vadd %y, %y : vreg<64xsi32>, vreg<64xsi32> -> vreg<64xsi32>",
        "%w = vmul %z, %h : vreg<64xsi32>, vreg<128xsi32> -> vreg<64xsi32>",
    ) == ["attribute-value", "element-type", "lane-mismatch"]


def test_one_wrong_lane_count_is_one_error():
    chain = [f"%v{n + 1} = vexp %v{n} : vreg<32xf32> -> vreg<32xf32>" for n in range(5)]
    assert codes(*chain) == ["lane-count"]


def test_what_only_some_versions_refuse_is_a_warning():
    text = kernel("%y = vcvt %x : vreg<128xf16> -> vreg<128xbf16>")
    (found,) = diagnose(text)
    assert (found.code, found.severity, found.versions) == ("conversion", "warning", ("0.60",))
    assert [found.severity for found in diagnose(text, ptoas="0.60")] == ["error"]
    assert diagnose(text, ptoas="next") == ()


@pytest.mark.parametrize(("is_called", "severity"), [(True, "error"), (False, "warning")])
def test_a_limit_of_lowering_in_a_private_function_needs_a_call(is_called, severity):
    k = Kernel()
    value = k.load(256, "si8")
    call = k.function(lambda value: k.op("vmula", value, value, value), value)
    k.store(call(value) if is_called else value)
    assert [(fault.code, fault.severity) for fault in k.found()] == [("element-lowering", severity)]
