"""Feeds the happens-before engine what a run does, and stops the run at a race or a hang.

Cores that have run the same flags share one engine, which is forked when they part. The accesses of
an op are gathered until the next flag or another pipe's work, so a vector loop is fed as a whole.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.backend.interpreter.observer import Observer, Suspect
from ptoas_check.backend.interpreter.observers.global_races import global_races
from ptoas_check.backend.interpreter.observers.touched import CORE_PITCH, Touched
from ptoas_check.backend.interpreter.rows import Rows, signed
from ptoas_check.backend.interpreter.steps import Step
from ptoas_check.backend.interpreter.values import Execute
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.lane_uses import LaneUses
from ptoas_check.validator.analysis.lanes import Lanes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits
from ptoas_check.validator.ir.core import Operation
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


class Races(Observer):
    def __init__(self) -> None:
        #: The engines of this batch, each with a bit for each of its cores.
        self._groups: dict[Engine, int] = {}
        #: The engine of each core that has finished, and the accesses to GM.
        self._finished: dict[int, Engine] = {}
        self._log: list[Touched] = []
        #: The rows and the pipe of the last access, and a bit for each core of those rows.
        self._rows: Rows | None = None
        self._pipe: str | None = None
        self._cores = 0
        self._gathered: dict[Hashable, tuple[Touched, int]] = {}
        self._hazards: dict[Hashable, list[tuple[Touched, Engine]]] = {}
        self._faults: dict[Hashable, Fault] = {}
        self._whole_loads: dict[Operation, bool] = {}
        #: The loops that messages name: those that have been seen to hold a flag or a copy.
        self._named_loops: set[Operation] = set()

    def start(self, machine: Machine) -> None:
        super().start(machine)
        self._rules, self._ops = machine.hardware.rules, machine.kernel.program.walk()
        self._lane_uses = LaneUses(Users(self._ops), self._rules)
        #: A fragment, with no copy and no flag, has nothing to order within a core.
        is_fragment = not any(flags_and_copies(self._ops, self._rules))
        self._spaces = ("gm",) if is_fragment else ("gm", "ub")

    def begin(self, rows: Rows) -> None:
        self._groups = {Engine(): (1 << len(rows)) - 1}

    def around(self, step: Step, execute: Execute) -> Execute:
        if not isinstance(signal := signal_of(step.op, self._rules), Signal):
            return execute
        bits = step.op.operands and (integer_bits(step.op.operands[0].type) or INDEX_BITS)

        def signalling(*operands: Any) -> Any:
            self._flush()
            rows, timed = self.machine.rows, signal._replace(loops=self._loops(are_named=True))
            ids = signed(operands[0], bits) if bits else signal.id
            if isinstance(ids, int):
                self._signal(timed._replace(id=ids), self._cores_of(rows))
            else:
                for id in np.unique(ids).tolist():
                    self._signal(timed._replace(id=id), _bits(rows.slots[ids == id]))
            return execute(*operands)

        return signalling

    def read(self, touch: Touch) -> Suspect | None:
        if touch.kind != "load" or self._uses_last_lane(touch.op):
            self._gather(touch, writes=False)
            return None
        # The rest of the register may hold a neighbour's bytes, in lanes that nothing uses.
        if isinstance(touch.starts, int):
            self._gather(touch, False, (touch.starts, touch.starts + 1))
        else:
            active = None if touch.active is None else touch.active[:, :1]
            self._gather(touch._replace(starts=touch.starts[:, :1], length=1, active=active), False)
        return self._suspect(touch) if touch.pipe else None

    def write(self, touch: Touch) -> None:
        self._gather(touch, writes=True)

    def end(self, rows: Rows) -> None:
        self._flush()
        for engine, cores in self._groups.items():
            engine.finish()
            self._report(engine, cores)
            slots = (slot for slot in range(len(rows)) if cores >> slot & 1)
            self._finished |= {int(rows.cores[slot]): engine for slot in slots}

    def finish(self) -> None:
        for race, first, second in global_races(self._log, self._finished):
            if first == second:
                self._raise(self._fault(race, self._finished[first]), race)
            else:
                self._raise(_core_race(race, first, second), race)

    def _gather(self, touch: Touch, writes: bool, run: tuple[int, int] | None = None) -> None:
        pipe = touch.pipe
        if pipe is None or touch.memory.space not in self._spaces:
            return
        if pipe != self._pipe:
            self._flush()
            self._pipe = pipe
        cores = self._cores if touch.rows is self._rows else self._cores_of(touch.rows)
        is_copy = pipe not in (SCALAR, VECTOR)
        if (entry := self._gathered.get(key := (touch.op, writes, touch.memory, cores))) is None:
            noun = "copy" if is_copy else "store" if writes else "load"
            entry = self._gathered[key] = Touched(touch, writes, noun, self._loops(is_copy)), cores
        if isinstance(touch.starts, int):
            entry[0].uniform.add(run or touch.hull)
        else:
            entry[0].add(touch)
        if is_copy:  # even one op's copies may overtake each other
            self._flush()

    def _flush(self) -> None:
        for access, cores in self._gathered.values():
            access.close(is_everywhere=cores.bit_count() == len(self.machine.batch))
            if access.memory is None:
                self._log.append(access)
            for engine, members in self._groups.items():
                if members & cores:
                    self._feed(engine, access)
        self._gathered.clear()
        self._hazards.clear()

    def _signal(self, signal: Signal, cores: int) -> None:
        for engine, members in list(self._groups.items()):
            if members & cores:
                if members & ~cores:
                    self._groups[engine.fork()] = members & ~cores
                    self._groups[engine] = members & cores
                self._feed(engine, signal)

    def _feed(self, engine: Engine, event: Event) -> None:
        engine.feed(event)
        if engine.has_failed:
            self._report(engine, self._groups[engine])

    def _report(self, engine: Engine, cores: int) -> None:
        if finding := engine.finding:
            engine.finding = None  # if a comment silences this fault, others are still found
            core = self.machine.batch.cores[(cores & -cores).bit_length() - 1]
            is_all = cores.bit_count() == (self.machine.options.cores or 1)
            self._raise(
                self._fault(finding, engine, "" if is_all else f" (on core {core})"), finding
            )

    def _raise(self, fault: Fault, finding: OrderFault) -> None:
        (self.machine.stop if finding.certainty == Certainty.PROVED else self.machine.warn)(fault)

    def _suspect(self, touch: Touch) -> Suspect | None:
        """The bytes of a load that another pipe may still be writing."""
        if (hazards := self._hazards.get(key := (touch.memory, self._cores))) is None:
            hazards = self._hazards[key] = list(self._writes_in_flight(touch))
        for write, engine in hazards:
            if write.start < touch.hull[1] and touch.hull[0] < write.end:
                starts = np.atleast_2d(touch.starts) + touch.rows.cores[:, None] * CORE_PITCH
                places = (starts[:, :, None] + np.arange(touch.length)).reshape(len(starts), -1)
                if (racing := write.holds(places)).any():
                    load = Touched(touch, False, "load", self._loops())
                    where = load.name(int(places[racing][0]))
                    race = OrderFault("race", Certainty.PROVED, 0, load, write, where)
                    return Suspect(racing, self._fault(race, engine))
        return None

    def _writes_in_flight(self, touch: Touch) -> Iterator[tuple[Touched, Engine]]:
        probe = PipeAccess(touch.op, touch.pipe or "", touch.memory, False, 0, touch.memory.size)
        for engine, members in self._groups.items():
            if members & self._cores and not engine.is_held_up(probe.pipe):
                for write in engine.unordered(probe):
                    is_proved = race_certainty(write, engine.stamp(probe)) == Certainty.PROVED
                    if is_proved and isinstance(write.access, Touched):
                        yield write.access, engine

    def _fault(self, found: OrderFault, engine: Engine, condition: str = "") -> Fault:
        """Each op's fault is worded once."""
        op = found.event.op
        if (key := (op, found.kind)) not in self._faults:
            wording = Wording([engine], self._ops, self._rules, self.machine.kernel.surface)
            code, words, help, related = wording.describe(found, condition)
            self._faults[key] = Fault(code, words.pop("reason"), op, help, related, words=words)
        return self._faults[key]

    def _uses_last_lane(self, load: Operation) -> bool:
        """Whether the program's text shows that the whole of a load is stored or reduced."""
        if load not in self._whole_loads:
            type = load.results[0].type if len(load.results) == 1 else None
            last = Lanes(1 << type.lanes - 1, type.lanes) if type and type.lanes else None
            user = last and self._lane_uses.consumer(load, last, Iteration(Scalars(self._rules)))
            self._whole_loads[load] = bool(user)
        return self._whole_loads[load]

    def _cores_of(self, rows: Rows) -> int:
        if rows is not self._rows:
            self._rows, self._cores = rows, _bits(rows.slots)
        return self._cores

    def _loops(self, are_named: bool = False) -> Loops:
        iterations = self.machine.iterations
        if are_named:
            self._named_loops.update(loop for loop, _ in iterations)
        return tuple((loop, number) for loop, number in iterations if loop in self._named_loops)


def _core_race(race: OrderFault, first: int, second: int) -> Fault:
    assert isinstance(race.event, Touched) and isinstance(race.earlier, Touched)
    verb, other = ("writes" if side.writes else "reads" for side in (race.event, race.earlier))
    reason = (
        f"core {second} {verb} {race.where}, which core {first} {other}, with no barrier "
        f"between the cores{' that is promised to order them' * (race.kind == 'unsettled')}"
    )
    label = Label(race.earlier.op.span, f"core {first} {other} here")
    return Fault("core-race", reason, race.event.op, related=[label])


def _bits(slots: Array) -> int:
    """A bit for each of these positions in the batch."""
    flags = np.zeros(slots[-1] + 1, np.bool_)
    flags[slots] = True
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
