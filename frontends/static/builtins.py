"""The functions and methods of Python and its library that kernels compute constants with."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static.classes import Class, Descriptor, Instance, namespace
from ptoas_check.frontends.static.functions import Partial
from ptoas_check.frontends.static.operators import attempt
from ptoas_check.frontends.static.state import Machine, RaisedError
from ptoas_check.frontends.static.values import (
    LARGEST,
    Bounds,
    Device,
    External,
    Invocation,
    Items,
    Members,
    Model,
    Native,
    Table,
    is_key,
    is_plain,
    items_of,
    truth,
)

_Model = Callable[[Machine, Invocation], object]

#: Functions that are simply run, when their arguments are plain.
_PURE: dict[str, Callable[..., object]] = {
    **{f"builtins.{f.__name__}": f for f in (abs, divmod, float, int, max, min, sorted, sum)},
    **{f"math.{f.__name__}": f for f in (math.ceil, math.floor, math.gcd, math.log2, math.sqrt)},
    "math.prod": math.prod,
    "builtins.round": lambda number: round(number),
}
_TEXT_METHODS = {
    *("endswith", "isdigit", "lower", "lstrip", "partition", "removeprefix", "removesuffix"),
    *("replace", "rstrip", "split", "startswith", "strip", "upper"),
}
_CONSTANTS = {"math.inf": math.inf, "math.pi": math.pi, "typing.TYPE_CHECKING": False}
_TYPES = {"bool": bool, "dict": dict, "float": float, "int": int, "list": list, "str": str}


class Builtin(Native):
    def __init__(self, path: str, run: Callable[[Invocation], object]) -> None:
        super().__init__(run)
        self.name = path.removeprefix("builtins.")


def builtin(machine: Machine, name: str) -> object:
    return standard(machine, f"builtins.{name}")


def standard(machine: Machine, path: str) -> object:
    """What a dotted name of Python's own stands for."""
    if path in _PURE:
        return Builtin(path, partial(_pure, machine, _PURE[path]))
    if path in _MODELS:
        return Builtin(path, partial(_MODELS[path], machine))
    return _CONSTANTS.get(path, External(path))


def _pure(machine: Machine, function: Callable[..., object], call: Invocation) -> object:
    given = (*call.positional, *call.keywords.values())
    if not call.complete or not is_plain(given) or any(_is_long(each) for each in given):
        return _reading(machine, call)
    machine.spend(sum(len(each) for each in given if isinstance(each, tuple | list | range)) // 8)
    result = attempt(function, *call.positional, **call.keywords)
    return machine.new_list(result) if type(result) is list else result


def _is_long(value: object) -> bool:
    return isinstance(value, range) and items_of(value) is None


def _reading(machine: Machine, call: Invocation) -> object:
    """A function that changes none of its arguments, but may hand back a part of one."""
    for value in call.positional:
        machine.escape(*(items_of(value) or ()))
    return machine.escape(*call.keywords.values())


def _over_items(function: Callable[..., Any], kind: type[Any] = list) -> _Model:
    """A function of iterables that never looks into their items."""

    def run(machine: Machine, call: Invocation) -> object:
        sequences = [each if isinstance(each, int) else items_of(each) for each in call.positional]
        sizes = [len(each) for each in sequences if isinstance(each, Sequence)]
        too_many = function is product and math.prod(sizes) > LARGEST
        if None in sequences or too_many or not is_plain(tuple(call.keywords.values())):
            return _reading(machine, call)
        if "repeat" in call.keywords or not call.complete:
            return _reading(machine, call)
        machine.spend(sum(sizes) // 8)
        made = attempt(lambda: kind(function(*sequences, **call.keywords)))
        return machine.new_list(made) if isinstance(made, list) else made

    return run


def _len(machine: Machine, call: Invocation) -> object:
    items = items_of(call.argument(0, ""))
    return UNKNOWN if items is None else len(items)


def _range(machine: Machine, call: Invocation) -> object:
    known = call.complete and all(isinstance(bound, int) for bound in call.positional)
    return attempt(range, *call.positional) if known else Bounds(call.positional)


def _dict(machine: Machine, call: Invocation) -> object:
    source = call.argument(0, "", ())
    pairs = source.items() if isinstance(source, Table) else map(items_of, items_of(source) or ())
    listed: list[Any] = [*pairs, *call.keywords.items()]
    if items_of(source) is None or not all(p and len(p) == 2 and is_key(p[0]) for p in listed):
        return NotImplemented
    return machine.new(Table(listed))


def _bool(machine: Machine, call: Invocation) -> object:
    return UNKNOWN if (holds := truth(call.argument(0, "", False))) is None else holds


def _quantifier(decides: bool) -> _Model:
    def run(machine: Machine, call: Invocation) -> object:
        items = items_of(call.argument(0, ""))
        answers = {None} if items is None else set(map(truth, items))
        return decides if decides in answers else UNKNOWN if None in answers else not decides

    return run


def _print(machine: Machine, call: Invocation) -> None:
    for value in call.positional:
        if isinstance(value, Model):
            value.show()


def _str(machine: Machine, call: Invocation) -> object:
    _print(machine, call)
    return str(value) if isinstance(value := call.argument(0, ""), int | str) else UNKNOWN


def _getattr(machine: Machine, call: Invocation) -> object:
    owner, name = call.argument(0, ""), call.argument(1, "")
    if len(call.positional) > 2 and isinstance(name, str):
        return UNKNOWN  # it asks whether the attribute is there, as `hasattr` does
    return machine.attribute(owner, name) if isinstance(name, str) else UNKNOWN


def _isinstance(machine: Machine, call: Invocation) -> object:
    value, asked = call.argument(0, ""), call.argument(1, "")
    names = [getattr(each, "name", None) for each in (asked if type(asked) is tuple else [asked])]
    kinds = tuple({**_TYPES, "tuple": tuple}.get(name or "", Model) for name in names)
    if Model in kinds or isinstance(value, Unknown | Members):
        return UNKNOWN
    if isinstance(value, Model) and not isinstance(value, str):
        return False if value.is_plain or _is_register(value) else UNKNOWN
    return isinstance(value, kinds)


def _is_register(value: Model) -> bool:
    type = value.value.type if isinstance(value, Device) else None
    return type is not None and type.kind != "scalar"


def _map(machine: Machine, call: Invocation) -> object:
    columns = [items_of(each) for each in call.positional[1:]]
    if not columns or None in columns:
        return NotImplemented
    rows = zip(*filter(None, columns), strict=False) if all(columns) else ()
    calls = [Invocation(row, {}, call.node) for row in rows]
    return machine.new_list([machine.invoke(call.positional[0], each) for each in calls])


def _reduce(machine: Machine, call: Invocation) -> object:
    items = items_of(call.argument(1, ""))
    if items is None or not (values := [*call.positional[2:3], *items]):
        return NotImplemented
    result = values[0]
    for value in values[1:]:
        result = machine.invoke(call.positional[0], Invocation([result, value], {}, call.node))
    return result


def _partial(machine: Machine, call: Invocation) -> object:
    return Partial(machine, call.argument(0, ""), call._replace(positional=call.positional[1:]))


def _unchanged(machine: Machine, call: Invocation) -> object:
    """A decorator, with or without options, that leaves what a function does as it is."""
    if isinstance(function := call.argument(0, ""), Model):
        return function
    return Native(partial(_unchanged, machine))


def _dataclass(machine: Machine, call: Invocation) -> object:
    if not isinstance(made := call.argument(0, ""), Class):
        return NotImplemented if call.positional else Native(partial(_dataclass, machine))
    made.is_record = True
    return made


def _field(machine: Machine, call: Invocation) -> object:
    return call.argument(None, "default")


def _replace(machine: Machine, call: Invocation) -> object:
    if not isinstance(old := call.argument(0, ""), Instance) or not old.of.is_record:
        return NotImplemented
    fields = {name: old.members[name] for name in old.of.fields if name in old.members}
    keywords = {**(fields if call.complete else {}), **call.keywords}
    return old.of.call(call._replace(positional=[], keywords=keywords))


def _super(machine: Machine, call: Invocation) -> object:
    function = machine.calls[-1][2] if machine.calls else None
    if call.positional or function is None or not function.parameters:
        return NotImplemented
    name = function.parameters[0].arg
    instance = next((s.names[name] for s in machine.scope.chain() if name in s.names), UNKNOWN)
    owner = function.owner
    return owner.inherited(instance) if isinstance(owner, Class) else machine.escape(instance)


def _stop(machine: Machine, call: Invocation) -> object:
    raise RaisedError


class _Globals(Model):
    """What `globals()` gives. Any use but reading an item may assign any name."""

    def __init__(self, machine: Machine) -> None:
        *_, self._scope = machine.scope.chain()

    def item(self, index: object) -> object:
        return self._scope.names.get(index, UNKNOWN) if isinstance(index, str) else UNKNOWN

    def attribute(self, name: str) -> object:
        if name not in ("get", "items", "keys", "values"):
            self.release()
        return UNKNOWN

    def release(self) -> None:
        self._scope.forget_constants()


def _descriptor(kind: str) -> _Model:
    return lambda machine, call: Descriptor(kind, call.argument(0, ""))


_MODELS: dict[str, _Model] = {
    **dict.fromkeys(("builtins.exit", "builtins.quit", "os._exit", "sys.exit"), _stop),
    **dict.fromkeys(("pytest.fail", "pytest.skip", "pytest.xfail"), _stop),
    "builtins.all": _quantifier(decides=False),
    "builtins.any": _quantifier(decides=True),
    "builtins.bool": _bool,
    "builtins.classmethod": _descriptor("classmethod"),
    "builtins.dict": _dict,
    "builtins.enumerate": _over_items(enumerate),
    "builtins.exec": lambda machine, call: machine.escape(
        *call.positional[1:] or [_Globals(machine)]
    ),
    "builtins.getattr": _getattr,
    "builtins.globals": lambda machine, call: _Globals(machine),
    "builtins.hasattr": lambda machine, call: UNKNOWN,
    "builtins.isinstance": _isinstance,
    "builtins.len": _len,
    "builtins.list": _over_items(list),
    "builtins.map": _map,
    "builtins.print": _print,
    "builtins.property": _descriptor("property"),
    "builtins.range": _range,
    "builtins.reversed": _over_items(reversed),
    "builtins.staticmethod": _descriptor("staticmethod"),
    "builtins.str": _str,
    "builtins.super": _super,
    "builtins.tuple": _over_items(tuple, tuple),
    "builtins.zip": _over_items(zip),
    "dataclasses.dataclass": _dataclass,
    "dataclasses.field": _field,
    "dataclasses.replace": _replace,
    "functools.cache": _unchanged,
    "functools.cached_property": _descriptor("property"),
    "functools.lru_cache": _unchanged,
    "functools.partial": _partial,
    "functools.reduce": _reduce,
    "functools.wraps": lambda machine, call: Native(partial(_unchanged, machine)),
    "itertools.product": _over_items(product),
    "types.SimpleNamespace": lambda machine, call: (
        namespace(machine, call.keywords)
        if call.complete and not call.positional
        else NotImplemented
    ),
}


def method(machine: Machine, owner: object, name: str) -> object:
    """A method of a text, a number, a list or a dict."""
    is_pure = isinstance(owner, str) and name in _TEXT_METHODS
    if is_pure or (isinstance(owner, int) and name == "bit_length"):
        return Native(partial(_pure, machine, getattr(owner, name)))
    if isinstance(owner, Table) and name in ("copy", "get", "items", "keys", "update", "values"):
        return Native(partial(_table_method, machine, owner, name))
    if type(owner) is Items and name in ("append", "copy", "extend", "pop"):
        return Native(partial(_list_method, machine, owner, name))
    return NotImplemented


def _table_method(machine: Machine, table: Table, name: str, call: Invocation) -> object:
    if name == "get":
        if is_key(key := call.argument(0, "")):
            return table.get(key, call.argument(1, "", None))
        return machine.escape(*table.values(), *call.positional)
    machine.spend(len(table) // 8)
    if name == "copy":
        return machine.new(Table(table))
    if name != "update":
        return tuple(getattr(table, name)())
    if not isinstance(more := _dict(machine, call), Table) or not machine.can_change(table):
        return machine.escape(table, *call.positional, *call.keywords.values())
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
            items += added
            return None
    return machine.escape(items, given)
