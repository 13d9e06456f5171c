"""Feeds the happens-before engine what a run does, and stops the run at a race or a hang.

Cores that have run the same flags share one engine, which is forked when they part. The accesses of
an op are gathered until the next flag or another pipe's work, so a vector loop is fed as a whole.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Memory, Touch
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.observers.definedness import Definedness
from ptoas_check.backend.interpreter.observers.global_races import core_race, global_races
from ptoas_check.backend.interpreter.observers.touched import CORE_PITCH, Touched, byte_name
from ptoas_check.backend.interpreter.rows import Rows
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.lane_uses import consumer
from ptoas_check.validator.analysis.lanes import Lanes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.sync.analysis import flags_and_copies
from ptoas_check.validator.sync.engine import Engine, race_certainty
from ptoas_check.validator.sync.events import (
    SCALAR,
    VECTOR,
    Certainty,
    Event,
    Loops,
    OrderFault,
    PipeAccess,
    Signal,
)
from ptoas_check.validator.sync.signals import signal_of
from ptoas_check.validator.sync.wording import Wording

#: Some cores, by their positions in the batch.
_Slots = frozenset[int]


class Races(Observer):
    def __init__(self, definedness: Definedness) -> None:
        """`definedness` follows the racing lanes of a load, which may well go unused."""
        self._definedness = definedness
        #: The engines of this batch, each with its cores; and the engine of each finished core.
        self._groups: dict[Engine, _Slots] = {}
        self._finished: dict[int, Engine] = {}
        #: The accesses to each buffer in GM, in the order of the run.
        self._log: dict[Memory, list[Touched]] = defaultdict(list)
        #: The pipe of the last access, what it has yet to feed, and the writes that it may meet.
        self._pipe: str | None = None
        self._gathered: dict[tuple[Operation, bool, Memory, _Slots], Touched] = {}
        self._hazards: dict[Hashable, list[tuple[Touched, Engine]]] = {}
        self._faults: dict[Hashable, Fault] = {}
        #: The loops that messages name: those that have been seen to hold a flag or a copy.
        self._named_loops: set[Operation] = set()
        self._is_whole = cache(self._uses_last_lane)

    def start(self, machine: Machine) -> None:
        super().start(machine)
        self._rules, self._ops = machine.hardware.rules, machine.kernel.program.walk()
        self._users = Users(self._ops)
        #: A fragment, with no copy and no flag, has nothing to order within a core.
        is_fragment = not any(flags_and_copies(self._ops, self._rules))
        self._spaces = ("gm",) if is_fragment else ("gm", "ub")

    def begin(self, rows: Rows) -> None:
        self._groups = {Engine(): _slots_of(rows)}

    def around(self, step: Step, execute: Execute) -> Execute:
        if not isinstance(signal := signal_of(step.op, self._rules), Signal):
            return execute

        def signalling(*operands: Any) -> Any:
            self._flush()
            rows, loops = self.machine.rows, self._loops(are_named=True)
            ids = step.signed(0, operands[0]) if step.op.operands else signal.id
            if isinstance(ids, int):
                self._signal(signal._replace(id=ids, loops=loops), _slots_of(rows))
            else:
                for id in np.unique(ids).tolist():
                    slots = frozenset(rows.slots[ids == id].tolist())
                    self._signal(signal._replace(id=id, loops=loops), slots)
            return execute(*operands)

        return signalling

    def read(self, touch: Touch) -> None:
        if touch.kind != "load" or not touch.pipe or self._is_whole(touch.op):
            self._gather(touch, writes=False)
            return
        # The rest of the register may hold a neighbour's bytes, in lanes that nothing uses.
        if isinstance(touch.starts, int):
            self._gather(touch, False, (touch.starts, touch.starts + 1))
        else:
            active = None if touch.active is None else touch.active[:, :1]
            self._gather(touch._replace(starts=touch.starts[:, :1], length=1, active=active), False)
        self._suspect(touch)

    def write(self, touch: Touch, data: object) -> None:
        self._gather(touch, writes=True)

    def end(self, rows: Rows) -> None:
        self._flush()
        for engine, slots in self._groups.items():
            engine.finish()
            self._report(engine)
            self._finished |= {int(rows.cores[slot]): engine for slot in slots}

    def finish(self) -> None:
        for race, first, second in global_races(self._log.values(), self._finished):
            if first == second:
                self._raise(self._fault(race, self._finished[first]), race)
            else:
                self._raise(core_race(race, first, second), race)

    def _gather(self, touch: Touch, writes: bool, run: tuple[int, int] | None = None) -> None:
        pipe = touch.pipe
        if pipe is None or touch.memory.space not in self._spaces:
            return
        if pipe != self._pipe:
            self._flush()
            self._pipe = pipe
        is_copy = pipe not in (SCALAR, VECTOR)
        key = touch.op, writes, touch.memory, _slots_of(touch.rows)
        if (access := self._gathered.get(key)) is None:
            access = self._gathered[key] = Touched(touch, writes, self._loops(is_copy))
        if isinstance(touch.starts, int):
            access.uniform.add(run or touch.hull)
        else:
            access.add(touch)
        if is_copy:  # even one op's copies may overtake each other
            self._flush()

    def _flush(self) -> None:
        for (_, _, memory, slots), access in self._gathered.items():
            access.close(is_everywhere=len(slots) == len(self.machine.batch))
            if access.memory is None:
                self._log[memory].append(access)
            for engine in self._engines(slots):
                self._feed(engine, access)
        self._gathered.clear()
        self._hazards.clear()

    def _engines(self, slots: _Slots) -> list[Engine]:
        return [engine for engine, group in self._groups.items() if not group.isdisjoint(slots)]

    def _signal(self, signal: Signal, slots: _Slots) -> None:
        for engine in self._engines(slots):
            if others := self._groups[engine] - slots:
                self._groups[engine.fork()] = others
                self._groups[engine] -= others
            self._feed(engine, signal)

    def _feed(self, engine: Engine, event: Event) -> None:
        engine.feed(event)
        if engine.has_failed:
            self._report(engine)

    def _report(self, engine: Engine) -> None:
        if finding := engine.finding:
            engine.finding = None  # if a comment silences this fault, others are still found
            slots = self._groups[engine]
            is_all = len(slots) == (self.machine.options.cores or 1)
            where = "" if is_all else f" (on core {self.machine.batch.cores[min(slots)]})"
            self._raise(self._fault(finding, engine, where), finding)

    def _raise(self, fault: Fault, finding: OrderFault) -> None:
        (self.machine.stop if finding.certainty == Certainty.PROVED else self.machine.warn)(fault)

    def _suspect(self, load: Touch) -> None:
        """Marks the bytes of a load that another pipe may still be writing."""
        if (key := (load.memory, _slots_of(load.rows))) not in self._hazards:
            self._hazards[key] = list(self._writes_in_flight(load))
        for write, engine in self._hazards[key]:
            if write.start < load.hull[1] and load.hull[0] < write.end:
                places = load.addresses() + load.rows.cores[:, None] * CORE_PITCH
                if (is_racing := write.holds(places)).any():
                    read = Touched(load, False, self._loops())
                    where = byte_name(load, places[is_racing][0])
                    race = OrderFault("race", Certainty.PROVED, 0, read, write, where)
                    self._definedness.suspect(is_racing, self._fault(race, engine))
                    return

    def _writes_in_flight(self, load: Touch) -> Iterator[tuple[Touched, Engine]]:
        probe = PipeAccess(load.op, load.pipe or "", load.memory, False, 0, load.memory.size)
        for engine in self._engines(_slots_of(load.rows)):
            for write in () if engine.is_held_up(probe.pipe) else engine.unordered(probe):
                is_proved = race_certainty(write, engine.stamp(probe)) == Certainty.PROVED
                if is_proved and isinstance(write.access, Touched):
                    yield write.access, engine

    def _fault(self, finding: OrderFault, engine: Engine, condition: str = "") -> Fault:
        """Each op's fault is worded once."""
        op = finding.event.op
        if (key := (op, finding.kind)) not in self._faults:
            wording = Wording([engine], self._ops, self._rules, self.machine.kernel.surface)
            code, words, help, related = wording.describe(finding, condition)
            self._faults[key] = Fault(code, words.pop("reason"), op, help, related, words=words)
        return self._faults[key]

    def _uses_last_lane(self, load: Operation) -> bool:
        """Whether the program's text shows that the whole of a load is stored or reduced."""
        type = load.results[0].type if len(load.results) == 1 else None
        last = Lanes(1 << type.lanes - 1, type.lanes) if type and type.lanes else None
        return bool(last and consumer(load, last, Iteration(Scalars(self._rules)), self._users))

    def _loops(self, are_named: bool = False) -> Loops:
        iterations = self.machine.iterations
        if are_named:
            self._named_loops.update(loop for loop, _ in iterations)
        return tuple((loop, number) for loop, number in iterations if loop in self._named_loops)


@lru_cache(maxsize=4)
def _slots_of(rows: Rows) -> _Slots:
    return frozenset(np.flatnonzero(np.bincount(rows.slots)).tolist())
