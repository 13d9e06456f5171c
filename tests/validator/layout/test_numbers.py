"""Follows each kind of repair, checks the result, and runs it against NumPy."""

import re

import numpy as np
import pytest

import ptoas_check
from tests.validator.kernels import Kernel, Name

DTYPES = {"f32": "f4", "f16": "f2", "i32": "i4", "i16": "i2", "ui32": "u4", "ui16": "u2"}
DTYPES |= {"ui8": "u1"}
BARRIER, NOT_INLINED = "pto.barrier <PIPE_ALL>", "attributes {no_inline}"
#: What each buffer holds at the start.
DATA = np.arange(1024) * 7 % 23 + 1
#: The mask of an op that PTOAS 0.60 lowers without it.
DROPPED = re.compile(r"(vmul %\w+, %\w+), %\w+( : [^,]*, [^,]*), \S+")


def repaired(build, code, words):
    """Runs the repaired kernel as 0.60 would, once the faulty one has had its message."""
    build(k := Kernel(), False)
    found = k.found()[0]
    assert (found.code, words in found.help) == (code, True)
    result = build(k := Kernel(), True)
    assert k.found() == ()
    elements = re.findall(r"%a\d+: !pto.ptr<(\w+)", k.text())
    arrays = [DATA.astype(DTYPES[element]) for element in elements]
    return ptoas_check.run(DROPPED.sub(r"\1\2", k.text()), *arrays)[int(result.text[2:])]


def through_ub(k, value, between='pto.mem_bar "VST_VLD"'):
    place = k.store(value)
    k.line(between)
    return k.load(value.lanes, value.element, source=place)


def filled(k, lanes, number):
    return k.op("vbrc", k.number(number, "f32"), gives=[(lanes, "f32")])


def test_a_dropped_mask_is_repaired_with_a_selection():
    def build(k, repair):
        row, zero = k.pointer("f32"), filled(k, 64, "0.0")

        def body(counter, total):
            start = k.arith("muli", counter, 64)
            tail = k.mask(64, k.arith("subi", 100, start))
            x = k.load(64, "f32", offset=start, source=row)
            square = k.op("vmul", x, x, tail)
            return k.op("vadd", total, k.op("vsel", tail, square, zero) if repair else square)

        total = k.loop(body, zero, rounds=2)
        return k.store(k.op("vcadd", total, k.mask(64, 64), gives=[(1, "f32")], reassoc=True))

    assert repaired(build, "dropped-mask", "`vsel`")[0] == (DATA[:100] ** 2).sum()


def test_a_masked_accumulation_is_repaired_with_the_old_accumulator():
    def build(k, repair):
        row = k.pointer("f32")

        def body(counter, product):
            start = k.arith("muli", counter, 64)
            tail = k.mask(64, k.arith("subi", 100, start))
            new = k.op("vmul", product, k.load(64, "f32", offset=start, source=row), tail)
            return k.op("vsel", tail, new, product) if repair else new

        return k.store(k.loop(body, filled(k, 64, "0.5"), rounds=2))

    meant = DATA[:64] * np.append(DATA[64:100], [1] * 28) / 2
    np.testing.assert_array_equal(repaired(build, "dropped-mask", "the old `%x")[:64], meant)


def test_a_masked_interleaving_store_is_repaired_with_two_stores():
    def build(k, repair):
        even, odd, to = k.load(64, "f32"), k.load(64, "f32", offset=64), k.pointer("f32")
        if repair:
            low, high = k.op("vintlv", even, odd, k.mask(64, 64), gives=[(64, "f32")] * 2)
            k.store(low, k.mask(64, 64), to=to)
            return k.store(high, k.mask(64, 16), to=to, offset=64)
        mask, offset = k.mask(64, 40), k.number(0)
        k.line(
            f"pto.vmi.vstore {even.text}, {odd.text}, {to.text}[{offset.text}], {mask.text}"
            f' {{dist_mode = "dintlv"}} : {even.type}, {odd.type}, {to.type}, {mask.type}'
        )
        return to

    pairs = np.stack([DATA[:40], DATA[64:104]], axis=1).ravel()
    result = repaired(build, "dropped-store-mask", "`vintlv`")
    np.testing.assert_array_equal(result, [*pairs, *DATA[80:]])


def test_an_ordered_comparison_is_repaired_with_two():
    def build(k, repair):
        x, every = k.op("vsub", k.load(64, "f32"), filled(k, 64, "8.0")), k.mask(64, 64)
        x, zero = k.op("vsqrt", x), filled(k, 64, "0.0")

        def compare(predicate):
            return k.op("vcmp", x, zero, every, gives=[(64, "pred")], cmp=predicate)

        if repair:
            mask = k.op("vor", compare("lt"), compare("gt"), gives=[(64, "pred")])
        else:
            mask = compare("one")
        return k.store(k.op("vsel", mask, filled(k, 64, "1.0"), zero))

    np.testing.assert_array_equal(repaired(build, "ordered-compare", "`vor`")[:64], DATA[:64] > 8)


def test_a_partial_interleaving_is_repaired_in_wider_lanes():
    def build(k, repair):
        both = [k.convert(k.load(64, "ui8"), "ui16"), k.load(64, "ui16", offset=64)]
        both = [k.convert(each, "ui32") for each in both] if repair else both
        _, high = k.op("vintlv", *both, k.mask(64, 64), gives=[(64, both[0].element)] * 2)
        return k.store(k.convert(high, "ui16", saturate="NOSAT") if repair else high)

    pairs = np.stack([DATA[32:64], DATA[96:128]], axis=1).ravel()
    np.testing.assert_array_equal(repaired(build, "partial-interleave", "32 bits")[:64], pairs)


def test_a_short_ramp_is_repaired_in_wider_lanes():
    def build(k, repair):
        element = "i32" if repair else "i16"
        ramp = k.op("vci", k.number(5, element), gives=[(64, element)])
        return k.store(k.convert(ramp, "i16", saturate="NOSAT") if repair else ramp)

    np.testing.assert_array_equal(repaired(build, "ramp-layout", "32 bits")[:64], range(5, 69))


def test_a_misordered_narrowing_is_repaired_through_memory():
    def build(k, repair):
        x = k.load(256, "ui32")
        k.store(k.largest(x, 8, k.mask(256, 256)))
        return k.store(k.convert(through_ub(k, x) if repair else x, "ui16", saturate="NOSAT"))

    np.testing.assert_array_equal(repaired(build, "narrowing-order", "UB")[:256], DATA[:256])


def test_a_register_across_a_barrier_is_repaired_through_memory():
    def build(k, repair):
        x = k.op("vneg", k.load(64, "f32"))
        if repair:
            return k.store(through_ub(k, x, BARRIER))
        k.line(BARRIER)
        return k.store(x)

    np.testing.assert_array_equal(repaired(build, "scope-crossing", "UB")[:64], -DATA[:64])


def test_a_short_reduction_is_repaired_with_a_whole_register():
    def build(k, repair):
        lanes = 64 if repair else 8
        return k.store(k.largest(k.load(lanes, "f32"), mask=k.mask(lanes, 8)))

    assert repaired(build, "layout-conflict", "64 lanes, under a mask of 8")[0] == DATA[:8].max()


def test_a_conflict_of_whole_registers_is_repaired_through_memory():
    def build(k, repair):
        x, every = k.op("vadds", k.load(64, "f32"), k.number("1.0", "f32"), k.mask(64, 64)), 64
        k.store(k.largest(x, 8, k.mask(64, every)))
        return k.store(k.largest(through_ub(k, x) if repair else x, 4, k.mask(64, every)))

    result = repaired(build, "layout-conflict", "through UB")
    np.testing.assert_array_equal(result[:4], DATA[:64].reshape(4, 16).max(axis=1) + 1)


def test_a_loaded_accumulator_is_repaired_through_memory():
    def build(k, repair):
        def body(_, total):
            top = k.largest(k.load(64, "f32"), mask=k.mask(64, 64))
            top = through_ub(k, top) if repair else top
            k.line('pto.mem_bar "VLD_VST"')
            return k.op("vadd", total, top)

        return k.store(k.loop(body, k.load(1, "f32")))

    assert repaired(build, "layout-lowering", "reduction")[0] == DATA[0] + 3 * DATA[:64].max()


def test_a_selection_of_half_a_register_is_repaired_in_wider_lanes():
    def build(k, repair):
        both = [k.load(64, "f16"), k.load(64, "f16", offset=64)]
        both = [k.convert(each, "f32") for each in both] if repair else both
        chosen = k.op("vsel", k.mask(64, 20), *both)
        return k.store(k.convert(chosen, "f16", saturate="NOSAT") if repair else chosen)

    result = repaired(build, "layout-lowering", "32 bits")
    np.testing.assert_array_equal(result[:64], [*DATA[:20], *DATA[84:128]])


def test_a_short_conversion_is_repaired_with_a_whole_register():
    def build(k, repair):
        wide = k.convert(k.load(64 if repair else 8, "f16"), "f32")
        return k.store(k.op("vneg", wide), k.mask(64, 8) if repair else None)

    result = repaired(build, "layout-lowering", "whole registers")
    np.testing.assert_array_equal(result[:9], [*-DATA[:8], DATA[8]])


@pytest.mark.parametrize(
    ("active", "code", "words"),
    [(128, "layout-conflict", "as wide as"), (100, "granularity-conflict", "one width")],
)
def test_masks_of_two_widths_are_repaired_with_a_conversion(active, code, words):
    def build(k, repair):
        narrow, wide = k.load(128, "f16"), k.load(128, "f32", offset=128)

        def rising(x, offset):
            after = k.load(128, x.element, offset=offset)
            return k.op("vcmp", x, after, k.mask(128, active), gives=[(128, "pred")], cmp="lt")

        mask = rising(k.convert(narrow, "f32") if repair else narrow, 16)
        if active < 128:
            k.store(wide, rising(wide, 8))
        return k.store(wide, mask)

    chosen = (DATA[:128] < DATA[16:144]) & (np.arange(128) < active)
    result = repaired(build, code, words)[:128]
    np.testing.assert_array_equal(result, np.where(chosen, DATA[128:256], DATA[:128]))


def test_a_ramp_beside_strided_rows_is_repaired_through_memory():
    def build(k, repair):
        ramp = k.op("vci", k.number("0.0", "f32"), gives=[(128, "f32")])
        if repair:
            place = k.pointer("f32")
            for row in range(8):
                part = k.op("vci", k.number(16.0 * row, "f32"), gives=[(64, "f32")])
                k.store(part, k.mask(64, 16), to=place, offset=24 * row)
            k.line('pto.mem_bar "VST_VLD"')
            ramp = k.load(128, "f32", stride=k.number(24), group=8, source=place)
        rows = k.load(128, "f32", stride=k.number(24), group=8)
        return k.store(k.largest(k.op("vadd", rows, ramp), 8, k.mask(128, 128)))

    rows = DATA[:192].reshape(8, 24)[:, :16] + np.arange(128).reshape(8, 16)
    np.testing.assert_array_equal(repaired(build, "ramp-layout", "in UB")[:8], rows.max(axis=1))


def test_a_long_unsigned_ramp_is_repaired_with_a_signless_one():
    def build(k, repair):
        base = k.number(5, "i16")
        if repair:
            ramp = k.op("vci", base, gives=[(256, "i16")])
            ramp = k.op("vinterpret_cast", ramp, gives=[(256, "ui16")])
        else:
            k.line(f"%base = builtin.unrealized_conversion_cast {base.text} : i16 to ui16")
            ramp = k.op("vci", Name("%base", "ui16"), gives=[(256, "ui16")])
        return k.store(ramp)

    np.testing.assert_array_equal(repaired(build, "shape-lowering", "view")[:256], range(5, 261))


@pytest.mark.parametrize("words", ["a constant count", "32 bits"])
def test_a_group_mask_of_narrow_lanes_is_repaired(words):
    def build(k, repair):
        to, widens = (
            k.pointer("f32" if repair and words == "32 bits" else "f16"),
            words == "32 bits",
        )

        def body(counter):
            count = k.number(5) if repair and not widens else k.arith("subi", 7, counter)
            x = k.load(128, "f16")
            mask = k.op(
                "create_group_mask", count, gives=[(128, "pred")], num_groups=8, group_size=16
            )
            k.store(k.largest(k.convert(x, "f32") if repair and widens else x, 8, mask), to=to)

        k.loop(body)
        return to

    want = DATA[:128].reshape(8, 16)[:, :5].max(axis=1)
    np.testing.assert_array_equal(repaired(build, "layout-lowering", words)[:8], want)


@pytest.mark.parametrize(
    ("words", "between"),
    [("open another", f"}}\n{BARRIER}\npto.vecscope {{"), ("`mem_bar`", 'pto.mem_bar "VST_VLD"')],
)
def test_a_barrier_in_a_scope_is_repaired(words, between):
    def build(k, repair):
        k.line("pto.vecscope {")
        to = k.store(through_ub(k, k.op("vneg", k.load(64, "f32")), between if repair else BARRIER))
        k.line("}")
        return to

    np.testing.assert_array_equal(repaired(build, "sync-in-scope", words)[:64], -DATA[:64])


def test_a_shared_full_mask_is_repaired_with_a_written_scope():
    def build(k, repair):
        k.line("pto.vecscope {" * repair)
        to = k.store(k.op("vneg", k.load(64, "f32")))
        k.line("}" * repair)

        def body(_):
            k.line(BARRIER)
            k.store(k.op("vadd", k.load(64, "f32", source=to), k.load(64, "f32")), to=to)

        k.loop(body)
        return to

    result = repaired(build, "scope-crossing", "a `vecscope` of their own")
    np.testing.assert_array_equal(result[:64], 2 * DATA[:64])


def test_a_mask_from_outside_a_scope_is_repaired_with_a_new_one():
    def build(k, repair):
        outside = k.mask(64, 9)
        k.line("pto.vecscope {")
        to = k.store(k.op("vneg", k.load(64, "f32")), k.mask(64, 9) if repair else outside)
        k.line("}")
        return to

    result = repaired(build, "scope-crossing", "make it again inside")
    np.testing.assert_array_equal(result[:64], [*-DATA[:9], *DATA[9:64]])


@pytest.mark.parametrize("words", ["inline the function", "pass it a pointer"])
def test_a_register_that_is_passed_to_a_function_is_repaired(words):
    def build(k, repair):
        if repair and words == "pass it a pointer":
            to = k.store(k.load(64, "f32"))
            k.line('pto.mem_bar "VST_VLD"')

            def negate(place):
                return k.store(k.op("vneg", k.load(64, "f32", source=place)), to=place)

            k.function(negate, to, NOT_INLINED)(to)
            return to
        x = k.load(64, "f32")
        return k.store(k.function(lambda it: k.op("vneg", it), x, "" if repair else NOT_INLINED)(x))

    np.testing.assert_array_equal(repaired(build, "scope-crossing", words)[:64], -DATA[:64])
