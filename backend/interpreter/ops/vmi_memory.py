"""VMI loads and stores, and gathers and scatters. They touch only the bytes of active lanes."""

from functools import cache

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import compressed, deinterleaved, interleaved
from ptoas_check.backend.interpreter.masks import active_before, active_lanes
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.ops.pointers import addressed
from ptoas_check.backend.interpreter.rows import Number, Scalar, column, per_row
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")

#: Any larger stride is out of bounds too, and might overflow.
_LARGEST_STRIDE = 1 << 40


@cache
def _rows_and_columns(lanes: int, size: int) -> tuple[Array, Array]:
    """Where each lane lies among rows of `size` lanes."""
    return np.divmod(np.arange(lanes)[None], size)


def block_offsets(step: Step, lanes: int, size: int, stride: Scalar, first: Scalar = 0) -> Array:
    """The offset of each lane of `size` bytes in a strided access. The last two count blocks."""
    block_lanes = step.hardware.block_bytes // size
    block, lane = _rows_and_columns(lanes, block_lanes)
    start, pitch = (np.minimum(column(x), _LARGEST_STRIDE).view(np.int64) for x in (first, stride))
    offsets: Array = (start + block * pitch) * block_lanes + lane
    return offsets


def _offsets(
    step: Step, start: Pointer, lanes: int, stride: Scalar | None = None, **blocks: Scalar
) -> Array | None:
    """Checks an access's alignment. Returns each lane's offset, or `None` if they are adjacent."""
    size, width = lanes // step.groups, start.element.bytes
    if blocks:
        step.aligned(start)
        first = blocks.get("repeat_stride", 0)
        return block_offsets(step, lanes, width, blocks["block_stride"], first)
    pitch: Number = 0
    if stride is not None and size < lanes:
        pitch = step.signed(step.roles.index("stride"), stride)
    step.aligned(start, pitch * width, size * width % step.machine.block_bytes == 0)
    if size == lanes or (isinstance(pitch, int) and pitch == size):
        return None
    group, lane = _rows_and_columns(lanes, size)
    offsets: Array = group * np.clip(per_row(pitch), -_LARGEST_STRIDE, _LARGEST_STRIDE) + lane
    return offsets


def _by_role(step: Step, execute: Execute) -> Execute:
    """`execute` takes the address, and then the mask, the strides and `passthru` by name."""
    return addressed(step, step.by_keyword(execute))


def _or_else(loaded: Array, mask: Array | None, passthru: Array | None) -> Array:
    return loaded if mask is None or passthru is None else np.where(mask, loaded, passthru)


@OPS.of("vmi.vload")
def _load(step: Step) -> Execute:
    channels, broadcasts = len(step.op.results), step.text("dist_mode") == "brc"
    lanes = step.groups if broadcasts else channels * step.lanes

    def load(
        start: Pointer, mask: Array | None = None, passthru: Array | None = None, **strides: Scalar
    ) -> Array | list[Array]:
        start = start.to(step.element)
        offsets = _offsets(step, start, lanes, **strides)
        if offsets is None and mask is None:
            loaded = step.access.load(start, lanes)
        else:
            offsets = np.arange(lanes)[None] if offsets is None else offsets
            loaded = step.access.gather(start, offsets, mask, "load")
        if channels > 1:
            return deinterleaved(loaded, channels)
        loaded = loaded.repeat(step.lanes // lanes, axis=1) if broadcasts else loaded
        return _or_else(loaded, mask, passthru)

    return _by_role(step, load)


@OPS.runs("vmi.vstore", using=_by_role)
def _store(
    step: Step, start: Pointer, *values: Array, mask: Array | None = None, **strides: Scalar
) -> None:
    """A grouped store to narrower memory keeps the low bits of each lane."""
    bits = interleaved(*values) if len(values) > 1 else values[0]
    if len(values) > 1 and mask is not None:
        mask = mask.repeat(len(values), axis=1)
    if (offsets := _offsets(step, start, bits.shape[1], **strides)) is None:
        step.access.store(start, bits, mask)
    else:
        step.access.scatter(start, offsets, bits, mask)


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
