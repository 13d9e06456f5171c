"""Reads and writes memory for one op. Every access is checked for its bounds and for races."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array, any_of, storage
from ptoas_check.backend.interpreter.core import Core
from ptoas_check.backend.interpreter.memory import Memory, Pointer
from ptoas_check.backend.interpreter.races import Agent, Bytes, Race

_BYTE = storage(8)

#: Makes the vectors that a load gives from the elements that it has read.
Distribute = Callable[[Array], list[Array]]


def one_vector(elements: Array) -> list[Array]:
    return [elements]


class Access:
    """`read` and `gather` use all that they read. Of a load, only the first lane is surely used."""

    def __init__(self, core: Core, agent: Agent) -> None:
        self._core, self._races, self._agent = core, core.races, agent

    def read(self, start: Pointer, count: int) -> Array:
        """A view of `count` bytes."""
        memory, where = start.memory, slice(start.address, start.address + count)
        if count:
            memory.check(where.start, where.stop)
            self._warn_of_races(memory, where)
        return memory.data[where]

    def write(self, start: Pointer, data: Array, is_atomic: bool = False) -> None:
        memory, address, _ = start
        if size := data.nbytes:
            memory.check(address, address + size)
            self._races.write(self._agent, memory, slice(address, address + size), is_atomic)
            memory.data[address : address + size] = data.view(_BYTE)

    def load(self, start: Pointer, count: int, distribute: Distribute = one_vector) -> list[Array]:
        """Adjacent elements."""
        memory, address, element = start
        end = address + count * element.bytes
        if address % element.bytes or not 0 <= address < memory.size or end > len(memory.data):
            start.aligned(element.bytes).memory.check(address, end)
        elements = memory.data[address:end].copy().view(storage(element.bits))
        vectors = distribute(elements)
        if race := self._races.check_read(self._agent, memory, slice(address, end)):
            self._taint(race, elements, slice(None), distribute, vectors)
        return vectors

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

    def load_at(
        self,
        start: Pointer,
        offsets: Array,
        mask: Array | None = None,
        distribute: Distribute = one_vector,
    ) -> list[Array]:
        """The elements at these offsets. An inactive lane reads nothing and is zero."""
        active = slice(None) if mask is None else mask
        elements, where = _elements_at(start, offsets, active)
        vectors = distribute(elements)
        if race := self._races.check_read(self._agent, start.memory, where):
            self._taint(race, elements, active, distribute, vectors)
        return vectors

    def gather(self, start: Pointer, offsets: Array, mask: Array | None = None) -> Array:
        elements, where = _elements_at(start, offsets, slice(None) if mask is None else mask)
        self._warn_of_races(start.memory, where)
        return elements

    def scatter(
        self, start: Pointer, offsets: Array, bits: Array, mask: Array | None = None
    ) -> None:
        """Where offsets repeat, the highest lane wins."""
        if mask is not None:
            offsets, bits = offsets[mask], bits[mask]
        if any_of(offsets[1:] <= offsets[:-1]):
            offsets, last = np.unique(offsets[::-1], return_index=True)
            bits = bits[::-1][last]
        where = _bytes_at(start, offsets)
        self._races.write(self._agent, start.memory, where)
        lanes = np.ascontiguousarray(bits, storage(start.element.bits))
        start.memory.data[where] = lanes.view(np.uint8)

    def _warn_of_races(self, memory: Memory, where: Bytes) -> None:
        if race := self._races.check_read(self._agent, memory, where):
            self._core.warn(race.fault)

    def _taint(
        self,
        race: Race,
        elements: Array,
        active: slice | Array,
        distribute: Distribute,
        vectors: list[Array],
    ) -> None:
        if any_of(race.bytes[: elements.itemsize]):
            self._core.warn(race.fault)
            return
        flags = np.zeros_like(elements)
        flags[active] = race.bytes.view(elements.dtype)
        for vector, lanes in zip(vectors, distribute(flags), strict=True):
            self._core.taint.mark(vector, lanes != 0, race.fault)


def _elements_at(start: Pointer, offsets: Array, active: slice | Array) -> tuple[Array, Array]:
    """With the positions of the bytes that are read."""
    where = _bytes_at(start, offsets[active])
    elements = np.zeros(len(offsets), storage(start.element.bits))
    elements[active] = start.memory.data[where].view(elements.dtype)
    return elements, where


def _bytes_at(start: Pointer, offsets: Array) -> Array:
    """The positions of the bytes of these elements."""
    size = start.element.bytes
    if len(offsets):
        first, last = int(offsets.min()), int(offsets.max())
        start.aligned(size).memory.check(
            start.address + first * size, start.address + (last + 1) * size
        )
    positions: Array = np.add.outer(offsets * size, np.arange(size)) + start.address
    return positions.ravel()
