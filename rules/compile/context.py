"""What the parts of the rules compiler share: the file, its names, its versions and its faults."""

from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.expressions import Expressions
from ptoas_check.rules.errors import Path
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.schema import entry as schema
from ptoas_check.rules.schema.entry import Entry, Facts, Names, Versioned
from ptoas_check.rules.schema.file import RulesFile
from ptoas_check.rules.table import Rules, full_name
from ptoas_check.rules.versions import RuleSets, Timeline

T = TypeVar("T")
Model = TypeVar("Model", bound=Entry)
_SORTS = {schema.Formula: sorts.ANY, schema.Condition: sorts.BOOL, schema.Number: sorts.INT}
_MAX_SET_DEPTH = 50


def one_or_more(written: T | list[T], path: Path) -> Iterator[tuple[T, Path]]:
    """The entries of a key that takes one entry or a list of them, with their paths."""
    if isinstance(written, list):
        yield from ((entry, (*path, index)) for index, entry in enumerate(written))
    else:
        yield written, path


def last_wins(model: type[Model], parts: Sequence[Entry]) -> Model:
    """Merges entries of one model, key by key."""
    stated = {key: getattr(part, key) for part in parts for key in part.model_fields_set}
    return cast(Model, model.model_construct(**stated))


class CompileContext:
    def __init__(self, file: RulesFile, problems: Problems) -> None:
        self.file, self.problems, self.require = file, problems, problems.require
        between = {name: release.between for name, release in file.releases.items()}
        self.timeline = Timeline(file.versions, between)
        #: The tables compiled so far.
        self.rules = Rules()
        #: For each op compiled so far, the names that its expressions may read.
        self.op_scopes: dict[str, set[str]] = {}
        #: For each `versions` object met so far, its rule sets.
        self._resolved: dict[str, RuleSets] = {}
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
        self.expressions = Expressions(constants, file.terms, self._domains(), self.rules, problems)

    def compiled(self, part: T, path: Path, names: Collection[str] = (), **ready: object) -> T:
        """A part of the file as the table holds it.

        Its expressions, which may read `names`, are compiled, its references are checked, and its
        models become plain namespaces. `ready` has the fields that the caller has compiled itself.
        """
        result: object = part
        match part:
            case schema.Formula():
                result = self.expressions.compile(part, names, path, _SORTS[type(part)])
            case schema.Reference():
                self.require([part], attrgetter(part.table)(self.file), part.what, path)
                result = full_name(str(part)) if part.table == "ops" else str(part)
            case list():
                result = [
                    self.compiled(item, (*path, index) if isinstance(item, Entry) else path, names)
                    for index, item in enumerate(part)
                ]
            case dict():
                result = {
                    self.compiled(key, path): self.compiled(item, (*path, key), names)
                    for key, item in part.items()
                }
            case Entry():
                if isinstance(part, Versioned):
                    ready["versions"], ready["unknown_in"] = self.versions(part, path)
                for key, value in part:
                    if key not in ready and not key.startswith("written_"):
                        ready[key] = self.compiled(value, (*path, key), names)
                result = SimpleNamespace(**ready)
        return cast(T, result)

    def fields(
        self, entry: Entry, model: type[Entry], path: Path, names: Collection[str], **ready: object
    ) -> dict[str, Any]:
        """Compiles the fields that `entry` inherits from `model`."""
        part = model.model_construct(**{key: getattr(entry, key) for key in model.model_fields})
        return vars(self.compiled(part, path, names, **ready))

    def members(self, names: Names | Sequence[str | int], path: Path) -> tuple[Any, ...]:
        """The listed values, with each `@set` spelt out."""
        values: list[str | int] = []
        for name in [names] if isinstance(names, str) else names:
            is_set = isinstance(name, str) and name.startswith("@")
            values += self._set(str(name)[1:], path) if is_set else [name]
        return tuple(dict.fromkeys(values))

    def words(self, names: Names, path: Path) -> tuple[str, ...]:
        """As `members`, where numbers have no place."""
        members = self.members(names, path)
        if not all(isinstance(member, str) for member in members):
            self.problems.lint(path, "it names a set of numbers, where names belong")
        return tuple(map(str, members))

    def elements(self, names: Names, path: Path) -> tuple[str, ...]:
        """As `members`, for a list of element types."""
        members = self.members(names, path)
        self.require(members, self.file.elements, "element type", path)
        return members

    def versions(self, entry: Versioned, path: Path) -> RuleSets:
        return self.rule_sets(entry.written_versions, (*path, "versions"))

    def rule_sets(self, facts: Facts | None, path: Path) -> RuleSets:
        timeline = self.timeline
        if facts is None:
            return timeline.rule_sets, ()
        if len(facts) < min(2, len(timeline.versions)):
            self.problems.report(path, "name a version on each side of the change")
        self.require(facts, timeline.points, "version", path)
        if (key := repr(facts)) not in self._resolved:
            stated = {name: facts[name] for name in timeline.points if name in facts}
            self._resolved[key] = timeline.resolve(stated or {timeline.points[0]: "unknown"})
        return self._resolved[key]

    def equivalents(self) -> dict[str, str]:
        """Maps each rule set to the first one in which every entry has the same status."""
        groups = [group for rule_sets in self._resolved.values() for group in rule_sets]
        first: dict[tuple[bool, ...], str] = {}
        return {
            name: first.setdefault(tuple(name in group for group in groups), name)
            for name in (*self.timeline.versions, *self.timeline.rule_sets)
        }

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
        by_name: dict[str, set[str]] = {}
        for table, entries in (("templates", self.file.templates), ("ops", self.file.ops)):
            for name, entry in entries.items():
                for key, domain in entry.attrs.items():
                    values = self.members(domain, (table, name, "attrs", key))
                    by_name.setdefault(key.rstrip("?"), set()).update(values)
        return by_name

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
