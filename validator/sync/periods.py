"""Picks the iterations of a long loop that stand for all of them.

Ids, slots and guards such as `i % 2` repeat after a period. Guards such as `i + 2 < n` change once.
The walk takes some periods at each end of the loop and around each such change.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.sync.outline import Outline

#: A remainder that only an address depends on counts up to this, the most buffers in rotation.
_MOST_SLOTS = 8
_REMAINDERS = {"arith.remsi": 0, "arith.remui": 0, "arith.andi": 1}
_UNEVEN = ("div", "shr")


class Period(NamedTuple):
    loop: Operation
    #: The remainders in the loop, and whether each decides an id or a guard.
    remainders: list[tuple[Operation, bool]]
    comparisons: list[Operation]

    def length(self, scalars: Scalars) -> int | None:
        """`None` if it is not known."""
        length = 2
        for op, is_control in self.remainders:
            if not isinstance(constant := scalars.constant(op.operands[1]), int):
                if is_control and op.name != "arith.andi":
                    return None
                continue
            modulus = 1 << constant.bit_length() if _REMAINDERS[op.name] else abs(constant)
            if modulus and (is_control or modulus <= _MOST_SLOTS):
                length = math.lcm(length, modulus)
        return length

    def iterations(self, trips: int, length: int, scalars: Scalars) -> Iterator[int]:
        """The numbers to walk, in order. Each gap is a whole number of periods."""
        number = 0
        for change in sorted({0, *self._changes(trips, scalars), trips}):
            number += max(change - 2 * length - number, 0) // length * length
            end = max(min(change + 2 * length + 1, trips), number)
            yield from range(number, end)
            number = end

    def _changes(self, trips: int, scalars: Scalars) -> Iterator[int]:
        """The iterations in which the two sides of a comparison cross."""
        first, second = (scalars.in_iteration(self.loop, number) for number in (0, 1))
        for op in self.comparisons:
            lhs, rhs = op.operands
            gap, next_gap = (it.affine(lhs).plus(it.affine(rhs), -1) for it in (first, second))
            if slope := next_gap.offset - gap.offset:
                yield min(max(-gap.offset // slope, 0), trips)


def period_of(loop: Operation, outline: Outline, scalars: Scalars) -> Period | None:
    """`None` if an id or a guard may change in ways that no period describes."""
    ops = loop.walk()[1:]
    control = _producers(outline.controls(ops), loop, set(ops))
    is_uneven = any(word in op.name for op in control for word in _UNEVEN)
    if is_uneven or any(op.callee and op in outline.stepped and op.operands for op in ops):
        return None
    remainders = [(op, op in control) for op in ops if op.name in _REMAINDERS and op.operands[1:]]
    return Period(loop, remainders, [op for op in control if op.name == "arith.cmpi"])


def _producers(values: Iterable[Value], loop: Operation, inside: set[Operation]) -> set[Operation]:
    """The ops of a loop that the values are computed from, in this iteration or an earlier one."""
    found: set[Operation] = set()
    pending = list(values)
    seen = set(pending)
    while pending:
        value = pending.pop()
        op = value.producer or (value.block.parent if value.block else None)
        if op is None or not (op in inside or (op is loop and value is not loop.body.arguments[0])):
            continue
        found.add(op)
        ends = filter(None, (block.terminator for block in op.blocks))
        inputs = {*op.operands, *(yielded for end in ends for yielded in end.operands)} - seen
        pending += inputs
        seen |= inputs
    return found
