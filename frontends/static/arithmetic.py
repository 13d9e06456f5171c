"""Builds the `arith` ops for a kernel's scalars. Integers are computed as indices."""

from ptoas_check.frontends.common.scalars import convert, floor_mod, is_integer, number
from ptoas_check.frontends.static.kernel import Foldable, KernelValue, is_scalar
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.validator.ir import I1, INDEX, Type, Value, scalar

#: The names that `binary` takes for operators with no integer op in `arith`.
TRUE_DIVISION, OTHER = "true division", "other"


def as_scalar(machine: PyMachine, value: object, type: Type = INDEX) -> Value:
    """Converts a number of Python's or of the kernel's, or an unknown one, to a `type`."""
    if isinstance(value, int | float):
        return number(machine.builder, value, type)
    if is_scalar(value):
        return convert(machine.builder, value.value, type)
    return machine.opaque(type, *[value] if isinstance(value, KernelValue) else []).value


def constant(machine: PyMachine, value: object) -> object:
    """Folds a kernel's scalar to a Python number, or to `None` if it is not constant."""
    return machine.scalars.constant(value.value) if is_scalar(value) else value


def typed(machine: PyMachine, value: object, element: str | None) -> KernelValue:
    """Converts a value to a scalar of `element`, as a cast or the call of a dtype does."""
    return _derived(as_scalar(machine, value, scalar(element)), value)


def binary(machine: PyMachine, name: str, left: object, right: object) -> KernelValue:
    """Builds the named `arith` op, such as `addi`. At least one operand is a kernel value."""
    if isinstance(left, KernelValue) and left.kind == "ptr" and name == "addi":
        return offset_pointer(machine, left, right)
    if any(isinstance(side, KernelValue) and side.kind != "scalar" for side in (left, right)):
        machine.escape(left, right)
        return machine.opaque(None)
    type = _result_type(left, right, name == TRUE_DIVISION)
    if name in (TRUE_DIVISION, OTHER) or _is_float(left) or _is_float(right):
        return _derived(machine.opaque(type).value, left, right)
    within = I1 if type == I1 and name in ("andi", "ori", "xori") else INDEX
    operands = [as_scalar(machine, side, within) for side in (left, right)]
    if name == "remsi" and any(library.floors_remainders for library in machine.libraries.values()):
        result = floor_mod(machine.builder, *operands)
    else:
        result = machine.builder.arith(name, *operands)
    return _derived(convert(machine.builder, result, type), left, right)


def offset_pointer(machine: PyMachine, pointer: KernelValue, elements: object) -> KernelValue:
    result = machine.builder.addptr(pointer.value, as_scalar(machine, elements))
    result.origin = pointer.value.origin
    return KernelValue(result)


def compare(machine: PyMachine, predicate: str, left: object, right: object) -> KernelValue:
    if _is_float(left) or _is_float(right):
        return _derived(machine.opaque(I1).value, left, right)
    lhs, rhs = (as_scalar(machine, side) for side in (left, right))
    return _derived(machine.builder.compare(predicate, lhs, rhs), left, right)


def as_condition(machine: PyMachine, value: object) -> KernelValue:
    if isinstance(value, KernelValue) and value.value.type == I1:
        return value
    return compare(machine, "ne", value, 0)


def negation(machine: PyMachine, value: KernelValue) -> KernelValue:
    true = number(machine.builder, 1, I1)
    return _derived(machine.builder.arith("xori", as_condition(machine, value).value, true), value)


def select(machine: PyMachine, condition: KernelValue, left: object, right: object) -> object:
    """Builds a run-time choice between two values."""
    if not all(map(_is_integer, (left, right))):
        return machine.join(left, right)
    operands = [as_scalar(machine, side) for side in (left, right)]
    result = machine.builder.arith("select", as_condition(machine, condition).value, *operands)
    return KernelValue(convert(machine.builder, result, _result_type(left, right)))


def _derived(value: Value, *sources: object) -> KernelValue:
    may_fold = all(
        isinstance(source, Foldable) or not isinstance(source, KernelValue) for source in sources
    )
    return Foldable(value) if may_fold else KernelValue(value)


def _element(value: object) -> str | None:
    return value.value.type.element if isinstance(value, KernelValue) and value.value.type else None


def _is_float(value: object) -> bool:
    return isinstance(value, float) or not is_integer(_element(value) or "index")


def _is_integer(value: object) -> bool:
    return isinstance(value, int) or (is_scalar(value) and is_integer(_element(value) or ""))


def _result_type(left: object, right: object, divides: bool = False) -> Type:
    """Returns the result type, which is open for mixed types: frontends promote differently."""
    elements = {_element(side) for side in (left, right) if not isinstance(side, int | float)}
    element = elements.pop() if len(elements) == 1 else None
    if element is None or not is_integer(element):
        return scalar(element)
    has_fraction = divides or isinstance(left, float) or isinstance(right, float)
    is_narrow = not element.endswith(("32", "64", "index"))
    is_mixed = not (isinstance(left, KernelValue) and isinstance(right, KernelValue))
    return scalar(None if has_fraction or (is_narrow and is_mixed) else element)
