"""What can be known about integers and pointers without running a program."""

from __future__ import annotations

import contextlib
import math

from ptoas_check.backend import integers
from ptoas_check.backend.errors import MALFORMED, Fault
from ptoas_check.backend.statements import type_of
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Program

#: Only powers of two survive wrapping, and no alignment is coarser than this one.
_COARSEST = 1 << 8


class Facts:
    """A pointer counts as its address in bytes."""

    def __init__(self, program: Program) -> None:
        self._bits: dict[Value, tuple[int, int]] = {}
        self._multiples: dict[Value, int] = {}
        for op in program.walk():
            # An op that makes no sense yields no fact. Whoever needs it reports it.
            with contextlib.suppress(Fault, *MALFORMED):
                self._learn(op)

    def constant(self, value: Value) -> int | None:
        """As a signed number."""
        return integers.signed(*self._bits[value]) if value in self._bits else None

    def multiple(self, value: Value) -> int:
        """A power of two that divides the value."""
        if (constant := self.constant(value)) is not None:
            return math.gcd(constant, _COARSEST)
        return self._multiples.get(value, 1)

    def _learn(self, op: ParsedOperation) -> None:
        known = [self._bits[value][0] for value in op.operands if value in self._bits]
        if op.name == "scf.for":
            start, _, step = map(self.multiple, op.operands[:3])
            self._multiples[op.regions[0][0].arguments[0]] = math.gcd(start, step)
        elif len(known) == len(op.operands) and (bits := _folded(op, known)) is not None:
            width = 64 if type_of(op.results[0]).kind == "ptr" else integers.result_bits(op)
            self._bits[op.results[0]] = integers.wrapped(bits, width), width
        elif (multiple := _multiple(op, list(map(self.multiple, op.operands)))) > 1:
            self._multiples[op.results[0]] = math.gcd(multiple, _COARSEST)


def _pointee_bytes(op: ParsedOperation) -> int:
    return element_named(type_of(op.results[0]).element).bytes


def _folded(op: ParsedOperation, operands: list[int]) -> int | None:
    if op.name == "arith.constant":
        value = op.attributes["value"]
        is_float = element_named(type_of(op.results[0]).element).is_float
        return value if isinstance(value, int) and not is_float else None
    if op.name == "pto.castptr":
        return operands[0]
    if op.name == "pto.addptr":
        return operands[0] + operands[1] * _pointee_bytes(op)
    return integers.evaluate(op, operands) if op.name in integers.OPS else None


def _multiple(op: ParsedOperation, operands: list[int]) -> int:
    if op.name in ("arith.addi", "arith.subi", "pto.castptr", *integers.CASTS):
        return math.gcd(*operands)
    if op.name == "pto.addptr":
        return math.gcd(operands[0], operands[1] * _pointee_bytes(op))
    return math.prod(operands) if op.name == "arith.muli" else 1
