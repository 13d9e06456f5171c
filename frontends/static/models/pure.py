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
    """A function that changes none of its arguments, but may hand back a part of one."""
    for value in call.positional:
        machine.escape(*(items_of(value) or ()))
    return machine.escape(*call.keywords.values())


def over_plain(function: Callable[..., object]) -> Behaviour:
    """For a function whose work is about the size of its arguments."""

    def run(machine: Machine, call: Invocation) -> object:
        given = [_listed(each) for each in call.positional]
        if not call.complete or not machine.is_plain((*given, *call.keywords.values())):
            return read_only(machine, call)
        machine.spend_on(sum(len(each) for each in given if isinstance(each, str)) // 8)
        result = fold(function, *given, **call.keywords)
        return machine.new_list(result) if type(result) is list else result

    return run


def _listed(value: object) -> object:
    if not isinstance(value, range | DictValue | SetValue):
        return value
    items = items_of(value)
    return NotImplemented if items is None else tuple(items)


def over_numbers(function: Callable[..., object]) -> Behaviour:
    """For a function that could make far more than it is given, if given anything but numbers."""
    run = over_plain(function)

    def checked(machine: Machine, call: Invocation) -> object:
        numbers = [n for each in call.arguments for n in items_of(each) or [each]]
        machine.spend_on(len(numbers))
        if not all(isinstance(each, int | float) for each in numbers):
            return read_only(machine, call)
        bits = sum(each.bit_length() for each in numbers if isinstance(each, int))
        return (
            read_only(machine, call)
            if function is math.prod and bits > MAX_ITEMS
            else run(machine, call)
        )

    return checked


def over_items(function: Callable[..., Any], kind: type[Any] = list) -> Behaviour:
    """For a function of iterables that gives no more items than they have, and looks into none."""

    def run(machine: Machine, call: Invocation) -> object:
        sequences = [each if isinstance(each, int) else items_of(each) for each in call.positional]
        machine.spend_on(sum(len(each) for each in sequences if isinstance(each, Sequence)))
        is_known = call.complete and all(each is not None for each in sequences)
        if not is_known or not machine.is_plain(tuple(call.keywords.values())):
            return read_only(machine, call)
        made = fold(lambda: kind(function(*sequences, **call.keywords)))
        return machine.new_list(made) if isinstance(made, list) else made

    return run


def product(machine: Machine, call: Invocation) -> object:
    repeat, factors = call.argument(None, "repeat", 1), [items_of(v) for v in call.positional]
    known = [each for each in factors if each is not None]
    if len(known) < len(factors) or not isinstance(repeat, int) or len(known) * repeat > MAX_ITEMS:
        return read_only(machine, call)
    known, count = known * max(repeat, 0) if known else [], 1
    for each in known:
        count = min(count * len(each), MAX_ITEMS + 1)
    if count > MAX_ITEMS:
        return read_only(machine, call)
    machine.spend_on(count * len(known) + sum(map(len, known)))
    return machine.new_list(itertools.product(*known))
