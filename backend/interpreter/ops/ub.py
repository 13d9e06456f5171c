"""The UB-level vector ops of A2/A3. They work in repeats of 256 bytes, and strides count blocks."""

from typing import Any

import numpy as np

from ptoas_check.backend.a2a3.config import fields_of
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.arithmetic import lane_wise
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment, check_indices
from ptoas_check.backend.interpreter.rows import Scalar
from ptoas_check.backend.interpreter.steps import OpTable, Step
from ptoas_check.backend.target.encodings import Element, integer

OPS = OpTable("pto.ub.")

#: The special registers: whether the mask is a count of elements, and the mask's two words. Those
#: are held inverted, so that every lane starts enabled.
_COUNTS, _WORDS, _ALL_LANES = "mask mode", ("mask 0", "mask 1"), (1 << 64) - 1


@OPS.runs("set_mask_count", "set_mask_norm")
def _set_mode(step: Step) -> None:
    step.machine.set_register(_COUNTS, int(step.mnemonic.endswith("count")))


@OPS.runs("set_mask")
def _set_mask(step: Step, *words: Scalar) -> None:
    for name, word in zip(_WORDS, words, strict=True):
        step.machine.set_register(name, word ^ _ALL_LANES)


def _check_fields(step: Step, *values: Any) -> None:
    for field, value in zip(fields_of(step.hardware, step.name).values(), values, strict=True):
        field.checked(value)


def _active(step: Step, element: Element, repeats: int) -> Array:
    """The numbers of the lanes that take part. In count mode the repeat field is ignored."""
    words = [int(step.machine.register(name)) ^ _ALL_LANES for name in _WORDS]
    lanes = step.hardware.lanes(element.bits)
    if step.machine.register(_COUNTS):
        if words[0] * element.bytes > step.hardware.ub_bytes:
            raise Fault("out-of-bounds", f"the mask counts {words[0]} elements, more than UB holds")
        return np.arange(words[0])[None]
    step.require(lanes <= 64 * len(words), "elements of 16 bits or more, or count mode")
    enabled = [words[lane // 64] >> lane % 64 & 1 for lane in range(lanes)]
    return np.flatnonzero(np.tile(enabled, repeats))[None]


def _strided(step: Step, start: Pointer, lanes: Array, by_block: int, by_repeat: int) -> Array:
    """Where these lanes lie, in elements, with these strides between blocks and between repeats."""
    block_lanes = step.hardware.block_bytes // start.element.bytes
    start.aligned(step.hardware.block_bytes)
    blocks, lane = np.divmod(lanes, block_lanes)
    repeat, block = np.divmod(blocks, step.hardware.blocks)
    offsets: Array = (repeat * by_repeat + block * by_block) * block_lanes + lane
    return offsets


def _source_offsets(step: Step, table: Pointer, lanes: Array, source: Pointer, unit: int) -> Array:
    """The byte offsets in `table` that these lanes read."""
    starts = step.access.gather(table.aligned(step.hardware.block_bytes), lanes).astype(np.int64)
    check_alignment(starts, unit)
    where = f"from the source to the end of {source.memory.name}"
    check_indices(starts, source.bytes_left, None, where, "bytes")
    return starts


@OPS.runs("vmuls", using=Step.uniform_addresses)
def _multiply(step: Step, dst: Pointer, src: Pointer, factor: int, *fields: int) -> None:
    if (element := step.input_element()).is_float:
        raise not_implemented("`pto.ub.vmuls` on floats")
    step.require(element.bits == src.element.bits, "pointers to one width")
    _check_fields(step, *fields)
    repeats, dst_block, src_block, dst_repeat, src_repeat = fields
    lanes = _active(step, element, repeats)
    values = step.access.gather(src, _strided(step, src, lanes, src_block, src_repeat))
    places = _strided(step, dst, lanes, dst_block, dst_repeat)
    step.access.scatter(dst, places, lane_wise("vmuls", element)(values, factor))


@OPS.runs("vgather", using=Step.uniform_addresses)
def _gather(step: Step, dst: Pointer, offsets: Pointer, *fields: int) -> None:
    address, stride, repeats = fields
    source, size = step.machine.addresses.at(address, "ub", dst.element), dst.element.bytes
    _check_fields(step, source.address, stride, repeats)
    lanes = _active(step, dst.element, repeats)
    indices = _source_offsets(step, offsets, lanes, source, size) // size
    places = _strided(step, dst, lanes, 1, stride)
    step.access.scatter(dst, places, step.access.gather(source, indices))


@OPS.runs("vgatherb", using=Step.uniform_addresses)
def _gather_blocks(step: Step, dst: Pointer, offsets: Pointer, src: Pointer, *fields: int) -> None:
    """No mask applies."""
    _check_fields(step, src.address, *fields)
    (repeat_stride, block_stride, repeats), block = fields, step.hardware.block_bytes
    source, target = src.aligned(block).to(integer(8)), dst.to(integer(8))
    lanes = np.arange(repeats * step.hardware.blocks)[None]
    starts = _source_offsets(step, offsets, lanes, source, block)
    data = step.access.read(source, block, starts, kind="load")
    places = _strided(step, target, np.arange(data.shape[1])[None], block_stride, repeat_stride)
    step.access.scatter(target, places, data)
