"""Python's operators, on values that may be unknown or may belong to the kernel."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.scalars import combined, is_integer
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import (
    LARGEST,
    Device,
    Items,
    Members,
    Model,
    Table,
    derived,
    equal,
    is_key,
    is_plain,
    items_of,
    truth,
)
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, scalar

_BINARY: dict[type[ast.operator], tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
}
_UNARY: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_ORDERS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_WIDEST_INTEGER = 256


def attempt(function: Callable[..., object], *arguments: object, **keywords: object) -> object:
    """Runs one of Python's own functions on plain values. What it refuses is unknown."""
    try:
        result = function(*arguments, **keywords)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return UNKNOWN
    too_wide = isinstance(result, int) and result.bit_length() > _WIDEST_INTEGER
    too_long = isinstance(result, str | tuple) and len(result) > LARGEST
    return UNKNOWN if too_wide or too_long or isinstance(result, complex) else result


def binary(machine: Machine, op: ast.operator, left: object, right: object) -> object:
    symbol, function = _BINARY.get(type(op), ("", None))
    if isinstance(left, Device) or isinstance(right, Device):
        return _on_device(machine, symbol, left, right)
    if isinstance(left, int | float) and isinstance(right, int | float):
        explodes = symbol in ("**", "<<") and abs(right) > _WIDEST_INTEGER
        return attempt(function, left, right) if function and not explodes else UNKNOWN
    if symbol == "|" and isinstance(left, Table) and isinstance(right, Table):
        return machine.new(Table({**left, **right}))
    if function and _is_sequence_arithmetic(symbol, left, right):
        result = attempt(function, left, right)
        return machine.new_list(result) if isinstance(result, list) else result
    return machine.escape(left, right)


def _is_sequence_arithmetic(symbol: str, left: object, right: object) -> bool:
    if isinstance(left, Members) or isinstance(right, Members):
        return False
    if symbol == "*":
        items, count = (right, left) if isinstance(left, int) else (left, right)
        sized = isinstance(items, str | tuple | Items) and isinstance(count, int)
        return sized and len(items) * count <= LARGEST  # type: ignore[arg-type, operator]
    return symbol == "+" and all(isinstance(each, str | tuple | Items) for each in (left, right))


def as_scalar(value: object) -> Value:
    """A number of Python's or of the kernel's, for arithmetic in the kernel."""
    if isinstance(value, Device):
        return value.value
    return Value(constant=int(value) if isinstance(value, int) else None)


def _on_device(machine: Machine, symbol: str, left: object, right: object) -> Device:
    first, second = as_scalar(left), as_scalar(right)
    types = [each.value.type for each in (left, right) if isinstance(each, Device)]
    if types[0] and types[0].kind == "ptr" and symbol == "+":
        return Device(Value(types[0], origin=first.origin))
    if any(type is None or type.kind != "scalar" for type in types):
        machine.escape(left, right)
        return Device()
    return derived(combined(symbol, first, second, _scalar_type(symbol, left, right)), left, right)


def _scalar_type(symbol: str, left: object, right: object) -> Type:
    """The frontends promote mixed types each in its own way, so those are left open."""
    elements: set[str | None] = set()
    for each in (left, right):
        if isinstance(each, Device):
            elements.add(each.value.type and each.value.type.element)
        elif not isinstance(each, int | float):
            elements.add(None)
    element = elements.pop()
    if elements or element is None:
        return scalar(None)
    has_fraction = symbol == "/" or isinstance(left, float) or isinstance(right, float)
    is_narrow = is_integer(element) and element[-2:] not in ("32", "64", "ex")
    mixed = not (isinstance(left, Device) and isinstance(right, Device))
    return scalar(
        None if (has_fraction and is_integer(element)) or (is_narrow and mixed) else element
    )


def unary(op: ast.unaryop, value: object) -> object:
    if isinstance(value, Device):
        type = value.value.type
        keeps_type = type is not None and type.kind == "scalar" and not isinstance(op, ast.Not)
        return derived(Value(type if keeps_type else None), value)
    if isinstance(op, ast.Not):
        return _known(truth(value), negate=True)
    return attempt(_UNARY[op.__class__], value) if isinstance(value, int | float) else UNKNOWN


def compare(op: ast.cmpop, left: object, right: object) -> object:
    if isinstance(op, ast.Is | ast.IsNot):
        return _known(_identical(left, right), isinstance(op, ast.IsNot))
    if isinstance(op, ast.In | ast.NotIn):
        return _known(_contains(right, left), isinstance(op, ast.NotIn))
    if (isinstance(left, Device) or isinstance(right, Device)) and None not in (left, right):
        return derived(Value(scalar("i1")), left, right)
    if isinstance(op, ast.Eq | ast.NotEq):
        return _known(equal(left, right), isinstance(op, ast.NotEq))
    return attempt(_ORDERS[type(op)], left, right) if is_plain((left, right)) else UNKNOWN


def _known(answer: bool | None, negate: bool) -> object:
    return UNKNOWN if answer is None else answer != negate


def _identical(left: object, right: object) -> bool | None:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return None
    if any(each is None or isinstance(each, bool) for each in (left, right)) or left is right:
        return left is right
    same = equal(left, right)
    return same if not same or (isinstance(left, Model) and isinstance(right, Model)) else None


def _contains(container: object, item: object) -> bool | None:
    if isinstance(container, str):
        return item in container if isinstance(item, str) else None
    if isinstance(container, Table):
        return item in container if is_key(item) else None
    if (items := items_of(container)) is None:
        return None
    answers = {equal(item, each) for each in items}
    return True if True in answers else None if None in answers else False
