"""Python's operators, on values that may be unknown or may belong to the kernel."""

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.conditions import Symbol
from ptoas_check.frontends.static.kernel import KernelValue, is_scalar
from ptoas_check.frontends.static.objects import Model
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import MAX_ITEMS, DictValue, ListValue, SetValue, items_of

#: An operator's op or predicate in `arith`, and Python's function for it.
_Operator = tuple[str, Callable[[Any, Any], Any]]

_BINARY: dict[type[ast.operator], _Operator] = {
    ast.Add: ("addi", operator.add),
    ast.Sub: ("subi", operator.sub),
    ast.Mult: ("muli", operator.mul),
    ast.MatMult: (arithmetic.OTHER, operator.matmul),
    ast.Div: (arithmetic.TRUE_DIVISION, operator.truediv),
    ast.FloorDiv: ("floordivsi", operator.floordiv),
    ast.Mod: ("remsi", operator.mod),
    ast.Pow: (arithmetic.OTHER, operator.pow),
    ast.LShift: ("shli", operator.lshift),
    ast.RShift: ("shrsi", operator.rshift),
    ast.BitAnd: ("andi", operator.and_),
    ast.BitOr: ("ori", operator.or_),
    ast.BitXor: ("xori", operator.xor),
}
_UNARY: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_ORDERS: dict[type[ast.cmpop], _Operator] = {
    ast.Eq: ("eq", operator.eq),
    ast.NotEq: ("ne", operator.ne),
    ast.Lt: ("slt", operator.lt),
    ast.LtE: ("sle", operator.le),
    ast.Gt: ("sgt", operator.gt),
    ast.GtE: ("sge", operator.ge),
}
_NEGATED: dict[type[ast.cmpop], ast.cmpop] = {
    ast.NotEq: ast.Eq(),
    ast.IsNot: ast.Is(),
    ast.NotIn: ast.In(),
}
WIDEST_INTEGER = 256


def fold(function: Callable[..., object], *arguments: object, **keywords: object) -> object:
    """Runs one of Python's own functions on plain values. What it refuses is unknown.

    The caller makes sure that the work is bounded.
    """
    try:
        result = function(*arguments, **keywords)
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return UNKNOWN
    too_wide = isinstance(result, int) and result.bit_length() > WIDEST_INTEGER
    too_long = isinstance(result, str | tuple) and len(result) > MAX_ITEMS
    return UNKNOWN if too_wide or too_long or isinstance(result, complex) else result


def binary(machine: PyMachine, op: ast.operator, left: object, right: object) -> object:
    name, function = _BINARY[type(op)]
    if isinstance(left, int | float) and isinstance(right, int | float):
        explodes = isinstance(op, ast.Pow | ast.LShift) and abs(right) > WIDEST_INTEGER
        return UNKNOWN if explodes else fold(function, left, right)
    if isinstance(left, KernelValue) or isinstance(right, KernelValue):
        return arithmetic.binary(machine, name, left, right)
    if isinstance(op, ast.BitOr) and isinstance(left, DictValue) and isinstance(right, DictValue):
        machine.spend_on(size := len(left) + len(right))
        if size <= MAX_ITEMS:
            return machine.new(DictValue({**left, **right}))
    if (length := _sequence_length(op, left, right)) is not None and length <= MAX_ITEMS:
        machine.spend_on(length)
        result = fold(function, left, right)
        return machine.new_list(result) if isinstance(result, list) else result
    return machine.escape(left, right)


def _sequence_length(op: ast.operator, left: object, right: object) -> int | None:
    """Returns the length of the result, if the operator joins or repeats sequences."""
    if isinstance(op, ast.Mult) and isinstance(left, int):
        left, right = right, left
    if not isinstance(left, str | tuple | ListValue) or SetValue in (type(left), type(right)):
        return None
    if isinstance(op, ast.Mult) and isinstance(right, int):
        return len(left) * max(right, 0)
    if isinstance(op, ast.Add) and isinstance(right, str | tuple | ListValue):
        return len(left) + len(right)
    return None


def unary(machine: PyMachine, op: ast.unaryop, value: object) -> object:
    if isinstance(op, ast.Not):
        return negation(machine, value)
    if is_scalar(value):
        name = "subi" if isinstance(op, ast.USub) else arithmetic.OTHER
        result = arithmetic.binary(machine, name, 0, value)
        return arithmetic.typed(machine, result, value.value.type and value.value.type.element)
    if isinstance(value, KernelValue):
        return machine.opaque(None, value)
    return fold(_UNARY[type(op)], value) if isinstance(value, int | float) else UNKNOWN


def negation(machine: PyMachine, value: object) -> object:
    if isinstance(value, KernelValue):
        return arithmetic.negation(machine, value)
    if isinstance(value, Symbol):
        return Symbol(value.facts(True), value.facts(False))
    return UNKNOWN if (holds := machine.truth(value)) is None else not holds


def compare(machine: PyMachine, op: ast.cmpop, left: object, right: object) -> object:
    in_kernel = isinstance(left, KernelValue) or isinstance(right, KernelValue)
    if in_kernel and type(op) in _ORDERS and left is not None and right is not None:
        return arithmetic.compare(machine, _ORDERS[type(op)][0], left, right)
    if type(op) in _NEGATED:
        return negation(machine, compare(machine, _NEGATED[type(op)], left, right))
    answer: object
    if isinstance(left, Symbol) and machine.is_key(right):
        return _tested(left, op, right)
    if isinstance(op, ast.Is):
        answer = _identical(machine, left, right)
    elif isinstance(op, ast.In):
        answer = _contains(machine, right, left)
    elif isinstance(op, ast.Eq):
        answer = machine.equal(left, right)
    else:
        is_plain = machine.is_plain((left, right))
        answer = fold(_ORDERS[type(op)][1], left, right) if is_plain else None
    return UNKNOWN if answer is None else answer


def _tested(symbol: Symbol, op: ast.cmpop, constant: Hashable) -> Symbol:
    test = symbol, type(op), constant
    if_true: dict[Hashable, object] = {test: True}
    # A symbol cannot equal two numbers at once, whereas the name of a dtype can have two spellings.
    if isinstance(op, ast.Eq) and isinstance(constant, int):
        if_true[symbol, "value"] = constant
    return Symbol({test: False}, if_true)


def _identical(machine: PyMachine, left: object, right: object) -> bool | None:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return None
    if any(side is None or isinstance(side, bool) for side in (left, right)) or left is right:
        return left is right
    same = machine.equal(left, right)
    return same if not same or (isinstance(left, Model) and isinstance(right, Model)) else None


def _contains(machine: PyMachine, container: object, item: object) -> bool | None:
    if isinstance(container, str):
        machine.spend_on(len(container) // 8)
        return item in container if isinstance(item, str) else None
    if isinstance(container, DictValue):
        return item in container if machine.is_key(item) else None
    if (items := items_of(container)) is None:
        return None
    answer: bool | None = False
    for candidate in items:
        machine.spend(1)
        if same := machine.equal(item, candidate):
            return True
        answer = None if same is None else answer
    return answer
