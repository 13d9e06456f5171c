"""What the newest PTOAS source takes and refuses, beside what 0.60 does."""

import re

import pytest

from ptoas_check import Settings, check_text
from tests.support import diagnose, kernel

V, M, P = "vreg<64xf32>", "mask<64xpred>", "ptr<f32, ub>"
PTODSL = """\
from ptodsl import pto


@pto.jit(target="a5", mode="explicit", kernel_kind="vector")
def kernel():
    p = pto.castptr(pto.i64(0), pto.ptr(pto.{0}, "ub"))
    q = pto.castptr(pto.i64(8192), pto.ptr(pto.{1}, "ub"))
    x, m = pto.vmi.vload(p, 0, size=128), pto.vmi.create_mask(100, size=128)
    other = pto.vmi.vload(q, 0, size=128)
    {2}
"""


def errors(diagnostics):
    return " ".join(found.code for found in diagnostics if found.severity == "error")


def rows(stride, groups, lanes, element="f32", op="vload"):
    register, pointer = f"vreg<{lanes}x{element}>", f"ptr<{element}, ub>"
    place = f"%p[%c0], %c{stride} {{group = {groups}}}"
    if op == "vload":
        return f"%y = vload {place} : {pointer} -> {register}"
    return f"vstore %x, {place} : {register}, {pointer}"


def narrowing_store(groups):
    place = f"%p[%c0], %c{64 // groups} {{group = {groups}}}"
    return f"vstore %x, {place} : vreg<64xui32>, ptr<ui8, ub>"


def split(channels):
    names = ", ".join(f"%part{at}" for at in range(channels))
    parts = ", ".join([f"vreg<{8 // channels}xf32>"] * channels)
    return f'{names} = "pto.vmi.channel_split"(%x) : (vreg<8xf32>) -> ({parts})'


def convert(source, result, attributes=""):
    return f"%y = vcvt %x {{{attributes}}} : vreg<128x{source}> -> vreg<128x{result}>"


def reduce(lanes, groups, element="f32"):
    types = f"vreg<{lanes}x{element}>, mask<{lanes}xpred> -> vreg<{groups}x{element}>"
    return f"%y = vcmax %x, %m {{group = {groups}}} : {types}"


def spread(groups, lanes, element="f32", source="%x"):
    types = f"vreg<{groups}x{element}> -> vreg<{lanes}x{element}>"
    return f"%z = vbrc {source} {{group = {groups}}} : {types}"


def prelu(element):
    register = f"vreg<64x{element}>"
    return f"%y = vprelu %x, %a, %m : {register}, {register}, {M} -> {register}"


def gather(memory, offsets, result):
    types = f"ptr<{memory}, ub>, vreg<128x{offsets}>, mask<128xpred> -> vreg<128x{result}>"
    return f"%y = vgather %p, %o, %m : {types}"


@pytest.mark.parametrize(
    ("statement", "old", "new"),
    [
        (f"%y = vload %p[%c0] : {P}, index -> {V}", "", ""),
        (f"%y = vload %p[%at] : {P}, i64 -> {V}", "operand-type", ""),
        (f"%y = vload %p[%at] : {P}, i16 -> {V}", "operand-type", "operand-type"),
        (f"vstore %x, %p[%c0], %m : {V}, {P}, index, {M}", "", ""),
        (f"vstore %x, %p[%c0], %blocks : {V}, {P}", "missing-argument no-lowering", ""),
        (f"vstore %x, %p[%c0], %blocks, %m : {V}, {P}, index, {M}", "missing-argument", ""),
        (f"%y = stride_load %p[%c0], %b, %m : {P}, index, i16, {M} -> {V}", "missing-argument", ""),
        (f'%y = vload %p[%c0] {{dist_mode = "continuous"}} : {P} -> {V}', "", "removed-argument"),
        (f"%y = vcvt %x, %m : vreg<64xf16>, {M} -> {V}", "argument-conflict", ""),
        (convert("si16", "si8", 'saturate = "SAT"'), "conversion-lowering", "saturate"),
        (reduce(8, 8), "group-lowering", ""),
        (reduce(128, 64), "layout-conflict", ""),
        (reduce(128, 64, "f16"), "group-lowering", "group-lowering"),
        (spread(4, 8, "ui8"), "group-lowering", ""),
        (spread(64, 128, "f16"), "group-lowering", "group-lowering"),
        (rows(1, 8, 8, op="vstore"), "", ""),
        (rows(0, 8, 8, op="vstore"), "group-lowering", "group-lowering"),
        (prelu("f16"), "", ""),
        (prelu("bf16"), "", "element-lowering"),
        (gather("!pto.bf16x2", "ui32", "!pto.bf16x2"), "element-lowering", "element-lowering"),
        ('%y = not %x {pmode = "merge"} : vreg<64xui32> -> vreg<64xui32>', "", "merge-mode"),
        (convert("!pto.hif8", "bf16"), "conversion-lowering", ""),
        (convert("ui8", "si16"), "conversion-lowering", "conversion-lowering"),
        (convert("bf16", "f8E5M2", 'rounding = "H", saturate = "SAT"'), "rounding", ""),
        ("%y = vcmax %x, %m : vreg<256xui8>, mask<256xpred> -> vreg<1xui8>", "", "byte-reduction"),
        (rows(24, 8, 64), "group-lowering", ""),
        (rows(20, 8, 64), "group-lowering", "group-lowering"),
        (rows(48, 8, 128, "f16"), "group-lowering", "group-lowering"),
        (rows(5, 4, 4), "group-lowering", "group-lowering"),
        (rows(16, 4, 64, op="vstore"), "group-lowering", ""),
        (rows(8 << 16, 8, 64, op="vstore"), "", "group-lowering"),
        (gather("bf16", "ui16", "bf16"), "offset-type element-lowering", ""),
        (gather("si32", "ui16", "si32"), "offset-type", "offset-type"),
        (
            gather("ui8", "ui16", "i16"),
            "offset-type memory-element",
            "memory-element",
        ),
        (gather("f16", "i32", "f16"), "element-lowering", "offset-lowering"),
        (f'vstore %x, %p[%c0], %m {{pmode = "merge"}} : {V}, {P}, {M}', "merge-mode", ""),
        (f'%y = vload %p[%c0] {{pmode = "merge"}} : {P} -> {V}', "merge-mode", "merge-mode"),
        (narrowing_store(groups=8), "", ""),
        (narrowing_store(groups=4), "group-lowering", "group-lowering"),
        (split(4), "", ""),
        (split(8), "no-lowering", "no-lowering"),
        (f"%a, %b = deinterleave_extf %x : vreg<128xbf16> -> {V}, {V}", "op-version", ""),
    ],
)
def test_ir(statement, old, new):
    found = [diagnose(kernel(statement), ptoas=name) for name in ("0.60", "next")]
    assert [
        re.sub("out-of-bounds|unaligned-offset", "", errors(each)).strip() for each in found
    ] == [old, new]


def test_a_removed_broadcast_load_is_one_fault():
    load = rows(1, 8, 64).replace("{group = 8}", '{group = 8, dist_mode = "brc"}')
    assert errors(diagnose(kernel(load), ptoas="next")) == "removed-argument"


def test_an_integer_offset_gets_a_whole_message():
    (found,) = diagnose(kernel(f"%y = vload %p[%at] : {P}, i64 -> {V}"))
    assert found.message == "`vload` cannot take `%at`, which is i64"


def test_generic_form_without_the_repeat_stride_segment():
    load = '%y = "pto.vmi.vload"(%p, %i) {operandSegmentSizes = array<i32: 1, 1, 0, 0>}'
    assert diagnose(kernel(f"{load} : ({P}, i32) -> {V}"), ptoas="next") == ()


@pytest.mark.parametrize(("lanes", "old"), [(256, ""), (64, "group-lowering")])
def test_a_load_of_one_value_for_each_group_is_fused_into_its_broadcast(lanes, old):
    text = kernel(rows(3, 4, 4), spread(4, lanes, source="%y"))
    assert errors(diagnose(text, ptoas="0.60")).split()[:1] == old.split()
    assert diagnose(text, ptoas="next") == ()


@pytest.mark.parametrize(
    ("stride", "lanes", "new"), [(1, 64, ""), (3, 128, ""), (3, 64, "group-lowering")]
)
def test_a_fused_load_of_groups_under_a_block_needs_a_stride_of_one(stride, lanes, new):
    text = kernel(rows(stride, 8, 8, "f16"), spread(8, lanes, "f16", "%y"))
    assert errors(diagnose(text, ptoas="next")) == new


@pytest.mark.parametrize(("lanes", "new"), [(32, ""), (96, "group-lowering"), (192, "")])
def test_a_group_divides_a_register_or_fills_whole_ones(lanes, new):
    assert errors(diagnose(kernel(reduce(lanes, 1)), ptoas="next", profile="internal")) == new


@pytest.mark.parametrize(
    "statement",
    [
        rows(16, 1, 8),
        split(2),
        "%l, %h = vintlv %x, %x, %m : {0}, {0}, mask<1xpred> -> {0}, {0}".format("vreg<1xf32>"),
        '%y = "pto.vmi.vlrelu"(%x, %s, %m) : ({0}, bf16, {1}) -> {0}'.format("vreg<64xbf16>", M),
    ],
)
def test_what_the_later_source_does_not_settle_is_unchecked(statement):
    report = check_text(kernel(statement), settings=Settings(ptoas="next"))
    assert (report.diagnostics, len(report.unchecked)) == ((), 1)


def test_no_lane_count_is_offered_that_is_less_than_the_groups():
    (found,) = diagnose(kernel(rows(3, 8, 8)), ptoas="next")
    assert (found.code, found.expected) == ("group-lowering", ())


@pytest.mark.parametrize(
    "statements",
    [
        [rows(8, 8, 64)],
        [rows(8, 8, 64, op="vstore")],
        [rows(1, 8, 8), f"%z = vbrc %y {{group = 8}} : vreg<8xf32> -> {V}"],
    ],
)
def test_adjoining_groups_and_broadcast_loads_no_longer_need_alignment(statements):
    text = kernel(*(each.replace("%p[%c0]", "%p[%c3]") for each in statements))
    (found,) = diagnose(text)
    assert (found.code, found.versions) == ("unaligned-offset", ("0.60",))
    assert "it is gone in" in found.notes[-1]


@pytest.mark.parametrize(
    ("source", "other", "line", "old", "new"),
    [
        ("f32", "si32", 'pto.vmi.vcvt(x, pto.si32, rounding="F")', "rounding", ""),
        ("bf16", "f16", "pto.vmi.vcvt(x, pto.f16)", "saturate", ""),
        ("hif8", "f32", "pto.vmi.vcvt(x, pto.f32)", "element-type", "element-type"),
        ("f16", "si32", "pto.vmi.vscatter(x, p, other, m)", "offset-type", "offset-type"),
        ("f32", "si16", "pto.vmi.vscatter(x, p, other, m)", "offset-type", ""),
        ("si8", "si8", "pto.vmi.vmula(x, x, x, m)", "", "element-lowering"),
        ("f16", "f16", "pto.vmi.vsstb(x, q, 0, 2, m)", "", "op-version"),
        ("f16", "f16", 'pto.vmi.vstore(x, q, 0, m, pmode="zero")', "", "removed-argument"),
        ("f32", "ui32", "pto.vmi.vstore(pto.vmi.vgatherb(p, other, m), p, 0)", "no-lowering", ""),
    ],
)
def test_ptodsl(source, other, line, old, new):
    def check(ptoas):
        text = PTODSL.format(source, other, line)
        return check_text(text, language="python", settings=Settings(ptoas=ptoas)).diagnostics

    assert [errors(check("0.60")), errors(check("next"))] == [old, new]
    assert {found.severity for found in check("any")} == {"error" if old and new else "warning"}


@pytest.mark.parametrize(
    ("ptoas", "keyword", "other"), [("0.60", "elem", "dtype"), ("next", "dtype", "elem")]
)
def test_the_keyword_of_a_register_s_element_has_changed(ptoas, keyword, other):
    def refusals(name):
        text = PTODSL.format("f32", "f32", f"pto.vmi.vreg(128, {name}=pto.f32)")
        return errors(check_text(text, path="k.py", settings=Settings(ptoas=ptoas)).diagnostics)

    assert [refusals(keyword), refusals(other)] == ["", "argument-conflict"]


def test_widened_offsets_do_not_gather_8_bit_floats():
    text = PTODSL.format("f8e4m3", "ui8", "pto.vmi.vgather(p, other, m)")
    report = check_text(text, path="k.py", settings=Settings(ptoas="next"))
    assert errors(report.diagnostics) == "offset-type"


def test_ptodsl_makes_offsets_unsigned_for_vgather_but_not_for_vgatherb():
    def refusals(function):
        text = PTODSL.format("f32", "si32", f"pto.vmi.{function}(p, other, m)")
        return errors(check_text(text, path="k.py", settings=Settings(ptoas="next")).diagnostics)

    assert [refusals("vgather"), refusals("vgatherb")] == ["", "offset-type"]
