"""Runs Python's own functions and methods on known values, if they will not take long."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.containers import lazily, make_dict
from ptoas_check.frontends.static.functions import Partial
from ptoas_check.frontends.static.objects import Invocation, Native
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import MAX_ITEMS, DictValue, ListValue, SetValue, items_of

Behaviour = Callable[[PyMachine, Invocation], object]

#: The most iterables that a function may combine, counting the `repeat` of `product`.
_WIDEST_ROW = 256
_TEXT_METHODS = {
    *("endswith", "isdigit", "lower", "lstrip", "partition", "removeprefix", "removesuffix"),
    *("replace", "rpartition", "rsplit", "rstrip", "split", "startswith", "strip", "upper"),
}


def _read_only(machine: PyMachine, call: Invocation) -> object:
    """Models a function that changes none of its arguments, but may hand back a part of one."""
    for value in call.positional:
        machine.escape(*(items_of(value) or ()))
    return machine.escape(*call.keywords.values())


def over_plain(function: Callable[..., object], machine: PyMachine, call: Invocation) -> object:
    """Models a function whose work is bounded by the size of its arguments."""
    given = [_listed(argument) for argument in call.positional]
    if not call.complete or not machine.is_plain((*given, *call.keywords.values())):
        return _read_only(machine, call)
    characters = sum(len(argument) for argument in given if isinstance(argument, str))
    machine.spend(characters**2 // MAX_ITEMS)  # `replace` can multiply two lengths
    result = fold(function, *given, **call.keywords)
    return machine.new_list(result) if type(result) is list else result


def _listed(value: object) -> object:
    if not isinstance(value, range | DictValue | SetValue):
        return value
    return UNKNOWN if (items := items_of(value)) is None else tuple(items)


def over_numbers(function: Callable[..., object], machine: PyMachine, call: Invocation) -> object:
    """Models a function that is cheap on numbers, but could explode on other values."""
    numbers = [n for argument in call.arguments for n in items_of(argument) or [argument]]
    machine.spend_on(sum(n.bit_length() // 8 + 1 if isinstance(n, int) else 1 for n in numbers))
    are_numbers = all(isinstance(number, int | float) for number in numbers)
    return over_plain(function, machine, call) if are_numbers else _read_only(machine, call)


def over_items(function: Callable[..., Any], machine: PyMachine, call: Invocation) -> object:
    """Models a function that rearranges the items of iterables without inspecting them."""
    given = [value if isinstance(value, int) else items_of(value) for value in call.positional]
    machine.spend_on(sum(len(items) for items in given if isinstance(items, Sequence)))
    options = [1, *call.keywords.values()]
    are_small = all(isinstance(n, int) and n * len(given) <= _WIDEST_ROW for n in options)
    if not call.complete or None in given or not are_small:
        return _read_only(machine, call)
    items = fold(lambda: list(islice(function(*given, **call.keywords), MAX_ITEMS + 1)))
    if not isinstance(items, list):
        return _read_only(machine, call)
    machine.spend_on(sum(len(item) for item in items if isinstance(item, tuple)))
    return tuple(items) if function is tuple else machine.new_list(items)


def method(machine: PyMachine, owner: object, name: str) -> object:
    """Returns a method of a text, a number, a list or a dict, bound to its owner."""
    is_pure = isinstance(owner, str) and name in _TEXT_METHODS
    if is_pure or (isinstance(owner, int) and name == "bit_length"):
        unbound = Native(partial(over_plain, getattr(type(owner), name), machine))
        return Partial(machine, unbound, Invocation([owner], {}))
    if isinstance(owner, DictValue) and name in ("get", "pop", "setdefault"):
        return Native(partial(_look_up, machine, owner, name))
    if isinstance(owner, DictValue) and name in ("copy", "items", "keys", "update", "values"):
        return Native(partial(_dict_method, machine, owner, name))
    if type(owner) is ListValue and name in ("append", "copy", "extend", "pop"):
        return Native(partial(_list_method, machine, owner, name))
    return NotImplemented


def _look_up(machine: PyMachine, table: DictValue, name: str, call: Invocation) -> object:
    key, default = call.argument(0, ""), call.argument(1, "", UNKNOWN if name == "pop" else None)
    # Another library's dtype may equal a key that is spelt differently.
    is_known = machine.is_key(key) and (key in table or not getattr(key, "is_foreign", False))
    if is_known and (name == "get" or (machine.can_change(table) and len(table) < MAX_ITEMS)):
        return getattr(table, name)(key, default)
    return machine.escape(*table.values() if name == "get" else [table], *call.positional)


def _dict_method(machine: PyMachine, table: DictValue, name: str, call: Invocation) -> object:
    machine.spend_on(len(table))
    if name == "copy":
        return machine.new(DictValue(table))
    if name != "update":
        view = partial(machine.new_list, getattr(table, name)())
        return lazily(machine, view, table, is_iterator=False)
    more = make_dict(machine, call)
    if not (isinstance(more, DictValue) and machine.can_change(table) and len(table) < MAX_ITEMS):
        return machine.escape(table, *call.arguments)
    table.update(more)
    return None


def _list_method(machine: PyMachine, items: ListValue, name: str, call: Invocation) -> object:
    if name == "copy":
        return machine.new_list(items)
    given = call.argument(0, "", -1)
    added = [given] if name == "append" else items_of(given)
    if machine.can_change(items) and len(items) < MAX_ITEMS:
        if name == "pop" and isinstance(given, int):
            return fold(items.pop, given)
        if name != "pop" and added is not None:
            machine.spend_on(len(added))
            items += added
            return None
    return machine.escape(items, given)
