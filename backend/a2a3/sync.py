"""Derives flags and barriers from effects.

The pipes run side by side, and even one pipe overlaps its own ops. Each block starts and ends with
all pipes idle, so that no dependence crosses a branch, a call or the back edge of a loop.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from ptoas_check.backend.a2a3.effects import Effects, Memories
from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.errors import blaming
from ptoas_check.backend.statements import (
    TERMINATORS,
    blocks,
    functions_of,
    is_buffer,
    parameters,
    pipes_and_event,
)
from ptoas_check.validator.ir.parser.syntax import Block, ParsedOperation, Program

#: Statements, by the op that they go before or the block that they end.
Plan = defaultdict[ParsedOperation | Block, list[str]]
#: For each pipe, the position of its last op that has surely finished.
_Clock = dict[str, int]

_EVENTS = 8
_FLAGS = ("pto.set_flag", "pto.wait_flag", "pto.get_buf", "pto.record_event", "pto.wait_event")


class _Issued(NamedTuple):
    position: int
    effects: Effects
    #: What has finished by the time that this op has.
    clock: _Clock


def plan_sync(program: Program, placement: Placement) -> Plan:
    """As in `ptoas`, a function that has flags of its own is left to its author."""
    plan: Plan = defaultdict(list)
    called = {op.symbol for op in program.walk() if op.name == "func.call"}
    for function in functions_of(program):
        if any(op.name.startswith(_FLAGS) for op in function.walk()):
            continue
        # A caller may pass one buffer twice.
        arguments = () if function.symbol in called else parameters(function)
        memories = Memories(placement, (it for it in arguments if it.type and is_buffer(it.type)))
        for op in function.walk():
            for block in blocks(op):
                _Timeline(block, memories, plan).run()
    return plan


class _Timeline:
    def __init__(self, block: Block, memories: Memories, plan: Plan) -> None:
        self._block, self._memories, self._plan = block, memories, plan
        self._in_flight: list[_Issued] = []
        self._clocks: defaultdict[str, _Clock] = defaultdict(dict)
        #: For each flag, the position of the last op that waited for it.
        self._waiters: dict[tuple[str, str, int], int] = {}

    def run(self) -> None:
        for position, op in enumerate(self._block.operations):
            with blaming(op):
                self._step(position, op)
        self._drain(self._block)

    def _step(self, position: int, op: ParsedOperation) -> None:
        if op.name == "pto.barrier":
            (pipe,) = pipes_and_event(op)
            self._clocks[pipe][pipe] = position
            if pipe == "ALL":
                self._forget()
        elif op.regions or op.name in ("func.call", *TERMINATORS):
            self._drain(op)
        elif effects := self._memories.effects(op):
            self._order(position, op, effects)
            clock = {**self._clocks[effects.pipe], effects.pipe: position}
            self._in_flight.append(_Issued(position, effects, clock))

    def _order(self, position: int, op: ParsedOperation, effects: Effects) -> None:
        pipe, clock = effects.pipe, self._clocks[effects.pipe]

        def must_wait_for(earlier: _Issued) -> bool:
            finished = earlier.position <= clock.get(earlier.effects.pipe, -1)
            return not finished and earlier.effects.conflicts_with(effects)

        # Latest first, because waiting for an op also waits for all that it waited for.
        waits: list[str] = []
        for earlier in reversed(self._in_flight):
            if earlier.effects.pipe != pipe and must_wait_for(earlier):
                flag = self._free_flag(earlier, pipe, position)
                if flag is None:
                    self._plan[op] += waits
                    self._drain(op)
                    return
                follower = self._block.operations[earlier.position + 1]
                self._plan[follower].insert(0, f"pto.set_flag{flag}")
                waits.append(f"pto.wait_flag{flag}")
                clock |= {name: max(at, clock.get(name, -1)) for name, at in earlier.clock.items()}
        if any(it.effects.pipe == pipe and must_wait_for(it) for it in reversed(self._in_flight)):
            self._plan[op].append(barrier(pipe))
            clock[pipe] = position - 1
        self._plan[op] += waits

    def _free_flag(self, producer: _Issued, pipe: str, position: int) -> str | None:
        """A flag is one bit, so it can be set again only once its last wait is surely over."""
        source = producer.effects.pipe
        for event in range(_EVENTS):
            if self._waiters.get((source, pipe, event), -1) <= producer.clock.get(pipe, -1):
                self._waiters[source, pipe, event] = position
                return f"[<PIPE_{source}>, <PIPE_{pipe}>, <EVENT_ID{event}>]"
        return None

    def _drain(self, place: ParsedOperation | Block) -> None:
        if self._in_flight:
            self._plan[place].append(barrier("ALL"))
            self._forget()

    def _forget(self) -> None:
        self._in_flight.clear()
        self._waiters.clear()


def barrier(pipe: str) -> str:
    return f"pto.barrier <PIPE_{pipe}>"
