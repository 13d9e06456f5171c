"""VMI loads and stores, and gathers and scatters. They touch only the bytes of active lanes."""

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import (
    active_before,
    active_lanes,
    compressed,
    deinterleaved,
    interleaved,
)
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.ops.pointers import addressed
from ptoas_check.backend.interpreter.rows import Scalar, column, per_row
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import Element

OPS = OpTable("pto.")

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
    """Makes a function that gives the offset of each lane, or `None` if the lanes are adjacent."""
    size, in_blocks = lanes // step.groups, block_offsets(step, element, lanes)
    whole_blocks = size * element.bytes % step.hardware.block_bytes == 0
    group, lane = np.divmod(np.arange(lanes)[None], size)

    def place(start: Pointer, stride: Scalar | None = None, **blocks: Scalar) -> Array | None:
        if blocks or step.groups == 1:
            step.aligned(start, 0, whole_blocks or bool(blocks))
            return in_blocks(**blocks) if blocks else None
        pitch = 0 if stride is None else step.signed(step.roles.index("stride"), stride)
        step.aligned(start, pitch * element.bytes, whole_blocks)
        if isinstance(pitch, int) and pitch == size:
            return None
        offsets: Array = group * np.clip(per_row(pitch), -_LARGEST_STRIDE, _LARGEST_STRIDE) + lane
        return offsets

    return place


def _or_else(loaded: Array, mask: Array | None, passthru: Array | None) -> Array:
    return loaded if mask is None or passthru is None else np.where(mask, loaded, passthru)


@OPS.of("vmi.vload")
def _load(step: Step) -> Execute:
    channels, broadcasts = len(step.op.results), step.text("dist_mode") == "brc"
    lanes = step.groups if broadcasts else channels * step.lanes
    place = _placement(step, step.element, lanes)

    def load(
        start: Pointer, mask: Array | None = None, passthru: Array | None = None, **strides: Scalar
    ) -> Array | list[Array]:
        start = start.to(step.element)
        offsets = place(start, **strides)
        if offsets is None and mask is None:
            loaded = step.access.load(start, lanes)
        else:
            offsets = np.arange(lanes)[None] if offsets is None else offsets
            loaded = step.access.gather(start, offsets, mask, "load")
        if channels > 1:
            return deinterleaved(loaded, channels)
        loaded = loaded.repeat(step.lanes // lanes, axis=1) if broadcasts else loaded
        return _or_else(loaded, mask, passthru)

    return addressed(step, step.by_keyword(load))


@OPS.of("vmi.vstore")
def _store(step: Step) -> Execute:
    """A grouped store to narrower memory keeps the low bits of each lane."""
    channels = len(step.operands) - len(step.keywords) - 2
    place = _placement(step, step.input_element(), channels * step.input_lanes(2))

    def store(start: Pointer, *values: Array, mask: Array | None = None, **strides: Scalar) -> None:
        bits = interleaved(*values) if channels > 1 else values[0]
        if channels > 1 and mask is not None:
            mask = mask.repeat(channels, axis=1)
        if (offsets := place(start, **strides)) is None:
            step.access.store(start, bits, mask)
        else:
            step.access.scatter(start, offsets, bits, mask)

    return addressed(step, step.by_keyword(store))


@OPS.runs("vmi.expand_load", using=addressed)
def _expand(step: Step, start: Pointer, mask: Array, passthru: Array) -> Array:
    return _or_else(step.access.gather(start, active_before(mask), mask), mask, passthru)


@OPS.runs("vmi.compress_store", using=addressed)
def _compress(step: Step, value: Array, start: Pointer, mask: Array) -> None:
    step.access.store(start, compressed(value, mask), compressed(mask, mask))


@OPS.runs("vmi.vgather", "vgather2", "vgather2_bc")
def _gather(
    step: Step, source: Pointer, indices: Array, mask: Array, passthru: Array | None = None
) -> Array:
    """Each index has an equal share of the result, which its element fills from the low bits."""
    active = active_lanes(mask, indices)
    loaded = step.access.gather(source, source.checked_indices(indices, active), active)
    share = storage(step.element.bits * step.lanes // indices.shape[1])
    return _or_else(loaded.astype(share, copy=False).view(step.lane), mask, passthru)


@OPS.runs("vmi.vgatherb")
def _gather_by_bytes(step: Step, source: Pointer, offsets: Array, mask: Array) -> Array:
    if offsets.shape[1] != step.lanes:
        raise not_implemented("`vgatherb` with other than one offset for each lane")
    check_alignment(offsets * mask, source.element.bytes)
    return _gather(step, source, offsets // source.element.bytes, mask)


@OPS.runs("vmi.vscatter", "vscatter")
def _scatter(step: Step, value: Array, base: Pointer, indices: Array, mask: Array) -> None:
    """A register of bytes has only half as many indices as lanes, and its even lanes are stored."""
    active, stored = active_lanes(mask, indices), value[:, :: value.shape[1] // indices.shape[1]]
    step.access.scatter(base, base.checked_indices(indices, active), stored, active)
