"""Models pytest's marks and fixtures, and makes the calls that it would make of a test."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, product
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.classes import Class, ClassInstance
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition
from ptoas_check.frontends.static.effects import is_generator
from ptoas_check.frontends.static.functions import Mark, PyFunction, decorator
from ptoas_check.frontends.static.modules import Module
from ptoas_check.frontends.static.objects import Invocation, Model, Native
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import Namespace, items_of, sources_of
from ptoas_check.validator.diagnostics.model import Label

_SET_UP = ("setUp", "setup_method")


class _Row(NamedTuple):
    """One entry of a parameter list."""

    values: Mapping[str, object]
    #: The place where each value was written.
    sources: Mapping[str, Dependency]
    conditions: Sequence[PathCondition] = ()
    #: The names whose values go to their fixtures, as `request.param`.
    indirect: Collection[str] = ()


class _PytestMark(Mark):
    def __init__(self, machine: PyMachine, name: str, given: Invocation) -> None:
        self._machine, self._name, self._given = machine, name, given
        self._file = machine.scope.file

    def call(self, call: Invocation) -> object:
        if len(call.arguments) == 1 and isinstance(function := call.argument(0, ""), PyFunction):
            function.marks.append(self)
            return function
        return _PytestMark(self._machine, self._name, call)

    def conditions(self) -> list[PathCondition]:
        given = self._given
        is_skipped = self._name == "skipif" and self._machine.truth(given.argument(0, "condition"))
        if not is_skipped and self._name not in ("skip", "xfail"):
            return []
        must_fail = self._name == "xfail" and not {"raises", "strict"}.isdisjoint(given.keywords)
        label = Label(self._file.span(given.node), "the test is skipped, or may fail")
        return [PathCondition(label, kind=Kind.REFUSAL if must_fail else Kind.OPAQUE)]

    def rows(self) -> list[_Row]:
        names = self._given.argument(0, "argnames")
        listed = names.split(",") if isinstance(names, str) else items_of(names) or ()
        keys = [entry.strip() for entry in listed if isinstance(entry, str) and entry.strip()]
        if self._name != "parametrize" or not keys:
            return []
        entries = items_of(self._given.argument(1, "argvalues")) or [UNKNOWN]
        flag = self._given.argument(2, "indirect", False)
        named = () if flag is False else items_of(flag) or keys
        is_bare = isinstance(names, str) and "," not in names
        return [
            self._row(keys, entry, is_bare)._replace(indirect=[key for key in keys if key in named])
            for entry in entries
        ]

    def _row(self, names: Sequence[str], entry: object, is_bare: bool) -> _Row:
        self._machine.spend(1 + len(names))
        given = Invocation([entry] if is_bare else items_of(entry) or (), {})
        param = entry if isinstance(entry, _Param) else _Param(given)
        fits = len(param.values) == len(names)
        items = param.values if fits else [self._machine.escape(entry)] * len(names)
        values = dict(zip(names, items, strict=True))
        sources = sources_of(values, (self._file, self._given.node))
        return _Row(values, sources, _conditions(param.marks))


class _Param(Model):
    def __init__(self, call: Invocation) -> None:
        self.values = call.positional if call.complete else ()
        self.marks = _marks_in(call.argument(None, "marks", None))

    def parts(self) -> Sequence[object]:
        return self.values


def _marks_in(*values: object) -> list[_PytestMark]:
    items = (item for value in values for item in items_of(value) or [value])
    return [item for item in items if isinstance(item, _PytestMark)]


def _conditions(marks: Iterable[_PytestMark]) -> list[PathCondition]:
    return [condition for mark in marks for condition in mark.conditions()]


class _Fixture(Model):
    def __init__(self, machine: PyMachine, function: PyFunction, options: Invocation) -> None:
        self.function = function
        name = options.argument(None, "name")
        self.name = name if isinstance(name, str) else function.name
        self.is_automatic = options.argument(None, "autouse") is True
        # Its `params` act as an indirect parameter list.
        entries = items_of(options.argument(None, "params"))
        given = Invocation([self.name, entries, True], {}, options.node)
        self.rows = _PytestMark(machine, "parametrize", given).rows() if entries else []


def member(machine: PyMachine, path: str) -> Model | None:
    def import_or_skip(call: Invocation) -> object:
        return machine.module(name, 0) if isinstance(name := call.argument(0, ""), str) else UNKNOWN

    if path.startswith("pytest.mark."):
        return _PytestMark(machine, path.removeprefix("pytest.mark."), Invocation([], {}))
    return {
        "pytest.fixture": decorator(partial(_Fixture, machine)),
        "pytest.importorskip": Native(import_or_skip),
        "pytest.param": Native(_Param),
    }.get(path)


def _is_collected(made: Class) -> bool:
    """Whether pytest collects the class for its name, or unittest may for an unknown base."""
    return made.name.startswith("Test") or not (made.is_known or made.descendants)


class Cases:
    """The calls of one test: one for each combination of its parameters."""

    def __init__(self, machine: PyMachine, test: PyFunction, conftests: Sequence[Module]) -> None:
        self._machine, self._test = machine, test
        self._class = test.owner if isinstance(test.owner, Class) else None
        mro = self._class.mro if self._class else []
        namespaces = [*(base.members for base in mro), test.scope.names]
        marks = _marks_in(*(names.get("pytestmark") for names in namespaces))
        marks += _marks_in(test.marks, *(base.marks for base in mro))
        self._conditions = _conditions(marks)
        self._lists = [rows for mark in marks if (rows := mark.rows())]
        self._fixtures = self._used_fixtures([*namespaces, *(file.members for file in conftests)])
        listed = {name for rows in self._lists for name in rows[0].values}
        unlisted = (fixture for name, fixture in self._fixtures.items() if name not in listed)
        self._lists += [fixture.rows for fixture in unlisted if fixture.rows]
        # A base class may leave its values to the classes that inherit the test.
        classes = [self._class, *self._class.descendants] if self._class else []
        heirs = (heir for heir in classes if heir.method(test.name) is test)
        if owners := list(filter(_is_collected, heirs)):
            self._lists.append([_Row({"self": owner}, {}) for owner in owners])
        self.count = math.prod(map(len, self._lists))
        self.covering = max(map(len, self._lists), default=1)

    def _used_fixtures(self, namespaces: Sequence[Mapping[str, object]]) -> dict[str, _Fixture]:
        """Returns the test's fixtures in dependency order. Earlier namespaces override later."""
        self._machine.spend_on(sum(map(len, namespaces)))
        values = (value for names in reversed(namespaces) for value in names.values())
        unused = {value.name: value for value in values if isinstance(value, _Fixture)}
        for first, *_ in self._lists:  # a parameter list overrides a fixture
            for name in first.values.keys() - first.indirect:
                unused.pop(name, None)
        used: dict[str, _Fixture] = {}

        def use(names: Iterable[str]) -> None:
            for name in names:
                if fixture := unused.pop(name, None):
                    use(parameter.arg for parameter in fixture.function.parameters)
                    used[name] = fixture

        use([name for name, fixture in unused.items() if fixture.is_automatic])
        use(parameter.arg for parameter in self._test.parameters)
        return used

    def runs(self) -> Iterator[Callable[[], None]]:
        """Returns an action for each case. The first `covering` of them use every row."""
        first = [[rows[at % len(rows)] for rows in self._lists] for at in range(self.covering)]
        covered = {tuple(map(id, case)) for case in first}
        others = (case for case in product(*self._lists) if tuple(map(id, case)) not in covered)
        return (partial(self._run, case) for case in chain(first, others))

    def _run(self, case: Sequence[_Row]) -> None:
        machine = self._machine
        if conditions := [*chain(self._conditions, *(row.conditions for row in case))]:
            machine.assume(*conditions)
        values = {name: value for row in case for name, value in row.values.items()}
        sources = {name: [source] for row in case for name, source in row.sources.items()}
        parameters = {name: values.pop(name, UNKNOWN) for row in case for name in row.indirect}
        owner: list[object] = [UNKNOWN] if self._class else []
        if isinstance(made := values.pop("self", None), Class):
            owner = [machine.new(ClassInstance(machine, made))]
            for set_up in map(made.method, _SET_UP):
                if isinstance(set_up, PyFunction):
                    set_up.run(Invocation(owner, {}, complete=False))
        for name, fixture in self._fixtures.items():
            first = len(machine.reads)
            request = Namespace({"param": parameters.get(name, UNKNOWN)})
            given = {**values, "request": request}, {**sources, "request": sources.get(name, [])}
            value = self._call(fixture.function, owner, *given)
            if is_generator(fixture.function.node):
                value = (items_of(value) or [UNKNOWN])[0]
            values[name], sources[name] = value, machine.reads[first:]
        self._call(self._test, owner, values, sources)

    def _call(
        self,
        function: PyFunction,
        owner: Sequence[object],
        values: Mapping[str, object],
        sources: Mapping[str, Sequence[Dependency]],
    ) -> object:
        owner = owner if function.parameters and function.parameters[0].arg == "self" else []
        names = [parameter.arg for parameter in function.parameters[len(owner) :]]
        needed = (name for name in names if name in values or name not in function.defaults)
        keywords = {name: values.get(name, UNKNOWN) for name in needed}
        inputs: dict[int, list[Dependency]] = {id(holder): [] for holder in owner}
        for name, value in keywords.items():
            inputs.setdefault(id(value), []).extend(sources.get(name, ()))
        return self._machine.invoke(function, Invocation(owner, keywords, inputs=inputs))
