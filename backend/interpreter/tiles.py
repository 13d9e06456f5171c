"""Tiles and views, the transfers between them, and the tile-level gathers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.a2a3 import tiles
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.integers import signed
from ptoas_check.backend.interpreter import dma
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import Array, decode
from ptoas_check.backend.interpreter.memory import Memory, Pointer, check_alignment, check_indices
from ptoas_check.backend.target.encodings import INDEX_BITS, integer
from ptoas_check.backend.target.instructions import Handlers
from ptoas_check.validator.ir.core import Value

HANDLERS = Handlers()


class _Tile(NamedTuple):
    shape: tiles.Allocation
    start: Pointer
    valid_rows: int
    valid_cols: int

    def offsets(self, rows: int, cols: int) -> Array:
        """Those of the elements in its top left corner."""
        self.shape.by_rows().check_fits(rows, cols)
        offsets: Array = np.add.outer(np.arange(rows) * self.shape.cols, np.arange(cols)).ravel()
        return offsets

    def integers(self, rows: int, cols: int) -> Array:
        if rows > self.valid_rows or cols > self.valid_cols:
            shape = f"{self.valid_rows}x{self.valid_cols}"
            raise Fault("out-of-bounds", f"it needs {rows}x{cols} indices, and {shape} are valid")
        lanes = self.start.gather(self.offsets(rows, cols))
        return decode(lanes.bits, lanes.element.signless_as("si"))


class _View(NamedTuple):
    start: Pointer
    sizes: list[int]
    strides: list[int]


def _held(step: Step, operands: tuple[Any, ...]) -> dict[Value, Any]:
    return dict(zip(step.op.operands, operands, strict=True))


@HANDLERS.of("pto.alloc_tile")
def _allocate(step: Step, *operands: int) -> _Tile:
    """A tile without an address gets memory of its own."""
    shape, held = tiles.allocation(step.op, step.hardware), _held(step, operands)
    rows, cols = (
        size if isinstance(size, int) else signed(held[size], INDEX_BITS)
        for size in (shape.valid_rows, shape.valid_cols)
    )
    shape.check_fits(rows, cols)
    if shape.address:
        start = step.core.pointer(held[shape.address], "ub", shape.element)
    else:
        memory = Memory(f"`{step.op.results[0].name}`", "ub", np.zeros(shape.bytes, np.uint8))
        start = Pointer(memory, 0, shape.element)
    start.aligned(step.hardware.block_bytes).span(shape.bytes)
    return _Tile(shape, start, rows, cols)


@HANDLERS.of("pto.make_tensor_view", "pto.partition_view")
def _view(step: Step, *operands: Any) -> _View:
    held, (source, *lists) = _held(step, operands), tiles.view_operands(step.op)
    first, second = ([signed(held[value], INDEX_BITS) for value in values] for values in lists)
    if step.mnemonic == "make_tensor_view":
        return _View(held[source], first, second)
    start, _, strides = held[source]
    offset = sum(count * stride for count, stride in zip(first, strides, strict=True))
    return _View(start.plus(offset), second, strides)


@HANDLERS.of("pto.tload", "pto.tstore")
def _transfer(step: Step, source: Any, destination: Any) -> None:
    loads = step.mnemonic == "tload"
    view, tile = (source, destination) if loads else (destination, source)
    element = tile.shape.by_rows().element
    tiles.check_matrix(view.sizes, view.strides, view.start.element.bits == element.bits)
    rows, cols = view.sizes[-2:]
    tile.shape.check_fits(rows, cols)
    pitches = [view.strides[-2] * element.bytes, tile.shape.row_bytes]
    level = dma.Repetition(rows, *(pitches if loads else pitches[::-1]))
    dma.copy(step, source.start, destination.start, cols * element.bytes, [level])


@HANDLERS.of(*tiles.GATHERS)
def _gather(step: Step, *operands: _Tile) -> None:
    held = _held(step, operands)
    by_role = {role: held[value] for role, value in tiles.gather_operands(step.op).items()}
    if step.mnemonic == "tgather":
        _gather_elements(step, **by_role)
    else:
        _gather_blocks(step, **by_role)


def _gather_elements(
    step: Step, src: _Tile, indices: _Tile, dst: _Tile, tmp: _Tile | None = None
) -> None:
    valid = dst.valid_rows, dst.valid_cols
    numbers = indices.integers(*valid)
    check_indices(numbers, src.shape.rows * src.shape.cols, None, "in the source tile")
    gathered = src.start.gather(numbers)
    if tmp and step.target in tiles.TARGETS:  # the byte offsets are worked out there
        tmp.start.scatter(tmp.offsets(*valid), numbers * src.shape.element.bytes)
    dst.start.scatter(dst.offsets(*valid), gathered.bits)


def _gather_blocks(step: Step, src: _Tile, offsets: _Tile, dst: _Tile) -> None:
    """Only the valid elements are written. `check` warns where the instructions write more."""
    if step.target not in tiles.TARGETS:
        raise not_implemented("`tgatherb` for other targets than A2/A3", "name the target")
    block, rows = step.hardware.block_bytes, dst.valid_rows
    row_bytes = dst.valid_cols * dst.shape.element.bytes
    blocks = -(-row_bytes // block)
    addresses = offsets.integers(rows, blocks)
    check_alignment(addresses, block)
    check_indices(addresses, src.shape.bytes, None, "in the source tile", "bytes")
    within = addresses.reshape(rows, blocks, 1) + np.arange(block)
    wanted = within.reshape(rows, blocks * block)[:, :row_bytes]
    gathered = src.start.to(integer(8)).gather(wanted.ravel()).viewed_as(dst.shape.element)
    dst.start.scatter(dst.offsets(rows, dst.valid_cols), gathered.bits)
