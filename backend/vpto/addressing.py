"""Where the lanes of a load or a store lie, and which kind of instruction can reach them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.vpto.alignment import BlockAlignment
from ptoas_check.backend.vpto.emitter import Emitter, is_power_of_two
from ptoas_check.backend.vpto.indexed import Request, index_bits
from ptoas_check.backend.vpto.values import Mask
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import I16, INDEX


@dataclass(frozen=True)
class RowAccess:
    """Rows of `size` lanes. The first is at `pointer[offset]`, and they lie `stride` apart."""

    emit: Emitter
    element: Element
    lanes: int
    pointer: Value
    offset: Value
    size: int
    stride: Value
    #: Whether each stretch of adjoining rows starts a block.
    is_aligned: bool
    #: For aligned rows of one block each: `stride` in blocks, as the i16 that an instruction takes.
    block_stride: Value | None = None

    @classmethod
    def of_rows(
        cls,
        emit: Emitter,
        element: Element,
        lanes: int,
        start: tuple[Value, Value],
        rows: int,
        stride: Value | None,
        alignment: BlockAlignment,
    ) -> RowAccess:
        size, block_lanes = lanes // rows, emit.hardware.block_bytes // element.bytes
        if stride is None or rows == 1:
            stride = emit.builder.constant(size)
        elements = emit.builder.known(stride)
        is_proved = alignment.start_is_proved and (elements == size or alignment.stride_is_proved)
        # Only PTOAS's choice of instruction makes an access of less than a block need alignment.
        is_aligned = is_proved or (alignment.is_required and size % block_lanes == 0)
        access = cls(emit, element, lanes, *start, size, stride, is_aligned)
        blocks, excess = divmod(-1 if elements is None else elements, block_lanes)
        if is_aligned and size == block_lanes and not excess and 0 <= blocks < 1 << 15:
            return replace(access, block_stride=emit.builder.constant(blocks, I16))
        return access

    @classmethod
    def of_blocks(
        cls,
        emit: Emitter,
        element: Element,
        lanes: int,
        start: tuple[Value, Value],
        block_stride: Value,
        repeat_stride: Value | None,
    ) -> RowAccess:
        builder, block_lanes = emit.builder, emit.hardware.block_bytes // element.bytes

        def in_elements(blocks: Value) -> Value:
            return builder.multiply(builder.cast(blocks, INDEX, is_signed=False), block_lanes)

        pointer, offset = start
        if repeat_stride:
            offset = builder.add(offset, in_elements(repeat_stride))
        stride = in_elements(block_stride)
        return cls(emit, element, lanes, pointer, offset, block_lanes, stride, True, block_stride)

    @property
    def is_contiguous(self) -> bool:
        return self.emit.builder.known(self.stride) == self.size

    def has_whole_registers(self, bits: int) -> bool:
        """Whether each register with lanes of `bits` is full, and has one stretch of memory."""
        stretch = self.lanes if self.is_contiguous else self.size
        return stretch % self.emit.hardware.lanes(bits) == 0

    def moves_registers(self, bits: int) -> bool:
        """Whether each register with lanes of `bits` has one aligned stretch of memory."""
        return self.is_aligned and (self.is_contiguous or self.has_whole_registers(bits))

    def starts(self, bits: int) -> range:
        """The first lane of each register with lanes of `bits`."""
        return range(0, self.lanes, self.emit.hardware.lanes(bits))

    def offset_of(self, lane: int) -> Value:
        builder, (row, column) = self.emit.builder, divmod(lane, self.size)
        return builder.add(self.offset, builder.add(builder.multiply(self.stride, row), column))

    def pointer_to(self, lane: int) -> Value:
        return self.emit.builder.addptr(self.pointer, self.offset_of(lane))

    def requests(self, mask: Mask) -> Iterator[Request]:
        """The gathers or scatters that do the access wherever it lies."""
        emit, bits = self.emit, index_bits(self.element)
        register_lanes = emit.hardware.lanes(bits)
        pattern = self._index_pattern(bits)
        for number, (start, active) in enumerate(
            zip(self.starts(bits), mask.parts(bits), strict=True)
        ):
            if pattern:
                yield Request(number, self.pointer_to(start), pattern, active)
                continue
            stop = min(start + register_lanes, self.lanes)
            for row in range(start - start % self.size, stop, self.size):
                own = emit.lane_range(row - start, min(row + self.size, stop) - start, bits)
                own = own if mask.full else emit.logic("pand", own, active, bits)
                first = max(row, start)
                yield Request(
                    number, self.pointer_to(first), emit.lane_numbers(bits, start - first), own
                )

    def _index_pattern(self, bits: int) -> Value | None:
        """The indices that serve every register, if there are such and they fit their lanes."""
        emit, size, stride = self.emit, self.size, self.emit.builder.known(self.stride)
        lane_numbers, register_lanes = emit.lane_numbers(bits), emit.hardware.lanes(bits)
        if self.is_contiguous:
            return lane_numbers
        if stride is None or not is_power_of_two(size) or size > register_lanes:
            return None
        last_row = min(self.lanes, register_lanes) // size - 1
        if stride < 0 or stride * last_row + size > 1 << bits:
            return None
        if size == 1:
            return emit.lane_wise("vmuls", lane_numbers, stride)
        rows = emit.lane_wise("vshrs", lane_numbers, size.bit_length() - 1)
        return emit.lane_wise("vadd", lane_numbers, emit.lane_wise("vmuls", rows, stride - size))
