"""Reads and writes memory for one op. Every access is checked for its bounds and for races."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.interpreter.encoding import Array, any_of, storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.races import Agent, RaceDetector

_BYTE = storage(8)


class Access:
    """A vector load may pass the end of a buffer, into bytes whose values it never uses.

    So of a `load` only the first lane counts for races, and of a `read` or `gather` all do.
    """

    def __init__(self, races: RaceDetector, agent: Agent) -> None:
        self._races = races
        self._agent = agent

    def read(self, start: Pointer, count: int) -> Array:
        """A view of `count` bytes."""
        memory, where = start.memory, slice(start.address, start.address + count)
        if count:
            memory.check(where.start, where.stop)
            self._races.read(self._agent, memory, where)
        return memory.data[where]

    def write(self, start: Pointer, data: Array, is_atomic: bool = False) -> None:
        memory, address, _ = start
        if size := data.nbytes:
            memory.check(address, address + size)
            self._races.write(self._agent, memory, slice(address, address + size), is_atomic)
            memory.data[address : address + size] = data.view(_BYTE)

    def load(self, start: Pointer, lanes: int) -> Array:
        memory, address, element = start
        end = address + lanes * element.bytes
        if address % element.bytes or not 0 <= address < memory.size or end > len(memory.data):
            start.aligned(element.bytes).memory.check(address, end)
        self._races.read_byte(self._agent, memory, address)
        return memory.data[address:end].copy().view(storage(element.bits))

    def store(self, start: Pointer, bits: Array, mask: Array | None = None) -> None:
        """Memory that is narrower than the lanes gets their low bits."""
        if mask is not None and (count := mask.tobytes().find(0)) >= 0:
            if any_of(mask[count:]):
                self.scatter(start, np.arange(len(bits)), bits, mask)
                return
            bits = bits[:count]
        if len(bits):
            lanes = np.ascontiguousarray(bits, storage(start.element.bits))
            self.write(start.aligned(start.element.bytes), lanes)

    def load_at(self, start: Pointer, offsets: Array, mask: Array | None = None) -> Array:
        """The elements at these offsets. An inactive lane reads nothing and is zero."""
        return self._gather(start, offsets, mask, 1)

    def gather(self, start: Pointer, offsets: Array, mask: Array | None = None) -> Array:
        return self._gather(start, offsets, mask, len(offsets))

    def scatter(
        self, start: Pointer, offsets: Array, bits: Array, mask: Array | None = None
    ) -> None:
        """Where offsets repeat, the highest lane wins."""
        if mask is not None:
            offsets, bits = offsets[mask], bits[mask]
        if any_of(offsets[1:] <= offsets[:-1]):
            offsets, last = np.unique(offsets[::-1], return_index=True)
            bits = bits[::-1][last]
        where = _bytes_at(start, offsets).ravel()
        self._races.write(self._agent, start.memory, where)
        lanes = np.ascontiguousarray(bits, storage(start.element.bits))
        start.memory.data[where] = lanes.view(np.uint8)

    def _gather(self, start: Pointer, offsets: Array, mask: Array | None, used: int) -> Array:
        active = slice(None) if mask is None else mask
        where = _bytes_at(start, offsets[active])
        self._races.read(self._agent, start.memory, where[:used, 0])
        bits = np.zeros(len(offsets), storage(start.element.bits))
        bits[active] = start.memory.data[where.ravel()].view(bits.dtype)
        return bits


def _bytes_at(start: Pointer, offsets: Array) -> Array:
    """A row for each element, with the positions of its bytes."""
    size = start.element.bytes
    if len(offsets):
        first, last = int(offsets.min()), int(offsets.max())
        start.aligned(size).memory.check(
            start.address + first * size, start.address + (last + 1) * size
        )
    positions: Array = np.add.outer(offsets * size, np.arange(size)) + start.address
    return positions
