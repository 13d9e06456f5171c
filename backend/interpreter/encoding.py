"""Turns bits into numbers and back. Floats are worked on as float64, which holds each exactly."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.extras import importing_extra
from ptoas_check.backend.target import encodings
from ptoas_check.backend.target.encodings import Element, FloatFormat

Array = NDArray[Any]

#: The formats that NumPy or ml_dtypes has a type for.
DTYPE_NAMES: dict[FloatFormat, str] = {
    encodings.F64: "float64",
    encodings.F32: "float32",
    encodings.F16: "float16",
    encodings.BF16: "bfloat16",
    encodings.E4M3: "float8_e4m3fn",
    encodings.E5M2: "float8_e5m2",
    encodings.E4M3_IEEE: "float8_e4m3",
    encodings.E4M3_UZ: "float8_e4m3fnuz",
    encodings.E4M3_B11: "float8_e4m3b11fnuz",
    encodings.E5M2_UZ: "float8_e5m2fnuz",
    encodings.E8M0: "float8_e8m0fnu",
    encodings.E2M1: "float4_e2m1fn",
}


@cache
def _dtype(format: FloatFormat) -> np.dtype[Any]:
    """Importing ml_dtypes takes longer than most runs, and many kernels can do without it."""
    name = DTYPE_NAMES[format]
    if hasattr(np, name):
        return np.dtype(name)
    with importing_extra(f"running a kernel with {format.name}"):
        import ml_dtypes
    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return found


def storage(bits: int) -> np.dtype[Any]:
    """The unsigned type that holds the bits of a lane."""
    return np.dtype(f"u{(bits + 7) // 8}")


def decode(bits: Array, element: Element) -> Array:
    """The numbers in `bits`: int64 or float64, and two for each packed element."""
    format = element.format
    if format is None:
        lanes = bits.view(f"i{element.bytes}") if element.sign == "si" else bits
        return lanes.astype(np.int64)
    if format.bits > 8:
        return bits.view(_dtype(format)).astype(np.float64)
    codes = bits.view(np.uint8)
    if format.bits == 4:
        codes = np.stack([codes & 0xF, codes >> 4], axis=-1).ravel()
    numbers: Array = _values(format)[codes]
    return numbers


def encode(numbers: Array, element: Element) -> Array:
    """The bits of `numbers`. Integers wrap; floats must be values of the format already."""
    format = element.format
    if format is None:
        return numbers.astype(storage(element.bits))
    if format.bits > 8:
        codes = numbers.astype(_dtype(format)).view(storage(format.bits))
    else:
        codes = _codes(numbers, format)
    codes[np.isnan(numbers)] = format.nan or 0
    if format.bits == 4:
        codes = codes[0::2] | codes[1::2] << 4
    return codes.view(storage(element.bits))


def _codes(numbers: Array, format: FloatFormat) -> Array:
    if format is encodings.E8M0:
        raise not_implemented(f"rounding to `{format.name}`, which has no zero and no sign")
    sign_bit = 1 << format.bits - 1
    magnitudes = _values(format)[:sign_bit]
    ascending = np.argsort(magnitudes)
    wanted = np.where(np.isnan(numbers), 0, np.abs(numbers))
    codes = ascending[np.searchsorted(magnitudes[ascending], wanted)]
    # Some formats spend the code of negative zero on NaN.
    negative = numbers < 0 if format.nan == sign_bit else np.signbit(numbers)
    return np.where(negative, codes | sign_bit, codes).astype(np.uint8)


@cache
def _values(format: FloatFormat) -> Array:
    """The value of each code of a format of at most 8 bits."""
    if format in DTYPE_NAMES:
        return np.arange(1 << format.bits, dtype=np.uint8).view(_dtype(format)).astype(np.float64)
    if format is encodings.E1M2:
        return np.concatenate([np.arange(8) / 4, -(np.arange(8) / 4)])
    magnitudes = [_hif8_magnitude(code) for code in range(128)]
    return np.array([*magnitudes, math.nan, *(-value for value in magnitudes[1:])])


def _hif8_magnitude(code: int) -> float:
    """A prefix gives the width of the exponent, and the fraction has the bits that are left."""
    if code == encodings.HIF8.infinity:
        return math.inf
    digits = f"{code:07b}"
    for prefix, width in (("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0)):
        if digits.startswith(prefix):
            field, fraction = digits[len(prefix) :][:width], digits[len(prefix) + width :]
            # The field is a sign, then a magnitude without its leading one.
            exponent = int(f"{'+-'[int(field[0])]}1{field[1:]}", 2) if field else 0
            return math.ldexp(int(f"1{fraction}", 2), exponent - len(fraction))
    return math.ldexp(1, code - 23) if code else 0.0
