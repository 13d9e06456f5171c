"""Conversions against a reference that searches the table of each format's values."""

import bisect
import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from tests.backend.harness import DTYPES, apply, assert_same, run_vmi


def pick(number, below, above, below_is_even, mode):
    """Which of two neighbours a number between them rounds to."""
    toward_zero, away = (below, above) if number > 0 else (above, below)
    if number in (below, above):
        return number
    if mode in "ZFC":
        return {"Z": toward_zero, "F": below, "C": above}[mode]
    down, up = Fraction(number) - Fraction(below), Fraction(above) - Fraction(number)
    if down != up:
        return below if down < up else above
    return {"R": below if below_is_even else above, "A": away, "H": above}[mode]


@cache
def magnitudes(element):
    """The finite values from zero up, in the order of their codes."""
    size = np.dtype(DTYPES[element]).itemsize
    with np.errstate(invalid="ignore"):
        values = np.arange(1 << 8 * size - 1, dtype=f"u{size}").view(DTYPES[element]).astype(float)
    return tuple(values[np.isfinite(values)].tolist())


def rounded(number, table, mode, overflow):
    """`overflow` is the magnitude that a result beyond the table becomes."""
    extended = (*table, 2 * table[-1] - table[-2], math.inf)
    at = min(bisect.bisect_right(extended, abs(number)) - 1, len(table))
    if at == len(table):
        magnitude = extended[at]
    elif number >= 0:
        magnitude = pick(number, *extended[at : at + 2], at % 2 == 0, mode)
    else:
        magnitude = -pick(number, -extended[at + 1], -extended[at], at % 2 == 1, mode)
    if magnitude > table[-1]:
        magnitude = table[-1] if mode == "Z" and math.isfinite(number) else overflow
    return math.copysign(magnitude, number)


def around(table, dtype, count=120):
    """Values of the table, the ties between them, the ties' neighbours, and overflows."""
    table = np.array(table)
    at = np.unique(
        [0, 1, len(table) - 2, *np.random.default_rng(0).integers(0, len(table) - 1, count)]
    )
    with np.errstate(over="ignore"):
        past = table[-1] + (table[-1] - table[-2]) * np.array([0, 0.5, 1, 1000, np.inf])
        ties = np.concatenate([(table[at] + table[at + 1]) / 2, past]).astype(dtype)
    codes = ties.view(f"u{ties.itemsize}")
    near = [ties, (codes - 1).view(dtype), (codes[:-3] + 1).view(dtype), table[at].astype(dtype)]
    positive = np.concatenate(near)
    positive = positive[~np.isnan(positive)]
    return np.concatenate([positive, -positive])


def convert(run, values, source, result, **modes):
    attributes = ", ".join(f'{name} = "{value}"' for name, value in modes.items() if value)
    return apply(run, "vcvt", [(source, values)], [(result, len(values))], attributes)


@pytest.mark.slow
@pytest.mark.parametrize("saturate", ["SAT", "NOSAT"])
@pytest.mark.parametrize("rounding", "RAHZ")
@pytest.mark.parametrize("result", ["f16", "bf16", "f8E4M3FN", "f8E5M2"])
def test_narrowing_floats(run, result, rounding, saturate):
    table = magnitudes(result)
    overflow = table[-1] if saturate == "SAT" else math.nan if result == "f8E4M3FN" else math.inf
    values = around(table, np.float32)
    want = [rounded(value, table, rounding, overflow) for value in values.tolist()]
    assert_same(convert(run, values, "f32", result, rounding=rounding, saturate=saturate), want)


@pytest.mark.parametrize("result", ["f16", "bf16", "f8E4M3FN", "f8E5M2"])
def test_the_default_rounding_is_that_of_numpy(run, result):
    values = np.random.default_rng(1).lognormal(0, 6, 1024).astype(np.float32)
    with np.errstate(over="ignore"):
        want = values.astype(DTYPES[result])
    assert_same(convert(run, values, "f32", result, saturate="NOSAT"), want)


@pytest.mark.parametrize("result", ["f8E4M3FN", "f8E5M2", "f16", "bf16"])
def test_saturating_a_nan_gives_zero(run, result):
    assert_same(convert(run, [math.nan], "f32", result, saturate="SAT"), [0])


@pytest.mark.parametrize("source", ["f8E4M3FN", "f8E5M2"])
@pytest.mark.parametrize("result", ["f32", "f16", "bf16"])
def test_widening_every_code(run, source, result):
    values = np.arange(256, dtype=np.uint8).view(DTYPES[source])
    assert_same(convert(run, values, source, result), values)


@pytest.mark.parametrize("rounding", "RAFCZ")
@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("f32", "si32"),
        ("f32", "si16"),
        ("f16", "si16"),
        ("f16", "si8"),
        ("f16", "ui8"),
        ("bf16", "si32"),
    ],
)
def test_floats_to_integers(run, source, result, rounding):
    limits = np.iinfo(DTYPES[result])
    values = np.array([*np.arange(-16, 16) / 4, 127.5, -128.5, 255.5, 4e4, -4e4, 3e9, -3e9])
    with np.errstate(over="ignore"):
        values = values.astype(DTYPES[source])
    inside = np.clip(values.astype(float), limits.min, limits.max).tolist()
    want = [
        pick(it, math.floor(it), math.ceil(it), math.floor(it) % 2 == 0, rounding) for it in inside
    ]
    got = convert(run, values, source, result, rounding=rounding, saturate="SAT")
    assert got.tolist() == want


@pytest.mark.parametrize("source", ["si32", "ui32", "i32", "si16", "ui16"])
@pytest.mark.parametrize("result", ["si8", "ui8"])
def test_narrowing_integers(run, source, result):
    values = np.array([0, 1, 127, 128, 255, 256, 300, -1, -128, -129, 32767]).astype(DTYPES[source])
    assert_same(
        convert(run, values, source, result, saturate="NOSAT"), values.astype(DTYPES[result])
    )
    if (source, result) != ("si32", "si8"):
        limits = np.iinfo(DTYPES[result])
        want = np.clip(values.astype(np.int64), limits.min, limits.max)
        assert_same(convert(run, values, source, result, saturate="SAT"), want)


@pytest.mark.parametrize(
    ("source", "result", "want"),
    [
        ("si8", "si32", -1),
        ("ui8", "ui16", 255),
        ("i16", "i32", 65535),
        ("si8", "f16", -1),
        ("si32", "f32", -1),
    ],
)
def test_widening_all_ones(run, source, result, want):
    assert_same(convert(run, np.full(64, -1), source, result), [want] * 64)


FP4 = {"!pto.f4E2M1x2": (0, 0.5, 1, 1.5, 2, 3, 4, 6), "!pto.f4E1M2x2": tuple(np.arange(8) / 4)}


@pytest.mark.parametrize("rounding", "RAFCZ")
@pytest.mark.parametrize("result", FP4)
def test_fp4_keeps_the_even_element_in_the_low_nibble(run, result, rounding):
    table, values = FP4[result], around(FP4[result], DTYPES["bf16"])
    numbers = [
        rounded(value, table, rounding, table[-1]) for value in values.astype(float).tolist()
    ]
    codes = np.array([table.index(abs(it)) + 8 * np.signbit(it) for it in numbers])
    packed = convert(run, values.view(np.uint32), "!pto.bf16x2", result, rounding=rounding)
    assert packed.tolist() == (codes[0::2] + 16 * codes[1::2]).tolist()
    assert_same(convert(run, packed, result, "!pto.bf16x2").view(DTYPES["bf16"]), numbers)


def test_hif8_has_its_published_range_and_returns_each_value_to_its_code():
    codes = np.arange(256)
    values = convert(run_vmi, codes, "!pto.hif8", "f32")
    finite = np.isfinite(values)
    assert len(set(values[finite])) == 253
    assert (values[values > 0].min(), values[finite].max()) == (2.0**-22, 2.0**15)
    assert convert(run_vmi, values, "f32", "!pto.hif8", saturate="NOSAT").tolist() == codes.tolist()


def test_hif8_rounds_ties_away_by_default(run):
    codes = convert(run, [1.0625, -1.0625, 18, 17.9, 1e9], "f32", "!pto.hif8", saturate="SAT")
    assert_same(convert(run, codes, "!pto.hif8", "f32"), [1.125, -1.125, 20, 16, 32768])
