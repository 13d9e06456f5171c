"""Reads and writes memory for one op, and checks the bounds of each access."""

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.bus import Combine
from ptoas_check.backend.interpreter.codecs import Array, all_of, any_of, storage
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import BufferExtent, Pointer, Touch, TouchKind
from ptoas_check.backend.interpreter.rows import per_row
from ptoas_check.validator.ir import Operation

_BYTE = storage(8)


class Accessor:
    """`read`, `write` and `update` count in bytes, and the other methods in elements.

    `offsets` and `mask` are shaped like vectors. What is masked off is not touched, and reads as 0.
    """

    def __init__(self, machine: Machine, op: Operation, pipe: str | None) -> None:
        self._machine, self._op, self._pipe = machine, op, pipe

    def read(
        self,
        start: Pointer,
        length: int,
        offsets: Array | None = None,
        mask: Array | None = None,
        kind: TouchKind = "exact",
    ) -> Array:
        """A run of `length` bytes at `start`, or one at each offset from there."""
        if (touch := self._touch(start, length, offsets, mask, kind)) is None:
            return np.zeros((1, length * (1 if offsets is None else offsets.shape[1])), _BYTE)
        return self._machine.bus.read(touch)

    def write(
        self, start: Pointer, data: Array, offsets: Array | None = None, mask: Array | None = None
    ) -> None:
        """`data` is cut into one run for each offset. Where runs overlap, the last one wins."""
        data = np.ascontiguousarray(data).view(_BYTE)
        if touch := self._touch(start, _run_length(data, offsets), offsets, mask, "store"):
            self._machine.bus.write(touch, data)

    def spoil(self, start: Pointer, length: int, offsets: Array | None = None) -> None:
        """Overwrites runs with bytes whose value is not defined."""
        if touch := self._touch(start, length, offsets, None, "filler"):
            self._machine.bus.write(touch, self._machine.fresh_byte)

    def update(
        self, start: Pointer, data: Array, combine: Combine, offsets: Array | None = None
    ) -> Array:
        """An atomic `write`. Returns what each row has found in memory."""
        raw = np.ascontiguousarray(data).view(_BYTE)
        touch = self._touch(start, _run_length(raw, offsets), offsets, None, "atomic")
        return self._machine.bus.update(touch, raw, combine).view(data.dtype) if touch else data

    def load(self, start: Pointer, count: int) -> Array:
        """Adjacent elements, of which only the first is surely used."""
        size = start.element.bytes
        data = self.read(start.aligned(size), count * size, None, None, "load")
        return data.view(storage(start.element.bits))

    def gather(
        self, start: Pointer, offsets: Array, mask: Array | None = None, kind: TouchKind = "exact"
    ) -> Array:
        size = start.element.bytes
        data = self.read(start.aligned(size), size, offsets * size, mask, kind)
        return data.view(storage(start.element.bits))

    def store(self, start: Pointer, bits: Array, mask: Array | None = None) -> None:
        """Memory that is narrower than the lanes gets their low bits."""
        if mask is not None and not all_of(mask):
            count = int(mask[0].argmin())
            if len(mask) > 1 or any_of(mask[:, count:]):
                self.scatter(start, np.arange(bits.shape[1])[None], bits, mask)
                return
            bits = bits[:, :count]
        if bits.size:
            lanes = bits.astype(storage(start.element.bits), copy=False)
            self.write(start.aligned(start.element.bytes), lanes)

    def scatter(
        self, start: Pointer, offsets: Array, bits: Array, mask: Array | None = None
    ) -> None:
        """Where offsets repeat, the highest lane wins."""
        size, lanes = start.element.bytes, bits.astype(storage(start.element.bits), copy=False)
        self.write(start.aligned(size), lanes, offsets * size, mask)

    def _touch(
        self,
        start: Pointer,
        length: int,
        offsets: Array | None,
        mask: Array | None,
        kind: TouchKind,
    ) -> Touch | None:
        """Returns `None` if no byte is touched."""
        memory, starts, _, extent = start
        if offsets is None and isinstance(starts, int):
            low = last = starts
        else:
            starts = np.asarray(per_row(starts) if offsets is None else per_row(starts) + offsets)
            if mask is None or all_of(mask):
                mask, used = None, starts
            else:
                starts, mask = np.broadcast_arrays(starts, mask)
                used = starts[mask]
            if not used.size:
                return None
            low, last = int(used.min()), int(used.max())
        if not length:
            return None
        rows, hull = self._machine.rows, (low, last + length)
        touch = Touch(self._op, self._pipe, memory, rows, starts, length, mask, extent, kind, hull)
        limit = memory.size + (memory.slack if kind == "load" and last < memory.size else 0)
        if low < 0 or hull[1] > limit:
            raise _out_of_bounds(touch, memory.name, BufferExtent("", 0, memory.size, memory.size))
        if extent and kind in ("store", "atomic", "copy") and not extent.holds(*hull):
            fault = _out_of_bounds(touch, f"`{extent.name}`", extent)
            if kind != "copy":
                raise fault
            fault.help = "copy no more than the buffer holds, or make the buffer larger"
            self._machine.warn(fault)
        return touch


def _run_length(data: Array, offsets: Array | None) -> int:
    length: int = data.shape[1] // (1 if offsets is None else offsets.shape[1] or 1)
    return length


def _out_of_bounds(touch: Touch, name: str, extent: BufferExtent) -> Fault:
    """Describes the first row that reaches out of `extent`."""
    rows, starts = touch.runs()
    starts = starts - extent.start
    row = int(rows[((starts < 0) | (starts > extent.room - touch.length)).argmax()])
    first, last = int(starts[rows == row].min()), int(starts[rows == row].max()) + touch.length - 1
    reason = f"it reaches bytes {first} to {last} of {name}, which has {extent.size}"
    return Fault("out-of-bounds", reason, touch.op, row=row)
