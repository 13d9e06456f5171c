"""The bytes that one op has touched on each core, gathered from a run."""

import math
from collections.abc import Sequence

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.validator.sync.events import Certainty, Loops, Overlap, PipeAccess

#: A place is `core * CORE_PITCH + address`, so that one sorted array holds the runs of all cores.
CORE_PITCH = 1 << 44
#: Runs are merged once this many have been added.
_MOST_UNMERGED = 1 << 18

#: The first place of each run, and the place after its last.
Runs = tuple[Array, Array]


def merged(parts: Sequence[Runs]) -> Runs:
    """Sorted runs that neither overlap nor adjoin."""
    starts, ends = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    gaps = np.flatnonzero(starts[1:] > ends[:-1])
    return starts[np.append(0, gaps + 1)], ends[np.append(gaps, -1)]


class Touched(PipeAccess):
    """Accesses by one op of one set of cores, with no flag or other pipe's work between them."""

    def __init__(self, touch: Touch, writes: bool, noun: str, loops: Loops) -> None:
        # The engine only stamps accesses to GM, which are compared when the run is over.
        memory = None if touch.memory.space == "gm" else touch.memory
        super().__init__(touch.op, touch.pipe or "", memory, writes, math.inf, -math.inf)
        self.noun, self.loops, self.is_atomic = noun, loops, touch.kind == "atomic"
        self.buffer, self.extent, self._rows = touch.memory, touch.extent, touch.rows
        #: The runs that are the same on every core, as the first byte and the one after the last.
        self.uniform: set[tuple[int, int]] = set()
        self._touches: list[Touch] = []
        self._merged: list[Runs] = []
        self._unmerged = 0

    def add(self, touch: Touch) -> None:
        """Adds a touch whose runs are not uniform."""
        self.start, self.end = min(self.start, touch.hull[0]), max(self.end, touch.hull[1])
        self._touches.append(touch)
        self._unmerged += len(touch.rows) * np.shape(touch.starts)[-1]
        if self._unmerged > _MOST_UNMERGED:
            self._merged.append(merged(list(map(_runs_of, self._touches))))
            self._touches, self._unmerged = [], 0
            while self._merged[1:] and len(self._merged[-2][0]) <= 2 * len(self._merged[-1][0]):
                self._merged[-2:] = [merged(self._merged[-2:])]

    def close(self, is_everywhere: bool) -> None:
        """Settles the bounds. `is_everywhere` says whether every core of the batch took part."""
        self.is_dense = is_everywhere and self.start == math.inf
        reached = None
        for first, end in sorted(self.uniform):
            self.is_dense &= reached is None or first <= reached
            self.start, reached = min(self.start, first), max(reached or 0, end)
        self.end = max(self.end, reached or 0)

    def runs(self) -> Runs:
        parts = [*self._merged, *map(_runs_of, self._touches)]
        if self.uniform:
            cores = np.unique(self._rows.cores)[:, None] * CORE_PITCH
            starts, ends = np.array(sorted(self.uniform)).T
            parts.append(((cores + starts).ravel(), (cores + ends).ravel()))
        if self._touches or self.uniform or len(parts) > 1:
            self._merged, self._touches, self.uniform = [merged(parts)], [], set()
        return self._merged[0]

    def holds(self, places: Array) -> Array:
        starts, ends = self.runs()
        at = np.searchsorted(starts, places, "right") - 1
        return (at >= 0) & (places < ends[at])

    def overlap(self, earlier: PipeAccess) -> Overlap | None:
        assert isinstance(earlier, Touched)
        ours, theirs = self.runs()[0], earlier.runs()[0]
        shared = np.concatenate([ours[earlier.holds(ours)], theirs[self.holds(theirs)]])
        return (Certainty.PROVED, self.name(int(shared.min()))) if len(shared) else None

    def name(self, place: int) -> str:
        extent, address = self.extent, place % CORE_PITCH
        if extent and 0 <= address - extent.start < extent.size:
            return f"byte {address - extent.start} of `{extent.name}`"
        return f"byte {address} of {self.buffer.name}"


def _runs_of(touch: Touch) -> Runs:
    rows, starts = touch.runs()
    starts = starts + touch.rows.cores[rows] * CORE_PITCH
    return starts, starts + touch.length
