"""The calls that pytest would make of a test: one for each combination of its parameters."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.classes import Class, ClassInstance
from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.effects import is_generator
from ptoas_check.frontends.static.functions import PyFunction
from ptoas_check.frontends.static.models.testing import (
    CaseRow,
    Fixture,
    conditions_of,
    lists_of,
    marks_in,
)
from ptoas_check.frontends.static.objects import Invocation, Namespace
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import items_of

_SET_UP = ("setUp", "setup_method")


def is_test(function: PyFunction) -> bool:
    is_at_top = function.scope.parent is None and function.decorated is function
    return is_at_top and function.name.startswith("test")


def _is_collected(made: Class) -> bool:
    """Whether pytest collects the class for its name, or unittest may for an unknown base."""
    return made.name.startswith("Test") or not (made.is_known or made.descendants)


def fixtures_in(
    machine: PyMachine, namespaces: Sequence[Mapping[str, object]]
) -> dict[str, Fixture]:
    """Maps each name to its fixture. Earlier namespaces override later ones."""
    machine.spend_on(sum(map(len, namespaces)))
    values = (value for names in reversed(namespaces) for value in names.values())
    return {entry.name: entry for entry in values if isinstance(entry, Fixture)}


class Cases:
    def __init__(
        self, machine: PyMachine, test: PyFunction, fixtures: Mapping[str, Fixture]
    ) -> None:
        self._machine, self.test = machine, test
        self._class = test.owner if isinstance(test.owner, Class) else None
        mro = self._class.mro if self._class else []
        namespaces = [*(base.members for base in mro), test.scope.names]
        marks = [mark for names in namespaces for mark in marks_in(names.get("pytestmark"))]
        marks += [*test.marks, *(mark for base in mro for mark in base.marks)]
        self._conditions = conditions_of(marks)
        self._lists = lists_of(marks)
        self._fixtures = self._used_fixtures({**fixtures, **fixtures_in(machine, namespaces[:-1])})
        listed = {name for rows in self._lists for name in rows[0].values}
        unlisted = (fixture for name, fixture in self._fixtures.items() if name not in listed)
        self._lists += [fixture.rows for fixture in unlisted if fixture.rows]
        # A base class may leave its values to the classes that inherit the test.
        classes = [self._class, *self._class.descendants] if self._class else []
        owners = [
            made for made in classes if _is_collected(made) and made.method(test.name) is test
        ]
        self._lists += [[CaseRow({"self": owner}, {}) for owner in owners]] if owners else []
        self.count = math.prod(map(len, self._lists))

    def _used_fixtures(self, unused: dict[str, Fixture]) -> dict[str, Fixture]:
        """Takes out the fixtures that the test uses, and returns them in dependency order."""
        self._machine.spend_on(len(unused))
        for first, *_ in self._lists:  # a parameter list overrides a fixture
            for name in first.values.keys() - first.indirect:
                unused.pop(name, None)
        used: dict[str, Fixture] = {}

        def use(names: Iterable[str]) -> None:
            for name in names:
                if fixture := unused.pop(name, None):
                    use(parameter.arg for parameter in fixture.function.parameters)
                    used[name] = fixture

        use([name for name, fixture in unused.items() if fixture.is_automatic])
        use(parameter.arg for parameter in self.test.parameters)
        return used

    def covering(self) -> Iterator[Sequence[CaseRow]]:
        """Yields the fewest cases that include every row of every parameter list."""
        for at in range(max(map(len, self._lists), default=1)):
            yield [rows[at % len(rows)] for rows in self._lists]

    def others(self) -> Iterator[Sequence[CaseRow]]:
        covered = {tuple(map(id, case)) for case in self.covering()}
        return (case for case in product(*self._lists) if tuple(map(id, case)) not in covered)

    def run(self, case: Sequence[CaseRow]) -> None:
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
        self._call(self.test, owner, values, sources)

    def _call(
        self,
        function: PyFunction,
        owner: Sequence[object],
        values: Mapping[str, object],
        sources: Mapping[str, Sequence[Dependency]],
    ) -> object:
        owner = owner if function.parameters and function.parameters[0].arg == "self" else []
        names = [parameter.arg for parameter in function.parameters[len(owner) :]]
        keywords = {
            n: values.get(n, UNKNOWN) for n in names if n in values or n not in function.defaults
        }
        inputs: dict[int, list[Dependency]] = {id(holder): [] for holder in owner}
        for name, value in keywords.items():
            inputs.setdefault(id(value), []).extend(sources.get(name, ()))
        return self._machine.invoke(function, Invocation(owner, keywords, inputs=inputs))
