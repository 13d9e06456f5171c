"""Rounds and saturates, exactly. A plain NumPy cast knows one mode and never saturates."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.encoding import Array, decode, encode
from ptoas_check.backend.target import encodings
from ptoas_check.backend.target.encodings import Element, FloatFormat

_TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "R": np.rint,
    "Z": np.trunc,
    "F": np.floor,
    "C": np.ceil,
    "A": lambda x: np.trunc(x) + np.sign(x) * (np.abs(x - np.trunc(x)) >= 0.5),
    "H": lambda x: np.floor(x) + (x - np.floor(x) >= 0.5),
    "O": lambda x: np.where(np.floor(x) % 2 == 1, np.floor(x), np.ceil(x)),
}


def to_integer(numbers: Array, mode: str) -> Array:
    if mode not in _TO_INTEGER:
        raise not_implemented(f"the rounding mode `{mode}`")
    rounded: Array = np.copysign(_TO_INTEGER[mode](numbers), numbers)
    return rounded


def to_format(
    numbers: Array, format: FloatFormat, mode: str = "R", saturate: bool = False
) -> Array:
    """The values of `format` that `numbers` round to."""
    spacing = _spacing(numbers, format)
    rounded = to_integer(numbers / spacing, mode) * spacing
    beyond = np.abs(rounded) > format.largest
    if saturate or format.nan is None:
        if format.bits <= 8:
            rounded[np.isnan(numbers)] = 0
        return np.where(beyond, np.copysign(format.largest, numbers), rounded)
    if not beyond.any():
        return rounded
    # As in IEEE 754, a mode that rounds a finite number towards zero cannot overflow.
    inwards = {"Z": True, "O": True, "F": numbers > 0, "C": numbers < 0}.get(mode, False)
    overflow = np.nan if format.infinity is None else np.inf
    limit = np.where(np.isfinite(numbers) & inwards, format.largest, overflow)
    return np.where(beyond, np.copysign(limit, numbers), rounded)


def _spacing(numbers: Array, format: FloatFormat) -> Array:
    """The distance between the values of `format` around each number."""
    exponent = np.maximum(np.frexp(numbers)[1] - 1, format.min_exponent)
    fraction_bits: Array | int = format.fraction_bits
    if format is encodings.HIF8:  # it trades a fraction bit for each further exponent bit
        fraction_bits = format.fraction_bits - np.digitize(np.abs(exponent), (4, 8, 16))
    spacing: Array = np.ldexp(1.0, exponent - fraction_bits)
    return spacing


def nearest(numbers: Array, element: Element) -> Array:
    """The bits of the result of an arithmetic op."""
    if element.format in (None, encodings.F64, encodings.F32, encodings.F16):
        return encode(numbers, element)  # NumPy's own cast from float64 is right for these
    return encode(to_format(numbers, element.format), element)


def convert(bits: Array, source: Element, result: Element, mode: str, saturation: str) -> Array:
    """`saturation` is "SAT", "NOSAT", or "" where the conversion takes no such attribute."""
    if source.is_packed != result.is_packed or source.bits == 64 or result.bits == 64:
        raise not_implemented(f"the conversion from `{source.name}` to `{result.name}`")
    numbers = decode(bits, source)
    if result.format:
        exact = numbers.astype(np.float64)
        return encode(to_format(exact, result.format, mode, saturation == "SAT"), result)
    if source.is_float:
        numbers = to_integer(np.nan_to_num(numbers), mode)
    if saturation == "SAT" or (source.is_float and not saturation):
        numbers = np.clip(numbers, *result.limits)
    return encode(np.fmod(numbers, 1 << result.bits).astype(np.int64), result)
