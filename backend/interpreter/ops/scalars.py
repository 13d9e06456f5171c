"""`arith` and `math` on scalars, and pointers."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.arithmetic import Compute, reader, scalar_bits
from ptoas_check.backend.interpreter.codecs import storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.races import SCALAR, VECTOR
from ptoas_check.backend.interpreter.rounding import rounder, to_integer
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir import arith
from ptoas_check.validator.ir.core import Operation

OPS = OpTable()

_UNARY: dict[str, Compute] = {
    "arith.negf": operator.neg,
    "arith.extf": operator.pos,
    "arith.truncf": operator.pos,
    "math.absf": np.abs,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.round": to_integer("A"),
    "math.roundeven": np.rint,
    "math.erf": np.vectorize(math.erf),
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


@OPS.of("pto.unspecified_value", signature="-> any")
def _unspecified(step: Step) -> Execute:
    """A vector holds what fresh UB does, and anything else is zero."""
    type = step.instruction.type
    value: Any = 0
    if type.kind in ("mask", "physical_mask"):
        value = np.zeros(type.lanes or step.hardware.register_bytes, bool)
    elif type.kind in ("vreg", "physical_vreg"):
        element = step.instruction.element
        size = step.instruction.lanes * element.bytes
        value = np.full(size, step.core.fresh_byte, np.uint8).view(storage(element.bits))
    elif type.kind == "ptr":
        value = Pointer(step.core.ub, 0, step.instruction.element)
    elif type.kind != "scalar":
        raise not_implemented(f"an unspecified `{type}`")
    return lambda: value


@OPS.of(*arith.BINARY, "arith.cmpi", signature="int, int -> int")
@OPS.of(*set(arith.CASTS) - {_CONVERSION_CAST}, signature="int -> int")
def _integer(step: Step) -> Execute:
    compute = arith.evaluator(step.op, step.input_element().bits, step.instruction.element.bits)
    if "div" not in step.mnemonic and "rem" not in step.mnemonic:
        return compute

    def divide(dividend: int, divisor: int) -> int:
        if not divisor:
            raise Fault("run-fault", "it divides by zero")
        return compute(dividend, divisor)

    return divide


@OPS.of(*_ON_BITS, signature="int -> int")
def _on_bits(step: Step) -> Execute:
    compute, bits = _ON_BITS[step.op.name], step.input_element().bits
    return lambda value: compute(value, bits)


@OPS.of(*_UNARY, signature="float -> float")
@OPS.of(*_BINARY, signature="float, float -> float")
@OPS.of("math.fma", signature="float, float, float -> float")
def _float(step: Step) -> Execute:
    compute, read = _FLOAT_OPS[step.op.name], reader(step.input_element())
    step.require(not step.instruction.element.is_packed, "a result that is one number")
    write = rounder(step.instruction.element)
    return lambda *operands: write(compute(*map(read, operands))).item()


@OPS.of("arith.cmpf", signature="float, float -> int")
def _compare_floats(step: Step) -> Execute:
    name = step.choice("predicate", {name: name for name in arith.PREDICATES["arith.cmpf"]})
    read, relation = reader(step.input_element()), arithmetic.RELATIONS.get(name[1:])

    def compare(lhs: int, rhs: int) -> int:
        a, b = read(lhs).item(), read(rhs).item()
        if math.isnan(a) or math.isnan(b):
            return int(name == "true" or name.startswith("u"))
        return int(relation(a, b) if relation else name in ("ord", "true"))

    return compare


@OPS.of("arith.sitofp", "arith.uitofp", signature="int -> float")
def _to_float(step: Step) -> Execute:
    as_signed, element = step.as_signed(step.op.operands[0]), step.instruction.element

    def convert(bits: int) -> int:
        value = as_signed(bits) if step.mnemonic == "sitofp" else bits
        # Rounding to odd keeps float64 from rounding a wide integer a first time.
        excess = max(abs(value).bit_length() - 53, 0) if element.bits < 64 else 0
        kept, lost = divmod(value, 1 << excess)
        return scalar_bits((kept | bool(lost)) << excess, element)

    return convert


@OPS.of("arith.fptosi", "arith.fptoui", signature="float -> int")
def _to_integer(step: Step) -> Execute:
    read, element = reader(step.input_element()), step.instruction.element
    return lambda value: scalar_bits(np.nan_to_num(read(value)).item(), element)


@OPS.of("arith.select", signature="int, any, any -> any")
def _select(step: Step) -> Execute:
    return lambda condition, if_true, if_false: if_true if condition else if_false


@OPS.of("arith.bitcast", _CONVERSION_CAST)
def _same_bits(step: Step) -> Execute:
    """This is also how a signless scalar becomes signed or unsigned."""
    ends = [*step.op.operands, *step.op.results]
    are_scalars = len(ends) == 2 and all(type_of(value).kind == "scalar" for value in ends)
    if not are_scalars or len({step.element(value).bits for value in ends}) != 1:
        raise not_implemented(f"`{step.op.name}` other than between scalars of one width")
    return lambda value: value


@OPS.of("pto.castptr", signature="int|ptr -> int|ptr")
def _cast_pointer(step: Step) -> Execute:
    type, element = step.instruction.type, step.instruction.element
    if type_of(step.op.operands[0]).kind == "scalar":
        step.require(type.kind != "scalar", "a pointer on one side")
        return lambda address: step.core.pointer(address, type.space, element)
    if type.kind == "scalar":
        return lambda pointer: arith.wrapped(pointer.memory.base + pointer.address, element.bits)
    return lambda pointer: pointer.to(element)


@OPS.of("pto.addptr", signature="ptr, int -> ptr")
def _add_to_pointer(step: Step) -> Execute:
    return step.address(1, space=None)


def _scalar_pipe(op: Operation) -> str | None:
    """In a vector scope, scalar ops run on the vector pipe. A callee may be in one or not."""
    ancestors = list(op.ancestors())
    if any(each.name.endswith("vecscope") for each in ancestors):
        return VECTOR
    return None if any(each.callers for each in ancestors) else SCALAR


@OPS.of("pto.load_scalar", "pto.load", signature="ptr, int -> scalar")
def _load(step: Step) -> Execute:
    address, access = step.address(1, space=None), step.access(_scalar_pipe(step.op))
    element = step.instruction.element
    step.require(element.bytes == step.input_element().bytes, "a result as wide as its elements")

    def load(base: Pointer, offset: int) -> int:
        data = access.read(address(base, offset).aligned(element.bytes), element.bytes)
        return arith.wrapped(int.from_bytes(data.tobytes(), "little"), element.bits)

    return load


@OPS.of("pto.store_scalar", "pto.store", signature="ptr, int, scalar ->")
def _store(step: Step) -> Execute:
    address, access = step.address(1, space=None), step.access(_scalar_pipe(step.op))
    lane = storage(step.input_element(2).bits)
    return lambda base, offset, value: access.store(address(base, offset), np.array([value], lane))
