"""What the integer ops of `arith` compute, for folding them and for running them.

Values are raw bits, so never negative.
"""

import operator
import re
from collections.abc import Callable
from functools import lru_cache

from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.types import Type

INDEX_BITS = 64

_Binary = Callable[[int, int], int]


def wrapped(value: int, bits: int) -> int:
    return value & ((1 << bits) - 1)


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return wrapped(value + half, bits) - half


def integer_bits(type: Type | None) -> int | None:
    """The width of an integer or an index; `None` for any other type."""
    return _bits(type.element) if type and type.kind == "scalar" else None


@lru_cache(maxsize=64)
def _bits(element: str | None) -> int | None:
    if width := re.fullmatch(r"[su]?i([1-9]\d{0,2})", element or ""):
        return int(width[1])
    return INDEX_BITS if element == "index" else None


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_ON_UNSIGNED: dict[str, _Binary] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.shli": lambda a, b: a << min(b, 64),
    "arith.shrui": operator.rshift,
    "arith.divui": operator.floordiv,
    "arith.ceildivui": lambda a, b: -(-a // b),
    "arith.remui": operator.mod,
    "arith.minui": min,
    "arith.maxui": max,
}
_ON_SIGNED: dict[str, _Binary] = {
    "arith.shrsi": lambda a, b: a >> wrapped(b, 64),
    "arith.divsi": _quotient,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.remsi": lambda a, b: a - b * _quotient(a, b),
    "arith.minsi": min,
    "arith.maxsi": max,
}
BINARY = frozenset((*_ON_UNSIGNED, *_ON_SIGNED))
SIGN_EXTENDING_CASTS = ("arith.index_cast", "arith.extsi")
#: The last one changes only the signedness of an integer, as PTODSL uses it.
CASTS = (
    *(*SIGN_EXTENDING_CASTS, "arith.index_castui", "arith.extui", "arith.trunci"),
    "builtin.unrealized_conversion_cast",
)
OPS = frozenset((*BINARY, *CASTS, "arith.cmpi"))
#: The predicates of each comparison, in the order in which the generic form numbers them.
PREDICATES = {
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "arith.cmpf": (
        *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
        *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
    ),
}


def evaluator(op: Operation, bits: int, result_bits: int) -> Callable[..., int]:
    """One of `OPS` as a function of operands of `bits` bits. It may raise `ZeroDivisionError`."""
    name, kept = op.name, (1 << result_bits) - 1
    if name in SIGN_EXTENDING_CASTS:
        return lambda a: signed(a, bits) & kept
    if name in CASTS:
        return lambda a: a & kept
    if name == "arith.cmpi":
        predicate = str(op.attributes["predicate"])
        compute, is_signed = getattr(operator, predicate[-2:]), predicate[0] == "s"
    else:
        compute, is_signed = _ON_SIGNED.get(name) or _ON_UNSIGNED[name], name in _ON_SIGNED
    if is_signed:
        return lambda a, b: compute(signed(a, bits), signed(b, bits)) & kept
    return lambda a, b: compute(a, b) & kept
