"""UB and the caller's buffers, with every access checked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.integers import signed
from ptoas_check.backend.interpreter.encoding import Array, storage
from ptoas_check.backend.interpreter.values import Mask, Vector
from ptoas_check.backend.target.encodings import INDEX_BITS, Element


class Memory(NamedTuple):
    name: str
    space: str
    data: Array
    #: The address that a pointer to its first byte has as an integer.
    base: int = 0


class Pointer(NamedTuple):
    memory: Memory
    #: In bytes, from the start of `memory`.
    address: int
    element: Element

    def plus(self, elements: int) -> Pointer:
        """`elements` may be the bits of a negative `index`."""
        return self.plus_bytes(elements * self.element.bytes)

    def plus_bytes(self, count: int) -> Pointer:
        return Pointer(self.memory, signed(self.address + count, INDEX_BITS), self.element)

    def to(self, element: Element) -> Pointer:
        return Pointer(self.memory, self.address, element)

    def within(self, space: str) -> Pointer:
        if self.memory.space != space:
            reason = f"it needs a pointer to {space}, and {self.memory.name} is not there"
            raise Fault("run-fault", reason)
        return self

    def aligned(self, alignment: int) -> Pointer:
        if self.address % alignment:
            reason = f"byte {self.address} of {self.memory.name} is not a multiple of {alignment}"
            raise Fault("misaligned-access", reason)
        return self

    def span(self, count: int) -> Array:
        """The `count` bytes that start here, to read or to write."""
        if count:
            self._check(self.address, self.address + count)
        return self.memory.data[self.address : self.address + count]

    def read(self, lanes: int) -> Vector:
        data = self.aligned(self.element.bytes).span(lanes * self.element.bytes)
        return Vector(data.copy().view(storage(self.element.bits)), self.element)

    def gather(self, offsets: Array, mask: Mask | None = None) -> Vector:
        """The elements at these offsets from here. An inactive lane reads nothing and is zero."""
        active = slice(None) if mask is None else mask
        bits = np.zeros(len(offsets), storage(self.element.bits))
        bits[active] = self._elements()[self._positions(offsets[active])]
        return Vector(bits, self.element)

    def scatter(self, offsets: Array, bits: Array, mask: Mask | None = None) -> None:
        """Where offsets repeat, the highest lane wins."""
        active = slice(None) if mask is None else mask
        positions, last = np.unique(self._positions(offsets[active])[::-1], return_index=True)
        self._elements()[positions] = bits[active][::-1][last]

    def checked_indices(self, indices: Vector, mask: Mask | None = None) -> Array:
        """The lanes of `indices` as unsigned offsets, each of which names an element."""
        offsets = indices.bits.astype(np.int64)
        room = (len(self.memory.data) - self.address) // self.element.bytes
        check_indices(offsets, room, mask, f"from this pointer to the end of {self.memory.name}")
        return offsets

    def _elements(self) -> Array:
        data = self.memory.data
        return data[: len(data) - len(data) % self.element.bytes].view(storage(self.element.bits))

    def _positions(self, offsets: Array) -> Array:
        if not len(offsets):
            return offsets
        size = self.element.bytes
        first, last = int(offsets.min()), int(offsets.max())
        self.aligned(size)._check(self.address + first * size, self.address + (last + 1) * size)
        return offsets + self.address // size

    def _check(self, start: int, end: int) -> None:
        size = len(self.memory.data)
        if not 0 <= start <= end <= size:
            reason = (
                f"it reaches bytes {start} to {end - 1} of {self.memory.name}, which has {size}"
            )
            raise Fault("out-of-bounds", reason)


def check_indices(
    indices: Array, count: int, mask: Mask | None, where: str, unit: str = "elements"
) -> None:
    beyond = (indices < 0) | (indices >= count)
    if (lanes := np.flatnonzero(beyond if mask is None else beyond & mask)).size:
        reason = (
            f"lane {lanes[0]} has index {indices[lanes[0]]}, "
            f"and there are {max(count, 0)} {unit} {where}"
        )
        raise Fault("index-range", reason)


def check_alignment(byte_offsets: Array, alignment: int) -> None:
    if (lanes := np.flatnonzero(byte_offsets % alignment)).size:
        offset = byte_offsets[lanes[0]]
        reason = f"lane {lanes[0]} has offset {offset}, not a multiple of {alignment}"
        raise Fault("misaligned-access", reason, help="the offsets count bytes")
