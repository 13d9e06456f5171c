"""Runs Python's own functions on known values, once it is sure that they will not take long."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import MAX_ITEMS, DictValue, Invocation, SetValue, items_of

Behaviour = Callable[[Machine, Invocation], object]


def read_only(machine: Machine, call: Invocation) -> object:
    """Models a function that changes none of its arguments, but may hand back a part of one."""
    for value in call.positional:
        machine.escape(*(items_of(value) or ()))
    return machine.escape(*call.keywords.values())


def over_plain(function: Callable[..., object]) -> Behaviour:
    """Models a function whose work is about the size of its arguments."""

    def run(machine: Machine, call: Invocation) -> object:
        given = [_listed(argument) for argument in call.positional]
        if not call.complete or not machine.is_plain((*given, *call.keywords.values())):
            return read_only(machine, call)
        machine.spend_on(sum(len(argument) for argument in given if isinstance(argument, str)) // 8)
        result = fold(function, *given, **call.keywords)
        return machine.new_list(result) if type(result) is list else result

    return run


def _listed(value: object) -> object:
    if not isinstance(value, range | DictValue | SetValue):
        return value
    items = items_of(value)
    return NotImplemented if items is None else tuple(items)


def over_numbers(function: Callable[..., object]) -> Behaviour:
    """Models a function that is cheap on numbers, but could explode on other values."""
    run = over_plain(function)

    def checked(machine: Machine, call: Invocation) -> object:
        numbers = [n for argument in call.arguments for n in items_of(argument) or [argument]]
        machine.spend_on(len(numbers))
        if not all(isinstance(number, int | float) for number in numbers):
            return read_only(machine, call)
        bits = sum(number.bit_length() for number in numbers if isinstance(number, int))
        return (
            read_only(machine, call)
            if function is math.prod and bits > MAX_ITEMS
            else run(machine, call)
        )

    return checked


def over_items(function: Callable[..., Any], kind: type[Any] = list) -> Behaviour:
    """Models a function that rearranges the items of iterables without inspecting them."""

    def run(machine: Machine, call: Invocation) -> object:
        sequences = [
            argument if isinstance(argument, int) else items_of(argument)
            for argument in call.positional
        ]
        machine.spend_on(
            sum(len(sequence) for sequence in sequences if isinstance(sequence, Sequence))
        )
        is_known = call.complete and all(sequence is not None for sequence in sequences)
        if not is_known or not machine.is_plain(tuple(call.keywords.values())):
            return read_only(machine, call)
        made = fold(lambda: kind(function(*sequences, **call.keywords)))
        return machine.new_list(made) if isinstance(made, list) else made

    return run


def product(machine: Machine, call: Invocation) -> object:
    repeat, factors = call.argument(None, "repeat", 1), [items_of(v) for v in call.positional]
    known = [factor for factor in factors if factor is not None]
    if len(known) < len(factors) or not isinstance(repeat, int) or len(known) * repeat > MAX_ITEMS:
        return read_only(machine, call)
    known, count = known * max(repeat, 0) if known else [], 1
    for factor in known:
        count = min(count * len(factor), MAX_ITEMS + 1)
    if count > MAX_ITEMS:
        return read_only(machine, call)
    machine.spend_on(count * len(known) + sum(map(len, known)))
    return machine.new_list(itertools.product(*known))
