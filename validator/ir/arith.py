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
    """Rounds towards zero. Like most functions here, this also takes NumPy arrays."""
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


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
    "arith.ceildivui": lambda a, b: a // b + (a % b != 0),
    "arith.remui": operator.mod,
    "arith.minui": min,
    "arith.maxui": max,
}
_ON_SIGNED: dict[str, _Binary] = {
    "arith.shrsi": lambda a, b: a >> wrapped(b, 64),
    "arith.divsi": _quotient,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: a // b + (a % b != 0),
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


def operation(op: Operation) -> tuple[Callable[..., int], bool]:
    """What one of `OPS` computes before its result wraps, and whether its operands are signed."""
    if op.name in CASTS:
        return operator.pos, op.name in SIGN_EXTENDING_CASTS
    if op.name == "arith.cmpi":
        predicate = str(op.attributes["predicate"])
        return getattr(operator, predicate[-2:]), predicate[0] == "s"
    return _ON_SIGNED.get(op.name) or _ON_UNSIGNED[op.name], op.name in _ON_SIGNED


def evaluator(op: Operation, bits: int, result_bits: int) -> Callable[..., int]:
    """One of `OPS` as a function of operands of `bits` bits. It may raise `ZeroDivisionError`."""
    (compute, is_signed), kept = operation(op), (1 << result_bits) - 1
    if is_signed:
        return lambda *operands: compute(*[signed(raw, bits) for raw in operands]) & kept
    return lambda *operands: compute(*operands) & kept
