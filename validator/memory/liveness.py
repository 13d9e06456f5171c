"""Live ranges over the ops in source order. They hold only ops at which a value is surely live."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.scopes import runs_once
from ptoas_check.validator.ir.core import Block, Operation, Value


class LiveRange(NamedTuple):
    value: Value
    size: int
    #: Positions of ops; both count.
    first: int
    last: int


class Positions:
    def __init__(self, ops: Sequence[Operation], rules: Rules) -> None:
        self._rules = rules
        self.of = {op: at for at, op in enumerate(ops)}

    def end(self, op: Operation) -> int:
        """The position of the last op inside `op`."""
        while op.regions and (
            inner := [block.operations[-1] for block in op.blocks if block.operations]
        ):
            op = inner[-1]
        return self.of[op]

    def live_until(self, origin: Block | None, user: Operation) -> int:
        """The first op at which a value from the block `origin` may be dead, given this use.

        A use in a loop keeps it live to the loop's end, and one in a branch only up to the branch.
        """
        if user.block is origin:
            return self.of[user]
        outer = {origin, *(op.block for op in _holders(origin))}
        between, inner = [], user
        while inner.block not in outer and inner.parent:
            inner = inner.parent
            between.append(inner)
        for op in reversed(between):
            if op.name in ("scf.for", "scf.while"):
                return self.end(op) + 1
            if not runs_once(op, self._rules):
                return self.of[op]
        return self.of[user]


def _holders(block: Block | None) -> list[Operation]:
    return [block.parent, *block.parent.ancestors()] if block and block.parent else []


def peak(ranges: Sequence[LiveRange]) -> tuple[int, list[LiveRange]]:
    """The first position at which the sizes add up to the most, and the ranges that hold it."""
    ranges = [span for span in ranges if span.first <= span.last]
    changes = [0] * (max((span.last for span in ranges), default=0) + 2)
    for span in ranges:
        changes[span.first] += span.size
        changes[span.last + 1] -= span.size
    totals = list(accumulate(changes))
    at = totals.index(max(totals))
    return at, [span for span in ranges if span.first <= at <= span.last]
