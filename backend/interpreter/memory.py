"""UB, the caller's buffers, pointers into them, and the bytes that one access touches."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.rows import Number, Rows, first_true, in_row, per_row
from ptoas_check.backend.target.encodings import Element
from ptoas_check.validator.ir import Operation, arith

#: Copies of a memory that lie a power of two apart would compete for one set of the CPU's cache.
_STAGGER = 320
_PAGE = 4096


class Memory:
    """A buffer of the caller's. All rows share it, so `data` has a single row."""

    def __init__(self, name: str, space: str, data: Array) -> None:
        self.name = name
        self.space = space
        self.data = data
        self.size: int = data.shape[1]
        #: How far a vector load that starts inside may pass the end.
        self.slack = 0
        #: The address that a pointer to its first byte has as an integer.
        self.base = 0

    def copies(self, rows: Rows, end: int) -> Array | slice:
        """The row of `data` that each running row uses, made ready for use up to the byte `end`."""
        return slice(None)


class Scratch(Memory):
    """Memory of which each core has a copy or, in the space `local`, each thread.

    Bytes get their fresh value when they are first reached, as most kernels use little of UB.
    """

    def __init__(
        self, name: str, space: str, size: int, copies: int, fresh: int, slack: int = 0
    ) -> None:
        pitch = size + slack + (_STAGGER if size > _PAGE else 0)
        super().__init__(name, space, np.empty((copies, pitch), np.uint8))
        self.size, self.slack, self._fresh = size, slack, fresh
        self.reset()

    def alike(self, fresh: int) -> Scratch:
        """A new memory of the same shape."""
        return Scratch(self.name, self.space, self.size, len(self.data), fresh, self.slack)

    def reset(self) -> None:
        self._ready = 0
        #: Which of its bits are undefined, for the observer that tracks them.
        self.shadow: Any = None

    def copies(self, rows: Rows, end: int) -> Array | slice:
        if end > self._ready:
            self.data[:, self._ready : end + _PAGE] = self._fresh
            self._ready = end + _PAGE
        if rows.is_batch:
            return slice(len(rows.slots))
        return rows.places if self.space == "local" else rows.slots


class BufferExtent(NamedTuple):
    """A buffer that a frontend has placed in a memory."""

    name: str
    start: int
    size: int
    #: The size with the rest of the last block, which the buffer owns too.
    room: int

    def holds(self, start: int, end: int) -> bool:
        return self.start <= start and end <= self.start + self.room


class Pointer(NamedTuple):
    memory: Memory
    #: In bytes, from the start of `memory`.
    address: Number
    element: Element
    #: The buffer that it was derived from, if that is known.
    extent: BufferExtent | None = None

    def describe(self, row: int = 0) -> str:
        return f"byte {in_row(self.address, row)} of {self.memory.name}"

    def plus(self, count: Number, unit: int | None = None) -> Pointer:
        """Moves by elements, or by units of `unit` bytes. Addresses wrap at 64 bits."""
        memory, address, element, extent = self
        count = count * (unit or element.bytes)
        if not isinstance(count, int):
            address = address + count.astype(np.int64, copy=False)
        elif not isinstance(address, int):
            address = address + arith.signed(count, 64)
        elif (address := address + count).bit_length() >= 64:
            address = arith.signed(address, 64)
        return Pointer(memory, address, element, extent)

    def plus_bytes(self, count: Number) -> Pointer:
        return self.plus(count, 1)

    def to(self, element: Element) -> Pointer:
        """A pointer for accesses, which only look at the width of its elements."""
        if element.bits == self.element.bits:
            return self
        return Pointer(self.memory, self.address, element, self.extent)

    def misaligned_row(self, alignment: int) -> int | None:
        rest = self.address % alignment
        if isinstance(rest, int):
            return 0 if rest else None
        return int(rest.argmax()) if rest.any() else None

    def aligned(self, alignment: int) -> Pointer:
        if isinstance(self.address, int) and not self.address % alignment:
            return self
        if (row := self.misaligned_row(alignment)) is not None:
            reason = f"{self.describe(row)} is not a multiple of {alignment}"
            raise Fault("misaligned-access", reason, row=row)
        return self

    @property
    def bytes_left(self) -> Number:
        """The distance to the end of the memory, in the shape that combines with a vector."""
        return per_row(self.memory.size - self.address)

    def checked_indices(self, indices: Array, mask: Array | None = None) -> Array:
        """The lanes of `indices` as unsigned offsets, each of which names an element."""
        offsets, count = indices.astype(np.int64), self.bytes_left // self.element.bytes
        check_indices(offsets, count, mask, f"from this pointer to the end of {self.memory.name}")
        return offsets


def check_indices(
    indices: Array, count: Number, mask: Array | None, where: str, unit: str = "elements"
) -> None:
    beyond = (indices < 0) | (indices >= count)
    if any_of(beyond := beyond if mask is None else beyond & mask):
        raise index_fault(indices, count, beyond, f"{unit} {where}")


def index_fault(indices: Array, count: Number, beyond: Array, what: str) -> Fault:
    row, lane = first_true(beyond)
    index, limit = (np.broadcast_to(part, beyond.shape)[row, lane] for part in (indices, count))
    reason = f"lane {lane} has index {index}, and there are {max(limit, 0)} {what}"
    return Fault("index-range", reason, row=row)


def check_alignment(byte_offsets: Array, alignment: int) -> None:
    if any_of(misaligned := byte_offsets % alignment != 0):
        row, lane = first_true(misaligned)
        reason = f"lane {lane} has offset {byte_offsets[row, lane]}, not a multiple of {alignment}"
        raise Fault("misaligned-access", reason, help="the offsets count bytes", row=row)


#: All bytes of an "exact" read are used, and only the first element of a "load" surely is. A "copy"
#: is what a DMA reads, and "filler" is what a DMA writes past its data.
TouchKind = Literal["exact", "load", "copy", "store", "atomic", "filler"]


class Touch(NamedTuple):
    """The bytes of one access: for each row, some runs of `length` bytes."""

    op: Operation
    #: `None` for an op that the compiler orders.
    pipe: str | None
    memory: Memory
    rows: Rows
    #: An `int` for one run at the same place in every row, and else `int64[rows or 1, runs]`.
    starts: Number
    length: int
    #: Which runs take part, in the shape of `starts`. `None` means all.
    active: Array | None
    extent: BufferExtent | None
    kind: TouchKind
    #: The lowest byte of all runs, and the end of the highest.
    hull: tuple[int, int]

    @property
    def bytes_per_row(self) -> int:
        return self.length * (1 if isinstance(self.starts, int) else self.starts.shape[1])

    def addresses(self) -> Array:
        """Where each byte of the data lies in memory, as `int64[rows or 1, bytes]`."""
        runs: Array = np.atleast_2d(self.starts)[:, :, None] + np.arange(self.length)
        return runs.reshape(len(runs), -1)

    def of_active_runs(self, data: Array) -> Array:
        """`data` with zeros in place of the inactive runs."""
        return data if self.active is None else data * self.active.repeat(self.length, axis=1)

    def runs(self) -> tuple[Array, Array]:
        """The row and the start of each active run."""
        starts = np.atleast_2d(self.starts)
        shape = len(self.rows), starts.shape[1]
        active = np.broadcast_to(True if self.active is None else self.active, shape)
        return np.nonzero(active)[0], np.broadcast_to(starts, shape)[active]

    def take(self, memory: Memory) -> Array:
        """Reads the bytes from `memory` as `uint8[rows or 1, bytes]`. An inactive run is zero."""
        if isinstance(self.starts, int):
            start, end = self.hull
            return memory.data[memory.copies(self.rows, end), start:end].copy()
        windows, places, active = self.windows(memory)
        if active is None:
            taken = np.ascontiguousarray(windows[places])
        else:
            taken = np.zeros(places.shape, windows.dtype)
            taken[active] = windows[places[active]]
        return taken.view(np.uint8)

    def put(self, memory: Memory, data: Array | int) -> None:
        """Writes `uint8[rows or 1, bytes]`, or one value to each byte. The last run wins."""
        if isinstance(self.starts, int):
            start, end = self.hull
            last = data[-1] if len(memory.data) == 1 and not isinstance(data, int) else data
            memory.data[memory.copies(self.rows, end), start:end] = last
            return
        windows, places, active = self.windows(memory)
        if isinstance(data, int):
            data = np.full((1, self.length), data, np.uint8)
        places, runs = np.broadcast_arrays(places, data.view(windows.dtype))
        if active is None:
            windows[places.ravel()] = runs.ravel()
        else:
            active = np.broadcast_to(active, places.shape)
            windows[places[active]] = runs[active]

    def windows(self, memory: Memory) -> tuple[Array, Array, Array | None]:
        """`memory` as a run at every byte, with the index of each run there and its activity."""
        data, places = memory.data, np.atleast_2d(self.starts)
        copies = np.arange(len(data))[memory.copies(self.rows, self.hull[1])]
        if len(data) > 1:
            places = places + copies[:, None] * data.shape[1]
        count = data.size - self.length + 1
        windows: Array = np.ndarray((count,), _run_type(self.length), data, strides=(1,))
        active = None if self.active is None else np.broadcast_to(self.active, places.shape)
        return windows, places, active


@lru_cache(maxsize=256)
def _run_type(length: int) -> np.dtype[Any]:
    return np.dtype(f"{'u' if length in (1, 2, 4, 8) else 'V'}{length}")
