"""The UB-level vector ops of A2/A3. They work in repeats of 256 bytes, and strides count blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ptoas_check.backend.a2a3.config import fields_of
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.access import Accessor
from ptoas_check.backend.interpreter.arithmetic import lane_wise
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment, check_indices
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.rules.table import VECTOR_PIPE

OPS = OpTable("pto.ub.")


#: Whether the mask is a count of elements, and its two words.
_COUNTS, _WORDS, _ALL_LANES = "mask mode", ("mask 0", "mask 1"), (1 << 64) - 1


@OPS.of("set_mask_count", "set_mask_norm")
def _set_mode(step: Step) -> Execute:
    return partial(step.setter(_COUNTS), int(step.mnemonic.endswith("count")))


@OPS.of("set_mask")
def _set_mask(step: Step) -> Execute:
    setters = [step.setter(word, _ALL_LANES) for word in _WORDS]
    return lambda *words: [put(word) for put, word in zip(setters, words, strict=True)]


def _under_mask(step: Step, run: Execute) -> Execute:
    """`run` takes the mode and the words of the mask, and then the operands."""
    getters = [step.getter(_COUNTS), *(step.getter(word, _ALL_LANES) for word in _WORDS)]
    grouped = step.uniform(lambda *values: run(values[:3], *values[3:]), addresses=True)
    return lambda *operands: grouped(*(get() for get in getters), *operands)


def _access(step: Step) -> Accessor:
    step.pipe = VECTOR_PIPE
    return step.access()


def _field_check(step: Step) -> Callable[..., object]:
    fields = fields_of(step.hardware, step.op.name).values()
    return lambda *values: [
        field.checked(value) for field, value in zip(fields, values, strict=True)
    ]


def _active(step: Step, mask: Sequence[int], element: Element, repeats: int) -> Array:
    """The numbers of the lanes that take part. In count mode the repeat field is ignored."""
    (counts_elements, *words), lanes = mask, step.hardware.lanes(element.bits)
    if counts_elements:
        if words[0] * element.bytes > step.hardware.ub_bytes:
            raise Fault("out-of-bounds", f"the mask counts {words[0]} elements, more than UB holds")
        return np.arange(words[0])[None]
    step.require(lanes <= 64 * len(words), "elements of 16 bits or more, or count mode")
    enabled = [words[lane // 64] >> lane % 64 & 1 for lane in range(lanes)]
    return np.flatnonzero(np.tile(enabled, repeats))[None]


def _strided(
    step: Step, start: Pointer, lanes: Array, block_stride: int, repeat_stride: int
) -> Array:
    """Where these lanes lie, in elements."""
    block_lanes = step.hardware.block_bytes // start.element.bytes
    start.aligned(step.hardware.block_bytes)
    blocks, lane = np.divmod(lanes, block_lanes)
    repeat, block = np.divmod(blocks, step.hardware.blocks)
    offsets: Array = (repeat * repeat_stride + block * block_stride) * block_lanes + lane
    return offsets


def _source_offsets(
    step: Step, access: Accessor, offsets: Pointer, lanes: Array, source: Pointer, unit: int
) -> Array:
    """The byte offsets that these lanes read."""
    table = offsets.aligned(step.hardware.block_bytes)
    starts = access.gather(table, lanes).astype(np.int64)
    check_alignment(starts, unit)
    size = source.bytes_left
    check_indices(
        starts, size, None, f"from the source to the end of {source.memory.name}", "bytes"
    )
    return starts


@OPS.of("vmuls")
def _multiply(step: Step) -> Execute:
    element = step.input_element()
    if element.is_float:
        raise not_implemented("`pto.ub.vmuls` on floats")
    step.require(element.bits == step.input_element(1).bits, "pointers to one width")
    check, multiply, access = _field_check(step), lane_wise("vmuls", element), _access(step)

    def run(mask: Sequence[int], dst: Pointer, src: Pointer, factor: int, *fields: int) -> None:
        check(*fields)
        repeats, dst_block, src_block, dst_repeat, src_repeat = fields
        lanes = _active(step, mask, element, repeats)
        values = access.gather(src, _strided(step, src, lanes, src_block, src_repeat))
        places = _strided(step, dst, lanes, dst_block, dst_repeat)
        access.scatter(dst, places, multiply(values, factor))

    return _under_mask(step, run)


@OPS.of("vgather")
def _gather(step: Step) -> Execute:
    check, access = _field_check(step), _access(step)

    def run(
        mask: Sequence[int], dst: Pointer, offsets: Pointer, address: int, stride: int, repeats: int
    ) -> None:
        source, size = step.machine.addresses.at(address, "ub", dst.element), dst.element.bytes
        check(source.address, stride, repeats)
        lanes = _active(step, mask, dst.element, repeats)
        indices = _source_offsets(step, access, offsets, lanes, source, size) // size
        access.scatter(dst, _strided(step, dst, lanes, 1, stride), access.gather(source, indices))

    return _under_mask(step, run)


@OPS.of("vgatherb")
def _gather_blocks(step: Step) -> Execute:
    """No mask applies."""
    check, access, block = _field_check(step), _access(step), step.hardware.block_bytes

    def run(dst: Pointer, offsets: Pointer, src: Pointer, *fields: int) -> None:
        check(src.address, *fields)
        repeat_stride, block_stride, repeats = fields
        source, target = src.aligned(block).to(integer(8)), dst.to(integer(8))
        lanes = np.arange(repeats * step.hardware.blocks)[None]
        starts = _source_offsets(step, access, offsets, lanes, source, block)
        data = access.read(source, block, starts, kind="load")
        places = _strided(step, target, np.arange(data.shape[1])[None], block_stride, repeat_stride)
        access.scatter(target, places, data)

    return step.uniform(run, addresses=True)
