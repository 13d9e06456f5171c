"""PTODSL's scalar functions. They are in `scalar` up to 0.62, and in `pto` from 0.63 on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ptoas_check.frontends.ptodsl.static.memory import element_of
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.library import DType
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import Invocation, KernelValue
from ptoas_check.validator.ir.types import INDEX, scalar

_OPERATORS = {
    "+": ("add", "addi"),
    "-": ("sub", "subi"),
    "*": ("mul", "muli"),
    "//": ("floordiv",),
    "%": ("rem",),
    "<<": ("shl",),
    ">>": ("shr",),
    **{name: (name,) for name in ("ceildiv", "max", "min")},
}
#: The functions whose results are not followed.
_OTHERS = "abs bitcast cmp div exp log maximum minimum neg select sqrt"


def _is_scalar(value: object) -> bool:
    return isinstance(value, KernelValue) and value.kind == "scalar"


def _on_scalars(call: Invocation) -> bool:
    return all(_is_scalar(it) or isinstance(it, int | float | DType) for it in call.positional)


def _other(machine: Machine, call: Invocation) -> object:
    machine.escape(*call.arguments)
    return machine.opaque(scalar(None) if _on_scalars(call) else None)


def _operator(symbol: str, machine: Machine, call: Invocation) -> object:
    if len(call.positional) == 2 and _on_scalars(call) and any(map(_is_scalar, call.positional)):
        return arithmetic.binary(machine, symbol, *call.positional)
    return _other(machine, call)


def _const(machine: Machine, call: Invocation) -> object:
    dtype = call.argument(None, "dtype", None)
    element = INDEX.element if dtype is None else element_of(dtype)
    return arithmetic.typed(machine, call.argument(0, "value"), element)


def _cast(machine: Machine, call: Invocation) -> object:
    element = element_of(call.argument(1, "dtype"))
    return arithmetic.typed(machine, call.argument(0, "value"), element)


def _index_cast(machine: Machine, call: Invocation) -> object:
    first, second = call.argument(0, "type_or_val"), call.argument(1, "val", None)
    value, element = (first, INDEX.element) if second is None else (second, element_of(first))
    return arithmetic.typed(machine, value, element)


FUNCTIONS: dict[str, Callable[[Machine, Invocation], object]] = {
    **{name: partial(_operator, symbol) for symbol in _OPERATORS for name in _OPERATORS[symbol]},
    **dict.fromkeys(_OTHERS.split(), _other),
    "cast": _cast,
    "const": _const,
    "index_cast": _index_cast,
}
