"""The UB-level vector ops of A2/A3. They work in repeats of 256 bytes, and strides count blocks."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.a2a3.config import fields_of
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.arithmetic import lane_wise
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import Array
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment, check_indices
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.target.instructions import Handlers

HANDLERS = Handlers("pto.ub.")


@HANDLERS.of("set_mask_count", "set_mask_norm")
def _set_mode(step: Step) -> None:
    step.core.counts_elements = step.mnemonic == "set_mask_count"


@HANDLERS.of("set_mask")
def _set_mask(step: Step, low: int, high: int) -> None:
    step.core.vector_mask = low, high


def _check_fields(step: Step, *values: int) -> None:
    for field, value in zip(fields_of(step.hardware, step.op.name).values(), values, strict=True):
        field.checked(value)


def _active(step: Step, element: Element, repeats: int) -> Array:
    """The numbers of the lanes that take part. In count mode the repeat field is ignored."""
    words, lanes = step.core.vector_mask, step.hardware.lanes(element.bits)
    if step.core.counts_elements:
        if words[0] * element.bytes > step.hardware.ub_bytes:
            raise Fault("out-of-bounds", f"the mask counts {words[0]} elements, more than UB holds")
        return np.arange(words[0])
    enabled = [words[lane // 64] >> lane % 64 & 1 for lane in range(lanes)]
    return np.flatnonzero(np.tile(enabled, repeats))


def _strided(
    step: Step, start: Pointer, lanes: Array, block_stride: int, repeat_stride: int
) -> Array:
    """Where these lanes lie, in elements."""
    block_lanes = step.hardware.block_bytes // start.element.bytes
    start.within("ub").aligned(step.hardware.block_bytes)
    blocks, lane = np.divmod(lanes, block_lanes)
    repeat, block = np.divmod(blocks, step.hardware.blocks)
    offsets: Array = (repeat * repeat_stride + block * block_stride) * block_lanes + lane
    return offsets


def _source_offsets(
    step: Step, offsets: Pointer, lanes: Array, source: Pointer, unit: int
) -> Array:
    """The byte offsets that these lanes read."""
    table = offsets.within("ub").aligned(step.hardware.block_bytes)
    found = table.gather(lanes).bits.astype(np.int64)
    check_alignment(found, unit)
    room = len(source.memory.data) - source.address
    check_indices(found, room, None, f"from the source to the end of {source.memory.name}", "bytes")
    return found


@HANDLERS.of("vmuls")
def _multiply(step: Step, dst: Pointer, src: Pointer, factor: int, *fields: int) -> None:
    if dst.element.is_float:
        raise not_implemented("`pto.ub.vmuls` on floats")
    _check_fields(step, *fields)
    repeats, dst_block, src_block, dst_repeat, src_repeat = fields
    lanes = _active(step, dst.element, repeats)
    values = src.gather(_strided(step, src, lanes, src_block, src_repeat))
    products = lane_wise("vmuls", dst.element, [values, factor])
    dst.scatter(_strided(step, dst, lanes, dst_block, dst_repeat), products)


@HANDLERS.of("vgather")
def _gather(
    step: Step, dst: Pointer, offsets: Pointer, address: int, repeat_stride: int, repeats: int
) -> None:
    source, size = step.core.pointer(address, "ub", dst.element), dst.element.bytes
    _check_fields(step, source.address, repeat_stride, repeats)
    lanes = _active(step, dst.element, repeats)
    gathered = source.gather(_source_offsets(step, offsets, lanes, source, size) // size)
    dst.scatter(_strided(step, dst, lanes, 1, repeat_stride), gathered.bits)


@HANDLERS.of("vgatherb")
def _gather_blocks(step: Step, dst: Pointer, offsets: Pointer, src: Pointer, *fields: int) -> None:
    """No mask applies."""
    _check_fields(step, src.address, *fields)
    (repeat_stride, block_stride, repeats), block = fields, step.hardware.block_bytes
    source, target = src.within("ub").aligned(block).to(integer(8)), dst.to(integer(8))
    starts = _source_offsets(
        step, offsets, np.arange(repeats * step.hardware.blocks), source, block
    )
    data = source.gather(np.add.outer(starts, np.arange(block)).ravel()).bits
    target.scatter(_strided(step, target, np.arange(len(data)), block_stride, repeat_stride), data)
