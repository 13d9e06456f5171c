"""UB, the caller's buffers, and pointers into them."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.target.encodings import Element
from ptoas_check.validator.ir.arith import INDEX_BITS, signed


class Memory:
    def __init__(self, name: str, space: str, data: Array, base: int, slack: int = 0) -> None:
        self.name = name
        self.space = space
        self.data = data
        #: The address that a pointer to its first byte has as an integer.
        self.base = base
        #: Of `data`, the last `slack` bytes are only for vector loads that pass the end.
        self.size = len(data) - slack

    @cached_property
    def stamps(self) -> Array:
        """For each byte, the number of the last write to it."""
        return np.zeros(len(self.data), np.uint32)

    def check(self, start: int, end: int) -> None:
        if not 0 <= start <= end <= self.size:
            reason = f"it reaches bytes {start} to {end - 1} of {self.name}, which has {self.size}"
            raise Fault("out-of-bounds", reason)


class Pointer(NamedTuple):
    memory: Memory
    #: In bytes, from the start of `memory`.
    address: int
    element: Element

    def __str__(self) -> str:
        return f"byte {self.address} of {self.memory.name}"

    def plus(self, elements: int) -> Pointer:
        return self.plus_bytes(elements * self.element.bytes)

    def plus_bytes(self, count: int) -> Pointer:
        """`count` may be the bits of a negative `index`."""
        return Pointer(self.memory, signed(self.address + count, INDEX_BITS), self.element)

    def to(self, element: Element) -> Pointer:
        return self if element is self.element else Pointer(self.memory, self.address, element)

    def within(self, space: str) -> Pointer:
        if self.memory.space != space:
            reason = f"it needs a pointer to {space}, and {self.memory.name} is not there"
            raise Fault("run-fault", reason)
        return self

    def aligned(self, alignment: int) -> Pointer:
        if self.address % alignment:
            raise Fault("misaligned-access", f"{self} is not a multiple of {alignment}")
        return self

    def checked_indices(self, indices: Array, mask: Array | None = None) -> Array:
        """The lanes of `indices` as unsigned offsets, each of which names an element."""
        offsets = indices.astype(np.int64)
        count = (self.memory.size - self.address) // self.element.bytes
        check_indices(offsets, count, mask, f"from this pointer to the end of {self.memory.name}")
        return offsets


def check_indices(
    indices: Array, count: int, mask: Array | None, where: str, unit: str = "elements"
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
