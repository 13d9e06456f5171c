"""The memories of a launch, and the integers that stand for pointers into them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.arguments import bytes_of
from ptoas_check.backend.interpreter.memory import Memory, Pointer, Scratch
from ptoas_check.backend.interpreter.rows import Scalar, column
from ptoas_check.backend.interpreter.values import Mixed, merged
from ptoas_check.backend.target.encodings import Element

#: Memories lie this far apart as integers, above every address of the host.
_SPACING = 1 << 48


class AddressSpace:
    def __init__(self, ub: Scratch, reach: Callable[[int], Any] | None) -> None:
        """`reach` finds the live tensor that holds an address of the host, if there is one."""
        self.ub, self._reach = ub, reach
        self.memories: list[Memory] = [ub]

    def add(self, memory: Memory) -> Memory:
        memory.base = len(self.memories) * _SPACING
        self.memories.append(memory)
        return memory

    def at(self, address: int, space: str | None, element: Element) -> Pointer:
        """The pointer that an integer stands for."""
        memory, base = self._holder(address, space, row=0)
        return Pointer(memory, 0, element).plus_bytes(address - base)

    def pointer(self, address: Scalar, space: str | None, element: Element) -> Pointer | Mixed:
        """The pointer that any scalar stands for. Rows may point into different memories."""
        if isinstance(address, int):
            return self.at(address, space, element)
        parts, left = [], np.arange(len(address))
        while len(left):
            first = int(address[left[0]])
            memory, base = self._holder(first, space, int(left[0]))
            offsets = (address[left] - column(base)[0]).view(np.int64)
            inside = (address[left] == first) | ((offsets >= 0) & (offsets < memory.size))
            parts.append((left[inside], Pointer(memory, offsets[inside], element)))
            left = left[~inside]
        pointer: Pointer | Mixed = merged(parts, len(address))
        return pointer

    def _holder(self, address: int, space: str | None, row: int) -> tuple[Memory, int]:
        """The memory that an address names, and the address of that memory's first byte."""
        number = (address + _SPACING // 2) // _SPACING
        memory = self.memories[number] if number < len(self.memories) else self.ub
        if memory.space == space:
            return memory, memory.base
        if space == "gm" and (tensor := self._tensor_at(address)):
            return tensor, tensor.data.ctypes.data
        raise Fault("out-of-bounds", f"no buffer in {space} has the address {address}", row=row)

    def _tensor_at(self, address: int) -> Memory | None:
        """A kernel may find the host's address of a tensor in its data, as from `data_ptr()`."""
        for memory in self.memories:
            if memory.space == "gm" and 0 <= address - memory.data.ctypes.data < memory.size:
                return memory
        if not self._reach or (tensor := self._reach(address)) is None:
            return None
        data = bytes_of("a tensor that a pointer reaches", tensor)
        return self.add(Memory(f"the tensor at {data.ctypes.data:#x}", "gm", data[None]))
