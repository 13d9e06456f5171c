"""Dataclasses, named tuples and simple namespaces."""

from __future__ import annotations

from functools import partial

from ptoas_check.frontends.static.classes import NAMED_TUPLE, Class, ClassInstance
from ptoas_check.frontends.static.models.pure import Behaviour
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import External, Invocation, Native, items_of


def _dataclass(machine: Machine, call: Invocation, options: Invocation | None = None) -> object:
    if not call.positional:
        return Native(partial(_dataclass, machine, options=call))
    if not isinstance(made := call.positional[0], Class):
        return NotImplemented
    keywords = (options or call).keywords
    made.make_record(is_ordered="kw_only" not in keywords)
    made.has_frozen_instances = keywords.get("frozen") is True
    return made


def _replace(machine: Machine, call: Invocation) -> object:
    if not isinstance(old := call.argument(0, ""), ClassInstance) or not old.of.fields:
        return NotImplemented
    fields = {name: old.members[name] for name in old.of.fields if name in old.members}
    keywords = {**(fields if call.complete else {}), **call.keywords}
    return old.of.call(call._replace(positional=[], keywords=keywords))


def _named_tuple(machine: Machine, call: Invocation) -> object:
    given = call.argument(1, "field_names")
    names = given.replace(",", " ").split() if isinstance(given, str) else items_of(given) or ()
    machine.spend_on(len(names))
    made = machine.new(Class(machine, {}, [External(NAMED_TUPLE)]))
    made.fields = [name for name in names if isinstance(name, str)]
    return made if 0 < len(made.fields) == len(names) else NotImplemented


def _namespace(machine: Machine, call: Invocation) -> object:
    if call.positional or not call.complete:
        return NotImplemented
    return machine.new(ClassInstance(machine, Class(machine, {}), call.keywords))


MODELS: dict[str, Behaviour] = {
    "collections.namedtuple": _named_tuple,
    "dataclasses.dataclass": _dataclass,
    "dataclasses.field": lambda machine, call: call.argument(None, "default"),
    "dataclasses.replace": _replace,
    "types.SimpleNamespace": _namespace,
}
