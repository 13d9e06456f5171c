"""The fixed form in which VMI values cross into and out of regions and calls."""

from __future__ import annotations

from collections.abc import Sequence

from ptoas_check.backend.builder import Ssa, listed
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.backend.vpto import masks
from ptoas_check.backend.vpto.emitter import Emitter, mask_type
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir.types import Type


def _mask_bits(type: Type) -> int:
    digits = (type.granularity or "").removeprefix("b")
    return int(digits) if digits.isdigit() else masks.USUAL_BITS


def physical_types(emit: Emitter, type: Type) -> list[Type]:
    lanes = type.lanes or 0
    if type.kind == "mask":
        return [mask_type(_mask_bits(type))] * emit.hardware.registers(lanes, _mask_bits(type))
    element = element_named(type.element)
    return [emit.register_type(element)] * emit.hardware.registers(lanes, element.bits)


def to_registers(emit: Emitter, value: Vector | Mask, type: Type) -> Sequence[Ssa]:
    if isinstance(value, Mask):
        return value.parts(_mask_bits(type))
    return value.registers(emit, element_named(type.element))


def from_registers(emit: Emitter, registers: Sequence[Ssa], type: Type) -> Vector | Mask:
    if type.kind == "mask":
        return masks.computed(emit, type.lanes or 0, registers, _mask_bits(type))
    return Vector(type.lanes or 0, element_named(type.element), registers)


def choose(
    emit: Emitter, condition: Ssa, if_true: Vector | Mask, if_false: Vector | Mask, type: Type
) -> Vector | Mask:
    """`arith.select`, as an `scf.if`: there is no instruction that selects by a scalar."""
    types = physical_types(emit, type)
    branch = f"{{ scf.yield {', '.join('%' * len(types))} : {listed(types)} }}"
    operands = [condition, *to_registers(emit, if_true, type), *to_registers(emit, if_false, type)]
    text = f"scf.if % -> ({listed(types)}) {branch} else {branch}"
    return from_registers(emit, emit.builder.emit(text, operands, types), type)
