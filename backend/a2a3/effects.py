"""What each op reads and writes, and the pipe that it runs on."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.a2a3.tiles import GATHERS, gather_operands
from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.transfers import LOADS, STORES, transfer_of
from ptoas_check.validator.ir.core import Operation, Value

#: They make a pointer or a view from their first operand, and touch no memory.
_ADDRESSING = ("pto.castptr", "pto.addptr", "pto.make_tensor_view", "pto.partition_view")
_WITHOUT_MEMORY = ("arith.", "scf.", "func.", "pto.ub.set_mask", "pto.alloc_tile", *_ADDRESSING)


class Extent(NamedTuple):
    """Some bytes of UB, or some pointer arguments by number: each is a buffer of its own in GM."""

    space: str
    start: float = 0
    stop: float = math.inf


class Effects(NamedTuple):
    pipe: str
    reads: list[Extent]
    writes: list[Extent]


class _LastAccess:
    """Maps each address to the position of the last op that accessed it, as sorted intervals."""

    def __init__(self) -> None:
        self._starts, self._positions = [-math.inf], [-1]

    def record(self, extent: Extent, position: int) -> None:
        first, end = (
            bisect_left(self._starts, extent.start),
            bisect_right(self._starts, extent.stop),
        )
        self._starts[first:end] = extent.start, extent.stop
        self._positions[first:end] = position, self._positions[end - 1]

    def latest(self, extent: Extent) -> int:
        first, end = (
            bisect_right(self._starts, extent.start),
            bisect_left(self._starts, extent.stop),
        )
        return max(self._positions[first - 1 : end], default=-1)


class AccessHistory:
    """The reads and the writes of one pipe."""

    def __init__(self) -> None:
        self._reads = defaultdict[str, _LastAccess](_LastAccess)
        self._writes = defaultdict[str, _LastAccess](_LastAccess)

    def record(self, position: int, effects: Effects) -> None:
        for accesses, extents in ((self._reads, effects.reads), (self._writes, effects.writes)):
            for extent in extents:
                accesses[extent.space].record(extent, position)

    def last_conflict(self, effects: Effects) -> int:
        """The position of the last op whose order with these effects matters, or -1."""
        written = (self._writes[it.space].latest(it) for it in (*effects.reads, *effects.writes))
        return max([*written, *(self._reads[it.space].latest(it) for it in effects.writes)])


class EffectAnalysis:
    """Resolves the operands of one function's ops to the bytes that they may touch."""

    def __init__(self, placement: Placement, separate_buffers: Iterable[Value]) -> None:
        self._placement = placement
        self._buffers = {
            value: Extent("gm", number, number + 1)
            for number, value in enumerate(separate_buffers)
            if not _is_number(value)
        }

    def effects(self, op: Operation) -> Effects | None:
        if op.name in GATHERS:
            return self._of_tile_gather(op)
        if op.name in ("pto.tload", *LOADS):
            return Effects("PIPE_MTE2", [self._in_gm(op.operands[0])], [self._moved(op, 1)])
        if op.name in ("pto.tstore", *STORES):
            return Effects("PIPE_MTE3", [self._moved(op, 0)], [self._in_gm(op.operands[1])])
        if op.name in ("pto.ub.vgather", "pto.ub.vgatherb"):
            # For `vgather` the source is only an integer, and is read all the same.
            destination, offsets, source = map(self._in_ub, op.operands[:3])
            return Effects("PIPE_V", [offsets, source], [destination])
        if op.name == "pto.ub.vmuls":
            destination, source = map(self._in_ub, op.operands[:2])
            return Effects("PIPE_V", [source], [destination])
        if op.name.startswith(_WITHOUT_MEMORY) or all(map(_is_number, op.operands)):
            return None
        raise not_implemented(f"lowering `{op.name}` for A2/A3")

    def _of_tile_gather(self, op: Operation) -> Effects:
        operands = gather_operands(op)
        tiles = {role: self._in_ub(value) for role, value in operands.items()}
        if op.name == "pto.tgatherb":
            written = self._placement.block_gather_bytes(operands["dst"])
            tiles["dst"] = self._from(self._placement.address(operands["dst"]), written)
        reads = [extent for role, extent in tiles.items() if role != "dst"]
        return Effects("PIPE_V", reads, [tiles[role] for role in ("dst", "tmp") if role in tiles])

    def _moved(self, op: Operation, end: int) -> Extent:
        """The bytes of UB in a transfer, whose source is end 0."""
        value, constant = op.operands[end], self._placement.known
        if op.name in (*LOADS, *STORES):
            transfer = transfer_of(op)
            is_one_burst = all(constant(level.repeats) == 1 for level in transfer.levels)
            length = constant(transfer.length)
            if is_one_burst and length is not None and not transfer.may_pad(constant):
                return self._from(value, length)
        return self._in_ub(value)

    def _in_ub(self, value: Value) -> Extent:
        """A tile; or all of UB from an address on, as masks and offsets are not known."""
        if value.type and value.type.kind == "tile":
            return self._from(self._placement.address(value), self._placement.tile(value).bytes)
        return self._from(value, math.inf)

    def _from(self, address: Value, size: float) -> Extent:
        start = self._placement.known(address)
        return Extent("ub") if start is None else Extent("ub", start, start + size)

    def _in_gm(self, value: Value) -> Extent:
        while value.producer and value.producer.name in _ADDRESSING:
            value = value.producer.operands[0]
        return self._buffers.get(value, Extent("gm"))


def _is_number(value: Value) -> bool:
    return value.type is not None and value.type.kind == "scalar"
