"""The methods of texts, numbers, lists and dicts."""

from __future__ import annotations

from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.models.builtins import make_dict
from ptoas_check.frontends.static.models.pure import over_plain
from ptoas_check.frontends.static.operators import attempt
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import LARGEST, Invocation, Items, Native, Table, items_of

#: None gives more than a few times what it is given.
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
    if isinstance(owner, Table) and name in ("get", "pop", "setdefault"):
        return Native(partial(_look_up, machine, owner, name))
    if isinstance(owner, Table) and name in ("copy", "items", "keys", "update", "values"):
        return Native(partial(_table_method, machine, owner, name))
    if type(owner) is Items and name in ("append", "copy", "extend", "pop"):
        return Native(partial(_list_method, machine, owner, name))
    return NotImplemented


def _replace(machine: Machine, text: str, call: Invocation) -> object:
    old, new = call.argument(0, ""), call.argument(1, "")
    machine.spend_on(len(text) // 8)
    if isinstance(old, str) and isinstance(new, str) and text.count(old) * len(new) <= LARGEST:
        return over_plain(text.replace)(machine, call)
    return UNKNOWN


def _look_up(machine: Machine, table: Table, name: str, call: Invocation) -> object:
    key, default = call.argument(0, ""), call.argument(1, "", UNKNOWN if name == "pop" else None)
    # Another library's dtype may equal a key that is spelt differently.
    is_known = machine.is_key(key) and (key in table or not getattr(key, "is_foreign", False))
    if is_known and (name == "get" or (machine.can_change(table) and len(table) < LARGEST)):
        return getattr(table, name)(key, default)
    return machine.escape(*table.values() if name == "get" else [table], *call.positional)


def _table_method(machine: Machine, table: Table, name: str, call: Invocation) -> object:
    machine.spend_on(len(table))
    if name == "copy":
        return machine.new(Table(table))
    if name != "update":
        return tuple(getattr(table, name)())
    more = make_dict(machine, call)
    if not (isinstance(more, Table) and machine.can_change(table) and len(table) < LARGEST):
        return machine.escape(table, *call.arguments)
    table.update(more)
    return None


def _list_method(machine: Machine, items: Items, name: str, call: Invocation) -> object:
    if name == "copy":
        return machine.new_list(items)
    given = call.argument(0, "", -1)
    added = [given] if name == "append" else items_of(given)
    if machine.can_change(items) and len(items) < LARGEST:
        if name == "pop" and isinstance(given, int):
            return attempt(items.pop, given)
        if name != "pop" and added is not None:
            machine.spend_on(len(added))
            items += added
            return None
    return machine.escape(items, given)
