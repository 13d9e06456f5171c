"""What the parts of the rules compiler share: the file, its names, its versions and its faults."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TypeVar

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.expressions import Expressions
from ptoas_check.rules.errors import Path
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.schema.entry import Facts, Names, Versioned
from ptoas_check.rules.schema.file import RulesFile
from ptoas_check.rules.versions import Status, Timeline

T = TypeVar("T")
_STATUSES: dict[bool | str, Status] = {True: "holds", False: "absent", "unknown": "unknown"}
_MAX_SET_DEPTH = 50


class CompileContext:
    def __init__(self, file: RulesFile, problems: Problems) -> None:
        self.file, self.problems, self.require = file, problems, problems.require
        between = {name: release.between for name, release in file.releases.items()}
        self.timeline = Timeline(file.versions, between)
        self._interned: dict[str, Any] = {}
        #: For each `versions` object met so far, its status in each rule set.
        self._resolved: dict[str, dict[str, Status]] = {}
        self._open_sets: set[str] = set()
        self.sets: dict[str, tuple[Any, ...]] = {
            "elements": tuple(file.elements),
            "granularities": tuple(file.granularities),
            "spaces": tuple(file.spaces),
        }
        for name in file.sets.keys() & {*self.sets, *file.constants, *file.terms}:
            problems.report(("sets", name), f"`{name}` is defined twice")
        for name in file.sets:
            self._set(name, ("sets", name))
        #: The values that any op lists for an attribute of each name.
        self.attribute_values = self._attribute_values()
        constants = {**file.constants, **self.sets}
        self.expressions = Expressions(constants, file.terms, self._domains(), problems)

    def members(self, names: Names | Sequence[str | int], path: Path) -> tuple[Any, ...]:
        """The listed values, with each `@set` spelt out."""
        found: list[str | int] = []
        for name in [names] if isinstance(names, str) else names:
            is_set = isinstance(name, str) and name.startswith("@")
            found += self._set(str(name)[1:], path) if is_set else [name]
        return tuple(dict.fromkeys(found))

    def elements(self, names: Names, path: Path) -> tuple[str, ...]:
        """As `members`, for a list of element types."""
        members = self.members(names, path)
        self.require(members, self.file.elements, "element type", path)
        return members

    def element_pairs(self, sources: Names, results: Names, path: Path) -> list[tuple[str, str]]:
        return list(product(self.elements(sources, path), self.elements(results, path)))

    def versions(self, entry: Versioned, path: Path) -> tuple[str, ...]:
        """The rule sets in which `entry` holds."""
        return self.version_range(entry, path)["versions"]

    def version_range(self, entry: Versioned, path: Path) -> dict[str, tuple[str, ...]]:
        """The rule sets in which `entry` holds, and those for which that is not known."""
        statuses = self.statuses(entry.versions, (*path, "versions"))
        return {
            key: self.intern(tuple(name for name in statuses if statuses[name] == status))
            for key, status in (("versions", "holds"), ("unknown_in", "unknown"))
        }

    def statuses(self, facts: Facts | None, path: Path) -> dict[str, Status]:
        """An entry's status in each rule set."""
        timeline = self.timeline
        if facts is None:
            return dict.fromkeys(timeline.rule_sets, "holds")
        if len(facts) < min(2, len(timeline.versions)):
            self.problems.report(path, "name a version on each side of the change")
        self.require(facts, timeline.points, "version", path)
        if (key := repr(facts)) not in self._resolved:
            stated = {name: _STATUSES[facts[name]] for name in timeline.points if name in facts}
            self._resolved[key] = timeline.resolve(stated or {timeline.points[0]: "unknown"})
        return self._resolved[key]

    def equivalents(self) -> dict[str, str]:
        """Maps each rule set to the first one in which every entry has the same status."""
        first: dict[tuple[Status, ...], str] = {}
        return {
            name: first.setdefault(tuple(each[name] for each in self._resolved.values()), name)
            for name in (*self.timeline.versions, *self.timeline.rule_sets)
        }

    def intern(self, part: T) -> T:
        """Equal parts are stored once, which keeps the table quick to load."""
        found: T = self._interned.setdefault(repr(part), part)
        return found

    def _set(self, name: str, used_at: Path) -> tuple[Any, ...]:
        if name in self.sets or not self.require([name], self.file.sets, "set", used_at):
            return self.sets.get(name, ())
        if name in self._open_sets or len(self._open_sets) > _MAX_SET_DEPTH:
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

    def _attribute_values(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for table, entries in (("templates", self.file.templates), ("ops", self.file.ops)):
            for name, entry in entries.items():
                for key, domain in entry.attrs.items():
                    values = self.members(domain, (table, name, "attrs", key))
                    found.setdefault(key.rstrip("?"), set()).update(values)
        return found

    def _domains(self) -> dict[sorts.Sort, frozenset[str]]:
        """The names that a quoted value of each sort may have."""
        domains = {
            sorts.ELEMENT: frozenset(self.file.elements),
            sorts.GRANULARITY: frozenset(self.file.granularities),
            sorts.SPACE: frozenset(self.file.spaces),
        }
        if "layouts" in self.sets:
            domains[sorts.LAYOUT] = frozenset([*self.sets["layouts"], "none"])
        return domains
