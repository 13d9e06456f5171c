"""Remembers which access last touched each byte, so that conflicts are found in linear time."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ptoas_check.validator.sync.events import PipeAccess

#: For each pipe, the position up to which its work has finished. A clock is never changed.
Clock = Mapping[str, int]

_MOST_COVERED = 64


class Stamped(NamedTuple):
    """An access, and what has finished when it starts."""

    access: PipeAccess
    position: int
    promised: Clock
    #: What has also finished if the orders that the sources leave open hold.
    likely: Clock


class History:
    """The reads, or the writes, of one pipe in one memory, as sorted intervals.

    A pipe is waited for up to a position, so only the last access to a byte matters. An access with
    gaps may hide earlier ones that it does not replace, so the most recent of those are kept too.
    """

    def __init__(self) -> None:
        self._starts: list[float] = [-math.inf]
        self._last: list[Stamped | None] = [None]
        self._covered: dict[int, Stamped] = {}
        #: The position of the last covered access that was dropped.
        self.forgotten = 0

    def copy(self) -> "History":
        other = History()
        other._starts, other._last = self._starts.copy(), self._last.copy()
        other._covered, other.forgotten = self._covered.copy(), self.forgotten
        return other

    def record(self, stamped: Stamped) -> None:
        access = stamped.access
        first, end = bisect_left(self._starts, access.start), bisect_right(self._starts, access.end)
        if not access.is_dense:
            self._covered.update((old.position, old) for old in self._within(access))
            while len(self._covered) > _MOST_COVERED:
                self.forgotten = max(self.forgotten, oldest := min(self._covered))
                del self._covered[oldest]
        self._starts[first:end] = access.start, access.end
        self._last[first:end] = stamped, self._last[end - 1]

    def after(self, position: int, access: PipeAccess) -> list[Stamped]:
        """The accesses after `position` whose bounds overlap those of `access`, latest first."""
        later = {old.position: old for old in self._within(access) if old.position > position}
        for at, old in self._covered.items() if later else ():
            if at > position and old.access.start < access.end and access.start < old.access.end:
                later[at] = old
        return [later[at] for at in sorted(later, reverse=True)]

    def _within(self, access: PipeAccess) -> Iterator[Stamped]:
        first = bisect_right(self._starts, access.start) - 1
        return filter(None, self._last[first : bisect_left(self._starts, access.end)])
