"""VPTO loads, stores, gathers and scatters. A plain load reads all that its mode covers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import Array, Codec, storage
from ptoas_check.backend.interpreter.lanes import (
    active_lanes,
    compressed,
    deinterleaved,
    interleaved,
)
from ptoas_check.backend.interpreter.memory import Pointer, check_alignment
from ptoas_check.backend.interpreter.ops import vmi_memory
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import bits_of
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.analysis.footprints import distribution

OPS = OpTable("pto.")

#: How many times wider a lane is in the register than in memory.
_PACKING = {"NORM": 1, "UNPK": 2, "PK": 2, "UNPK4": 4, "PK4": 4}
_BYTE = integer(8)


def _distribution(step: Step, default: Element) -> tuple[str, Element]:
    """The family of a mode such as `UNPK_B16`, and the lanes that it moves."""
    family, bits = distribution(step.op)
    return str(family or "NORM"), integer(bits or (8 if family == "UNPK4" else default.bits))


def _unknown_mode(step: Step) -> Exception:
    return not_implemented(f"`{step.op.name}` in the mode `{step.instruction.text('dist')}`")


def _post_updating(
    step: Step, position: int, advance: Callable[[Pointer, Scalar], Pointer], access: Execute
) -> Execute:
    """The pointer is at `position` and its offset follows; `access` gets one pointer for both.

    The post-update form, which has a pointer as its last result, adds the offset afterwards.
    """
    results = step.op.results
    updates = bool(results) and type_of(results[-1]).kind == "ptr"

    def run(*operands: Any) -> Any:
        base, offset = operands[position : position + 2]
        moved = advance(base, offset)
        values = access(*operands[:position], base if updates else moved, *operands[position + 2 :])
        outcome = [*(values or ()), moved] if updates else values
        return outcome[0] if len(results) == 1 else outcome

    return run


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
    family, element = _distribution(step, step.instruction.element)
    count, expand = _expansion(step, family, element)
    aligned, access = step.alignment(), step.access()
    lane = storage(step.instruction.element.bits)

    def load(start: Pointer) -> list[Array]:
        return [expand(access.load(aligned(start).to(element), count)).view(lane)]

    return _post_updating(step, 0, step.address(1), load)


@OPS.of("vldsx2")
def _load_pair(step: Step) -> Execute:
    family, element = _distribution(step, step.instruction.element)
    if family not in ("DINTLV", "BDINTLV"):
        raise _unknown_mode(step)
    unit = element.bytes if family == "DINTLV" else step.hardware.block_bytes
    aligned, access = step.alignment(), step.access()
    size, lane = 2 * step.hardware.register_bytes, storage(step.instruction.element.bits)

    def load(start: Pointer) -> list[Array]:
        units = access.load(aligned(start).to(_BYTE), size).view(
            f"{'u' if unit <= 8 else 'V'}{unit}"
        )
        return [channel.view(lane) for channel in deinterleaved(units, 2)]

    return _post_updating(step, 0, step.address(1), load)


@OPS.of("vsts")
def _store(step: Step) -> Execute:
    family, element = _distribution(step, step.input_element())
    if family not in ("1PT", "NORM", "PK", "PK4") or element.bytes < _PACKING.get(family, 1):
        raise _unknown_mode(step)
    stored, lane = integer(element.bits // _PACKING.get(family, 1)), storage(element.bits)
    aligned, access = step.alignment(), step.access()

    def store(value: Array, start: Pointer, mask: Array) -> None:
        lanes = value.view(lane)
        if family == "1PT":  # it ignores its mask
            access.store(aligned(start).to(stored), lanes[:, :1])
        else:
            access.store(aligned(start).to(stored), lanes, active_lanes(mask, lanes))

    return _post_updating(step, 1, step.address(2), store)


@OPS.of("vstsx2")
def _store_pair(step: Step) -> Execute:
    """It ignores its mask."""
    family, element = _distribution(step, step.input_element())
    if family != "INTLV":
        raise _unknown_mode(step)
    address, aligned, access = step.address(3), step.alignment(), step.access()
    lane = storage(element.bits)
    return lambda even, odd, base, offset, mask: access.write(
        aligned(address(base, offset)), interleaved(even.view(lane), odd.view(lane))
    )


def _by_blocks(step: Step, position: int, access: Execute) -> Execute:
    """After the pointer come the block stride and the repeat stride, which is the offset."""
    block = step.hardware.block_bytes
    run = _post_updating(step, position, lambda base, count: base.plus_bytes(count * block), access)
    return lambda *operands: run(*operands[:-3], operands[-2], operands[-3], operands[-1])


@OPS.of("vsldb")
def _load_blocks(step: Step) -> Execute:
    """A block is read whole if any of its lanes is active, though a buffer may end within it."""
    element, lanes, blocks = step.instruction.element, step.instruction.lanes, step.hardware.blocks
    offsets = vmi_memory.block_offsets(step, element, lanes)
    aligned, access = step.alignment(), step.access()

    def load(start: Pointer, block_stride: Scalar, mask: Array) -> list[Array]:
        places = offsets(block_stride)
        inside = places < start.bytes_left // element.bytes
        in_active_block = mask.reshape(len(mask), blocks, -1).any(axis=2)
        active = mask[:, :: element.bytes] | (in_active_block.repeat(lanes // blocks, 1) & inside)
        return [access.gather(aligned(start).to(element), places, active, "load")]

    return _by_blocks(step, 0, load)


@OPS.of("vsstb")
def _store_blocks(step: Step) -> Execute:
    element, aligned, access = step.input_element(), step.alignment(), step.access()
    offsets = vmi_memory.block_offsets(step, element, step.input_lanes())

    def store(value: Array, start: Pointer, block_stride: Scalar, mask: Array) -> None:
        start = aligned(start).to(element)
        access.scatter(start, offsets(block_stride), value, active_lanes(mask, value))

    return _by_blocks(step, 1, store)


@OPS.of("vgather2", "vgather2_bc")
def _gather(step: Step) -> Execute:
    """Elements that are narrower than their indices fill the low part of each index's lane."""
    access, lane = step.access(), storage(step.instruction.element.bits)

    def run(source: Pointer, indices: Array, mask: Array) -> Array:
        active = active_lanes(mask, indices)
        loaded = access.gather(source, source.checked_indices(indices, active), active)
        return loaded.astype(indices.dtype, copy=False).view(lane)

    return run


@OPS.of("vgatherb")
def _gather_blocks(step: Step) -> Execute:
    size, count = step.hardware.block_bytes, step.hardware.blocks
    access, lane = step.access(), storage(step.instruction.element.bits)

    def run(source: Pointer, offsets: Array, mask: Array) -> Array:
        active = active_lanes(mask, offsets)[:, :count]
        starts = offsets[:, :count].astype(np.int64) * active
        check_alignment(starts, size)
        return access.read(source.aligned(size), size, starts, active).view(lane)

    return run


@OPS.of("vscatter")
def _scatter(step: Step) -> Execute:
    """Bytes have only half as many indices as lanes, and the even lanes are stored."""
    ratio, scatter = step.input_lanes() // step.input_lanes(2), vmi_memory.scatter(step)
    return lambda value, base, indices, mask: scatter(
        value[:, ::ratio], base, indices, active_lanes(mask, indices)
    )


def _byte_address(step: Step, position: int, size: int) -> Callable[[Pointer, Scalar], Pointer]:
    """The offset of an immediate form counts whole accesses, of at most a block; others, bytes."""
    unit = min(size, step.hardware.block_bytes) if step.mnemonic.endswith("i") else 1
    as_signed = step.as_signed(step.op.operands[position])
    return lambda base, offset: base.plus_bytes(as_signed(offset) * unit)


@OPS.of("plds", "pldi")
def _load_mask(step: Step) -> Execute:
    """`US` doubles each bit that it loads, and `DS` keeps every second one."""
    bits, access = step.hardware.register_bytes, step.access()
    size = bits // step.choice("dist", {"NORM": 8, "US": 16, "DS": 4})
    kept = np.arange(bits) * size * 8 // bits

    def load(start: Pointer) -> list[Array]:
        data = access.read(start.aligned(min(size, step.hardware.block_bytes)), size)
        return [np.unpackbits(data, axis=1, bitorder="little").take(kept, axis=1).view(bool)]

    return _post_updating(step, 0, _byte_address(step, 1, size), load)


@OPS.of("psts", "psti")
def _store_mask(step: Step) -> Execute:
    """`PK` keeps every second bit."""
    stride, access = step.choice("dist", {"NORM": 1, "PK": 2}), step.access()
    size = step.hardware.register_bytes // 8 // stride

    def store(mask: Array, start: Pointer) -> None:
        access.write(start.aligned(size), np.packbits(mask[:, ::stride], axis=1, bitorder="little"))

    return _post_updating(step, 1, _byte_address(step, 2, size), store)


# The ops for unaligned streams pass on the bytes of a partial block. Here each access is complete
# at once, so that state is empty.


@OPS.of("vldas", "init_align", "vstar")
def _pass_state(step: Step) -> Execute:
    return lambda *operands: None


@OPS.of("vldus")
def _load_unaligned(step: Step) -> Execute:
    element, lanes, access = step.instruction.element, step.instruction.lanes, step.access()
    address = step.address(-1)

    def load(source: Pointer, state: None, *offset: Scalar) -> list[Any]:
        loaded = access.load(source.to(element), lanes)
        return [loaded, state, *(address(source, count) for count in offset)]

    return load


@OPS.of("vstus")
def _store_unaligned(step: Step) -> Execute:
    access, as_signed = step.access(), step.as_signed(step.op.operands[1])

    def store(state: None, count: int, value: Array, base: Pointer) -> list[Any] | None:
        bits = value.view(storage(base.element.bits))[:, : max(as_signed(count), 0)]
        access.store(base, bits)
        return [state, base.plus(bits.shape[1])] if len(step.op.results) > 1 else state

    return step.uniform(store)


@OPS.of("pstu")
def _store_mask_unaligned(step: Step) -> Execute:
    """It stores one bit for each lane, and a lane is as wide as the pointer's elements."""
    access = step.access()

    def store(state: None, mask: Array, base: Pointer) -> list[Any]:
        data = np.packbits(mask[:, :: base.element.bytes], axis=1, bitorder="little")
        access.write(base, data)
        return [state, base.plus_bytes(data.shape[1])]

    return store


@OPS.of("vstur")
def _store_squeezed(step: Step) -> Execute:
    """It stores the lanes that `vsqz` has kept, at the byte offset in the register AR."""
    squeeze = step.operands[1].producer
    if squeeze is None or squeeze.name != "pto.vsqz":
        raise not_implemented("`pto.vstur` of anything but the result of `pto.vsqz`")
    access, get_offset, set_offset = step.access(), step.getter("AR"), step.setter("AR")
    advances = step.instruction.text("mode") == "POST_UPDATE"

    def store(state: None, value: Array, base: Pointer) -> None:
        kept = active_lanes(bits_of(step.machine.current(squeeze.operands[1])), value)
        start = base.plus_bytes(get_offset()).to(step.input_element(1))
        access.store(start, value, compressed(kept, kept))
        if advances:
            set_offset(get_offset() + as_scalar(kept.sum(axis=1) * value.itemsize))

    return store


@OPS.of("sprclr")
def _clear_offset(step: Step) -> Execute:
    return partial(step.setter("AR"), 0)


@OPS.of("sprsti", "sprsts")
def _store_offset(step: Step) -> Execute:
    access, offset, word = step.access(), step.getter("AR"), integer(32)

    def store(start: Pointer) -> None:
        access.store(start.to(word), as_vector(offset(), word))

    return _post_updating(step, 0, _byte_address(step, 1, word.bytes), store)


@OPS.of("vstas")
def _end_stream(step: Step) -> Execute:
    address = step.address(2)
    return lambda state, base, offset: address(base, offset)
