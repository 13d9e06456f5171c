"""VPTO loads and stores. A plain load reads all that its mode covers."""

from typing import Any

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import Array, Codec, storage
from ptoas_check.backend.interpreter.lanes import compressed, deinterleaved, interleaved
from ptoas_check.backend.interpreter.masks import active_lanes
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.ops.pointers import addressed
from ptoas_check.backend.interpreter.ops.vmi_memory import block_offsets
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import bits_of
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.validator.analysis.footprints import distribution

OPS = OpTable("pto.")

#: How many times wider a lane is in the register than in memory.
_PACKING = {"NORM": 1, "UNPK": 2, "PK": 2, "UNPK4": 4, "PK4": 4}
#: The special register that holds the byte offset of `vstur`.
_OFFSET = "AR"


def _distribution(step: Step, default: Element) -> tuple[str, Element]:
    """The family of a mode such as `UNPK_B16`, and the lanes that it moves."""
    family, bits = distribution(step.op)
    return str(family or "NORM"), integer(bits or (8 if family == "UNPK4" else default.bits))


def _unknown_mode(step: Step) -> Exception:
    return not_implemented(f"`{step.op.name}` in the mode `{step.text('dist')}`")


def _expansion(step: Step, family: str, element: Element) -> tuple[int, Codec]:
    """How many elements a load reads, and how it makes a register of them."""
    lanes, blocks = step.hardware.lanes(element.bits), step.hardware.blocks
    if family in ("NORM", "UNPK", "UNPK4") and element.bits * _PACKING[family] <= 64:
        wide = storage(element.bits * _PACKING[family])
        return lanes // _PACKING[family], lambda bits: bits.astype(wide, copy=False)
    if distinct := {"BRC": 1, "E2B": blocks, "US": lanes // 2}.get(family):
        return distinct, lambda bits: bits.repeat(lanes // distinct, axis=1)
    if family == "BRC_BLK":
        return lanes // blocks, lambda bits: np.tile(bits, blocks)
    if family == "DS":
        return 2 * lanes, lambda bits: bits[:, ::2].copy()
    raise _unknown_mode(step)


@OPS.of("vlds", "uvld")
def _load(step: Step) -> Execute:
    family, element = _distribution(step, step.element)
    count, expand = _expansion(step, family, element)

    def load(start: Pointer) -> Array:
        return expand(step.access.load(step.aligned(start).to(element), count)).view(step.lane)

    return addressed(step, load)


@OPS.runs("vldsx2", using=addressed)
def _load_pair(step: Step, start: Pointer) -> list[Array]:
    family, element = _distribution(step, step.element)
    if family not in ("DINTLV", "BDINTLV"):
        raise _unknown_mode(step)
    unit = storage(element.bits) if family == "DINTLV" else f"V{step.hardware.block_bytes}"
    data = step.access.load(step.aligned(start).to(integer(8)), 2 * step.hardware.register_bytes)
    return [channel.view(step.lane) for channel in deinterleaved(data.view(unit), 2)]


@OPS.of("vsts")
def _store(step: Step) -> Execute:
    family, element = _distribution(step, step.input_element())
    if family not in ("1PT", "NORM", "PK", "PK4") or element.bytes < _PACKING.get(family, 1):
        raise _unknown_mode(step)
    stored, lane = integer(element.bits // _PACKING.get(family, 1)), storage(element.bits)

    def store(value: Array, start: Pointer, mask: Array) -> None:
        start, lanes = step.aligned(start).to(stored), value.view(lane)
        if family == "1PT":  # it ignores its mask
            step.access.store(start, lanes[:, :1])
        else:
            step.access.store(start, lanes, active_lanes(mask, lanes))

    return addressed(step, store)


@OPS.runs("vstsx2", using=addressed)
def _store_pair(step: Step, even: Array, odd: Array, start: Pointer, ignored_mask: Array) -> None:
    family, element = _distribution(step, step.input_element())
    if family != "INTLV":
        raise _unknown_mode(step)
    lane = storage(element.bits)
    step.access.write(step.aligned(start), interleaved(even.view(lane), odd.view(lane)))


@OPS.runs("vsldb", using=addressed)
def _load_blocks(step: Step, start: Pointer, block_stride: Scalar, mask: Array) -> Array:
    """A block is read whole if any of its lanes is active, though a buffer may end within it."""
    element, blocks = step.element, step.hardware.blocks
    places = block_offsets(step, step.lanes, element.bytes, block_stride)
    inside = places < start.bytes_left // element.bytes
    in_active_block = mask.reshape(len(mask), blocks, -1).any(axis=2)
    active = active_lanes(mask, places) | (in_active_block.repeat(step.lanes // blocks, 1) & inside)
    return step.access.gather(step.aligned(start).to(element), places, active, "load")


@OPS.runs("vsstb", using=addressed)
def _store_blocks(step: Step, value: Array, start: Pointer, stride: Scalar, mask: Array) -> None:
    start = step.aligned(start).to(integer(8 * value.itemsize))
    places = block_offsets(step, value.shape[1], value.itemsize, stride)
    step.access.scatter(start, places, value, active_lanes(mask, value))


@OPS.runs("vgatherb")
def _gather_blocks(step: Step, source: Pointer, offsets: Array, mask: Array) -> Array:
    size, count = step.hardware.block_bytes, step.hardware.blocks
    active = active_lanes(mask, offsets)[:, :count]
    starts = offsets[:, :count].astype(np.int64) * active
    check_alignment(starts, size)
    return step.access.read(source.aligned(size), size, starts, active).view(step.lane)


@OPS.runs("plds", "pldi", using=addressed)
def _load_mask(step: Step, start: Pointer) -> Array:
    """`US` doubles each bit that it loads, and `DS` keeps every second one."""
    bits = step.hardware.register_bytes
    size = bits // step.choice("dist", {"NORM": 8, "US": 16, "DS": 4})
    data = step.access.read(start.aligned(min(size, step.hardware.block_bytes)), size)
    kept = np.arange(bits) * size * 8 // bits
    return np.unpackbits(data, axis=1, bitorder="little").take(kept, axis=1).view(bool)


@OPS.runs("psts", "psti", using=addressed)
def _store_mask(step: Step, mask: Array, start: Pointer) -> None:
    """`PK` keeps every second bit."""
    kept = mask[:, :: step.choice("dist", {"NORM": 1, "PK": 2})]
    data = np.packbits(kept, axis=1, bitorder="little")
    step.access.write(start.aligned(data.shape[1]), data)


@OPS.runs("vldas", "init_align", "vstar")
@OPS.runs("vstas", using=addressed)
def _pass_state(step: Step, *operands: Any) -> None:
    """An unaligned stream carries a partial block. The model completes each access at once."""


@OPS.runs("vldus")
def _load_unaligned(step: Step, source: Pointer, state: None, *increment: Scalar) -> list[Any]:
    loaded = step.access.load(source.to(step.element), step.lanes)
    return [loaded, state, *(source.plus(step.signed(2, count)) for count in increment)]


@OPS.runs("vstus", using=Step.uniform)
def _store_unaligned(step: Step, state: None, count: int, value: Array, base: Pointer) -> Any:
    bits = value.view(storage(base.element.bits))[:, : max(step.signed(1, count), 0)]
    step.access.store(base, bits)
    return state if step.gives_one else [state, base.plus(bits.shape[1])]


@OPS.runs("pstu")
def _store_mask_unaligned(step: Step, state: None, mask: Array, base: Pointer) -> list[Any]:
    """Stores one bit for each lane, where a lane is as wide as the pointer's elements."""
    data = np.packbits(mask[:, :: base.element.bytes], axis=1, bitorder="little")
    step.access.write(base, data)
    return [state, base.plus_bytes(data.shape[1])]


@OPS.runs("vstur")
def _store_squeezed(step: Step, state: None, value: Array, base: Pointer) -> None:
    """Stores the lanes that `vsqz` has kept."""
    machine, squeeze = step.machine, step.operands[1].producer
    if squeeze is None or squeeze.name != "pto.vsqz":
        raise not_implemented("`pto.vstur` of anything but the result of `pto.vsqz`")
    kept = active_lanes(bits_of(machine.current(squeeze.operands[1])), value)
    offset = machine.register(_OFFSET)
    start = base.plus_bytes(offset).to(step.input_element(1))
    step.access.store(start, value, compressed(kept, kept))
    if step.text("mode") == "POST_UPDATE":
        machine.set_register(_OFFSET, offset + as_scalar(kept.sum(axis=1) * value.itemsize))


@OPS.runs("sprclr")
def _clear_offset(step: Step) -> None:
    step.machine.set_register(_OFFSET, 0)


@OPS.runs("sprsti", "sprsts", using=addressed)
def _store_offset(step: Step, start: Pointer) -> None:
    word = integer(32)
    step.access.store(start.to(word), as_vector(step.machine.register(_OFFSET), word))
