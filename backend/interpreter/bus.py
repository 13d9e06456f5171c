"""`Bus`, which moves the bytes of each access and tells the observers of it."""

from collections.abc import Callable, Sequence

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Touch

#: From the bytes that memory holds and those that are given, to the bytes that it holds next.
Combine = Callable[[Array, Array], Array]
Hook = Sequence[Callable[..., None]]


class Bus:
    def __init__(self, readers: Hook = (), writers: Hook = ()) -> None:
        self._readers, self._writers = readers, writers

    def read(self, touch: Touch) -> Array:
        for reader in self._readers:
            reader(touch)
        return touch.take(touch.memory)

    def write(self, touch: Touch, data: Array | int) -> None:
        for writer in self._writers:
            writer(touch, data)
        touch.put(touch.memory, data)

    def update(self, touch: Touch, data: Array, combine: Combine) -> Array:
        """Combines each run with memory, as if one after another. Returns what each run found."""
        for writer in self._writers:
            writer(touch, data)
        windows, places, _ = touch.windows(touch.memory)
        shape = len(touch.rows), places.shape[1]
        places = np.broadcast_to(places, shape).ravel()
        given = np.broadcast_to(data.view(windows.dtype), shape).ravel()
        previous = np.empty_like(given)
        for runs in _disjoint_sets(places, touch.length):
            previous[runs] = windows[places[runs]]
            operands = (side[runs, None].view(np.uint8) for side in (previous, given))
            windows[places[runs]] = combine(*operands).view(windows.dtype)[:, 0]
        return previous.reshape(shape).view(np.uint8)


def _disjoint_sets(places: Array, length: int) -> list[Array]:
    """Sorts runs into sets that do not overlap. Runs that overlap keep their order."""
    order = np.argsort(places, kind="stable")
    gaps = np.diff(places[order], prepend=-length)
    if ((gaps > 0) & (gaps < length)).any():
        return list(np.arange(len(places))[:, None])
    position = np.arange(len(places))
    ranks = position - np.maximum.accumulate(np.where(gaps > 0, position, 0))
    return np.split(order[np.argsort(ranks, kind="stable")], np.cumsum(np.bincount(ranks))[:-1])
