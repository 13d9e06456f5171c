"""Where the operands of an A2/A3 kernel lie, as far as constants tell."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ptoas_check.backend.a2a3.tiles import Allocation, allocation
from ptoas_check.backend.errors import Fault, faults_at
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.backend.transfers import levels_of, may_pad
from ptoas_check.validator.analysis.effects import is_pure
from ptoas_check.validator.ir import Operation, Value


class Placement(NamedTuple):
    known: Callable[[Value], int | None]
    hardware: Hardware

    def tile(self, value: Value) -> Allocation:
        producer = value.producer
        if producer is None or producer.name != "pto.alloc_tile":
            raise Fault("unresolved-address", f"`{value.name}` does not come from `alloc_tile`")
        with faults_at(producer):
            tile = allocation(producer, self.hardware)
            tile.check_fits(self._size(tile.valid_rows), self._size(tile.valid_cols))
        return tile

    def address(self, value: Value) -> Value:
        if (address := self.tile(value).address) is None:
            raise Fault("unresolved-address", f"`{value.name}` has no `addr`")
        return address

    def columns(self, value: Value) -> int:
        """The valid columns, which decide how many instructions a row takes."""
        if (columns := self._size(self.tile(value).valid_cols)) is None:
            raise Fault("unknown-shape", f"the valid columns of `{value.name}` are not a constant")
        return columns

    def reach(
        self, op: Operation, value: Value, buffers: Sequence[Value]
    ) -> tuple[str, float, float]:
        """The memory and the range that an op may touch through one operand.

        A range of UB counts bytes. One of GM counts `buffers`, the pointers that do not alias.
        """
        if value.kind != "scalar" and type_of(value).space != "ub":
            while (maker := value.producer) and maker.operands and self._derives(maker):
                value = maker.operands[0]
            if value not in buffers or value.kind == "scalar":
                return "gm", 0, math.inf
            return "gm", buffers.index(value), buffers.index(value) + 1
        start = self.known(self.address(value) if value.kind == "tile" else value)
        size = self._bytes(op, value)
        if start is None:
            return "ub", 0, math.inf
        return "ub", start, math.inf if size is None else start + size

    def _derives(self, op: Operation) -> bool:
        return op.name.startswith("pto.") and is_pure(op, self.hardware.rules)

    def _bytes(self, op: Operation, value: Value) -> int | None:
        """How far an op reaches into UB, which is known for a tile and for a single burst."""
        if op.name == "pto.tgatherb" and value is op.operand("dst"):  # a tail writes a whole repeat
            tile, repeat = self.tile(value), self.hardware.register_bytes
            rows = self._size(tile.valid_rows)
            written = -(-self.columns(value) * tile.element.bytes // repeat) * repeat
            return max(((tile.rows if rows is None else rows) - 1) * tile.row_bytes + written, 0)
        if value.kind == "tile":
            return self.tile(value).bytes
        if (length := op.operand("length")) and not may_pad(op, self.known):
            is_one_burst = all(self.known(repeats) == 1 for repeats, *_ in levels_of(op))
            return self.known(length) if is_one_burst else None
        return None

    def _size(self, size: int | Value) -> int | None:
        return size if isinstance(size, int) else self.known(size)
