"""Builds scalars of the types that ops need."""

import math

from ptoas_check.validator.ir import I64, INDEX, Type, Value, scalar
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.builder import Builder


def is_integer(element: str) -> bool:
    return integer_bits(scalar(element)) is not None


def is_register(value: object) -> bool:
    """Whether a value is surely a register or a mask of VMI."""
    return isinstance(value, Value) and value.kind in ("vreg", "mask")


def number(builder: Builder, value: int | float, type: Type) -> Value:
    """A constant. `arith` constants are signless, so a signed or unsigned type needs a cast."""
    if type.element is None or (bits := integer_bits(type)) is None:
        return builder.constant(float(value) if type.element else value + 0, type)
    whole = int(value) if math.isfinite(value) else 0
    signless = type if type == INDEX else scalar(f"i{bits}")
    return builder.cast(builder.constant(whole, signless), type)


def floor_mod(builder: Builder, lhs: Value, rhs: Value) -> Value:
    """The remainder that has the sign of the divisor, which `arith` has no op for."""
    return builder.arith("remsi", builder.arith("addi", builder.arith("remsi", lhs, rhs), rhs), rhs)


def convert(builder: Builder, value: Value, type: Type) -> Value:
    """The same number as another type of scalar."""
    have, want = value.type and value.type.element, type.element
    if value.type == type:
        return value
    op = value.producer
    constant = op.attributes["value"] if op and op.name == "arith.constant" else None
    if isinstance(constant, int | float):
        return number(builder, constant, type)
    is_signed = not (have == "i1" or str(have).startswith("u"))
    if not have or not want or (is_integer(have) and is_integer(want)):
        return builder.cast(value, type, is_signed)
    if is_integer(have):
        return builder.value("arith.sitofp", [builder.cast(value, I64, is_signed)], type)
    if is_integer(want):
        return builder.cast(builder.value("arith.fptosi", [value], I64), type)
    if have != "f32":  # two other floats meet in f32
        resizing = "arith.truncf" if have == "f64" else "arith.extf"
        value = builder.value(resizing, [value], scalar("f32"))
    resizing = "arith.extf" if want == "f64" else "arith.truncf"
    return value if want == "f32" else builder.value(resizing, [value], type)
