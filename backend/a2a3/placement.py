"""The shapes and addresses of tiles, as far as they are constants."""

from collections.abc import Callable

from ptoas_check.backend.a2a3.tiles import Allocation, allocation
from ptoas_check.backend.errors import Fault, faults_at
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.validator.ir.core import Value


class Placement:
    def __init__(self, known: Callable[[Value], int | None], hardware: Hardware) -> None:
        self.known = known
        self.hardware = hardware
        self._tiles: dict[Value, Allocation] = {}

    def tile(self, value: Value) -> Allocation:
        if value in self._tiles:
            return self._tiles[value]
        producer = value.producer
        if producer is None or producer.name != "pto.alloc_tile":
            raise Fault("unresolved-address", f"`{value.name}` does not come from `alloc_tile`")
        with faults_at(producer):
            tile = self._tiles[value] = allocation(producer, self.hardware)
            tile.check_fits(self.size(tile.valid_rows), self.size(tile.valid_cols))
        return tile

    def address(self, value: Value) -> Value:
        if (address := self.tile(value).address) is None:
            raise Fault("unresolved-address", f"`{value.name}` has no `addr`")
        return address

    def size(self, size: int | Value) -> int | None:
        return size if isinstance(size, int) else self.known(size)

    def columns(self, value: Value) -> int:
        """The valid columns, which decide how many instructions a row takes."""
        if (columns := self.size(self.tile(value).valid_cols)) is None:
            raise Fault("unknown-shape", f"the valid columns of `{value.name}` are not a constant")
        return columns

    def block_gather_bytes(self, value: Value) -> int:
        """How far a block gather writes into its destination. A tail writes a whole repeat."""
        tile, repeat = self.tile(value), self.hardware.register_bytes
        rows = self.size(tile.valid_rows)
        written = -(-self.columns(value) * tile.element.bytes // repeat) * repeat
        return max(((tile.rows if rows is None else rows) - 1) * tile.row_bytes + written, 0)
