"""VMI loads, stores, gathers and scatters. They touch only the bytes of their active lanes."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.integers import signed
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import Array
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.values import Mask, Vector, active_before, interleaved
from ptoas_check.backend.target.encodings import INDEX_BITS
from ptoas_check.backend.target.instructions import Handlers
from ptoas_check.rules.table import VMI_PREFIX

HANDLERS = Handlers(VMI_PREFIX)


def block_offsets(
    step: Step, start: Pointer, lanes: int, block_stride: int, repeat_stride: int = 0
) -> Array:
    """Where each lane of a block-strided access lies, in elements. The strides count blocks."""
    block_lanes = step.hardware.block_bytes // start.element.bytes
    start.aligned(step.hardware.block_bytes)
    block, lane = np.divmod(np.arange(lanes), block_lanes)
    offsets: Array = (repeat_stride + block * block_stride) * block_lanes + lane
    return offsets


def _offsets(step: Step, start: Pointer, lanes: int, stride: int = 0, **blocks: int) -> Array:
    """Where each lane lies, in elements. Without groups, the access is one row."""
    if blocks:
        return block_offsets(step, start, lanes, **blocks)
    rows = step.instruction.groups
    for row in range(min(rows, 2)):
        start.plus(row * stride).aligned(step.hardware.alignment(lanes // rows, start.element))
    row_of, column = np.divmod(np.arange(lanes), lanes // rows)
    # Any larger stride is out of bounds too, and might overflow.
    pitch = max(-(1 << 40), min(signed(stride, INDEX_BITS), 1 << 40))
    offsets: Array = row_of * pitch + column
    return offsets


def _or_else(loaded: Vector, mask: Mask | None, passthru: Vector | None) -> Vector:
    if mask is None or passthru is None:
        return loaded
    return loaded.with_bits(np.where(mask, loaded.bits, passthru.bits))


@HANDLERS.of("vload")
def _load(
    step: Step,
    source: Pointer,
    offset: int,
    mask: Mask | None = None,
    passthru: Vector | None = None,
    **strides: int,
) -> list[Vector]:
    instruction, count = step.instruction, len(step.op.results)
    start = source.within("ub").plus(offset).to(instruction.element)
    if instruction.text("dist_mode") == "brc":
        slots = start.gather(_offsets(step, start, instruction.groups, **strides))
        return [slots.with_bits(np.repeat(slots.bits, instruction.lanes // slots.lanes))]
    offsets = _offsets(step, start, count * instruction.lanes, **strides)
    loaded = _or_else(start.gather(offsets, mask), mask, passthru)
    return [loaded.with_bits(loaded.bits[channel::count]) for channel in range(count)]


@HANDLERS.of("vstore")
def _store(
    step: Step,
    destination: Pointer,
    offset: int,
    *values: Vector,
    mask: Mask | None = None,
    **strides: int,
) -> None:
    """A grouped store to narrower memory keeps the low bits of each lane."""
    start = destination.within("ub").plus(offset)
    bits = interleaved(*(value.bits for value in values))
    active = None if mask is None else np.repeat(mask, len(values))
    start.scatter(_offsets(step, start, len(bits), **strides), bits, active)


@HANDLERS.of("expand_load")
def _expand(step: Step, source: Pointer, offset: int, mask: Mask, passthru: Vector) -> Vector:
    loaded = source.within("ub").plus(offset).gather(active_before(mask), mask)
    return _or_else(loaded, mask, passthru)


@HANDLERS.of("compress_store")
def _compress(step: Step, value: Vector, destination: Pointer, offset: int, mask: Mask) -> None:
    destination.within("ub").plus(offset).scatter(active_before(mask), value.bits, mask)


@HANDLERS.of("vgather")
def gather(
    step: Step, source: Pointer, indices: Vector, mask: Mask, passthru: Vector | None = None
) -> Vector:
    """A source that is narrower than the result is extended with zeros."""
    loaded = source.within("ub").gather(source.checked_indices(indices, mask), mask)
    widened = Vector.filled(0, 0, step.instruction.element).with_bits(loaded.bits)
    return _or_else(widened, mask, passthru)


@HANDLERS.of("vgatherb")
def _gather_by_bytes(step: Step, source: Pointer, offsets: Vector, mask: Mask) -> Vector:
    if offsets.lanes != len(mask):
        raise not_implemented("`vgatherb` with other than one offset for each lane")
    size = source.element.bytes
    check_alignment(offsets.zeroed_outside(mask).bits, size)
    return gather(step, source, offsets.with_bits(offsets.bits // size), mask)


@HANDLERS.of("vscatter")
def scatter(step: Step, value: Vector, destination: Pointer, indices: Vector, mask: Mask) -> None:
    destination.within("ub").scatter(destination.checked_indices(indices, mask), value.bits, mask)
