"""`argparse`. A script is followed with its defaults, and then with each choice that it offers."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.classes import Class, Instance
from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import Invocation, Model, Mutable, Native, Table, items_of
from ptoas_check.validator.diagnostics.model import Label

_FLAGS = {"store_true": [False, True], "store_false": [True, False]}


class _Option(NamedTuple):
    #: The default comes first.
    values: Sequence[object]
    file: PythonFile
    node: ast.expr


class _Parser(Model, Mutable):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._options: dict[str, _Option] = {}

    def attribute(self, name: str) -> object:
        if name in ("add_argument_group", "add_mutually_exclusive_group"):
            return Native(lambda call: self)
        if name == "parse_known_args":
            return Native(lambda call: (self._parse(call), UNKNOWN))
        if name in ("error", "exit"):
            return self._machine.external("sys.exit")
        methods = {"add_argument": self._add, "parse_args": self._parse, "set_defaults": self._set}
        return Native(methods[name]) if name in methods else NotImplemented

    def _add(self, call: Invocation) -> object:
        names = [each for each in call.positional if isinstance(each, str)]
        long = [each for each in names if each.startswith("--")] or names
        name = call.argument(None, "dest", long[0].lstrip("-").replace("-", "_") if long else None)
        if not isinstance(name, str):
            return NotImplemented
        values = self._values(call) if name not in self._options else []
        self._options[name] = _Option(values or [UNKNOWN], self._machine.scope.file, call.node)
        return UNKNOWN

    def _values(self, call: Invocation) -> Sequence[object]:
        machine, action = self._machine, call.argument(None, "action", "store")
        default, convert = call.argument(None, "default", None), call.argument(None, "type", None)
        if isinstance(action, str) and action in _FLAGS and "default" not in call.keywords:
            return _FLAGS[action]
        if action != "store" or not machine.can_change(self):
            return []
        if isinstance(default, str) and convert is not None:
            default = machine.invoke(convert, Invocation([default], {}, call.node))
        choices = items_of(call.argument(None, "choices")) or ()
        if "nargs" in call.keywords:
            choices = ()
        others = [each for each in choices if not machine.equal(each, default)]
        return others if default is None else [default, *others]

    def _set(self, call: Invocation) -> object:
        for name, value in call.keywords.items():
            self._options[name] = _Option([value], self._machine.scope.file, call.node)
        return None if call.complete and self._machine.can_change(self) else NotImplemented

    def _parse(self, call: Invocation) -> object:
        machine = self._machine
        if items_of(call.argument(0, "args", None)) or len(call.arguments) > 1:
            return UNKNOWN
        machine.spend(len(self._options))
        parsed = machine.new(_Parsed(machine, Class(machine, (), (), {})))
        parsed.sources = {}
        for name, (values, file, node) in self._options.items():
            machine.offered[node] = len(values)
            if machine.chosen is not None:
                value = parsed.members[name] = values[machine.chosen.get(node, 0) % len(values)]
                shown = f"with {name}={value!r}" if isinstance(value, int | str) else None
                label = Label(file.span(node), shown) if shown else None
                parsed.sources[name] = Dependency(is_known=True, label=label)
            else:
                parsed.members[name] = UNKNOWN
        return parsed


class _Parsed(Instance):
    sources: dict[str, Dependency]

    def attribute(self, name: str) -> object:
        if name in self.sources:
            self._machine.reads.append(self.sources[name])
        return super().attribute(name)


def _parser(machine: Machine, call: Invocation) -> object:
    return machine.new(_Parser(machine))


def _vars(machine: Machine, call: Invocation) -> object:
    """A change to the dict would change the options too, so those are unknown from now on."""
    if not isinstance(parsed := call.argument(0, ""), _Parsed):
        return NotImplemented
    machine.reads += parsed.sources.values()
    table = machine.new(Table(parsed.members.items()))
    machine.escape(parsed)
    return table


MODELS = {"argparse.ArgumentParser": _parser, "builtins.vars": _vars}
