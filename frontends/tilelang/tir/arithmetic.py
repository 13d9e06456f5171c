"""TIR's operators on scalars, as `arith` and `math` ops. Integers are signless in the IR."""

import re
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.frontends.common.scalars import floor_mod
from ptoas_check.frontends.tilelang.dtypes import split_dtype
from ptoas_check.validator.ir import I1, Type, Value, scalar
from ptoas_check.validator.ir.builder import Builder

SIGNED, UNSIGNED, FLOAT = range(3)
_F32 = scalar("f32")
#: The type of each FP8 dtype, and the largest finite number, at which a cast saturates.
_FP8 = {
    "float8_e4m3": ("f8E4M3FN", 448.0),
    "float8_e4m3fn": ("f8E4M3FN", 448.0),
    "float8_e5m2": ("f8E5M2", 57344.0),
}

#: The op for signed integers, unsigned integers and floats.
BINARY: dict[str, tuple[str | None, str | None, str | None]] = {
    "Add": ("addi", "addi", "addf"),
    "Sub": ("subi", "subi", "subf"),
    "Mul": ("muli", "muli", "mulf"),
    "Div": ("divsi", "divui", "divf"),
    "Mod": ("remsi", "remui", "remf"),
    "FloorDiv": ("floordivsi", "divui", None),
    "FloorMod": ("remsi", "remui", None),
    "Min": ("minsi", "minui", "minimumf"),
    "Max": ("maxsi", "maxui", "maximumf"),
    "And": (None, "andi", None),
    "Or": (None, "ori", None),
    "tirx.bitwise_and": ("andi", "andi", None),
    "tirx.bitwise_or": ("ori", "ori", None),
    "tirx.bitwise_xor": ("xori", "xori", None),
    "tirx.shift_left": ("shli", "shli", None),
    "tirx.shift_right": ("shrsi", "shrui", None),
}
COMPARISONS = {
    "EQ": ("eq", "eq", "oeq"),
    "NE": ("ne", "ne", "une"),
    "LT": ("slt", "ult", "olt"),
    "LE": ("sle", "ule", "ole"),
    "GT": ("sgt", "ugt", "ogt"),
    "GE": ("sge", "uge", "oge"),
}
_SAME_NAME = "ceil copysign cos erf exp exp2 floor log log1p log2 rsqrt sin sqrt tanh trunc"
FLOAT_FUNCTIONS = {
    **{f"tirx.{name}": f"math.{name}" for name in _SAME_NAME.split()},
    "tirx.fabs": "math.absf",
    "tirx.fmod": "arith.remf",
    "tirx.nearbyint": "math.roundeven",
    "tirx.pow": "math.powf",
}


class NumberType(NamedTuple):
    """A dtype that `arith` can compute with."""

    type: Type
    kind: int
    bits: int


@lru_cache(maxsize=256)
def number_of(dtype: str) -> NumberType | None:
    """The number type of one lane of `dtype`, if `arith` has one."""
    name = split_dtype(dtype)[0]
    if name == "bool":
        return NumberType(I1, UNSIGNED, 1)
    if match := re.fullmatch(r"(u?)int(8|16|32|64)", name):
        return NumberType(scalar(f"i{match[2]}"), UNSIGNED if match[1] else SIGNED, int(match[2]))
    if match := re.fullmatch(r"(b?f)loat(16|32|64)", name):
        return NumberType(scalar(match[1] + match[2]), FLOAT, int(match[2]))
    return NumberType(scalar(_FP8[name][0]), FLOAT, 8) if name in _FP8 else None


def binary(builder: Builder, operator: str, kind: int, lhs: Value, rhs: Value) -> Value:
    if operator in COMPARISONS:
        name = "cmpf" if kind == FLOAT else "cmpi"
        return builder.compare(COMPARISONS[operator][kind], lhs, rhs, name)
    if (op := BINARY[operator][kind]) is None:
        return builder.unknown(lhs.type, [lhs, rhs])
    if operator == "FloorMod" and kind == SIGNED:
        return floor_mod(builder, lhs, rhs)
    return builder.arith(op, lhs, rhs)


def convert(builder: Builder, value: Value, source: NumberType, target: NumberType) -> Value:
    if target.type == I1 and source.type != I1:
        zero = builder.constant(0.0 if source.kind == FLOAT else 0, source.type)
        return binary(builder, "NE", source.kind, value, zero)
    if FLOAT not in (source.kind, target.kind):
        return builder.cast(value, target.type, source.kind == SIGNED)
    if target.kind == FLOAT and target.bits == 8 and source.type != target.type:
        limit = dict(_FP8.values())[target.type.element or ""]
        value = convert(builder, value, source, NumberType(_F32, FLOAT, 32))
        value = builder.arith("minimumf", value, builder.constant(limit, _F32))
        name, value = "truncf", builder.arith("maximumf", value, builder.constant(-limit, _F32))
    elif source.kind != FLOAT:
        name = "sitofp" if source.kind == SIGNED else "uitofp"
    elif target.kind != FLOAT:
        name = "fptosi" if target.kind == SIGNED else "fptoui"
    elif source.type == target.type:
        return value
    elif source.bits == target.bits:
        name, value = "truncf", builder.value("arith.extf", [value], _F32)
    else:
        name = "extf" if source.bits < target.bits else "truncf"
    return builder.value(f"arith.{name}", [value], target.type)


def bitcast(builder: Builder, value: Value, type: Type) -> Value:
    return value if value.type == type else builder.value("arith.bitcast", [value], type)


def repacked(
    builder: Builder, parts: list[Value], source: NumberType, target: NumberType, skipped: int
) -> Value:
    """Joins `parts`, lowest first, drops the `skipped` low bits, and reads the rest as `target`."""
    if source.bits == target.bits:
        return bitcast(builder, parts[0], target.type)
    narrow, wide = scalar(f"i{source.bits}"), scalar(f"i{max(source.bits, target.bits)}")
    bits, *higher = (builder.cast(bitcast(builder, part, narrow), wide, False) for part in parts)
    for position, part in enumerate(higher, 1):
        shifted = builder.arith("shli", part, builder.constant(position * source.bits, wide))
        bits = builder.arith("ori", bits, shifted)
    bits = builder.arith("shrui", bits, builder.constant(skipped, wide))
    return bitcast(builder, builder.cast(bits, scalar(f"i{target.bits}")), target.type)
