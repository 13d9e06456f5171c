"""Finds accesses whose order a device would not keep, with a vector clock for each pipe.

Writes are numbered as they run, and each byte has the number of its last write: its stamp. A clock
says, for each pipe, up to which stamp that pipe's writes are known to be complete.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Memory
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Operation

SCALAR, VECTOR, LOAD, STORE, EVERY_PIPE = (
    f"PIPE_{name}" for name in ("S", "V", "MTE2", "MTE3", "ALL")
)

_Clock = dict[str, int]
#: The positions of some bytes.
Bytes = slice | Array


class Agent(NamedTuple):
    """An op that accesses memory. The compiler orders one that has no pipe."""

    op: Operation
    pipe: str | None


class Flag(NamedTuple):
    source: str
    destination: str
    event: str


class Race(NamedTuple):
    #: For each byte that is read, whether it is in the race.
    bytes: Array
    fault: Fault


class RaceDetector:
    def __init__(self, warn: Callable[[Fault], None]) -> None:
        self._warn = warn
        #: The writer of each stamp, from 1. A byte that nothing wrote has the stamp 0.
        self._writers: list[Agent] = []
        #: For each core that has started, the first stamp of its own.
        self._core_starts: list[int] = []
        #: Up to this stamp, all writes are complete.
        self._settled = 0
        self._last_writes: _Clock = {}
        self._clocks: dict[str, _Clock] = defaultdict(dict)
        self._buffers: dict[int, _Clock] = defaultdict(dict)
        self._sets: dict[Flag, deque[_Clock]] = defaultdict(deque)
        self._waits: dict[Flag, deque[Operation]] = defaultdict(deque)

    def start_core(self) -> None:
        self.barrier()
        self._core_starts.append(self._settled + 1)
        self._sets.clear()

    def end_core(self) -> None:
        for flag, waits in self._waits.items():
            for op in waits:
                reason = (
                    f"{flag.source} never sets {flag.event} for this wait of {flag.destination}"
                )
                self._warn(Fault("unmatched-wait", reason, op))
        self._waits.clear()

    def barrier(self) -> None:
        self._settled = len(self._writers)

    def set_flag(self, flag: Flag) -> None:
        # Pipes run on their own, so a wait may be issued before its set.
        if self._waits[flag]:
            self._waits[flag].popleft()
            self.order(flag.source, flag.destination)
        else:
            self._sets[flag].append(self._now(flag.source))

    def wait_flag(self, flag: Flag, op: Operation) -> None:
        if self._sets[flag]:
            _join(self._clocks[flag.destination], self._sets[flag].popleft())
        else:
            self._waits[flag].append(op)
            self.order(flag.source, flag.destination)  # one mistake gives one warning

    def release(self, pipe: str, buffer: int) -> None:
        _join(self._buffers[buffer], self._now(pipe))

    def acquire(self, pipe: str, buffer: int) -> None:
        _join(self._clocks[pipe], self._buffers[buffer])

    def order(self, earlier: str, later: str) -> None:
        _join(self._clocks[later], self._now(earlier))

    def _now(self, pipe: str) -> _Clock:
        clock = {**self._clocks[pipe], pipe: len(self._writers)}
        _join(clock, self._clocks[SCALAR])
        return clock

    def _in_flight(self, reader: Agent) -> _Clock:
        """For each other pipe that may still be writing, the stamp up to which it has finished."""
        if reader.pipe is None:
            return {}
        # The scalar pipe issues every op, so what it has waited for is complete for all.
        own, issuer = self._clocks[reader.pipe], self._clocks[SCALAR]
        return {
            pipe: complete
            for pipe, last in self._last_writes.items()
            if pipe != reader.pipe
            if last > (complete := max(own.get(pipe, 0), issuer.get(pipe, 0), self._settled))
        }

    def check_read(self, reader: Agent, memory: Memory, where: Bytes) -> Race | None:
        """Finds the bytes that another pipe has written, with nothing to order the two."""
        if not (in_flight := self._in_flight(reader)):
            return None
        stamps = memory.stamps[where]
        distinct = {*stamps[:1].tolist(), *stamps[1:][stamps[1:] != stamps[:-1]].tolist()}
        unordered = [
            stamp
            for stamp in distinct - {0}
            if stamp > in_flight.get(self._writers[stamp - 1].pipe or "", stamp)
        ]
        if not unordered:
            return None
        racing = np.isin(stamps, unordered)
        first = int(racing.argmax())
        writer = self._writers[stamps[first] - 1]
        reason = (
            f"{reader.pipe} reads byte {_address(where, first)} of {memory.name}, "
            f"which {writer.pipe} wrote, with no flag or barrier between"
        )
        help = f"set a flag from {writer.pipe} to {reader.pipe} after the write, and wait for it"
        written = Label(writer.op.span, "written here")
        return Race(racing, Fault("pipe-race", reason, reader.op, help, [written]))

    def write(self, writer: Agent, memory: Memory, where: Bytes, is_atomic: bool = False) -> None:
        if memory.space == "gm" and len(self._core_starts) > 1 and not is_atomic:
            self._check_other_cores(writer, memory, where)
        self._writers.append(writer)
        memory.stamps[where] = len(self._writers)
        if writer.pipe:
            self._last_writes[writer.pipe] = len(self._writers)

    def _check_other_cores(self, writer: Agent, memory: Memory, where: Bytes) -> None:
        stamps = memory.stamps[where]
        shared = np.flatnonzero((stamps > 0) & (stamps < self._core_starts[-1]))
        if shared.size:
            stamp, address = int(stamps[shared[0]]), _address(where, int(shared[0]))
            first, second = bisect_right(self._core_starts, stamp) - 1, len(self._core_starts) - 1
            reason = f"cores {first} and {second} both write byte {address} of {memory.name}"
            other = self._writers[stamp - 1].op
            related = [] if other is writer.op else [Label(other.span, f"core {first} writes here")]
            self._warn(Fault("core-race", reason, writer.op, related=related))


def _join(clock: _Clock, other: _Clock) -> None:
    for pipe, stamp in other.items():
        clock[pipe] = max(clock.get(pipe, 0), stamp)


def _address(where: Bytes, position: int) -> int:
    return int(where.start + position if isinstance(where, slice) else where[position])
