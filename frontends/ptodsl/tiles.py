"""Where tiles lie in memory."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence


def room_after(address: int, starts: Sequence[int]) -> int | None:
    """The bytes up to the next tile, given the sorted addresses of all tiles in one space."""
    at = bisect_right(starts, address)
    return starts[at] - address if at < len(starts) else None
