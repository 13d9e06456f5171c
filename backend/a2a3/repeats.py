"""Cuts a tile gather into UB-level instructions, each of which works in repeats of 256 bytes."""

from collections.abc import Iterator
from typing import NamedTuple

from ptoas_check.backend.a2a3.config import fields_of
from ptoas_check.backend.a2a3.tiles import Allocation
from ptoas_check.backend.errors import Fault
from ptoas_check.backend.folding import FoldingBuilder
from ptoas_check.backend.target.encodings import integer
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.rules.table import VECTOR_PIPE
from ptoas_check.validator.ir import I64, Value, ptr


class Tile(NamedTuple):
    shape: Allocation
    #: Where the tile starts: as an i64 that counts bytes, and as a pointer.
    address: Value
    start: Value
    valid_rows: Value


class Gathers:
    def __init__(self, builder: FoldingBuilder, hardware: Hardware) -> None:
        self._builder = builder
        self._hardware = hardware

    def by_blocks(self, src: Tile, offsets: Tile, dst: Tile, columns: int) -> None:
        hardware, element = self._hardware, dst.shape.element
        fields = fields_of(hardware, "pto.ub.vgatherb")
        whole, tail = divmod(columns * element.bytes, hardware.register_bytes)
        most = fields["repeat"].greatest
        calls = [(at, min(most, whole - at), hardware.blocks) for at in range(0, whole, most)]
        # A single repeat never takes its stride, so the low bits of the row pitch will do.
        pitch = dst.shape.row_bytes // hardware.block_bytes & fields["repeat_stride"].greatest
        tails = [(whole, 1, pitch)] if tail else []
        # Where a tail runs into the next row, that row has to be written after it.
        overruns = (whole + len(tails)) * hardware.register_bytes > dst.shape.row_bytes
        for phase in [calls + tails] if overruns else filter(None, [calls, tails]):
            for row in self._rows(dst):
                if overruns and self._builder.known(row) != 0:
                    self._barrier()
                for first, repeats, stride in phase:
                    target = self._at(dst, row, first * hardware.lanes(element.bits))
                    if element.bits == 8:  # blocks have no element type, and there is no `b8` form
                        target = self._builder.cast_pointer(target, ptr(integer(16).name, "ub"))
                    addresses = self._at(offsets, row, first * hardware.blocks)
                    self._emit("pto.ub.vgatherb", target, addresses, src.start, stride, 1, repeats)

    def by_indices(self, src: Tile, indices: Tile, tmp: Tile, dst: Tile, columns: int) -> None:
        element, blocks = dst.shape.element, self._hardware.blocks
        chunk = self._hardware.lanes(element.bits)
        for row in self._rows(dst):
            for first in range(0, columns, chunk):
                starts = (self._at(tile, row, first) for tile in (tmp, indices, dst))
                offsets, numbers, target = starts
                self._emit("pto.ub.set_mask_count")
                self._emit("pto.ub.set_mask", min(chunk, columns - first), 0)
                self._emit("pto.ub.vmuls", offsets, numbers, element.bytes, 1, 1, 1, blocks, blocks)
                self._barrier()
                self._emit("pto.ub.vgather", target, offsets, src.address, blocks, 1)
        # Only now: the count also keeps each gather within its chunk.
        self._emit("pto.ub.set_mask_norm")
        self._emit("pto.ub.set_mask", -1, -1)

    def _rows(self, tile: Tile) -> Iterator[Value]:
        """Each row number, or the counter of a loop over them."""
        if (rows := self._builder.known(tile.valid_rows)) is not None:
            yield from map(self._builder.constant, range(rows))
        else:
            with self._builder.loop(tile.valid_rows) as row:
                yield row

    def _at(self, tile: Tile, row: Value, column: int) -> Value:
        builder, shape, block = self._builder, tile.shape.by_rows(), self._hardware.block_bytes
        if builder.known(row) != 0 and shape.row_bytes % block:
            reason = f"rows of {shape.row_bytes} bytes do not start at multiples of {block}"
            raise Fault("misaligned-access", reason)
        offset = builder.add(builder.multiply(row, shape.cols), column)
        return builder.addptr(tile.start, offset)

    def _emit(self, name: str, *operands: Value | int) -> None:
        values = [self._builder.constant(n, I64) if isinstance(n, int) else n for n in operands]
        rule = self._hardware.rules.op(name)
        roles = dict(zip(rule.operands, values, strict=True)) if rule else None
        self._builder.create(name, roles or values)

    def _barrier(self) -> None:
        self._builder.create("pto.barrier", attributes={"pipe": VECTOR_PIPE})
