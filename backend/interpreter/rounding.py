"""Rounds and saturates. A plain NumPy cast knows one mode and never saturates."""

from functools import cache

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.codecs import (
    Array,
    Codec,
    all_of,
    any_of,
    decoder,
    encoder,
    storage,
)
from ptoas_check.backend.target.encodings import Element, FloatFormat

#: From this many lanes on, a conversion is worth the table that speeds it up.
_TABLE_LANES = 1024
_TO_INTEGER: dict[str, Codec] = {
    "R": np.rint,
    "Z": np.trunc,
    "F": np.floor,
    "C": np.ceil,
    "A": lambda x: np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5),
    "H": lambda x: np.floor(x) + (x - np.floor(x) >= 0.5),
    "O": lambda x: np.where(np.floor(x) % 2 == 1, np.floor(x), np.ceil(x)),
}


def to_integer(mode: str) -> Codec:
    if mode not in _TO_INTEGER:
        raise not_implemented(f"the rounding mode `{mode}`")
    rounded = _TO_INTEGER[mode]
    return lambda numbers: np.copysign(rounded(numbers), numbers)


def _to_format(format: FloatFormat, mode: str) -> Codec:
    """Rounds numbers to values of `format`."""
    # For HiFloat8, H takes ties away from zero. The caller leaves open the lanes that it dithers.
    rounded_to_integer = to_integer("A" if format.is_tapered and mode == "H" else mode)
    overflow = np.nan if format.infinity is None else np.inf

    def to_format(numbers: Array) -> Array:
        spacing = _spacing(numbers, format)
        rounded: Array = rounded_to_integer(numbers / spacing) * spacing
        beyond = np.abs(rounded) > format.largest
        if not any_of(beyond):
            return rounded
        # As in IEEE 754, a mode that rounds a finite number towards zero cannot overflow.
        inwards = {"Z": True, "O": True, "F": numbers > 0, "C": numbers < 0}.get(mode, False)
        limit = np.where(np.isfinite(numbers) & inwards, format.largest, overflow)
        return np.where(beyond, np.copysign(limit, numbers), rounded)

    return to_format


def _spacing(numbers: Array, format: FloatFormat) -> Array:
    """The distance between the values of `format` around each number."""
    exponent = np.maximum(np.frexp(numbers)[1] - 1, format.min_exponent)
    fraction_bits: Array | int = format.fraction_bits
    if format.is_tapered:
        fraction_bits = format.fraction_bits - np.digitize(np.abs(exponent), (4, 8, 16))
    spacing: Array = np.ldexp(1.0, exponent - fraction_bits)
    return spacing


@cache
def rounder(element: Element, mode: str = "R", saturates: bool = False) -> Codec:
    """Makes a function from numbers to bits. Integers wrap, and saturation makes a NaN zero."""
    format, encode = element.format, encoder(element)
    if format is None:
        return encode
    round_and_encode = encode
    # NumPy's cast is right for its own types. That of ml_dtypes goes through float32.
    if mode != "R" or not hasattr(np, format.dtype or ""):
        to_format, casts_float32 = _to_format(format, mode), mode == "R" and format.bits > 8

        def round_and_encode(numbers: Array) -> Array:
            if casts_float32 and numbers.dtype == np.float32:
                return encode(numbers)
            return encode(to_format(numbers.astype(np.float64, copy=False)))

    if not saturates and format.nan is not None:
        return round_and_encode

    def saturate(numbers: Array) -> Array:
        clamped = numbers.clip(-format.largest, format.largest)
        clamped[np.isnan(numbers)] = 0
        return round_and_encode(clamped)

    return saturate


@cache
def converter(source: Element, result: Element, mode: str, saturation: str) -> Codec:
    """Makes a cast of bits. `saturation` is "SAT", "NOSAT", or "" if the op has no such choice."""
    if source.is_packed != result.is_packed:
        raise not_implemented(f"the conversion from `{source.name}` to `{result.name}`")
    if not result.is_float:
        return _to_integer_type(source, result, mode, saturation)
    decode, encode = decoder(source, widens=False), rounder(result, mode, saturation == "SAT")
    if not source.is_float:
        return lambda bits: encode(as_float(decode(bits), result))

    def convert(bits: Array) -> Array:
        return encode(decode(bits))

    return _by_table(convert, source) if result.bits == 8 and not result.is_packed else convert


def _by_table(convert: Codec, source: Element) -> Codec:
    """Rounding to 8 bits is slow, so many lanes at once are looked up by their upper 16 bits.

    Of the lower bits of an f32, it only matters whether any is set. The last upper bit says so.
    """
    shift = max(source.bits - 16, 0)

    @cache
    def table() -> Array:
        return convert(np.arange(1 << source.bits - shift, dtype=storage(source.bits)) << shift)

    def look_up(bits: Array) -> Array:
        if bits.size < _TABLE_LANES:
            return convert(bits)
        lower = (1 << shift) - 1
        return table().take(((bits & lower) + lower | bits) >> shift)

    return look_up


def _to_integer_type(source: Element, result: Element, mode: str, saturation: str) -> Codec:
    decode, encode = decoder(source), encoder(result)
    rounded = to_integer(mode) if source.is_float else None
    saturates = saturation == "SAT" or (source.is_float and not saturation)
    least, greatest = result.limits

    def convert(bits: Array) -> Array:
        numbers = rounded(np.nan_to_num(decode(bits))) if rounded else decode(bits)
        if saturates:  # a float may round the upper limit up, so that is put in afterwards
            whole = numbers.clip(least, greatest).astype(np.int64)
            return encode(np.where(numbers >= greatest, greatest, whole))
        if rounded:  # the low bits, as a signed number
            numbers = np.fmod(numbers, 2.0**64)
            numbers -= 2.0**64 * ((numbers >= 2.0**63) * 1 - (numbers < -(2.0**63)))
        return encode(numbers.astype(np.int64, copy=False))

    return convert


def as_float(integers: Array, result: Element) -> Array:
    """Rounding to odd keeps float64 from rounding a wide integer before `result` does."""
    numbers = integers.astype(np.float64)
    if result.bits == 64 or all_of(is_exact := np.abs(numbers) < 2.0**53):
        return numbers
    return np.where(is_exact, numbers, (integers >> 11 | (integers & 0x7FF != 0)) << 11)
