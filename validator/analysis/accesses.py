"""One use of a pointer by an op, and the bytes that it touches in a given iteration."""

import math

from ptoas_check.validator.analysis.affine import Address, Affine
from ptoas_check.validator.analysis.effects import is_allocation
from ptoas_check.validator.analysis.footprints import (
    INDEX_ROLES,
    VECTORS,
    Extent,
    Footprint,
    Footprints,
)
from ptoas_check.validator.analysis.intervals import coalesced
from ptoas_check.validator.analysis.lanes import MOST_LANES, Lanes, active_lanes, lane_values
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import Operation, Value


class MemoryAccess:
    """An op's use of a pointer. `start` is the address that the op takes, in bytes."""

    def __init__(
        self, op: Operation, footprint: Footprint, footprints: Footprints, scalars: Scalars
    ) -> None:
        self.op, self.footprint, self._footprints = op, footprint, footprints
        self.pointer = op.operands[op.roles.index(footprint.pointer)]
        self.offset = None if footprint.is_post_update else op.operand("offset")
        self.start = scalars.affine(self.pointer)
        if self.offset:
            self.start = self.start.plus(scalars.affine(self.offset), footprint.offset_bytes)

    @property
    def mask(self) -> Value | None:
        return None if self.footprint.ignores_mask else self.op.operand("mask")

    @property
    def noun(self) -> str:
        if self.footprint.unit == "dma":
            return "copy"
        if self.footprint.indexed:
            return "scatter" if self.footprint.writes else "gather"
        return "store" if self.footprint.writes else "load"

    @property
    def indices(self) -> Value | None:
        return next(filter(None, map(self.op.operand, INDEX_ROLES)), None)

    @property
    def inputs(self) -> list[Value]:
        """The operands that decide which bytes are touched."""
        indices, operands = self.indices, self.op.operands
        return [value for value in operands if value.kind not in VECTORS or value is indices]

    def placement(self, scalars: Scalars) -> tuple[Address, Extent | None]:
        """Where the access lies, and its extent if `scalars` knows the strides and lengths."""
        footprint = self.footprint
        if not (footprint.extent or footprint.indexed):
            by_pointer = {known.pointer: known for known in self._footprints.of(self.op, scalars)}
            footprint = by_pointer.get(footprint.pointer, footprint)
        start, extent = scalars.substituted(self.start), footprint.extent
        if footprint.indexed and self.indices and (indices := lane_values(self.indices, scalars)):
            extent = Extent(footprint.size, (), tuple(at * footprint.size for at in indices))
        address = Address.of(start.plus(Affine(footprint.start)) if footprint.start else start)
        return address, None if footprint.start is None else extent

    def active_lanes(self, scalars: Scalars) -> Lanes | None:
        """The lanes that are on, if known. An op that moves no vector counts as one lane."""
        if self.mask:
            return active_lanes(self.mask, scalars)
        lanes = self.footprint.lanes or 1
        return Lanes.first(lanes, lanes) if 0 < lanes <= MOST_LANES else None

    def reach(self, extent: Extent | None, scalars: Scalars) -> range | None:
        """The bytes, from the access's address, that hold every lane which may be on."""
        if not self.footprint.is_sized:
            # TileLang cuts its own copies to fit their buffers.
            return range(1) if self.footprint.unit == "dma" else None
        lanes = self.active_lanes(scalars)
        if extent is None or lanes is None or lanes.are_all_on or extent.rows > MOST_LANES:
            return extent and range(*extent.hull)
        runs = touched(extent, lanes)
        return range(runs[0][0], runs[-1][1]) if runs else range(0)


def touched(extent: Extent, lanes: Lanes) -> list[tuple[int, int]]:
    """The sorted, half-open ranges of bytes that these lanes of a vector touch."""
    if not lanes.on or extent.rows > MOST_LANES:
        return []
    if lanes.on & (lanes.on + 1) == 0 and extent.rows == 1:  # the first lanes, as of a tail mask
        first = extent.starts[0]
        return [(first, first - (-extent.row * lanes.on.bit_length() // lanes.total))]
    runs = enumerate(extent.lane_bytes(lanes.total))
    return coalesced(run for lane, run in runs if lanes.on >> lane & 1)


def buffer_shape(base: Value | None, scalars: Scalars) -> tuple[int, ...] | None:
    """The shape of a TileLang buffer or of a tile, if all its sizes are known."""
    if not (base and base.type and base.producer and is_allocation(base.producer, scalars.rules)):
        return None
    is_tile = base.type.kind == "tile"
    shape = (base.type.rows, base.type.cols) if is_tile else base.producer.attributes.get("shape")
    sizes = [n for n in shape if isinstance(n, int) and n > 0] if isinstance(shape, tuple) else []
    return tuple(sizes) if tuple(sizes) == shape else None


def buffer_bytes(base: Value | None, scalars: Scalars) -> int | None:
    shape, size = buffer_shape(base, scalars), scalars.element_bytes(base.type) if base else None
    return size * math.prod(shape) if size and shape is not None else None
