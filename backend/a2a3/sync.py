"""Derives flags and barriers from effects.

The pipes run side by side, and even one pipe overlaps its own ops. Each block starts and ends with
all pipes idle, so that no dependence crosses a branch, a call or the back edge of a loop.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from ptoas_check.backend.a2a3.effects import EffectAnalysis
from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.errors import faults_at
from ptoas_check.validator.ir.builder import Attributes
from ptoas_check.validator.ir.core import TERMINATORS, Block, Operation, Program
from ptoas_check.validator.sync.analysis import flags_and_copies
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import EVERY_PIPE, Flag, PipeAccess, Signal
from ptoas_check.validator.sync.history import Clock


class PlannedOp(NamedTuple):
    """A flag or a barrier that is to be built."""

    name: str
    attributes: Attributes


#: By the op that they go before, or the block that they end.
Plan = defaultdict[Operation | Block, list[PlannedOp]]


def barrier(pipe: str) -> PlannedOp:
    return PlannedOp("pto.barrier", {"pipe": pipe})


def plan_sync(program: Program, placement: Placement) -> Plan:
    """As in `ptoas`, a function that has flags of its own is left to its author."""
    plan: Plan = defaultdict(list)
    rules = placement.hardware.rules
    for function in program.functions:
        ops = function.walk()
        if not flags_and_copies(ops, rules)[0]:
            # A caller may pass one buffer twice.
            analysis = EffectAnalysis(
                placement, () if function.callers else function.body.arguments
            )
            for block in (block for op in ops for block in op.blocks):
                _BlockPlanner(block, analysis, plan, rules.constants["EVENT_IDS"]).run()
    return plan


class _BlockPlanner:
    """Asks the happens-before engine what each op is not ordered after, and then orders it."""

    def __init__(self, block: Block, analysis: EffectAnalysis, plan: Plan, events: int) -> None:
        self._block, self._analysis, self._plan, self._events = block, analysis, plan, events
        self._following = dict(pairwise(block.operations))
        self._engine = Engine(overlaps_own_work=True)
        #: For each op in flight, what has finished by the time that the op has.
        self._finished_with: dict[Operation, Clock] = {}
        #: For each flag, the last op that waited for it.
        self._waiters: dict[Flag, Operation] = {}

    def run(self) -> None:
        for op in self._block.operations:
            with faults_at(op):
                self._step(op)
        self._drain(self._block)

    def _step(self, op: Operation) -> None:
        if op.name == "pto.barrier":
            self._barrier(op, str(op.attributes["pipe"]))
        elif op.regions or op.name == "func.call" or op.name in TERMINATORS:
            self._drain(op)
        elif work := self._analysis.effects(op):
            accesses = [
                PipeAccess(op, work.pipe, space, writes, start, stop)
                for writes, ranges in ((False, work.reads), (True, work.writes))
                for space, start, stop in ranges
            ]
            self._order(op, work.pipe, accesses)
            for access in accesses:
                self._engine.feed(access)
            self._finished_with[op] = self._engine.now(work.pipe)

    def _order(self, op: Operation, pipe: str, accesses: list[PipeAccess]) -> None:
        engine, waits = self._engine, list[PlannedOp]()
        conflicts = [earlier for access in accesses for earlier in engine.unordered(access)]
        # Latest first, because waiting for an op also waits for all that it waited for.
        for earlier, position, *_ in sorted(conflicts, key=lambda stamped: -stamped.position):
            if earlier.pipe == pipe or position <= engine.clock(pipe).get(earlier.pipe, 0):
                continue
            finished = self._finished_with[earlier.op]
            if (flag := self._free_flag(earlier.pipe, pipe, finished, op)) is None:
                self._plan[op] += waits
                self._drain(op)
                return
            self._plan[self._following[earlier.op]].insert(0, PlannedOp("pto.set_flag", flag))
            waits.append(PlannedOp("pto.wait_flag", flag))
            engine.order(finished, pipe)
        if any(earlier for access in accesses for earlier in engine.unordered(access)):
            self._plan[op].append(barrier(pipe))
            self._barrier(op, pipe)
        self._plan[op] += waits

    def _free_flag(
        self, source: str, pipe: str, finished: Clock, op: Operation
    ) -> Attributes | None:
        """A flag is one bit, so it can be set again only once its last wait is surely over."""
        for event in range(self._events):
            waiter = self._waiters.get(flag := Flag(source, pipe, event))
            if waiter is None or self._finished_with[waiter][pipe] <= finished.get(pipe, 0):
                self._waiters[flag] = op
                return {"src_pipe": source, "dst_pipe": pipe, "event_id": f"EVENT_ID{event}"}
        return None

    def _drain(self, place: Operation | Block) -> None:
        if self._finished_with:
            self._plan[place].append(barrier(EVERY_PIPE))
            self._barrier(next(iter(self._finished_with)), EVERY_PIPE)

    def _barrier(self, op: Operation, pipe: str) -> None:
        self._engine.feed(Signal(op, "barrier", pipe))
        if pipe == EVERY_PIPE:
            self._finished_with.clear()
            self._waiters.clear()
