"""VMI loads, stores, gathers and scatters. They touch only the bytes of their active lanes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import active_before, deinterleaved, interleaved
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.races import VECTOR
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import Element
from ptoas_check.rules.table import VMI_PREFIX

OPS = OpTable(VMI_PREFIX)

#: Any larger stride is out of bounds too, and might overflow.
_LARGEST_STRIDE = 1 << 40


def block_offsets(step: Step, element: Element, lanes: int) -> Callable[..., Array]:
    """Where each lane of a block-strided access lies, in elements. The strides count blocks."""
    block_lanes = step.hardware.block_bytes // element.bytes
    block, lane = np.divmod(np.arange(lanes), block_lanes)

    def offsets(block_stride: int, repeat_stride: int = 0) -> Array:
        first, stride = min(repeat_stride, _LARGEST_STRIDE), min(block_stride, _LARGEST_STRIDE)
        found: Array = (first + block * stride) * block_lanes + lane
        return found

    return offsets


def _placement(step: Step, element: Element, lanes: int) -> Callable[..., Array | None]:
    """From the start and the strides to the offset of each lane; `None` if they are adjacent."""
    keywords, rows = step.instruction.keywords, step.instruction.groups
    whole_blocks = lanes // rows * element.bytes % step.hardware.block_bytes == 0
    aligned = step.alignment(moves_blocks=whole_blocks or "block_stride" in keywords)
    if "block_stride" in keywords:
        by_blocks = block_offsets(step, element, lanes)

        def in_blocks(start: Pointer, **strides: int) -> Array:
            aligned(start)
            return by_blocks(**strides)

        return in_blocks
    row, column = np.divmod(np.arange(lanes), lanes // rows)
    as_signed = step.as_signed(keywords["stride"]) if "stride" in keywords else int

    def in_rows(start: Pointer, stride: int = 0) -> Array | None:
        if rows == 1:
            aligned(start)
            return None
        pitch = max(-_LARGEST_STRIDE, min(as_signed(stride), _LARGEST_STRIDE))
        aligned(start, pitch * element.bytes)
        offsets: Array | None = None if pitch * rows == lanes else row * pitch + column
        return offsets

    return in_rows


def _or_else(loaded: Array, mask: Array | None, passthru: Array | None) -> Array:
    return loaded if mask is None or passthru is None else np.where(mask, loaded, passthru)


@OPS.of("vload")
def _load(step: Step) -> Execute:
    instruction, channels = step.instruction, len(step.op.results)
    element, broadcasts = instruction.element, instruction.text("dist_mode") == "brc"
    lanes = instruction.groups if broadcasts else channels * instruction.lanes
    repeats = instruction.lanes // lanes
    address, place, access = step.address(1), _placement(step, element, lanes), step.access(VECTOR)

    def distribute(loaded: Array) -> list[Array]:
        if channels > 1:
            return deinterleaved(loaded, channels)
        return [loaded.repeat(repeats) if broadcasts else loaded]

    def load(
        source: Pointer,
        offset: int,
        mask: Array | None = None,
        passthru: Array | None = None,
        **strides: int,
    ) -> Array | list[Array]:
        start = address(source, offset).to(element)
        offsets = place(start, **strides)
        if offsets is None and mask is None:
            vectors = access.load(start, lanes, distribute)
        else:
            offsets = np.arange(lanes) if offsets is None else offsets
            vectors = access.load_at(start, offsets, mask, distribute)
        return vectors if channels > 1 else _or_else(vectors[0], mask, passthru)

    return load


@OPS.of("vstore")
def _store(step: Step) -> Execute:
    """A grouped store to narrower memory keeps the low bits of each lane."""
    channels = len(step.instruction.inputs) - 2
    place = _placement(step, step.input_element(), channels * step.input_lanes(2))
    address, access = step.address(1), step.access(VECTOR)

    def store(
        destination: Pointer, offset: int, *values: Array, mask: Array | None = None, **strides: int
    ) -> None:
        start, bits = address(destination, offset), values[0]
        if channels > 1:
            bits, mask = interleaved(*values), None if mask is None else mask.repeat(channels)
        if (offsets := place(start, **strides)) is None:
            access.store(start, bits, mask)
        else:
            access.scatter(start, offsets, bits, mask)

    return store


@OPS.of("expand_load")
def _expand(step: Step) -> Execute:
    address, access = step.address(1), step.access(VECTOR)

    def expand(source: Pointer, offset: int, mask: Array, passthru: Array) -> Array:
        loaded = access.gather(address(source, offset), active_before(mask), mask)
        return _or_else(loaded, mask, passthru)

    return expand


@OPS.of("compress_store")
def _compress(step: Step) -> Execute:
    address, access = step.address(2), step.access(VECTOR)
    return lambda value, base, offset, mask: access.store(address(base, offset), value[mask])


@OPS.of("vgather")
def gather(step: Step) -> Execute:
    """A source that is narrower than the result is extended with zeros."""
    access, lane = step.access(VECTOR), storage(step.instruction.element.bits)

    def run(source: Pointer, indices: Array, mask: Array, passthru: Array | None = None) -> Array:
        loaded = access.gather(source.within("ub"), source.checked_indices(indices, mask), mask)
        return _or_else(loaded.astype(lane, copy=False), mask, passthru)

    return run


@OPS.of("vgatherb")
def _gather_by_bytes(step: Step) -> Execute:
    if step.input_lanes(1) != step.instruction.lanes:
        raise not_implemented("`vgatherb` with other than one offset for each lane")
    by_index = gather(step)

    def run(source: Pointer, offsets: Array, mask: Array) -> Array:
        check_alignment(offsets * mask, source.element.bytes)
        gathered: Array = by_index(source, offsets // source.element.bytes, mask)
        return gathered

    return run


@OPS.of("vscatter")
def scatter(step: Step) -> Execute:
    access = step.access(VECTOR)
    return lambda value, base, indices, mask: access.scatter(
        base.within("ub"), base.checked_indices(indices, mask), value, mask
    )
