"""What is known of a scalar: its type, and whether the compiler can fold it."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, scalar

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
# Past this a result may have wrapped round, which depends on its type.
_LARGEST_FOLDED = 1 << 15


def is_integer(element: str) -> bool:
    return re.fullmatch(r"index|[su]?i\d+", element) is not None


def is_register(value: object) -> bool:
    """Whether it is surely a register or a mask."""
    return isinstance(value, Value) and value.type is not None and value.type.is_virtual


def converted(value: Value, element: str | None) -> Value:
    """The same number as another type of scalar."""
    return Value(scalar(element), value.name, constant=value.constant, runtime=value.runtime)


def combined(symbol: str, left: Value, right: Value, type: Type | None) -> Value:
    """The result of a binary operator. Of any but `+`, `-` and `*`, only `type` is known."""
    result = Value(type)
    first, second = left.constant, right.constant
    if symbol not in _FOLDS:
        return result
    if isinstance(first, int) and isinstance(second, int):
        if abs(folded := _FOLDS[symbol](first, second)) < _LARGEST_FOLDED:
            result.constant = folded
    elif symbol != "*" or 0 not in (first, second):
        unknown = [value for value in (left, right) if value.constant is None]
        result.runtime = len(unknown) == 1 and unknown[0].runtime
    return result


def loop_counter(element: str | None, start: Value, stop: Value, step: Value) -> Value:
    """A loop that runs once is unrolled, and its counter becomes a constant."""
    if start.constant is None or stop.constant is None or step.constant is None:
        runtime = stop.runtime and start.constant is not None
    else:
        runtime = stop.constant - start.constant > step.constant > 0
    return Value(scalar(element), runtime=runtime)
