"""What the happens-before engine is fed, and the faults that it finds."""

from collections.abc import Hashable
from enum import IntEnum
from typing import NamedTuple

from ptoas_check.rules.table import SCALAR_PIPE, VECTOR_PIPE
from ptoas_check.validator.ir import Operation

SCALAR, VECTOR, COPY_OUT, EVERY_PIPE = SCALAR_PIPE, VECTOR_PIPE, "PIPE_MTE3", "PIPE_ALL"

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


#: How sure it is that two accesses share bytes, and the first of those: "byte 64 of `x`".
Overlap = tuple[Certainty, str]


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

    def overlap(self, earlier: "PipeAccess") -> Overlap | None:
        """The bytes shared with an access whose bounds overlap these."""
        return Certainty.PROVED, ""


Event = Signal | PipeAccess


class OrderFault(NamedTuple):
    #: `race`; or, for a flag or a lock, `stuck`, `early`, `double`, `leftover`, `nested`, `held`
    #: or `id`. A race is `unsettled` if the device probably keeps an order that is not promised.
    kind: str
    certainty: Certainty
    #: The number of events before the fault, in program order.
    position: int
    event: Event
    #: The other access of a race, or the first of two sets or acquires.
    earlier: Event | None = None
    #: For a race: the first byte, and a set between the accesses that nothing has waited for.
    where: str = ""
    ignored_set: Signal | None = None

    @property
    def rank(self) -> tuple[int, int]:
        return -self.certainty, self.position
