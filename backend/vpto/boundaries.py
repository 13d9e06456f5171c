"""The fixed form in which VMI values cross into and out of regions and calls."""

from collections.abc import Sequence

from ptoas_check.backend.vpto import broadcasts, masks
from ptoas_check.backend.vpto.emitter import Emitter, mask_type
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import Type, Value


def _mask_bits(type: Type) -> int:
    digits = (type.granularity or "").removeprefix("b")
    return int(digits) if digits.isdigit() else masks.USUAL_BITS


def physical_types(emit: Emitter, type: Type) -> list[Type]:
    lanes = type.lanes or 0
    if type.kind == "mask":
        return [mask_type(_mask_bits(type))] * emit.hardware.registers(lanes, _mask_bits(type))
    if type.kind != "vreg":
        return [type]
    element = emit.hardware.element(type.element)
    return [emit.register_type(element)] * emit.hardware.registers(lanes, element.bits)


def to_registers(emit: Emitter, value: Vector | Mask, type: Type) -> Sequence[Value]:
    if isinstance(value, Mask):
        return value.parts(_mask_bits(type))
    return value.registers(emit, emit.hardware.element(type.element))


def from_registers(emit: Emitter, registers: Sequence[Value], type: Type) -> Vector | Mask:
    if type.kind == "mask":
        return masks.computed(emit, type.lanes or 0, registers, _mask_bits(type))
    return Vector(type.lanes or 0, emit.hardware.element(type.element), registers)


def zero(emit: Emitter, type: Type) -> Vector | Mask:
    if type.kind == "mask":
        return masks.prefix(emit, type.lanes or 0, emit.builder.constant(0))
    return broadcasts.splat(emit, type, 0)


def choose(
    emit: Emitter, condition: Value, if_true: Vector | Mask, if_false: Vector | Mask, type: Type
) -> Vector | Mask:
    """`arith.select`, as an `scf.if`: there is no instruction that selects by a scalar."""
    choices = [to_registers(emit, value, type) for value in (if_true, if_false)]
    op = emit.builder.if_else(condition, physical_types(emit, type))
    for block, registers in zip(op.blocks, choices, strict=True):
        with emit.builder.inside(block):
            emit.builder.create("scf.yield", registers)
    return from_registers(emit, op.results, type)
