"""What the lane-wise ops compute. VMI and VPTO agree on this, and differ only in their masks.

Values are held as their bits, which keeps the payload of a NaN.
"""

import operator
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.codecs import Array, Codec, all_of, any_of, decoder, storage
from ptoas_check.backend.interpreter.rounding import rounder
from ptoas_check.backend.interpreter.rows import Scalar, column
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.validator.ir.arith import wrapped

Compute = Callable[..., Array]


def _extreme(is_maximum: bool, a: Array, b: Array) -> Array:
    """A NaN wins and +0 is above -0, so the order of the operands never matters."""
    extreme: Array = np.maximum(a, b) if is_maximum else np.minimum(a, b)
    if extreme.dtype.kind == "f" and any_of(a == b):
        return np.where(a == b, np.where(np.signbit(a) == is_maximum, b, a), extreme)
    return extreme


maximum, minimum = partial(_extreme, True), partial(_extreme, False)


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, such that the later rounding to the element type is the only one that shows."""
    product = a * b if a.dtype.kind != "f" else np.multiply(a, b, dtype=np.float64)
    total: Array = product + c
    if total.dtype.kind != "f":
        return total
    # The product is exact. Knuth's two-sum finds the error of the sum, which then rounds to odd.
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    nudged = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(nudged, np.nextafter(total, np.copysign(np.inf, error)), total)


def quotient(a: Array, b: Array) -> Array:
    """Integers are rounded towards zero."""
    result: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return result


def _leaky(x: Array, slope: Array) -> Array:
    return np.where(x >= 0, x, slope * x)


def _shift_count(count: Array) -> Array:
    """A count outside the lane's width shifts every bit out."""
    return np.where((count < 0) | (count > 63), 63, count)


#: Floats come as float32, which is wide enough to round a basic operation on a narrower type once.
_ON_NUMBERS: dict[str, Compute] = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vmul": operator.mul,
    "vdiv": quotient,
    "vmax": maximum,
    "vmin": minimum,
    "vneg": operator.neg,
    "vabs": np.abs,
    "vsqrt": np.sqrt,
    "vexp": partial(np.exp, dtype=np.float64),
    "vln": partial(np.log, dtype=np.float64),
    "vrelu": lambda x: np.where(x > 0, x, 0),
    "vlrelu": _leaky,
    "vprelu": _leaky,
    "vshl": lambda x, count: x << _shift_count(count),
    "vshr": lambda x, count: x >> _shift_count(count),
    "vaxpy": lambda x, y, alpha: fused_multiply_add(alpha, x, y),
    "vmula": lambda total, a, b: fused_multiply_add(a, b, total),
    "vmadd": fused_multiply_add,
}
ON_BITS: dict[str, Compute] = {
    "vand": operator.and_,
    "vor": operator.or_,
    "vxor": operator.xor,
    "vnot": operator.invert,
}
RELATIONS: dict[str, Compute] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "one": lambda a, b: (a < b) | (a > b),
}
WITH_SCALAR = {f"{name}s": name for name in ("vadd", "vmul", "vmax", "vmin", "vshl", "vshr")}
LANE_WISE = (*_ON_NUMBERS, *ON_BITS, *WITH_SCALAR)


def as_vector(operand: Scalar, element: Element) -> Array:
    """A vector as it is, and a scalar as a vector of one lane of `element`."""
    if isinstance(operand, int):
        return np.array([[wrapped(operand, element.bits)]], storage(element.bits))
    return operand if operand.ndim == 2 else column(operand).astype(storage(element.bits))


@cache
def reader(element: Element, widens: bool = True) -> Callable[[Scalar], Array]:
    """Makes a decoder that takes scalars as well as vectors. `widens` is as for `decoder`."""
    if element.is_packed:
        raise not_implemented(f"arithmetic on `{element.name}`")
    decode = decoder(element, widens)
    return lambda x: decode(x if type(x) is np.ndarray and x.ndim == 2 else as_vector(x, element))


def scalar_bits(number: float, element: Element) -> int:
    if element.is_packed:
        raise not_implemented(f"a number of the type `{element.name}`")
    if element.is_float:
        return int(rounder(element)(np.array([[number]], np.float64))[0, 0])
    return wrapped(int(number), element.bits)


def constant_bits(number: float, element: Element) -> int:
    """In a constant of a float type, an integer gives the bits in hexadecimal."""
    return scalar_bits(number, integer(element.bits) if isinstance(number, int) else element)


def lane_wise(name: str, element: Element, flushes: bool = False) -> Compute:
    """One of `LANE_WISE`, from bits to bits, on lanes that are read as `element`.

    With `flushes`, the op takes a subnormal for zero, and gives none.
    """
    if name in ON_BITS:
        return ON_BITS[name]
    if name in ("vabs", "vneg") and element.is_float and element.bits > 8:
        sign = 1 << element.bits - 1
        return (lambda bits: bits ^ sign) if name == "vneg" else (lambda bits: bits & sign - 1)
    if name in ("vabs", "vrelu"):
        element = element.with_sign("si")
    if name.startswith("vsh") and element.is_float:
        raise not_implemented(f"shifting `{element.name}`")
    read, write = reader(element, widens=False), rounder(element)
    compute = _ON_NUMBERS[WITH_SCALAR.get(name, name)]
    if name in ("vshls", "vshrs"):  # the count is an i16 whatever the lanes are
        return lambda x, count: write(compute(read(x), column(count).astype(np.int64)))
    if flushes:
        flush = _flushing(element)
        return lambda *operands: flush(write(compute(*map(read, map(flush, operands)))))
    return lambda *operands: write(compute(*map(read, operands)))


def _flushing(element: Element) -> Codec:
    """Makes each subnormal lane a zero of the same sign."""
    sign = 1 << element.bits - 1
    exponent = np.array(element.format and element.format.infinity, storage(element.bits))

    def flush(bits: Array) -> Array:
        is_normal = (bits & exponent).astype(bool)
        return bits if all_of(is_normal) else np.where(is_normal, bits, bits & sign)

    return flush
