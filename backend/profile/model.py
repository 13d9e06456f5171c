"""The result of profiling a kernel. Its fields are the keys of the JSON report."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Direction = Literal["in", "out"]


class LineCost(NamedTuple):
    """The vector instructions of one source line, on the busiest core."""

    path: str
    line: int
    instructions: int
    cycles: int


class ScopeCost(NamedTuple):
    """A vector scope on the busiest core. `cycles` is the total of all its `runs`."""

    path: str
    line: int
    runs: int
    cycles: int


class LoopCost(NamedTuple):
    """A loop in a vector scope, on the busiest core. The totals include its inner loops."""

    path: str
    line: int
    iterations: int
    cycles: int
    #: A group of ports, a unit, "dependences" or "barriers".
    limit: str


class Traffic(NamedTuple):
    """The bytes that one source line moves from GM ("in") or to GM ("out"), on all cores."""

    path: str
    line: int
    direction: Direction
    bytes: int
    #: The number of bursts of each size in bytes. Bursts that adjoin at both ends count as one.
    bursts: Mapping[int, int]


class UbBuffer(NamedTuple):
    """A buffer in UB. `size` covers all its versions."""

    address: int
    size: int
    name: str
    versions: int


class Profile(NamedTuple):
    """Cycles are estimates of the vendor's simulator, and not times on a device."""

    vector_cycles: int
    busiest_core: int
    #: The estimated cycles of each core, and the bytes that it moves from and to GM.
    core_cycles: tuple[int, ...]
    core_bytes: tuple[int, ...]
    #: The share of the busiest core's instructions that have no measured latency.
    unmeasured: float
    #: Whether SIMT code ran, for which there is no estimate.
    has_simt: bool
    scopes: tuple[ScopeCost, ...]
    loops: tuple[LoopCost, ...]
    lines: tuple[LineCost, ...]
    traffic: tuple[Traffic, ...]
    buffers: tuple[UbBuffer, ...]
    ub_bytes: int
    ub_free: int
    #: What the estimate assumes or leaves out.
    notes: tuple[str, ...]
