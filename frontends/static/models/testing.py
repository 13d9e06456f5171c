"""pytest's marks and fixtures, and the ways in which a test expects code to fail."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeGuard

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition
from ptoas_check.frontends.static.effects import own_nodes
from ptoas_check.frontends.static.functions import Mark, PyFunction, decorator
from ptoas_check.frontends.static.models.pure import Behaviour, raising
from ptoas_check.frontends.static.objects import Invocation, Model, Native, SourceNode, Suppressor
from ptoas_check.frontends.static.state import PyMachine, RaisedError, SkippedError
from ptoas_check.frontends.static.values import items_of
from ptoas_check.validator.diagnostics.model import Label

_RAISES = r"(?i)raises|(assert|expect|must|should)_?(error|fail(s|ure)?|raise|re(fus|ject)\w*)$"
_LONGEST_SHOWN = 40


class CaseRow(NamedTuple):
    """One entry of a parameter list."""

    values: Mapping[str, object]
    #: The place where each value was written.
    sources: Mapping[str, Dependency]
    conditions: Sequence[PathCondition] = ()
    #: The names whose values go to their fixtures, as `request.param`.
    indirect: Collection[str] = ()


def row(
    values: Mapping[str, object], written: SourceNode, conditions: Sequence[PathCondition] = ()
) -> CaseRow:
    """Makes one case's row. `written` locates the values that have no origin of their own."""
    whole, sources = Dependency(is_known=True), {}
    for name, value in values.items():
        file, node = getattr(value, "origin", None) or written
        is_short = isinstance(value, int | str) and len(repr(value)) <= _LONGEST_SHOWN
        text = f"with {name}={value!r}" if is_short else f"with this `{name}`"
        sources[name] = Dependency(is_known=True, label=Label(file.span(node), text))
        sources[name].inputs.add(whole)  # a test of one value may rule out its whole row
    return CaseRow(values, sources, conditions)


class _Mark(Mark):
    def __init__(self, machine: PyMachine, name: str, given: Invocation) -> None:
        self._machine, self._name, self._given = machine, name, given
        self._written = machine.scope.file, given.node

    def call(self, call: Invocation) -> object:
        if len(call.arguments) == 1 and isinstance(function := call.argument(0, ""), PyFunction):
            function.marks.append(self)
            return function
        return _Mark(self._machine, self._name, call)

    def conditions(self) -> list[PathCondition]:
        given = self._given
        is_skipped = self._name == "skipif" and self._machine.truth(given.argument(0, "condition"))
        if not is_skipped and self._name not in ("skip", "xfail"):
            return []
        must_fail = self._name == "xfail" and not {"raises", "strict"}.isdisjoint(given.keywords)
        label = Label(self._written[0].span(given.node), "the test is skipped, or may fail")
        return [PathCondition(label, kind=Kind.REFUSAL if must_fail else Kind.OPAQUE)]

    def rows(self) -> list[CaseRow]:
        names = self._given.argument(0, "argnames")
        listed = names.split(",") if isinstance(names, str) else items_of(names) or ()
        keys = [entry.strip() for entry in listed if isinstance(entry, str) and entry.strip()]
        if self._name != "parametrize" or not keys:
            return []
        is_bare = isinstance(names, str) and "," not in names
        entries = items_of(self._given.argument(1, "argvalues")) or [UNKNOWN]
        indirect = self._given.argument(2, "indirect", False)
        named = () if indirect is False else items_of(indirect) or keys
        rows = _rows(self._machine, keys, entries, is_bare, self._written)
        return [row._replace(indirect=[key for key in keys if key in named]) for row in rows]


class _Param(Model):
    def __init__(self, call: Invocation) -> None:
        self.values = call.positional if call.complete else ()
        self.marks = marks_in(call.argument(None, "marks", None))

    def parts(self) -> Sequence[object]:
        return self.values


def marks_in(value: object) -> list[Mark]:
    return [item for item in items_of(value) or [value] if isinstance(item, Mark)]


def conditions_of(marks: Sequence[Mark]) -> list[PathCondition]:
    return [reason for mark in marks if isinstance(mark, _Mark) for reason in mark.conditions()]


def lists_of(marks: Sequence[Mark]) -> list[list[CaseRow]]:
    return [rows for mark in marks if isinstance(mark, _Mark) and (rows := mark.rows())]


def _rows(
    machine: PyMachine,
    names: Sequence[str],
    entries: Sequence[object],
    is_bare: bool,
    at: SourceNode,
) -> list[CaseRow]:
    rows = []
    for entry in entries:
        machine.spend(1 + len(names))
        values = (
            entry.values if isinstance(entry, _Param) else [entry] if is_bare else items_of(entry)
        )
        if values is None or len(values) != len(names):
            values = [machine.escape(entry)] * len(names)
        conditions = conditions_of(entry.marks) if isinstance(entry, _Param) else ()
        rows.append(row(dict(zip(names, values, strict=True)), at, conditions))
    return rows


class Fixture(Model):
    def __init__(self, machine: PyMachine, function: PyFunction, options: Invocation) -> None:
        self.function = function
        name = options.argument(None, "name")
        self.name = name if isinstance(name, str) else function.name
        self.is_automatic = options.argument(None, "autouse") is True
        entries = items_of(options.argument(None, "params")) or ()
        rows = _rows(machine, [self.name], entries, True, (machine.scope.file, options.node))
        self.rows = [row._replace(indirect=[self.name]) for row in rows]


def mark(machine: PyMachine, path: str) -> Model | None:
    name = path.removeprefix("pytest.mark.")
    return _Mark(machine, name, Invocation([], {})) if name != path else None


def is_named_like_raises(node: ast.AST) -> TypeGuard[ast.Call]:
    """Whether a node calls `self.assertRaises`, or another library's helper of that kind."""
    return isinstance(node, ast.Call) and bool(re.search(_RAISES, called_name(node) or ""))


def raises(machine: PyMachine, call: Invocation) -> object:
    """Models `pytest.raises`, as a context manager or with a function to call."""
    for at, callee in enumerate(call.positional, 1):
        if isinstance(callee, Model) and not isinstance(callee, str):
            expected = machine.condition(call.node, kind=Kind.REFUSAL)
            with suppress(RaisedError), machine.assuming(expected):
                for argument in call.positional:
                    if isinstance(argument, Model):
                        argument.on_read(machine.scope.file, call.node)
                machine.invoke(callee, Invocation(call.positional[at:], call.keywords))
            break
    return Suppressor(Kind.REFUSAL)


def forget_patched(machine: PyMachine, call: Invocation) -> None:
    """Forgets a module's constant that `mock.patch` or `monkeypatch.setattr` names in a text."""
    target, node = call.argument(0, "target"), call.node
    is_patch = isinstance(node, ast.Call) and called_name(node) in ("patch", "setattr")
    if is_patch and isinstance(target, str) and (module := target.rpartition(".")[0].strip(".")):
        machine.escape(machine.module(module, 0))


def _context_manager(machine: PyMachine, call: Invocation) -> object:
    """Models `contextmanager`. The generator is not followed, but it may catch errors."""
    function = call.argument(0, "")
    nodes = list(own_nodes(function.node)) if isinstance(function, PyFunction) else []
    machine.spend_on(len(nodes))
    kinds = [Kind.REFUSAL for node in nodes if is_named_like_raises(node)]
    kinds += [Kind.OPAQUE for node in nodes if isinstance(node, ast.ExceptHandler)]

    def enter(call: Invocation) -> object:
        unknown = machine.escape(function, *call.arguments)
        return Suppressor(kinds[0]) if kinds else unknown

    return Native(enter)


MODELS: dict[str, Behaviour] = {
    "contextlib.contextmanager": _context_manager,
    "pytest.fail": raising(RaisedError),
    "pytest.fixture": lambda machine, call: decorator(partial(Fixture, machine)).call(call),
    "pytest.importorskip": lambda machine, call: (
        machine.module(name, 0) if isinstance(name := call.argument(0, ""), str) else UNKNOWN
    ),
    "pytest.param": lambda machine, call: _Param(call),
    "pytest.raises": raises,
    "pytest.skip": raising(SkippedError),
    "pytest.xfail": raising(SkippedError),
}
