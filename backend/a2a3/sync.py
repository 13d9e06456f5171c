"""Derives flags and barriers from effects.

The pipes run side by side, and even one pipe overlaps its own ops. Each block starts and ends with
all pipes idle, so that no dependence crosses a branch, a call or the back edge of a loop.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ptoas_check.backend.a2a3.effects import AccessHistory, EffectAnalysis, Effects
from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.errors import faults_at
from ptoas_check.validator.ir.builder import Attributes
from ptoas_check.validator.ir.core import TERMINATORS, Block, Operation, Program

#: For each pipe, the position of its last op that has surely finished.
_Clock = dict[str, int]

_EVENTS = 8
_FLAGS = ("pto.set_flag", "pto.wait_flag", "pto.get_buf", "pto.record_event", "pto.wait_event")


class Sync(NamedTuple):
    """A flag or a barrier that is to be built."""

    name: str
    attributes: Attributes


#: By the op that they go before, or the block that they end.
Plan = defaultdict[Operation | Block, list[Sync]]


def barrier(pipe: str) -> Sync:
    return Sync("pto.barrier", {"pipe": pipe})


def plan_sync(program: Program, placement: Placement) -> Plan:
    """As in `ptoas`, a function that has flags of its own is left to its author."""
    plan: Plan = defaultdict(list)
    for function in program.functions:
        ops = function.walk()
        if not any(op.name.startswith(_FLAGS) for op in ops):
            # A caller may pass one buffer twice.
            analysis = EffectAnalysis(
                placement, () if function.callers else function.body.arguments
            )
            for block in (block for op in ops for block in op.blocks):
                _BlockPlanner(block, analysis, plan).run()
    return plan


class _BlockPlanner:
    def __init__(self, block: Block, analysis: EffectAnalysis, plan: Plan) -> None:
        self._block, self._analysis, self._plan = block, analysis, plan
        #: For each pipe, what it has accessed since all pipes were last idle.
        self._in_flight: defaultdict[str, AccessHistory] = defaultdict(AccessHistory)
        self._clocks: defaultdict[str, _Clock] = defaultdict(dict)
        #: For the op at each position, what has finished by the time that it has.
        self._finished_with: dict[int, _Clock] = {}
        #: For each flag, the position of the last op that waited for it.
        self._waiters: dict[tuple[str, str, int], int] = {}

    def run(self) -> None:
        for position, op in enumerate(self._block.operations):
            with faults_at(op):
                self._step(position, op)
        self._drain(self._block)

    def _step(self, position: int, op: Operation) -> None:
        if op.name == "pto.barrier":
            pipe = str(op.attributes["pipe"])
            self._clocks[pipe][pipe] = position
            if pipe == "PIPE_ALL":
                self._forget()
        elif op.regions or op.name == "func.call" or op.name in TERMINATORS:
            self._drain(op)
        elif effects := self._analysis.effects(op):
            self._order(position, op, effects)
            self._finished_with[position] = {**self._clocks[effects.pipe], effects.pipe: position}
            self._in_flight[effects.pipe].record(position, effects)

    def _order(self, position: int, op: Operation, effects: Effects) -> None:
        pipe, clock = effects.pipe, self._clocks[effects.pipe]
        # A pipe finishes its ops in order, so only its last conflicting op needs waiting for.
        conflicts = {name: each.last_conflict(effects) for name, each in self._in_flight.items()}
        own, waits = conflicts.pop(pipe, -1), list[Sync]()
        # Latest first, because waiting for an op also waits for all that it waited for.
        for source, earlier in sorted(conflicts.items(), key=lambda item: -item[1]):
            if earlier <= clock.get(source, -1):
                continue
            finished = self._finished_with[earlier]
            if (flag := self._free_flag(source, pipe, finished, position)) is None:
                self._plan[op] += waits
                self._drain(op)
                return
            self._plan[self._block.operations[earlier + 1]].insert(0, Sync("pto.set_flag", flag))
            waits.append(Sync("pto.wait_flag", flag))
            clock |= {name: max(at, clock.get(name, -1)) for name, at in finished.items()}
        if own > clock.get(pipe, -1):
            self._plan[op].append(barrier(pipe))
            clock[pipe] = position - 1
        self._plan[op] += waits

    def _free_flag(
        self, source: str, pipe: str, finished: _Clock, waiter: int
    ) -> Attributes | None:
        """A flag is one bit, so it can be set again only once its last wait is surely over."""
        for event in range(_EVENTS):
            if self._waiters.get((source, pipe, event), -1) <= finished.get(pipe, -1):
                self._waiters[source, pipe, event] = waiter
                return {"src_pipe": source, "dst_pipe": pipe, "event_id": f"EVENT_ID{event}"}
        return None

    def _drain(self, place: Operation | Block) -> None:
        if self._in_flight:
            self._plan[place].append(barrier("PIPE_ALL"))
            self._forget()

    def _forget(self) -> None:
        self._in_flight.clear()
        self._waiters.clear()
