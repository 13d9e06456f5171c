"""`arith` on scalars, and pointers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ptoas_check.backend import integers
from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.arithmetic import numbers_of
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import Array
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rounding import nearest
from ptoas_check.backend.interpreter.values import Vector
from ptoas_check.backend.target.encodings import Element, element_named
from ptoas_check.backend.target.instructions import Handlers

HANDLERS = Handlers()

_FLOAT_OPS: dict[str, Callable[..., Array]] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": np.fmod,
    "arith.negf": operator.neg,
    "arith.maximumf": arithmetic.maximum,
    "arith.minimumf": arithmetic.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.extf": operator.pos,
    "arith.truncf": operator.pos,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
    "math.exp": np.exp,
    "math.log": np.log,
}
#: In the order in which the generic form numbers them.
_FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)


def scalar_bits(number: float, element: Element) -> int:
    if element.is_float:
        return int(nearest(np.array([number], np.float64), element)[0])
    return integers.wrapped(int(number), element.bits)


def _operand_element(step: Step) -> Element:
    return element_named(step.op.syntax.listed_types[0].element)


@HANDLERS.of("arith.constant")
def _constant(step: Step) -> int:
    value, element = step.op.attributes["value"], step.instruction.element
    if isinstance(value, int):  # for a float type, that is its bits in hexadecimal
        return integers.wrapped(value, element.bits)
    if not isinstance(value, float):
        raise not_implemented("a constant that is not a number")
    return scalar_bits(value, element)


@HANDLERS.of(*integers.OPS)
def _integer(step: Step, *operands: int) -> int:
    return integers.evaluate(step.op, operands)


@HANDLERS.of(*_FLOAT_OPS)
def _float(step: Step, *operands: int) -> int:
    numbers = (numbers_of(operand, _operand_element(step)) for operand in operands)
    return scalar_bits(_FLOAT_OPS[step.op.name](*numbers)[0], step.instruction.element)


@HANDLERS.of("arith.cmpf")
def _compare_floats(step: Step, lhs: int, rhs: int) -> int:
    name = integers.predicate(step.op, _FLOAT_PREDICATES)
    a, b = (numbers_of(operand, _operand_element(step))[0] for operand in (lhs, rhs))
    if np.isnan(a) or np.isnan(b):
        return int(name == "true" or name.startswith("u"))
    if name in ("false", "uno", "ord", "true"):
        return int(name in ("ord", "true"))
    return int(getattr(operator, name[1:])(a, b))


@HANDLERS.of("arith.sitofp", "arith.uitofp")
def _to_float(step: Step, value: int) -> int:
    if step.mnemonic == "sitofp":
        value = integers.signed(value, integers.operand_bits(step.op))
    element = step.instruction.element
    # Rounding to odd keeps float64 from rounding a wide integer a first time.
    excess = max(abs(value).bit_length() - 53, 0) if element.bits < 64 else 0
    kept, lost = divmod(value, 1 << excess)
    return scalar_bits((kept | bool(lost)) << excess, element)


@HANDLERS.of("arith.fptosi", "arith.fptoui")
def _to_integer(step: Step, value: int) -> int:
    number = np.nan_to_num(numbers_of(value, _operand_element(step)))[0]
    return scalar_bits(number, step.instruction.element)


@HANDLERS.of("arith.select")
def _select(step: Step, condition: int, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


@HANDLERS.of("arith.bitcast", "builtin.unrealized_conversion_cast")
def _same_bits(step: Step, value: Any) -> int:
    """This is how a signless scalar becomes signed or unsigned."""
    if not isinstance(value, int) or _operand_element(step).bits != step.instruction.element.bits:
        raise not_implemented(f"`{step.op.name}` other than between scalars of one width")
    return value


@HANDLERS.of("pto.castptr")
def _cast_pointer(step: Step, value: Pointer | int) -> Pointer | int:
    type, element = step.instruction.type, step.instruction.element
    if isinstance(value, int):
        return step.core.pointer(value, type.space, element)
    if type.kind == "scalar":
        return integers.wrapped(value.memory.base + value.address, element.bits)
    return value.to(element)


@HANDLERS.of("pto.addptr")
def _add_to_pointer(step: Step, pointer: Pointer, offset: int) -> Pointer:
    return pointer.plus(offset)


@HANDLERS.of("pto.load_scalar", "pto.load")
def _load(step: Step, pointer: Pointer, offset: int) -> int:
    return int(pointer.plus(offset).read(1).bits[0])


@HANDLERS.of("pto.store_scalar", "pto.store")
def _store(step: Step, value: int, pointer: Pointer, offset: int) -> None:
    pointer.plus(offset).scatter(np.arange(1), Vector.filled(1, value, pointer.element).bits)
