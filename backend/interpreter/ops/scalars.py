"""`arith` and `math` on scalars."""

import math
import operator
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.arithmetic import Compute
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rounding import as_float, to_integer
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column, first_true, signed
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import REGISTER, UNWRITTEN, Cause, Undefined
from ptoas_check.backend.interpreter.values import merged, taken
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir import Operation, arith

OPS = OpTable()

_ON_FLOATS: dict[str, Compute] = {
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
    "math.fma": arithmetic.fused_multiply_add,
}
#: In place of the functions of `arith.operation` that take no arrays, by how their names start.
_ON_ARRAYS = {"min": np.minimum, "max": np.maximum, "shl": np.left_shift, "shr": np.right_shift}
#: Each takes the bits of an integer, and their number.
_ON_BITS: dict[str, Execute] = {
    "math.absi": lambda x, bits: arith.wrapped(abs(arith.signed(x, bits)), bits),
    "math.ctpop": lambda x, bits: x.bit_count(),
    "math.ctlz": lambda x, bits: bits - x.bit_length(),
    "math.cttz": lambda x, bits: (x & -x).bit_length() - 1 if x else bits,
}
_FLOAT_PREDICATES = {name: name for name in arith.PREDICATES["arith.cmpf"]}
_CONVERSION_CAST = "builtin.unrealized_conversion_cast"


@OPS.of("arith.constant")
def _constant(step: Step) -> Execute:
    if not isinstance(value := step.attributes.get("value"), int | float):
        raise not_implemented("a constant that is not a number")
    bits = arithmetic.constant_bits(value, step.element)
    return lambda: bits


@OPS.of("pto.unspecified_value")
def _unspecified(step: Step) -> Execute:
    """A vector holds what fresh UB does, and anything else is zero."""
    type, name = step.type, step.op.results[0].name
    if type.kind == "ptr":
        return lambda: Pointer(step.machine.addresses.ub, 0, step.element)
    bits: Any
    shadow: Any
    if type.kind in ("mask", "physical_mask"):
        shadow = np.ones((1, type.lanes or step.hardware.register_bytes), bool)
        bits = ~shadow
    elif type.kind in ("vreg", "physical_vreg"):
        shadow = ~np.zeros((1, step.lanes), step.lane)
        bits = shadow * bool(step.machine.fresh_byte)
    elif type.kind == "scalar":
        bits, shadow = 0, arith.wrapped(-1, step.element.bits)
    else:
        raise not_implemented(f"an unspecified `{type}`")
    reason = f"{f'`{name}`' if name else 'this register'} is used before anything is written to it"
    fault = Fault(UNWRITTEN, reason, step.op, "give it a first value")
    value = Undefined(bits, shadow, Cause(fault, home=REGISTER))
    return lambda: value


def _on_scalars(step: Step, execute: Execute) -> Execute:
    if any(type_of(value).kind != "scalar" for value in (*step.operands, *step.op.results)):
        raise not_implemented(f"`{step.op.name}` other than on scalars")
    step.require(not step.element.is_packed, "a result that is one number")
    return execute


def by_row(op: Operation, bits: int, result_bits: int) -> Execute:
    """Like `arith.evaluator`, for scalars that differ by row."""
    (on_integers, is_signed), kept = arith.operation(op), np.uint64(arith.wrapped(-1, result_bits))
    compute: Execute = _ON_ARRAYS.get(op.name.removeprefix("arith.")[:3]) or on_integers

    def run(*operands: Scalar) -> Scalar:
        numbers = (signed(column(x), bits) if is_signed else column(x) for x in operands)
        return as_scalar(np.asarray(compute(*numbers)).astype(np.uint64, copy=False) & kept)

    return run


@OPS.of(*set(arith.OPS) - {_CONVERSION_CAST})
def _integer(step: Step) -> Execute:
    widths = step.input_element().bits, step.element.bits
    once, each_row = arith.evaluator(step.op, *widths), by_row(step.op, *widths)
    divides = "div" in step.mnemonic or "rem" in step.mnemonic

    def binary(a: Scalar, b: Scalar) -> Any:
        if divides and not (b if isinstance(b, int) else b.all()):
            raise Fault("run-fault", "it divides by zero", row=int(np.argmin(b)))
        return once(a, b) if type(a) is int is type(b) else each_row(a, b)

    if len(step.operands) == 1:
        return _on_scalars(step, lambda a: once(a) if type(a) is int else each_row(a))
    return _on_scalars(step, binary)


@OPS.runs(*_ON_BITS, using=_on_scalars)
def _on_bits(step: Step, value: Scalar) -> Scalar:
    distinct, which = np.unique(column(value), return_inverse=True)
    results = [_ON_BITS[step.name](x, step.element.bits) for x in distinct.tolist()]
    return as_scalar(np.array(results, np.uint64)[which])


@OPS.runs(*_ON_FLOATS, using=_on_scalars)
def _float(step: Step, *operands: Scalar) -> Scalar:
    return as_scalar(step.encode(_ON_FLOATS[step.name](*map(step.decode, operands))))


@OPS.runs("arith.cmpf", using=_on_scalars)
def _compare_floats(step: Step, lhs: Scalar, rhs: Scalar) -> Scalar:
    a, b, name = step.decode(lhs), step.decode(rhs), step.choice("predicate", _FLOAT_PREDICATES)
    relation = arithmetic.RELATIONS.get(name[1:])
    if_ordered = relation(a, b) if relation else name in ("ord", "true")
    if_not = name == "true" or name.startswith("u")
    return as_scalar(np.where(np.isnan(a) | np.isnan(b), if_not, if_ordered))


@OPS.runs("arith.sitofp", "arith.uitofp", using=_on_scalars)
def _to_float(step: Step, value: Scalar) -> Scalar:
    integer = step.signed(0, column(value)) if step.mnemonic == "sitofp" else column(value)
    return as_scalar(step.encode(as_float(np.asarray(integer), step.element)))


@OPS.runs("arith.fptosi", "arith.fptoui", using=_on_scalars)
def _to_integer(step: Step, value: Scalar) -> Any:
    """A number that the result cannot hold leaves it undefined."""
    element = step.element.with_sign(step.mnemonic.removeprefix("fpto"))
    (least, greatest), ones = element.limits, np.uint64(arith.wrapped(-1, element.bits))
    number = np.trunc(step.decode(value))
    is_open = ~((number >= float(least)) & (number < float(greatest + 1)))
    whole: Array = np.where(is_open, 0, number).astype(np.int64 if least else np.uint64)
    bits = as_scalar(whole.astype(np.uint64) & ones)
    if not any_of(is_open):
        return bits
    reason = f"{number[first_true(is_open)]} has no defined value as {element.name}"
    return step.left_open(bits, as_scalar(is_open * ones), reason, "clamp the number first")


@OPS.runs("arith.select")
def _select(step: Step, condition: Scalar, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, int):
        return if_true if condition else if_false
    if condition.ndim > 1:
        raise not_implemented("`arith.select` other than on a scalar condition")
    if step.type.kind == "scalar":
        return as_scalar(np.where(column(condition), column(if_true), column(if_false)))
    sides = (np.flatnonzero(condition), if_true), (np.flatnonzero(condition == 0), if_false)
    parts = [(picks, taken(value, picks)) for picks, value in sides if len(picks)]
    return merged(parts, len(condition))


@OPS.of("arith.bitcast", _CONVERSION_CAST)
def _same_bits(step: Step) -> Execute:
    """Keeps the bits of a scalar, as when a signless one becomes signed or unsigned."""
    ends = [*step.op.operands, *step.op.results]
    are_scalars = len(ends) == 2 and all(type_of(value).kind == "scalar" for value in ends)
    if not are_scalars or len({step.element_of(value).bits for value in ends}) != 1:
        raise not_implemented(f"`{step.op.name}` other than between scalars of one width")
    return lambda value: value
