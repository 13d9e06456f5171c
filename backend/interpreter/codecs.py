"""Turns bits into numbers and back. Floats are worked on as float64, or float32 where that does."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptoas_check.backend.errors import importing_extra, not_implemented
from ptoas_check.backend.target.encodings import Element, FloatFormat

Array = NDArray[Any]
Codec = Callable[[Array], Array]


def all_of(mask: Array) -> bool:
    """Whether all entries are set. On a vector, this is several times faster than `mask.all()`."""
    return 0 not in mask.tobytes()


def any_of(mask: Array) -> bool:
    return 1 in mask.tobytes()


@cache
def storage(bits: int) -> np.dtype[Any]:
    """The unsigned type that holds the bits of a lane."""
    return np.dtype(f"u{(bits + 7) // 8}")


@cache
def float_dtype(name: str) -> np.dtype[Any]:
    """Importing ml_dtypes takes longer than most runs, and many kernels can do without it."""
    if hasattr(np, name):
        return np.dtype(name)
    with importing_extra(f"running a kernel with {name}"):
        import ml_dtypes
    if not hasattr(ml_dtypes, name):
        raise not_implemented(f"the type `{name}`, which ml_dtypes lacks")
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@cache
def decoder(element: Element, widens: bool = True) -> Codec:
    """Makes a function from bits to int64 or float64. A packed element gives two numbers.

    Without `widens`, a float of at most 32 bits becomes float32, which also holds it exactly.
    """
    format = element.format
    if format is None:
        lane = np.dtype(f"{'i' if element.sign == 'si' else 'u'}{element.bytes}")
        return lambda bits: bits.view(lane).astype(np.int64)
    number = np.float64 if widens or format.bits > 32 else np.float32
    if format.bits > 8:
        lane = float_dtype(format.dtype or "")
        if lane == number:
            return lambda bits: bits.view(lane)
        return lambda bits: bits.view(lane).astype(number)
    values = _values(format).astype(number)
    if format.bits == 8:
        return lambda bits: values.take(bits.view(np.uint8))
    low, high = np.arange(256) & 0xF, np.arange(256) >> 4
    pairs = np.stack([values[low], values[high]], axis=-1)
    return lambda bits: pairs.take(bits.view(np.uint8), axis=0).reshape(len(bits), -1)


@cache
def encoder(element: Element) -> Codec:
    """Makes a function from numbers to bits. Integers wrap; floats must be rounded already."""
    format, lane = element.format, storage(element.bits)
    if format is None:
        return lambda numbers: numbers.astype(lane)
    code, nan = storage(format.bits), format.nan or 0
    dtype = float_dtype(format.dtype or "") if format.bits > 8 else None
    search = None if dtype is not None else _search(format)

    def encode(numbers: Array) -> Array:
        codes = search(numbers) if search else numbers.astype(dtype, copy=False).view(code)
        if any_of(is_nan := np.isnan(numbers)):
            codes = np.where(is_nan, code.type(nan), codes)
        if format.bits == 4:
            codes = codes[:, 0::2] | codes[:, 1::2] << 4
        return codes if code is lane else codes.view(lane)

    return encode


def _search(format: FloatFormat) -> Codec:
    if not format.is_signed:
        raise not_implemented("rounding to a format that has no zero and no sign")
    sign_bit = 1 << format.bits - 1
    ascending = np.argsort(_values(format)[:sign_bit]).astype(np.uint8)
    magnitudes = _values(format)[ascending]

    def to_codes(numbers: Array) -> Array:
        codes: Array = ascending.take(magnitudes.searchsorted(np.abs(numbers)), mode="clip")
        # Some formats spend the code of negative zero on NaN.
        codes[numbers < 0 if format.nan == sign_bit else np.signbit(numbers)] |= sign_bit
        return codes

    return to_codes


@cache
def _values(format: FloatFormat) -> Array:
    """The value of each code of a format of at most 8 bits."""
    count = 1 << format.bits - format.is_signed
    magnitudes = np.array([format.magnitude(code) for code in range(count)])
    values = np.concatenate([magnitudes, -magnitudes]) if format.is_signed else magnitudes
    if format.nan is not None:
        values[format.nan] = np.nan
    return values
