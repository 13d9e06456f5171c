"""The bytes that each op of an A2/A3 kernel may read and write, and its pipe."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.a2a3.tiles import GATHERS, gather_operands
from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.transfers import LOADS, STORES, transfer_of
from ptoas_check.rules.table import VECTOR_PIPE
from ptoas_check.validator.analysis.effects import is_pure
from ptoas_check.validator.ir.core import Operation, Value


class ByteRange(NamedTuple):
    """Some bytes of UB, or some pointer arguments by number: each is a buffer of its own in GM."""

    space: str
    start: float = 0
    stop: float = math.inf


class PipeWork(NamedTuple):
    pipe: str
    reads: list[ByteRange]
    writes: list[ByteRange]


class EffectAnalysis:
    """Resolves the operands of one function's ops to the bytes that they may touch."""

    def __init__(self, placement: Placement, separate_buffers: Iterable[Value]) -> None:
        self._placement, self._rules = placement, placement.hardware.rules
        self._buffers = {
            value: ByteRange("gm", number, number + 1)
            for number, value in enumerate(separate_buffers)
            if not _is_number(value)
        }

    def effects(self, op: Operation) -> PipeWork | None:
        if op.name in GATHERS:
            return self._of_tile_gather(op)
        if op.name in ("pto.tload", *LOADS):
            return PipeWork("PIPE_MTE2", [self._in_gm(op.operands[0])], [self._moved(op, 1)])
        if op.name in ("pto.tstore", *STORES):
            return PipeWork("PIPE_MTE3", [self._moved(op, 0)], [self._in_gm(op.operands[1])])
        if op.name in ("pto.ub.vgather", "pto.ub.vgatherb"):
            # For `vgather` the source is only an integer, and is read all the same.
            destination, offsets, source = map(self._in_ub, op.operands[:3])
            return PipeWork(VECTOR_PIPE, [offsets, source], [destination])
        if op.name == "pto.ub.vmuls":
            destination, source = map(self._in_ub, op.operands[:2])
            return PipeWork(VECTOR_PIPE, [source], [destination])
        if is_pure(op, self._rules) or all(map(_is_number, op.operands)):
            return None
        raise not_implemented(f"lowering `{op.name}` for A2/A3")

    def _of_tile_gather(self, op: Operation) -> PipeWork:
        operands = gather_operands(op)
        tiles = {role: self._in_ub(value) for role, value in operands.items()}
        if op.name == "pto.tgatherb":
            written = self._placement.block_gather_bytes(operands["dst"])
            tiles["dst"] = self._from(self._placement.address(operands["dst"]), written)
        reads = [extent for role, extent in tiles.items() if role != "dst"]
        return PipeWork(
            VECTOR_PIPE, reads, [tiles[role] for role in ("dst", "tmp") if role in tiles]
        )

    def _moved(self, op: Operation, end: int) -> ByteRange:
        """The bytes of UB in a transfer, whose source is end 0."""
        value, constant = op.operands[end], self._placement.known
        if op.name in (*LOADS, *STORES):
            transfer = transfer_of(op)
            is_one_burst = all(constant(level.repeats) == 1 for level in transfer.levels)
            length = constant(transfer.length)
            if is_one_burst and length is not None and not transfer.may_pad(constant):
                return self._from(value, length)
        return self._in_ub(value)

    def _in_ub(self, value: Value) -> ByteRange:
        """A tile; or all of UB from an address on, as masks and offsets are not known."""
        if value.type and value.type.kind == "tile":
            return self._from(self._placement.address(value), self._placement.tile(value).bytes)
        return self._from(value, math.inf)

    def _from(self, address: Value, size: float) -> ByteRange:
        start = self._placement.known(address)
        return ByteRange("ub") if start is None else ByteRange("ub", start, start + size)

    def _in_gm(self, value: Value) -> ByteRange:
        """The argument that a pointer or a view is made from, or else all of GM."""
        while (
            (op := value.producer)
            and op.name.startswith("pto.")
            and is_pure(op, self._rules)
            and op.operands
        ):
            value = op.operands[0]
        return self._buffers.get(value, ByteRange("gm"))


def _is_number(value: Value) -> bool:
    return value.type is not None and value.type.kind == "scalar"
