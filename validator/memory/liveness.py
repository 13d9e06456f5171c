"""Live ranges over the ops in source order. A range covers only where a value is surely live."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import runs_once
from ptoas_check.validator.ir import Block, Operation


class LiveRange(NamedTuple):
    #: The op that defines the value.
    op: Operation
    size: int
    #: The position of the first op at which the value is live, and of the one after the last.
    start: int
    end: int


class Positions:
    def __init__(self, ops: Sequence[Operation], rules: Rules) -> None:
        self._rules = rules
        self.of = {op: at for at, op in enumerate(ops)}

    def after(self, op: Operation) -> int:
        """The position that follows `op` and all that it holds."""
        while inner := [block.operations[-1] for block in op.blocks if block.operations]:
            op = inner[-1]
        return self.of[op] + 1

    def live_until(self, origin: Block | None, user: Operation) -> int:
        """The first op at which a value from the block `origin` may be dead, given this use.

        A use in a loop keeps it live to the loop's end, and one in a branch only up to the branch.
        """
        if user.block is origin:
            return self.of[user]
        holders = origin.parent.lineage() if origin and origin.parent else ()
        outer = {origin, *(op.block for op in holders)}
        between = [op.parent for op in user.lineage() if op.block not in outer and op.parent]
        for op in reversed(between):
            if op.name in ("scf.for", "scf.while"):
                return self.after(op)
            if not runs_once(op, self._rules):
                return self.of[op]
        return self.of[user]


def peak(ranges: Sequence[LiveRange]) -> tuple[int, list[LiveRange]]:
    """The first position at which the sizes add up to the most, and the ranges that hold it."""
    ranges = [span for span in ranges if span.start < span.end]
    changes = [0] * (max((span.end for span in ranges), default=0) + 1)
    for span in ranges:
        changes[span.start] += span.size
        changes[span.end] -= span.size
    totals = list(accumulate(changes))
    at = totals.index(max(totals))
    return at, [span for span in ranges if span.start <= at < span.end]
