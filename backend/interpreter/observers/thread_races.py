"""Finds the races between the SIMT threads of a core, from their accesses between two barriers.

The threads of a warp run in step, so they race only within one store. Stores of equal values do
not race, and nor do atomic accesses.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.memory import Memory, Touch
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.observers.touched import byte_name
from ptoas_check.backend.interpreter.ops.simt import WARP
from ptoas_check.validator.diagnostics.model import Label

#: After this many accesses with no barrier, the log is compared and starts afresh.
_LONGEST_LOG = 1 << 22
#: Accesses sort by `place * _WARPS + warp`, where a place is a byte as one core sees it.
_WARPS = 1 << 16

#: The accesses to one memory in the order of the run, each with its data if it is a store.
_Log = list[tuple[Touch, Array | None]]


class ThreadRaces(Observer):
    def __init__(self) -> None:
        self._logs: dict[Memory, _Log] = defaultdict(list)
        self._length = 0

    def read(self, touch: Touch) -> None:
        self._note(touch, None)

    def write(self, touch: Touch, data: Array | int) -> None:
        if not isinstance(data, int):
            self._note(touch, data)

    def join(self) -> None:
        logs, self._logs, self._length = self._logs, defaultdict(list), 0
        for log in logs.values():
            if any(data is not None for _, data in log) and (race := _race(log)):
                self.machine.stop(race)

    def _note(self, touch: Touch, data: Array | None) -> None:
        is_shared = touch.rows.threads is not None and touch.memory.space != "local"
        if is_shared and touch.kind != "atomic" and touch.active is None:
            self._logs[touch.memory].append((touch, data))
            self._length += len(touch.rows)
            if self._length > _LONGEST_LOG:
                self.join()


def _race(log: _Log) -> Fault | None:
    unit = math.gcd(8, *(touch.length for touch, _ in log))
    parts = [_units(touch, data, unit) for touch, data in log]
    places, threads, values = map(np.concatenate, zip(*parts, strict=True))
    times = np.arange(len(log)).repeat([len(part[0]) for part in parts])
    is_store = np.array([data is not None for _, data in log])[times]
    for stores, others in _unordered(places * _WARPS + threads // WARP, times, is_store):
        races = places[stores] == places[others]
        races &= ~is_store[others] | (values[stores] != values[others])
        if races.any():
            first, second = stores[races][0], others[races][0]
            (store, _), (other, _) = log[times[first]], log[times[second]]
            where = byte_name(other, places[second] % other.memory.size)
            verb = "stores another value to" if is_store[second] else "reads"
            reason = (
                f"thread {threads[second]} {verb} {where}, which thread {threads[first]} writes, "
                "with no barrier between the threads"
            )
            label = Label(store.op.span, f"thread {threads[first]} writes here")
            return Fault("thread-race", reason, other.op, related=[label])
    return None


def _units(touch: Touch, data: Array | None, unit: int) -> list[Array]:
    """Cuts an access into pieces of `unit` bytes. Returns their places, threads and values."""
    places = touch.addresses()[:, ::unit] + touch.rows.slots[:, None] * touch.memory.size
    values = np.zeros((), np.uint8) if data is None else data.view(storage(8 * unit))
    threads = np.asarray(touch.rows.threads)[:, None]
    return [array.ravel() for array in np.broadcast_arrays(places, threads, values)]


def _unordered(keys: Array, times: Array, is_store: Array) -> Iterator[tuple[Array, Array]]:
    """Pairs stores with the nearest accesses that nothing orders them with, by their indices."""
    order = np.argsort(keys, kind="stable")
    stores, loads = order[is_store[order]], order[~is_store[order]]
    at_once = np.flatnonzero(np.diff(times[stores]) == 0)
    yield stores[at_once], stores[at_once + 1]
    # Of each warp's stores to a place, only the last can decide what the place holds.
    lasts = stores[np.diff(keys[stores], append=-1) != 0]
    yield lasts[:-1], lasts[1:]
    # A load that follows a store of its own warp is taken to read that.
    start, end = (np.searchsorted(keys[stores], keys[loads], side) for side in ("left", "right"))
    is_exposed = (start == end) | (times[stores.take(start, mode="clip")] > times[loads])
    for nearest in (start - 1, end):
        exists = is_exposed & (nearest >= 0) & (nearest < len(stores))
        yield stores[nearest[exists]], loads[exists]
