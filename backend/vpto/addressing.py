"""Where the lanes of a load or a store lie, and which kind of instruction can reach them."""

from collections.abc import Iterator, Sequence

from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.vpto.emitter import Emitter, is_power_of_two
from ptoas_check.backend.vpto.indexed import Request, index_bits, ub_pointer
from ptoas_check.backend.vpto.values import Mask
from ptoas_check.validator.ir import I16, INDEX, Value


class RowAccess:
    """Rows of `size` lanes. The first is at `pointer[offset]`, and they lie `stride` apart."""

    #: Whether each stretch of adjoining rows starts a block.
    is_aligned = True
    #: For aligned rows of one block each: `stride` in blocks, as the i16 that an instruction takes.
    block_stride: Value | None = None

    def __init__(
        self, emit: Emitter, element: Element, lanes: int, start: Sequence[Value], **strides: Value
    ) -> None:
        """`start` and `strides` are the op's buffer and offset, and its strides by their roles."""
        self.emit, self.element, self.lanes = emit, element, lanes
        self.pointer = ub_pointer(emit, start[0], element)
        self.offset = emit.builder.cast(start[1], INDEX)
        place = self._place_blocks if "block_stride" in strides else self._place_groups
        self.size, self.stride = place(emit.hardware.block_bytes // element.bytes, **strides)
        self.is_contiguous = emit.builder.known(self.stride) == self.size

    def _place_groups(self, block_lanes: int, stride: Value | None = None) -> tuple[int, Value]:
        builder, instruction = self.emit.builder, self.emit.instruction
        size, facts = self.lanes // instruction.groups, self.emit.alignments[instruction.op]
        if stride is None or instruction.groups == 1:
            stride = builder.constant(size)
        stride = builder.cast(stride, INDEX)
        elements = builder.known(stride)
        is_proved = facts.start_is_proved and (elements == size or facts.stride_is_proved)
        # Only PTOAS's choice of instruction makes an access of less than a block need alignment.
        self.is_aligned = is_proved or (facts.is_required and size % block_lanes == 0)
        blocks, excess = divmod(-1 if elements is None else elements, block_lanes)
        if self.is_aligned and size == block_lanes and not excess and 0 <= blocks < 1 << 15:
            self.block_stride = builder.constant(blocks, I16)
        return size, stride

    def _place_blocks(
        self, block_lanes: int, block_stride: Value, repeat_stride: Value | None = None
    ) -> tuple[int, Value]:
        builder, self.block_stride = self.emit.builder, block_stride

        def in_elements(blocks: Value) -> Value:
            return builder.multiply(builder.cast(blocks, INDEX, is_signed=False), block_lanes)

        if repeat_stride:
            self.offset = builder.add(self.offset, in_elements(repeat_stride))
        return block_lanes, in_elements(block_stride)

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
        for start, active in zip(self.starts(bits), mask.parts(bits), strict=True):
            number = start // register_lanes
            if pattern:
                yield Request(number, self.pointer_to(start), pattern, active)
                continue
            stop = min(start + register_lanes, self.lanes)
            for row in range(start - start % self.size, stop, self.size):
                own = emit.lane_range(row - start, min(row + self.size, stop) - start, bits)
                own = own if mask.full else emit.logic("pand", own, active, bits)
                first = max(row, start)
                pointer = self.pointer_to(first)
                yield Request(number, pointer, emit.lane_numbers(bits, start - first), own)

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
