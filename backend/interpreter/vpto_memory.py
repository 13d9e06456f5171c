"""VPTO loads, stores, gathers and scatters. A plain load reads all that its mode covers."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.integers import signed
from ptoas_check.backend.interpreter import vmi_memory
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import Array, storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.values import Mask, Vector, interleaved
from ptoas_check.backend.statements import token
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.target.instructions import Handlers

HANDLERS = Handlers("pto.")

#: How many times wider a lane is in the register than in memory.
_PACKING = {"NORM": 1, "UNPK": 2, "PK": 2, "UNPK4": 4, "PK4": 4}


def _distribution(name: str, default: Element) -> tuple[str, Element]:
    """The family of a mode such as `UNPK_B16`, and the lanes that it moves."""
    if sized := re.fullmatch(r"(\w+)_B(8|16|32|64)", name):
        return sized[1], integer(int(sized[2]))
    return name, integer(8 if name == "UNPK4" else default.bits)


def _register(step: Step, bits: Array) -> Vector:
    return Vector(bits, integer(bits.itemsize * 8)).viewed_as(step.instruction.element)


def _addressed(step: Step, base: Pointer, offset: int, values: int) -> tuple[Pointer, list[Any]]:
    """Where an access starts, and its further result. A post-update access adds afterwards."""
    moved = base.within("ub").plus(offset)
    return (base, [moved]) if len(step.op.results) > values else (moved, [])


@HANDLERS.of("vlds")
def _load(step: Step, source: Pointer, offset: int) -> list[Any]:
    mode, hardware = step.instruction.text("dist", "NORM"), step.hardware
    family, element = _distribution(mode, step.instruction.element)
    start, updated = _addressed(step, source, offset, 1)
    lanes = hardware.lanes(element.bits)

    def read(count: int) -> Array:
        alignment = min(count * element.bytes, hardware.block_bytes)
        return start.to(element).aligned(alignment).read(count).bits

    if family in ("NORM", "UNPK", "UNPK4"):
        bits = read(lanes // _PACKING[family]).astype(storage(element.bits * _PACKING[family]))
    elif distinct := {"BRC": 1, "E2B": hardware.blocks, "US": lanes // 2}.get(family):
        bits = np.repeat(read(distinct), lanes // distinct)
    elif family == "BRC_BLK":
        bits = np.tile(read(lanes // hardware.blocks), hardware.blocks)
    elif family == "DS":
        bits = read(2 * lanes)[::2]
    else:
        raise not_implemented(f"the load mode `{mode}`")
    return [_register(step, bits), *updated]


@HANDLERS.of("vldsx2")
def _load_pair(step: Step, source: Pointer, offset: int) -> list[Any]:
    family, element = _distribution(token(step.op, "dist"), step.instruction.element)
    hardware = step.hardware
    unit = {"DINTLV": element.bytes, "BDINTLV": hardware.block_bytes}[family]
    start, updated = _addressed(step, source, offset, 2)
    units = start.aligned(hardware.block_bytes).span(2 * hardware.register_bytes).reshape(-1, unit)
    return [*(_register(step, units[first::2].flatten()) for first in (0, 1)), *updated]


@HANDLERS.of("vsts")
def _store(step: Step, value: Vector, destination: Pointer, offset: int, mask: Mask) -> list[Any]:
    mode = step.instruction.text("dist", "NORM")
    family, element = _distribution(mode, value.element)
    start, updated = _addressed(step, destination, offset, 0)
    lanes = value.viewed_as(element)
    if family == "1PT":  # it ignores its mask
        start.to(element).scatter(np.arange(1), lanes.bits[:1])
    elif family in ("NORM", "PK", "PK4"):
        start = start.to(integer(element.bits // _PACKING[family]))
        start.aligned(step.hardware.block_bytes)
        start.scatter(np.arange(lanes.lanes), lanes.bits, lanes.active(mask))
    else:
        raise not_implemented(f"the store mode `{mode}`")
    return updated


@HANDLERS.of("vstsx2")
def _store_pair(
    step: Step, even: Vector, odd: Vector, destination: Pointer, offset: int, ignored: Mask
) -> None:
    _, element = _distribution(token(step.op, "dist"), even.element)
    data = interleaved(even.viewed_as(element).bits, odd.viewed_as(element).bits).view(np.uint8)
    start = destination.within("ub").plus(offset).aligned(step.hardware.block_bytes)
    start.span(len(data))[:] = data


def _strided(
    step: Step, base: Pointer, like: Vector, block_stride: int, repeat_stride: int, values: int
) -> tuple[Pointer, Array, list[Any]]:
    offset = repeat_stride * step.hardware.block_bytes // base.element.bytes
    start, updated = _addressed(step, base, offset, values)
    start = start.to(like.element)
    return start, vmi_memory.block_offsets(step, start, like.lanes, block_stride), updated


@HANDLERS.of("vsldb")
def _load_blocks(
    step: Step, source: Pointer, block_stride: int, repeat_stride: int, mask: Mask
) -> list[Any]:
    """A block is read whole if any of its lanes is active."""
    zeros = Vector.filled(step.instruction.lanes, 0, step.instruction.element)
    start, offsets, updated = _strided(step, source, zeros, block_stride, repeat_stride, 1)
    blocks = mask.reshape(step.hardware.blocks, -1).any(axis=1)
    return [start.gather(offsets, np.repeat(blocks, zeros.lanes // step.hardware.blocks)), *updated]


@HANDLERS.of("vsstb")
def _store_blocks(
    step: Step, value: Vector, destination: Pointer, block_stride: int, repeat: int, mask: Mask
) -> list[Any]:
    start, offsets, updated = _strided(step, destination, value, block_stride, repeat, 0)
    start.scatter(offsets, value.bits, value.active(mask))
    return updated


@HANDLERS.of("vgather2", "vgather2_bc")
def _gather(step: Step, source: Pointer, indices: Vector, mask: Mask) -> Vector:
    return vmi_memory.gather(step, source, indices, indices.active(mask))


@HANDLERS.of("vgatherb")
def _gather_blocks(step: Step, source: Pointer, offsets: Vector, mask: Mask) -> Vector:
    size = step.hardware.block_bytes
    blocks = np.zeros((step.hardware.blocks, size), np.uint8)
    for block in np.flatnonzero(offsets.active(mask)[: len(blocks)]):
        start = source.within("ub").plus_bytes(int(offsets.bits[block]))
        blocks[block] = start.aligned(size).span(size)
    return _register(step, blocks.ravel())


@HANDLERS.of("vscatter")
def _scatter(step: Step, value: Vector, destination: Pointer, indices: Vector, mask: Mask) -> None:
    """Bytes have only half as many indices as lanes, and the even lanes are stored."""
    stored = value.with_bits(value.bits[:: value.lanes // indices.lanes])
    vmi_memory.scatter(step, stored, destination, indices, indices.active(mask))


# The ops for unaligned streams pass on the bytes of a partial block. Here each access is complete
# at once, so that state is empty.


@HANDLERS.of("vldas", "init_align")
def _start_stream(step: Step, *source: Pointer) -> int:
    return 0


@HANDLERS.of("vldus")
def _load_unaligned(step: Step, source: Pointer, state: int, *advance: int) -> list[Any]:
    loaded = source.within("ub").to(step.instruction.element).read(step.instruction.lanes)
    return [loaded, state, *map(source.plus, advance)]


@HANDLERS.of("vstus")
def _store_unaligned(step: Step, state: int, count: int, value: Vector, base: Pointer) -> list[Any]:
    bits = value.viewed_as(base.element).bits[: max(signed(count, 32), 0)]
    base.within("ub").scatter(np.arange(len(bits)), bits)
    return [state, base.plus(len(bits))][: len(step.op.results)]


@HANDLERS.of("vstas")
def _end_stream(step: Step, state: int, base: Pointer, offset: int) -> Pointer:
    return base.plus(signed(offset, 32))
