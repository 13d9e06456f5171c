"""What the happens-before engine is fed, and the faults that it finds."""

from __future__ import annotations

from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from ptoas_check.validator.ir.core import Operation

SCALAR, VECTOR, COPY_OUT, EVERY_PIPE = "PIPE_S", "PIPE_V", "PIPE_MTE3", "PIPE_ALL"

#: The loops around an event from the outside in, each with the number of its iteration from 0.
Loops = tuple[tuple[Operation, int], ...]


class Certainty(IntEnum):
    #: The addresses are not known well enough to tell.
    UNKNOWN = 0
    #: The fault depends on an unknown value, or on an order that the sources leave open.
    LIKELY = 1
    PROVED = 2


class Flag(NamedTuple):
    source: str
    destination: str
    id: int


class Signal(NamedTuple):
    """One execution of a flag, lock, barrier or fence."""

    op: Operation
    #: `set`, `wait`, `acquire`, `release`, `barrier`, `fence`, `arrive` or `meet`.
    kind: str
    #: The pipe that executes the op.
    pipe: str
    #: The pipe at the other end of a flag or a fence.
    peer: str = ""
    id: int = 0
    loops: Loops = ()
    #: How many ids exist, or `None` if any id will do.
    ids: int | None = None

    @property
    def flag(self) -> Flag:
        if self.kind == "set":
            return Flag(self.pipe, self.peer, self.id)
        return Flag(self.peer, self.pipe, self.id)


class Overlap(NamedTuple):
    certainty: Certainty
    #: The first byte that two accesses share, such as "byte 64 of `x`".
    where: str = ""


class PipeAccess:
    """Reads or writes by one op, somewhere from byte `start` of a memory up to byte `end`.

    The engine compares only these bounds. It calls `overlap` for the exact bytes when two accesses
    are not ordered, which is rare in a correct kernel.
    """

    #: Whether every byte within the bounds is surely touched.
    is_dense = True
    noun = "access"
    loops: Loops = ()

    def __init__(
        self, op: Operation, pipe: str, memory: Hashable, writes: bool, start: float, end: float
    ) -> None:
        self.op = op
        self.pipe = pipe
        self.memory = memory
        self.writes = writes
        self.start = start
        self.end = end

    def overlap(self, earlier: PipeAccess) -> Overlap | None:
        """The bytes shared with an access whose bounds overlap these."""
        return Overlap(Certainty.PROVED)


class Race(NamedTuple):
    earlier: PipeAccess
    later: PipeAccess
    overlap: Overlap
    #: Whether the two are ordered on a reading of the sources that is not promised.
    is_unsettled: bool = False
    #: A set that follows `earlier`, and whose wait is missing before `later`.
    ignored_set: Signal | None = None
    kind: str = "race"


class Mismatch(NamedTuple):
    """A flag or a lock whose ops do not pair up."""

    #: `stuck`, `early`, `double`, `leftover`, `nested`, `held` or `id`.
    kind: str
    signal: Signal
    #: The earlier set or acquire, for `double` and `nested`.
    first: Signal | None = None


class Finding(NamedTuple):
    certainty: Certainty
    #: The number of events before the fault, in program order.
    position: int
    fault: Race | Mismatch

    @property
    def rank(self) -> tuple[int, int]:
        return -self.certainty, self.position

    @property
    def event(self) -> PipeAccess | Signal:
        return self.fault.later if isinstance(self.fault, Race) else self.fault.signal
