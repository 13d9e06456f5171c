"""The integer ops of `arith`, for running them and for folding them. Values are raw bits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.statements import result_type
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.validator.ir.parser.syntax import ParsedOperation

_Binary = Callable[[int, int], int]


def wrapped(value: int, bits: int) -> int:
    return value & ((1 << bits) - 1)


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return wrapped(value + half, bits) - half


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
SIGN_EXTENDING_CASTS = ("arith.index_cast", "arith.extsi")
CASTS = (*SIGN_EXTENDING_CASTS, "arith.index_castui", "arith.extui", "arith.trunci")
#: In the order in which the generic form numbers them.
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

OPS = frozenset((*_ON_UNSIGNED, *_ON_SIGNED, *CASTS, "arith.cmpi"))


def predicate(op: ParsedOperation, names: Sequence[str] = _PREDICATES) -> str:
    number = op.attributes.get("predicate")
    written = names[number] if isinstance(number, int) else op.syntax.head.split(",")[0]
    return names[names.index(written.strip('" '))]


def operand_bits(op: ParsedOperation) -> int:
    return element_named(op.syntax.listed_types[0].element).bits


def result_bits(op: ParsedOperation) -> int:
    return element_named(result_type(op).element).bits


def evaluate(op: ParsedOperation, operands: Sequence[int]) -> int:
    """The result of one of `OPS`."""
    bits = operand_bits(op)
    if op.name in CASTS:
        (value,) = operands
        extended = signed(value, bits) if op.name in SIGN_EXTENDING_CASTS else value
        return wrapped(extended, result_bits(op))
    a, b = operands
    if op.name == "arith.cmpi":
        name = predicate(op)
        if name[0] == "s":
            a, b = signed(a, bits), signed(b, bits)
        return int(getattr(operator, name[-2:])(a, b))
    try:
        if op.name in _ON_SIGNED:
            return wrapped(_ON_SIGNED[op.name](signed(a, bits), signed(b, bits)), bits)
        return wrapped(_ON_UNSIGNED[op.name](a, b), bits)
    except ZeroDivisionError:
        raise Fault("run-fault", "it divides by zero") from None
