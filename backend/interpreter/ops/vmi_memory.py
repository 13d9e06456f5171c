"""VMI loads, stores, gathers and scatters. They touch only the bytes of their active lanes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import (
    active_before,
    compressed,
    deinterleaved,
    interleaved,
)
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.rows import Scalar, column, per_row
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

    def offsets(block_stride: Scalar, repeat_stride: Scalar = 0) -> Array:
        first, stride = (
            np.minimum(column(count), _LARGEST_STRIDE).astype(np.int64)
            for count in (repeat_stride, block_stride)
        )
        places: Array = (first + block * stride) * block_lanes + lane
        return places

    return offsets


def _placement(step: Step, element: Element, lanes: int) -> Callable[..., Array | None]:
    """From the start and the strides to the offset of each lane; `None` if they are adjacent."""
    keywords, groups = step.instruction.keywords, step.instruction.groups
    whole_blocks = lanes // groups * element.bytes % step.hardware.block_bytes == 0
    aligned = step.alignment(moves_blocks=whole_blocks or "block_stride" in keywords)
    if "block_stride" in keywords:
        by_blocks = block_offsets(step, element, lanes)

        def in_blocks(start: Pointer, **strides: Scalar) -> Array:
            aligned(start)
            return by_blocks(**strides)

        return in_blocks
    group, lane = np.divmod(np.arange(lanes)[None], lanes // groups)

    def in_groups(start: Pointer, stride: Scalar = 0) -> Array | None:
        if groups == 1:
            aligned(start)
            return None
        pitch = step.as_signed(keywords["stride"])(stride) if "stride" in keywords else 0
        aligned(start, pitch * element.bytes)
        if isinstance(pitch, int) and pitch * groups == lanes:
            return None
        offsets: Array = group * np.clip(per_row(pitch), -_LARGEST_STRIDE, _LARGEST_STRIDE) + lane
        return offsets

    return in_groups


def _by_keyword(step: Step, execute: Execute) -> Execute:
    """A load or a store may have any of its optional operands, so `execute` takes them by role."""
    names, count = tuple(step.instruction.keywords), len(step.instruction.inputs)
    return lambda *given: execute(*given[:count], **dict(zip(names, given[count:], strict=True)))


def _or_else(loaded: Array, mask: Array | None, passthru: Array | None) -> Array:
    return loaded if mask is None or passthru is None else np.where(mask, loaded, passthru)


@OPS.of("vload")
def _load(step: Step) -> Execute:
    instruction, channels = step.instruction, len(step.op.results)
    element, broadcasts = instruction.element, instruction.text("dist_mode") == "brc"
    lanes = instruction.groups if broadcasts else channels * instruction.lanes
    repeats = instruction.lanes // lanes
    address, place, access = step.address(1), _placement(step, element, lanes), step.access()

    def load(
        source: Pointer,
        offset: Scalar,
        mask: Array | None = None,
        passthru: Array | None = None,
        **strides: Scalar,
    ) -> Array | list[Array]:
        start = address(source, offset).to(element)
        offsets = place(start, **strides)
        if offsets is None and mask is None:
            loaded = access.load(start, lanes)
        else:
            offsets = np.arange(lanes)[None] if offsets is None else offsets
            loaded = access.gather(start, offsets, mask, "load")
        if channels > 1:
            return deinterleaved(loaded, channels)
        return _or_else(loaded.repeat(repeats, axis=1) if broadcasts else loaded, mask, passthru)

    return _by_keyword(step, load)


@OPS.of("vstore")
def _store(step: Step) -> Execute:
    """A grouped store to narrower memory keeps the low bits of each lane."""
    channels = len(step.instruction.inputs) - 2
    place = _placement(step, step.input_element(), channels * step.input_lanes(2))
    address, access = step.address(1), step.access()

    def store(
        destination: Pointer,
        offset: Scalar,
        *values: Array,
        mask: Array | None = None,
        **strides: Scalar,
    ) -> None:
        start, bits = address(destination, offset), values[0]
        if channels > 1:
            bits, mask = (
                interleaved(*values),
                None if mask is None else mask.repeat(channels, axis=1),
            )
        if (offsets := place(start, **strides)) is None:
            access.store(start, bits, mask)
        else:
            access.scatter(start, offsets, bits, mask)

    return _by_keyword(step, store)


@OPS.of("expand_load")
def _expand(step: Step) -> Execute:
    address, access = step.address(1), step.access()

    def expand(source: Pointer, offset: Scalar, mask: Array, passthru: Array) -> Array:
        loaded = access.gather(address(source, offset), active_before(mask), mask)
        return _or_else(loaded, mask, passthru)

    return expand


@OPS.of("compress_store")
def _compress(step: Step) -> Execute:
    address, access = step.address(2), step.access()
    return lambda value, base, offset, mask: access.store(
        address(base, offset), compressed(value, mask), compressed(mask, mask)
    )


@OPS.of("vgather")
def gather(step: Step) -> Execute:
    """A source that is narrower than the result is extended with zeros."""
    access, lane = step.access(), storage(step.instruction.element.bits)

    def run(source: Pointer, indices: Array, mask: Array, passthru: Array | None = None) -> Array:
        loaded = access.gather(source, source.checked_indices(indices, mask), mask)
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
    access = step.access()
    return lambda value, base, indices, mask: access.scatter(
        base, base.checked_indices(indices, mask), value, mask
    )
