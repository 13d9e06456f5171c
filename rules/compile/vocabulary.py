"""The names that one rules file defines, for the parts of the compiler that look them up."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, product
from typing import Any, TypeVar

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.expressions import Expressions
from ptoas_check.rules.compile.problems import Problems
from ptoas_check.rules.errors import Path
from ptoas_check.rules.schema.entry import Facts, Names, Versioned
from ptoas_check.rules.schema.file import RulesFile
from ptoas_check.rules.versions import Status, Timeline

T = TypeVar("T")
_STATUSES: dict[bool | str, Status] = {True: "holds", False: "absent", "unknown": "unknown"}


class Vocabulary:
    def __init__(self, file: RulesFile, problems: Problems) -> None:
        self.file, self.problems, self.require = file, problems, problems.require
        between = {name: release.between for name, release in file.releases.items()}
        self.timeline = Timeline(file.versions, between)
        self._ranges: dict[str, tuple[str, ...]] = {}
        self._shared: dict[str, Any] = {}
        self._histories: set[tuple[Status, ...]] = set()
        self.sets: dict[str, tuple[Any, ...]] = {
            "elements": tuple(file.elements),
            "granularities": tuple(file.granularities),
            "spaces": tuple(file.spaces),
        }
        for name in file.sets.keys() & {*self.sets, *file.constants, *file.terms}:
            problems.report(("sets", name), f"`{name}` is defined twice")
        self._open_sets: set[str] = set()
        for name in file.sets:
            self._set(name, ("sets", name))
        #: The values that any op lists for an attribute of each name.
        self.attribute_values: dict[str, set[str]] = {}
        for table, entries in (("templates", file.templates), ("ops", file.ops)):
            for name, entry in entries.items():
                for key, domain in entry.attrs.items():
                    values = self.members(domain, (table, name, "attrs", key))
                    self.attribute_values.setdefault(key.rstrip("?"), set()).update(values)
        domains = {
            sorts.ELEMENT: frozenset(file.elements),
            sorts.GRANULARITY: frozenset(file.granularities),
            sorts.SPACE: frozenset(file.spaces),
        }
        if "layouts" in self.sets:
            domains[sorts.LAYOUT] = frozenset([*self.sets["layouts"], "none"])
        constants = {**file.constants, **self.sets}
        self.expressions = Expressions(constants, file.terms, domains, problems)

    def _set(self, name: str, used_at: Path) -> tuple[Any, ...]:
        if name in self.sets or not self.require([name], self.file.sets, "set", used_at):
            return self.sets.get(name, ())
        if name in self._open_sets or len(self._open_sets) > 50:
            self.problems.report(used_at, f"`{name}` holds itself, or is nested too deeply")
            return ()
        self._open_sets.add(name)
        values = self.members(self.file.sets[name], ("sets", name))
        self._open_sets.remove(name)
        # Where most members are elements, the others are misspelt.
        elements = tuple(value for value in values if value in self.file.elements)
        if len(elements) * 2 >= len(values):
            self.require(values, self.file.elements, "element type", ("sets", name))
            values = elements
        return self.sets.setdefault(name, values)

    def members(self, names: Names | Sequence[str | int], path: Path) -> tuple[Any, ...]:
        """The listed values, with each `@set` spelt out."""
        found: list[str | int] = []
        for name in [names] if isinstance(names, str) else names:
            is_set = isinstance(name, str) and name.startswith("@")
            found += self._set(str(name)[1:], path) if is_set else [name]
        return tuple(dict.fromkeys(found))

    def element_pairs(self, sources: Names, results: Names, path: Path) -> list[tuple[str, str]]:
        sides = self.members(sources, path), self.members(results, path)
        self.require(chain(*sides), self.file.elements, "element type", path)
        return list(product(*sides))

    def versions(self, entry: Versioned, path: Path) -> tuple[str, ...]:
        """The rule sets in which `entry` holds."""
        return self._having("holds", entry.versions, path)

    def unknown_in(self, entry: Versioned, path: Path) -> tuple[str, ...]:
        """The rule sets for which it is not known whether `entry` holds."""
        return self._having("unknown", entry.versions, path)

    def statuses(self, facts: Facts | None, path: Path) -> dict[str, Status]:
        """An entry's status in each rule set."""
        timeline = self.timeline
        if facts is None:
            return dict.fromkeys(timeline.rule_sets, "holds")
        if len(facts) < min(2, len(timeline.versions)):
            self.problems.report(path, "name a version on each side of the change")
        self.require(facts, timeline.points, "version", path)
        stated = {name: _STATUSES[facts[name]] for name in timeline.points if name in facts}
        resolved = timeline.resolve(stated or {timeline.points[0]: "unknown"})
        self._histories.add(tuple(resolved.values()))
        return resolved

    def shared(self, part: T) -> T:
        """Equal parts are stored once, which keeps the table quick to load."""
        found: T = self._shared.setdefault(repr(part), part)
        return found

    def equivalents(self) -> dict[str, str]:
        """For each rule set, the first that no entry compiled so far tells it apart from."""
        timeline, first = self.timeline, {}
        profile = {
            name: tuple(history[at] for history in self._histories)
            for at, name in enumerate(timeline.rule_sets)
        }
        for name in reversed([*timeline.versions, *timeline.rule_sets]):
            first[profile[name]] = name
        return {name: first[profile[name]] for name in timeline.rule_sets}

    def _having(self, status: Status, facts: Facts | None, path: Path) -> tuple[str, ...]:
        key = f"{status} {facts}"
        if key not in self._ranges or not (facts or {}).keys() <= {*self.timeline.points}:
            statuses = self.statuses(facts, (*path, "versions"))
            self._ranges[key] = tuple(name for name in statuses if statuses[name] == status)
        return self._ranges[key]
