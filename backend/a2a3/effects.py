"""What each op reads and writes, and the pipe that it runs on."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.a2a3.tiles import GATHERS, gather_operands
from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.transfers import LOADS, STORES, transfer_of
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation

#: They make a pointer or a view from their first operand, and touch no memory.
_ADDRESSING = ("pto.castptr", "pto.addptr", "pto.make_tensor_view", "pto.partition_view")
_WITHOUT_MEMORY = ("arith.", "scf.", "func.", "pto.ub.set_mask", "pto.alloc_tile", *_ADDRESSING)


class Extent(NamedTuple):
    """Some bytes of a memory. Each pointer argument of a kernel is a buffer of its own."""

    space: str
    start: int = 0
    stop: float = math.inf
    #: The argument, for GM. If there is none, it may be any.
    buffer: Value | None = None

    def overlaps(self, other: Extent) -> bool:
        apart = self.buffer and other.buffer and self.buffer is not other.buffer
        meet = max(self.start, other.start) < min(self.stop, other.stop)
        return self.space == other.space and meet and not apart


class Effects(NamedTuple):
    pipe: str
    reads: list[Extent]
    writes: list[Extent]

    def conflicts_with(self, other: Effects) -> bool:
        """Whether the order of the two ops matters."""
        return _meet(self.writes, [*other.reads, *other.writes]) or _meet(other.writes, self.reads)


def _meet(these: Iterable[Extent], those: list[Extent]) -> bool:
    return any(this.overlaps(that) for this in these for that in those)


class Memories:
    """Resolves the operands of one function's ops to the bytes that they may touch."""

    def __init__(self, placement: Placement, separate_buffers: Iterable[Value]) -> None:
        self._placement = placement
        self._buffers = set(separate_buffers)

    def effects(self, op: ParsedOperation) -> Effects | None:
        if op.name in GATHERS:
            return self._of_tile_gather(op)
        if op.name in ("pto.tload", *LOADS):
            return Effects("MTE2", [self._in_gm(op.operands[0])], [self._moved(op, 1)])
        if op.name in ("pto.tstore", *STORES):
            return Effects("MTE3", [self._moved(op, 0)], [self._in_gm(op.operands[1])])
        if op.name in ("pto.ub.vgather", "pto.ub.vgatherb"):
            # For `vgather` the source is only an integer, and is read all the same.
            destination, offsets, source = map(self._in_ub, op.operands[:3])
            return Effects("V", [offsets, source], [destination])
        if op.name == "pto.ub.vmuls":
            destination, source = map(self._in_ub, op.operands[:2])
            return Effects("V", [source], [destination])
        if op.name.startswith(_WITHOUT_MEMORY) or all(map(_is_number, op.operands)):
            return None
        raise not_implemented(f"lowering `{op.name}` for A2/A3")

    def _of_tile_gather(self, op: ParsedOperation) -> Effects:
        operands = gather_operands(op)
        tiles = {role: self._in_ub(value) for role, value in operands.items()}
        if op.name == "pto.tgatherb":
            written = self._placement.block_gather_bytes(operands["dst"])
            tiles["dst"] = self._from(self._placement.address(operands["dst"]), written)
        reads = [extent for role, extent in tiles.items() if role != "dst"]
        return Effects("V", reads, [tiles[role] for role in ("dst", "tmp") if role in tiles])

    def _moved(self, op: ParsedOperation, end: int) -> Extent:
        """The bytes of UB in a transfer, whose source is end 0."""
        value, constant = op.operands[end], self._placement.facts.constant
        if op.name in (*LOADS, *STORES):
            transfer = transfer_of(op)
            is_one_burst = all(constant(level.repeats) == 1 for level in transfer.levels)
            length = constant(transfer.length)
            if is_one_burst and length is not None and not transfer.may_pad(constant):
                return self._from(value, length)
        return self._in_ub(value)

    def _in_ub(self, value: Value) -> Extent:
        """A tile, or all that follows an address: masks and offsets decide an op's reach."""
        if value.type and value.type.kind == "tile":
            return self._from(self._placement.address(value), self._placement.tile(value).bytes)
        return self._from(value, math.inf)

    def _from(self, address: Value, size: float) -> Extent:
        start = self._placement.facts.constant(address)
        return Extent("ub") if start is None else Extent("ub", start, start + size)

    def _in_gm(self, value: Value) -> Extent:
        while value.producer and value.producer.name in _ADDRESSING:
            value = value.producer.operands[0]
        return Extent("gm", buffer=value if value in self._buffers else None)


def _is_number(value: Value) -> bool:
    return value.type is not None and value.type.kind == "scalar"
