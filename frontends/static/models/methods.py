"""The methods of texts, numbers, lists and dicts."""

from __future__ import annotations

from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.lazy import lazily
from ptoas_check.frontends.static.models.builtins import make_dict
from ptoas_check.frontends.static.models.pure import over_plain
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import (
    MAX_ITEMS,
    DictValue,
    Invocation,
    ListValue,
    Native,
    items_of,
)

#: The methods of `str` whose result is at most a few times as long as the text.
_TEXT_METHODS = {
    *("endswith", "isdigit", "lower", "lstrip", "partition", "removeprefix", "removesuffix"),
    *("rpartition", "rsplit", "rstrip", "split", "startswith", "strip", "upper"),
}


def method(machine: Machine, owner: object, name: str) -> object:
    is_pure = isinstance(owner, str) and name in _TEXT_METHODS
    if is_pure or (isinstance(owner, int) and name == "bit_length"):
        machine.spend_on(len(owner) // 8 if isinstance(owner, str) else 0)
        return Native(partial(over_plain(getattr(owner, name)), machine))
    if isinstance(owner, str) and name == "replace":
        return Native(partial(_replace, machine, owner))
    if isinstance(owner, DictValue) and name in ("get", "pop", "setdefault"):
        return Native(partial(_look_up, machine, owner, name))
    if isinstance(owner, DictValue) and name in ("copy", "items", "keys", "update", "values"):
        return Native(partial(_dict_method, machine, owner, name))
    if type(owner) is ListValue and name in ("append", "copy", "extend", "pop"):
        return Native(partial(_list_method, machine, owner, name))
    return NotImplemented


def _replace(machine: Machine, text: str, call: Invocation) -> object:
    old, new = call.argument(0, ""), call.argument(1, "")
    machine.spend_on(len(text) // 8)
    if isinstance(old, str) and isinstance(new, str) and text.count(old) * len(new) <= MAX_ITEMS:
        return over_plain(text.replace)(machine, call)
    return UNKNOWN


def _look_up(machine: Machine, table: DictValue, name: str, call: Invocation) -> object:
    key, default = call.argument(0, ""), call.argument(1, "", UNKNOWN if name == "pop" else None)
    # Another library's dtype may equal a key that is spelt differently.
    is_known = machine.is_key(key) and (key in table or not getattr(key, "is_foreign", False))
    if is_known and (name == "get" or (machine.can_change(table) and len(table) < MAX_ITEMS)):
        return getattr(table, name)(key, default)
    return machine.escape(*table.values() if name == "get" else [table], *call.positional)


def _dict_method(machine: Machine, table: DictValue, name: str, call: Invocation) -> object:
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


def _list_method(machine: Machine, items: ListValue, name: str, call: Invocation) -> object:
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
