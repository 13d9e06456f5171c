"""What the lane-wise ops compute. VMI and VPTO agree on this, and differ only in their masks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.integers import wrapped
from ptoas_check.backend.interpreter.encoding import Array, decode
from ptoas_check.backend.interpreter.rounding import nearest
from ptoas_check.backend.interpreter.values import Mask, Vector
from ptoas_check.backend.target.encodings import Element, element_named

_F32 = element_named("f32")


def maximum(a: Array, b: Array) -> Array:
    """A NaN wins and +0 is above -0, so the order of the operands never matters."""
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, such that the later rounding to the element type is the only one that shows."""
    product = a * b
    total: Array = product + c
    if total.dtype.kind != "f":
        return total
    # The product is exact. Knuth's two-sum finds the error of the sum, which then rounds to odd.
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    nudged = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(nudged, np.nextafter(total, np.copysign(np.inf, error)), total)


def _divide(a: Array, b: Array) -> Array:
    quotient: Array = a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b
    return quotient


def _leaky(x: Array, slope: Array) -> Array:
    return np.where(x >= 0, x, slope * x)


def _shift_count(count: Array) -> Array:
    """A count outside the lane's width shifts every bit out."""
    return np.where((count < 0) | (count > 63), 63, count)


_ON_NUMBERS: dict[str, Callable[..., Array]] = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vmul": operator.mul,
    "vdiv": _divide,
    "vmax": maximum,
    "vmin": minimum,
    "vneg": operator.neg,
    "vabs": np.abs,
    "vsqrt": np.sqrt,
    "vexp": np.exp,
    "vln": np.log,
    "vrelu": lambda x: np.where(x > 0, x, 0),
    "vlrelu": _leaky,
    "vprelu": _leaky,
    "vshl": lambda x, count: x << _shift_count(count),
    "vshr": lambda x, count: x >> _shift_count(count),
    "vaxpy": lambda x, y, alpha: fused_multiply_add(alpha, x, y),
    "vmula": lambda total, a, b: fused_multiply_add(a, b, total),
    "vmadd": fused_multiply_add,
}
ON_BITS: dict[str, Callable[..., Array]] = {
    "vand": operator.and_,
    "vor": operator.or_,
    "vxor": operator.xor,
    "vnot": operator.invert,
}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_WITH_SCALAR = {f"{name}s": name for name in ("vadd", "vmul", "vmax", "vmin", "vshl", "vshr")}

LANE_WISE = (*_ON_NUMBERS, *ON_BITS, *_WITH_SCALAR)


def numbers_of(operand: Vector | int, element: Element) -> Array:
    if element.is_packed:
        raise not_implemented(f"arithmetic on `{element.name}`")
    if isinstance(operand, int):
        operand = Vector.filled(1, wrapped(operand, element.bits), element)
    return decode(operand.bits, element)


def lane_wise(name: str, element: Element, operands: Sequence[Vector | int]) -> Array:
    """The bits of the result of one of `LANE_WISE`, on lanes that are read as `element`."""
    vectors = [operand.bits for operand in operands if isinstance(operand, Vector)]
    if name in ON_BITS:
        return ON_BITS[name](*vectors)
    if name in ("vabs", "vneg") and element.is_float and element.bits > 8:
        (bits,) = vectors
        sign = 1 << element.bits - 1
        return bits ^ sign if name == "vneg" else bits & sign - 1
    if name in ("vabs", "vrelu"):
        element = element.with_sign("si")
    numbers = [numbers_of(operand, element) for operand in operands]
    if name in ("vshls", "vshrs"):  # the count is an i16 whatever the lanes are
        numbers[1] = np.array(operands[1:])
    return nearest(_ON_NUMBERS[_WITH_SCALAR.get(name, name)](*numbers), element)


def compare(relation: str, element: Element, lhs: Vector, rhs: Vector | int) -> Mask:
    """As in C, only `ne` holds for a NaN."""
    a, b = numbers_of(lhs, element), numbers_of(rhs, element)
    if relation == "one":
        return (a < b) | (a > b)
    holds: Mask = _RELATIONS[relation](a, b)
    return holds


def exp_of_difference(x: Vector, offset: Vector) -> Vector:
    difference = nearest(numbers_of(x, x.element) - numbers_of(offset, x.element), _F32)
    return Vector(nearest(np.exp(decode(difference, _F32)), _F32), _F32)


def wide_product(lhs: Vector, rhs: Vector) -> tuple[Vector, Vector]:
    """The low and the high half. Unlike other VMI ops, this one reads signless lanes as signed."""
    element = lhs.element.signless_as("si")
    product = numbers_of(lhs, element) * numbers_of(rhs, element)
    return lhs.with_bits(product), lhs.with_bits(product >> element.bits)


def with_carry(name: str, lhs: Vector, rhs: Vector, carry: Mask | None) -> tuple[Vector, Mask]:
    """`vaddc`, `vsubc` and their `s` forms. A subtraction carries when it does not borrow."""
    subtracts = name.startswith("vsub")
    addend = ~rhs.bits if subtracts else rhs.bits
    total = lhs.bits.astype(np.int64) + addend + (subtracts if carry is None else carry)
    return lhs.with_bits(total), total >> lhs.element.bits != 0


def ramp(base: int, steps: Array, order: str, element: Element) -> Vector:
    numbers = numbers_of(base, element) + (-steps if order == "DESC" else steps)
    return Vector(nearest(numbers, element), element)
