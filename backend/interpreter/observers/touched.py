"""The bytes that one op has touched on each core, gathered from a run."""

import math
from collections.abc import Sequence

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.validator.analysis.intervals import coalesced
from ptoas_check.validator.sync.events import (
    SCALAR,
    VECTOR,
    Certainty,
    Loops,
    Overlap,
    PipeAccess,
)

#: A place is `core * CORE_PITCH + address`, so that one sorted array holds the runs of all cores.
CORE_PITCH = 1 << 44
#: Runs are merged once this many have been added.
_MOST_UNMERGED = 1 << 18

#: The first place of each run, and the place after its last.
Runs = tuple[Array, Array]


class Touched(PipeAccess):
    """Accesses by one op of one set of cores, with no flag or other pipe's work between them."""

    def __init__(self, first: Touch, writes: bool, loops: Loops) -> None:
        # The engine only stamps accesses to GM, which are compared when the run is over.
        memory = None if first.memory.space == "gm" else first.memory
        super().__init__(first.op, first.pipe or "", memory, writes, math.inf, -math.inf)
        self.first, self.loops = first, loops
        plain = "store" if writes else "load"
        self.noun = plain if self.pipe in (SCALAR, VECTOR) else "copy"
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
            self._merged.append(_merged(list(map(_runs_of, self._touches))))
            self._touches, self._unmerged = [], 0
            while self._merged[1:] and len(self._merged[-2][0]) <= 2 * len(self._merged[-1][0]):
                self._merged[-2:] = [_merged(self._merged[-2:])]

    def close(self, is_everywhere: bool) -> None:
        """Settles the bounds. `is_everywhere` says whether every core of the batch took part."""
        runs = coalesced(self.uniform)
        self.is_dense = is_everywhere and len(runs) == 1 and self.start == math.inf
        if runs:
            self.start, self.end = min(self.start, runs[0][0]), max(self.end, runs[-1][1])

    def runs(self) -> Runs:
        parts = [*self._merged, *map(_runs_of, self._touches)]
        if self.uniform:
            cores = np.unique(self.first.rows.cores)[:, None] * CORE_PITCH
            starts, ends = np.array(sorted(self.uniform)).T
            parts.append(((cores + starts).ravel(), (cores + ends).ravel()))
        if self._touches or self.uniform or len(parts) > 1:
            self._merged, self._touches, self.uniform = [_merged(parts)], [], set()
        return self._merged[0]

    def holds(self, places: Array) -> Array:
        starts, ends = self.runs()
        at = np.searchsorted(starts, places, "right") - 1
        return (at >= 0) & (places < ends[at])

    def overlap(self, earlier: PipeAccess) -> Overlap | None:
        assert isinstance(earlier, Touched)
        ours, theirs = self.runs()[0], earlier.runs()[0]
        shared = np.concatenate([ours[earlier.holds(ours)], theirs[self.holds(theirs)]])
        return (Certainty.PROVED, byte_name(self.first, shared.min())) if len(shared) else None


def byte_name(touch: Touch, place: int, says_outside: bool = False) -> str:
    """Such as "byte 64 of `x`". A byte outside the touch's buffer is named by its memory."""
    extent, address = touch.extent, place % CORE_PITCH
    if extent and 0 <= address - extent.start < extent.size:
        return f"byte {address - extent.start} of `{extent.name}`"
    outside = f", outside `{extent.name}`" if extent and says_outside else ""
    return f"byte {address} of {touch.memory.name}{outside}"


def _runs_of(touch: Touch) -> Runs:
    rows, starts = touch.runs()
    starts = starts + touch.rows.cores[rows] * CORE_PITCH
    return starts, starts + touch.length


def _merged(parts: Sequence[Runs]) -> Runs:
    """Sorted runs that neither overlap nor adjoin."""
    starts, ends = (np.concatenate(side) for side in zip(*parts, strict=True))
    order = np.argsort(starts, kind="stable")
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    gaps = np.flatnonzero(starts[1:] > ends[:-1])
    return starts[np.append(0, gaps + 1)], ends[np.append(gaps, -1)]
