"""`arith` and `math` on scalars."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter import arithmetic, integers
from ptoas_check.backend.interpreter.arithmetic import Compute, reader, scalar_bits
from ptoas_check.backend.interpreter.codecs import Array, any_of, storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rounding import as_float, rounder, to_integer
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column, first_true, signed
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import REGISTER, UNWRITTEN, Cause, Undefined
from ptoas_check.backend.interpreter.values import merged, taken
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir import arith

OPS = OpTable()

_UNARY: dict[str, Compute] = {
    "arith.negf": operator.neg,
    "arith.extf": operator.pos,
    "arith.truncf": operator.pos,
    "math.absf": np.abs,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.round": to_integer("A"),
    "math.roundeven": np.rint,
    "math.erf": np.vectorize(math.erf, otypes=[float]),
    **{f"math.{name}": getattr(np, name) for name in ("exp", "exp2", "expm1", "sqrt")},
    **{f"math.{name}": getattr(np, name) for name in ("floor", "ceil", "trunc", "log", "log2")},
    **{f"math.{name}": getattr(np, name) for name in ("log1p", "sin", "cos", "tanh")},
}
_BINARY: dict[str, Compute] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": np.fmod,
    "arith.maximumf": arithmetic.maximum,
    "arith.minimumf": arithmetic.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.powf": np.power,
    "math.copysign": np.copysign,
}
_FLOAT_OPS = {**_UNARY, **_BINARY, "math.fma": arithmetic.fused_multiply_add}
#: Each takes the bits of an integer, and their number.
_ON_BITS: dict[str, Execute] = {
    "math.absi": lambda x, bits: arith.wrapped(abs(arith.signed(x, bits)), bits),
    "math.ctpop": lambda x, bits: x.bit_count(),
    "math.ctlz": lambda x, bits: bits - x.bit_length(),
    "math.cttz": lambda x, bits: (x & -x).bit_length() - 1 if x else bits,
}
_CONVERSION_CAST = "builtin.unrealized_conversion_cast"


@OPS.of("arith.constant")
def _constant(step: Step) -> Execute:
    value, element = step.op.attributes.get("value"), step.instruction.element
    if not isinstance(value, int | float):
        raise not_implemented("a constant that is not a number")
    # For a float type, an integer is its bits in hexadecimal.
    is_raw = isinstance(value, int)
    bits = arith.wrapped(int(value), element.bits) if is_raw else scalar_bits(value, element)
    return lambda: bits


@OPS.of("pto.unspecified_value")
def _unspecified(step: Step) -> Execute:
    """A vector holds what fresh UB does, and anything else is zero."""
    type, name = step.instruction.type, step.op.results[0].name
    if type.kind == "ptr":
        return lambda: Pointer(step.machine.addresses.ub, 0, step.instruction.element)
    bits: Any
    shadow: Any
    if type.kind in ("mask", "physical_mask"):
        shadow = np.ones((1, type.lanes or step.hardware.register_bytes), bool)
        bits = ~shadow
    elif type.kind in ("vreg", "physical_vreg"):
        shadow = ~np.zeros((1, step.instruction.lanes), storage(step.instruction.element.bits))
        bits = shadow * bool(step.machine.fresh_byte)
    elif type.kind == "scalar":
        bits, shadow = 0, arith.wrapped(-1, step.instruction.element.bits)
    else:
        raise not_implemented(f"an unspecified `{type}`")
    reason = f"{f'`{name}`' if name else 'this register'} is used before anything is written to it"
    fault = Fault(UNWRITTEN, reason, step.op, "give it a first value")
    value = Undefined(bits, shadow, Cause(fault, home=REGISTER))
    return lambda: value


def _require_scalars(step: Step) -> None:
    if any(type_of(value).kind != "scalar" for value in (*step.operands, *step.op.results)):
        raise not_implemented(f"`{step.op.name}` other than on scalars")


@OPS.of(*set(arith.OPS) - {_CONVERSION_CAST})
def _integer(step: Step) -> Execute:
    _require_scalars(step)
    widths = step.input_element().bits, step.instruction.element.bits
    once, by_row = arith.evaluator(step.op, *widths), integers.by_row(step.op, *widths)
    if len(step.operands) == 1:
        return lambda a: once(a) if type(a) is int else by_row(a)
    if "div" not in step.mnemonic and "rem" not in step.mnemonic:
        return lambda a, b: once(a, b) if type(a) is int is type(b) else by_row(a, b)

    def divide(a: Scalar, b: Scalar) -> Scalar:
        if not (b if isinstance(b, int) else b.all()):
            raise Fault("run-fault", "it divides by zero", row=int(np.argmin(b)))
        return once(a, b) if type(a) is int is type(b) else by_row(a, b)

    return divide


@OPS.of(*_ON_BITS)
def _on_bits(step: Step) -> Execute:
    _require_scalars(step)
    compute, bits = _ON_BITS[step.op.name], step.input_element().bits

    def run(value: Scalar) -> Scalar:
        distinct, which = np.unique(column(value), return_inverse=True)
        return as_scalar(np.array([compute(x, bits) for x in distinct.tolist()], np.uint64)[which])

    return run


@OPS.of(*_FLOAT_OPS)
def _float(step: Step) -> Execute:
    _require_scalars(step)
    compute, read = _FLOAT_OPS[step.op.name], reader(step.input_element())
    step.require(not step.instruction.element.is_packed, "a result that is one number")
    write = rounder(step.instruction.element)
    return lambda *operands: as_scalar(write(compute(*map(read, operands))))


@OPS.of("arith.cmpf")
def _compare_floats(step: Step) -> Execute:
    _require_scalars(step)
    name = step.choice("predicate", {name: name for name in arith.PREDICATES["arith.cmpf"]})
    read, relation = reader(step.input_element()), arithmetic.RELATIONS.get(name[1:])

    def compare(lhs: Scalar, rhs: Scalar) -> Scalar:
        a, b = read(lhs), read(rhs)
        if_ordered = relation(a, b) if relation else name in ("ord", "true")
        if_not = name == "true" or name.startswith("u")
        return as_scalar(np.where(np.isnan(a) | np.isnan(b), if_not, if_ordered))

    return compare


@OPS.of("arith.sitofp", "arith.uitofp")
def _to_float(step: Step) -> Execute:
    _require_scalars(step)
    bits, element = step.input_element().bits, step.instruction.element
    step.require(not element.is_packed, "a result that is one number")
    write = rounder(element)

    def convert(value: Scalar) -> Scalar:
        integer = signed(column(value), bits) if step.mnemonic == "sitofp" else column(value)
        return as_scalar(write(as_float(np.asarray(integer), element)))

    return convert


@OPS.of("arith.fptosi", "arith.fptoui")
def _to_integer(step: Step) -> Execute:
    """A number that the result cannot hold leaves it undefined."""
    _require_scalars(step)
    read = reader(step.input_element())
    element = step.instruction.element.with_sign("si" if step.mnemonic == "fptosi" else "ui")
    (least, greatest), ones = element.limits, np.uint64(arith.wrapped(-1, element.bits))

    def convert(value: Scalar) -> Any:
        number = np.trunc(read(value))
        is_open = ~((number >= float(least)) & (number < float(greatest + 1)))
        whole: Array = np.where(is_open, 0, number).astype(np.int64 if least else np.uint64)
        bits = as_scalar(whole.astype(np.uint64) & ones)
        if not any_of(is_open):
            return bits
        reason = f"{number[first_true(is_open)]} has no defined value as {element.name}"
        return step.left_open(bits, as_scalar(is_open * ones), reason, "clamp the number first")

    return convert


@OPS.of("arith.select")
def _select(step: Step) -> Execute:
    if type_of(step.operands[0]).kind != "scalar":
        raise not_implemented("`arith.select` other than on a scalar condition")

    def select(condition: Scalar, if_true: Any, if_false: Any) -> Any:
        if isinstance(condition, int):
            return if_true if condition else if_false
        if step.instruction.type.kind == "scalar":
            return as_scalar(np.where(column(condition), column(if_true), column(if_false)))
        sides = (np.flatnonzero(condition), if_true), (np.flatnonzero(condition == 0), if_false)
        parts = [(picks, taken(value, picks)) for picks, value in sides if len(picks)]
        return merged(parts, len(condition))

    return select


@OPS.of("arith.bitcast", _CONVERSION_CAST)
def _same_bits(step: Step) -> Execute:
    """This is also how a signless scalar becomes signed or unsigned."""
    ends = [*step.op.operands, *step.op.results]
    are_scalars = len(ends) == 2 and all(type_of(value).kind == "scalar" for value in ends)
    if not are_scalars or len({step.element(value).bits for value in ends}) != 1:
        raise not_implemented(f"`{step.op.name}` other than between scalars of one width")
    return lambda value: value
