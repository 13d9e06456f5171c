"""Tiles and views, the transfers between them, and the tile-level gathers."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.a2a3 import tiles
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.access import Accessor
from ptoas_check.backend.interpreter.codecs import Array, decoder, storage
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment, check_indices
from ptoas_check.backend.interpreter.ops.dma import Repetition, copy
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import integer
from ptoas_check.backend.target.instructions import MAX_LANES
from ptoas_check.validator.ir.arith import INDEX_BITS, signed

OPS = OpTable()


class _PlacedTile(NamedTuple):
    shape: tiles.Allocation
    start: Pointer
    valid_rows: int
    valid_cols: int

    def offsets(self, rows: int, cols: int) -> Array:
        """The offsets of the first `cols` elements in each of its first `rows` rows."""
        self.shape.by_rows().check_fits(rows, cols)
        offsets: Array = np.add.outer(np.arange(rows) * self.shape.cols, np.arange(cols))
        return offsets.reshape(1, -1)

    def integers(self, access: Accessor, rows: int, cols: int) -> Array:
        if rows > self.valid_rows or cols > self.valid_cols:
            shape = f"{self.valid_rows}x{self.valid_cols}"
            raise Fault("out-of-bounds", f"it needs {rows}x{cols} indices, and {shape} are valid")
        decode = decoder(self.shape.element.signless_as("si"))
        return decode(access.gather(self.start, self.offsets(rows, cols)))


class _TensorView(NamedTuple):
    start: Pointer
    sizes: list[int]
    strides: list[int]


def _as_view(step: Step, value: object) -> _TensorView:
    """The types of views are not modelled, so only the value shows whether it is one."""
    if not isinstance(value, _TensorView):
        raise Fault("run-fault", f"`{step.op.name}` needs a view")
    return value


@OPS.of("pto.alloc_tile")
def _allocate(step: Step) -> Execute:
    """A tile without an address gets memory of its own."""
    shape, machine = tiles.allocation(step.op, step.hardware), step.machine
    name = f"the tile `{step.op.results[0].name}`" if step.op.results[0].name else "a tile"
    own_address = 0 if shape.address else machine.core_memory(name, shape.bytes, MAX_LANES).base

    def allocate(*operands: int) -> _PlacedTile:
        held = step.by_value(operands)
        rows, cols = (
            size if isinstance(size, int) else signed(held[size], INDEX_BITS)
            for size in (shape.valid_rows, shape.valid_cols)
        )
        shape.check_fits(rows, cols)
        address = held[shape.address] if shape.address else own_address
        start = machine.addresses.at(address, "ub", shape.element).aligned(machine.block_bytes)
        if not 0 <= start.address <= start.memory.size - shape.bytes:
            reason = f"a tile of {shape.bytes} bytes does not fit at {start.describe()}"
            raise Fault("out-of-bounds", f"{reason}, which has {start.memory.size}", row=0)
        return _PlacedTile(shape, start, rows, cols)

    return step.uniform(allocate)


@OPS.runs("pto.tile_buf_addr", "pto.tensor_view_addr")
def _address(step: Step, holder: _PlacedTile | _TensorView) -> Pointer:
    start = holder.start if step.mnemonic == "tile_buf_addr" else _as_view(step, holder).start
    return start._replace(element=step.element)


@OPS.runs("pto.make_tensor_view", "pto.partition_view", using=Step.uniform_addresses)
def _view(step: Step, *operands: Any) -> _TensorView:
    (source, *lists), held = tiles.view_operands(step.op), step.by_value(operands)
    first, second = ([signed(held[value], INDEX_BITS) for value in values] for values in lists)
    if step.mnemonic == "make_tensor_view":
        return _TensorView(held[source], first, second)
    whole = _as_view(step, held[source])
    step.require(len(whole.sizes) == len(first), "a view of this rank")
    offset = sum(count * stride for count, stride in zip(first, whole.strides, strict=True))
    return _TensorView(whole.start.plus(offset), second, whole.strides)


@OPS.runs("pto.tload", "pto.tstore")
def _transfer(step: Step, source: Any, destination: Any) -> None:
    loads = step.mnemonic == "tload"
    view, tile = (source, destination) if loads else (destination, source)
    view, element = _as_view(step, view), tile.shape.by_rows().element
    tiles.check_matrix([*view.sizes], [*view.strides], view.start.element.bits == element.bits)
    rows, cols = view.sizes[-2:]
    tile.shape.check_fits(rows, cols)
    pitches = [view.strides[-2] * element.bytes, tile.shape.row_bytes]
    level = Repetition(rows, *(pitches if loads else pitches[::-1]))
    copy(step, source.start, destination.start, cols * element.bytes, [level])


@OPS.of(*tiles.GATHERS)
def _gather(step: Step) -> Execute:
    tiles.gather_operands(step.op)  # refuses the other forms
    if step.mnemonic == "tgather":
        return partial(_gather_elements, step)
    if not step.machine.kernel.is_a2a3(step.op):
        raise not_implemented("`tgatherb` for other targets than A2/A3", "name the target")
    return partial(_gather_blocks, step)


def _gather_elements(step: Step, *operands: _PlacedTile) -> None:
    src, indices, *tmp, dst = operands
    access, valid = step.access, (dst.valid_rows, dst.valid_cols)
    numbers = indices.integers(access, *valid)
    check_indices(numbers, src.shape.rows * src.shape.cols, None, "in the source tile")
    gathered = access.gather(src.start, numbers)
    if tmp and step.machine.kernel.is_a2a3(step.op):  # the byte offsets are worked out there
        access.scatter(tmp[0].start, tmp[0].offsets(*valid), numbers * src.shape.element.bytes)
    access.scatter(dst.start, dst.offsets(*valid), gathered)


def _gather_blocks(step: Step, src: _PlacedTile, offsets: _PlacedTile, dst: _PlacedTile) -> None:
    """Only the valid elements are written. `check` warns where the instructions write more."""
    access, block = step.access, step.hardware.block_bytes
    rows, row_bytes = dst.valid_rows, dst.valid_cols * dst.shape.element.bytes
    blocks = -(-row_bytes // block)
    addresses = offsets.integers(access, rows, blocks)
    check_alignment(addresses, block)
    check_indices(addresses, src.shape.bytes, None, "in the source tile", "bytes")
    within = addresses.reshape(len(addresses), rows, blocks, 1) + np.arange(block)
    wanted = within.reshape(len(addresses), rows, blocks * block)[:, :, :row_bytes]
    gathered = access.gather(src.start.to(integer(8)), wanted.reshape(len(addresses), -1))
    lanes = gathered.view(storage(dst.shape.element.bits))
    access.scatter(dst.start, dst.offsets(rows, dst.valid_cols), lanes)
