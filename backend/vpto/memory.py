"""`vload` and `vstore`. No instruction reaches a block that the op itself does not touch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.vpto import broadcasts, indexed, masks, shuffles
from ptoas_check.backend.vpto.addressing import RowAccess
from ptoas_check.backend.vpto.emitter import ALIGN, LOWERINGS, Emitter
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import I16, I32, Value

#: The modes that change the lane width on the way, by its bits in memory and in the register.
_UNPACKING = {(8, 16): "UNPK_B8", (16, 32): "UNPK_B16", (8, 32): "UNPK4"}
_PACKING = {(8, 16): "PK_B16", (16, 32): "PK_B32", (8, 32): "PK4_B32"}


def _moved_as(emit: Emitter, element: Element) -> Element:
    """PTOAS has no default load or store for some packed floats, so they move as integers."""
    is_unsized = element.name in emit.hardware.rules.sets.get("unsized", ())
    return integer(element.bits) if is_unsized else element


def _vlds(access: RowAccess, lane: int, mode: str = "") -> Value:
    emit, operands = access.emit, [access.pointer, access.offset_of(lane)]
    types = [emit.register_type(access.element)]
    return emit.builder.load("pto.vlds", operands, types, {"dist": mode} if mode else {})[0]


def _vsts(access: RowAccess, lane: int, register: Value, mask: Value, mode: str = "") -> None:
    emit = access.emit
    operands = [emit.cast(register, access.element), access.pointer, access.offset_of(lane), mask]
    emit.builder.create("pto.vsts", operands, (), {"dist": mode} if mode else {})


def _load_unaligned(access: RowAccess, lane: int) -> Value:
    builder, pointer = access.emit.builder, access.pointer_to(lane)
    (state,) = builder.load("pto.vldas", [pointer], [ALIGN])
    types = [access.emit.register_type(access.element), ALIGN]
    return builder.load("pto.vldus", [pointer, state], types)[0]


def _store_unaligned(access: RowAccess, registers: Sequence[Value]) -> None:
    """Each `vstus` holds back the bytes of its last block, and `vstas` writes what is left."""
    builder, lanes = access.emit.builder, access.lanes // len(registers)
    run = len(registers) if access.is_contiguous else access.size // lanes
    for first in range(0, len(registers), run):
        pointer = access.pointer_to(first * lanes)
        (state,) = builder.create("pto.init_align", (), [ALIGN]).results
        for register in registers[first : first + run]:
            operands = [state, builder.constant(lanes, I32), register, pointer]
            state, pointer = builder.create("pto.vstus", operands, [ALIGN, pointer.type]).results
        builder.create("pto.vstas", [state, pointer, builder.constant(0, I32)])


def _strides(access: RowAccess) -> list[Value]:
    """The block stride, and the repeat stride, which is always zero."""
    constant = access.emit.builder.constant
    return [access.block_stride or constant(1, I16), constant(0, I16)]


def _load_blocks(access: RowAccess, lane: int, mask: Value) -> Value:
    emit, operands = access.emit, [access.pointer_to(lane), *_strides(access), mask]
    type = emit.register_type(access.element)
    return emit.builder.load("pto.vsldb", operands, [type])[0]


def _loaded(access: RowAccess, mask: Mask) -> Vector:
    """Inactive lanes are undefined."""
    emit, element, lanes, bits = access.emit, access.element, access.lanes, access.element.bits
    moves_registers, leading = access.moves_registers(bits), list[Value]()
    if access.size == 1 and mask.full and lanes <= emit.hardware.blocks:
        leading = [_vlds(access, lane, f"BRC_B{bits}") for lane in range(lanes)]
    if lanes == len(leading) == 1:
        return Vector(1, element, leading, dict.fromkeys(range(2 * bits, 33, 2 * bits), leading))
    if not access.is_aligned and mask.full and access.has_whole_registers(bits):
        return Vector(lanes, element, [_load_unaligned(access, at) for at in access.starts(bits)])
    if not moves_registers and not access.block_stride:
        gathered = indexed.gathered(emit, lanes, element, access.requests(mask))
        return replace(gathered, leading=leading)
    parts = [
        _vlds(access, start)
        if moves_registers and mask.full and start + emit.hardware.lanes(bits) <= lanes
        else _load_blocks(access, start, active)
        for start, active in zip(access.starts(bits), mask.parts(bits), strict=True)
    ]
    spread = {
        wide: [_vlds(access, start, mode) for start in access.starts(wide)]
        for (narrow, wide), mode in _UNPACKING.items()
        if narrow == bits and mask.full
        if access.moves_registers(wide) and lanes % emit.hardware.lanes(wide) == 0
    }
    return Vector(lanes, element, parts, spread, leading=leading)


@LOWERINGS.of("vload")
def _load(
    emit: Emitter,
    *start: Value,
    mask: Mask | None = None,
    passthru: Vector | None = None,
    **strides: Value,
) -> Vector | list[Vector]:
    instruction, count = emit.instruction, len(emit.instruction.op.results)
    broadcasts_groups = instruction.text("dist_mode") == "brc"
    lanes = instruction.groups if broadcasts_groups else count * instruction.lanes
    access = RowAccess(emit, _moved_as(emit, instruction.element), lanes, start, **strides)
    loaded = _loaded(access, mask or masks.full(emit, lanes)).viewed_as(instruction.element)
    if broadcasts_groups:
        return broadcasts.repeated(emit, loaded, instruction.lanes)
    if mask and passthru:
        return masks.select(emit, loaded, passthru, mask)
    return shuffles.split(emit, masks.zeroed_outside(emit, loaded, mask), count)


@LOWERINGS.of("vstore")
def _store(emit: Emitter, *operands: Any, mask: Mask | None = None, **strides: Value) -> None:
    destination, offset, *values = operands
    value, memory = shuffles.merged(emit, values), emit.element_of(destination)
    if memory.bits < value.bits:  # a grouped store may keep only the low bits of each lane
        value = shuffles.packed(emit, value.lanes, memory, value.parts, value.bits)
    value = value.viewed_as(_moved_as(emit, value.element))
    bits, lanes = value.bits, value.lanes
    if mask and len(values) == 2:
        mask = masks.doubled(emit, mask, bits)
    mask = mask or masks.full(emit, lanes)
    access = RowAccess(emit, value.element, lanes, (destination, offset), **strides)
    wide, leading = value.packed_from, value.parts if lanes == 1 else value.leading

    def by_register(registers: Sequence[Value], width: int) -> Iterator[tuple[int, Value, Value]]:
        return zip(access.starts(width), registers, mask.parts(width), strict=True)

    if "block_stride" in strides or (access.block_stride and not access.is_contiguous):
        for start, register, active in by_register(value.registers(emit, value.element), bits):
            pointer = access.pointer_to(start)
            emit.builder.create("pto.vsstb", [register, pointer, *_strides(access), active])
    elif leading and access.size == 1 and mask.full:
        for lane, register in enumerate(leading):
            _vsts(access, lane, register, emit.first_lanes(1, bits), f"1PT_B{bits}")
    elif wide and access.moves_registers(wide):
        for start, register, active in by_register(value.spread[wide], wide):
            _vsts(access, start, register, active, _PACKING[bits, wide])
    elif access.moves_registers(bits):
        for start, register, active in by_register(value.parts, bits):
            _vsts(access, start, register, active)
    elif mask.full and access.has_whole_registers(bits):
        _store_unaligned(access, value.registers(emit, value.element))
    else:
        indexed.scatter(emit, value, access.requests(mask))
