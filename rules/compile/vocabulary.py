"""The names that one rules file defines, for the parts of the compiler that look them up."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain, product
from typing import TYPE_CHECKING, Any

from ptoas_check.rules.compile.expressions import Expressions
from ptoas_check.rules.errors import Path, did_you_mean, fault
from ptoas_check.rules.schema.entry import Facts, Names, Versioned
from ptoas_check.rules.versions import Status, Timeline

if TYPE_CHECKING:
    from ptoas_check.rules.schema.file import RulesFile

_STATUSES: dict[bool | str, Status] = {True: "holds", False: "absent", "unknown": "unknown"}


class Vocabulary:
    def __init__(self, file: RulesFile) -> None:
        self.file = file
        self.timeline = Timeline(
            file.versions, {name: release.between for name, release in file.releases.items()}
        )
        self._ranges: dict[tuple[str, ...], tuple[str, ...]] = {}
        self.sets: dict[str, tuple[Any, ...]] = {
            "elements": tuple(file.elements),
            "granularities": tuple(file.granularities),
            "spaces": tuple(file.spaces),
        }
        for name, members in file.sets.items():
            if name in self.sets or name in file.constants or name in file.terms:
                raise fault(("sets", name), f"`{name}` is defined twice")
            self.sets[name] = self._set(members, ("sets", name))
        self.expressions = Expressions({**file.constants, **self.sets}, file.terms)

    def _set(self, members: list[str | int], path: Path) -> tuple[Any, ...]:
        values = self.members(members, path)
        # Where most members are elements, the others are misspelt.
        if sum(value in self.file.elements for value in values) * 2 >= len(values):
            self.require(values, self.file.elements, "element type", path)
        return values

    def members(self, names: Names | list[str | int], path: Path) -> tuple[Any, ...]:
        """The listed values, with each `@set` spelt out."""
        found: list[str | int] = []
        for name in [names] if isinstance(names, str) else names:
            if isinstance(name, str) and name.startswith("@"):
                if name[1:] in self.file.sets.keys() - self.sets.keys():
                    why = "the order of keys matters in this file, so do not sort them"
                    raise fault(path, f"`{name[1:]}` is defined only later; {why}")
                self.require([name[1:]], self.sets, "set", path)
                found += self.sets[name[1:]]
            else:
                found.append(name)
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
        if facts is None:
            return dict.fromkeys(self.timeline.rule_sets, "holds")
        self.require(facts, self.timeline.points, "version", path)
        if len(facts) < min(2, len(self.timeline.versions)):
            raise fault(path, "name a version on each side of the change, with true or false")
        return self.timeline.resolve({name: _STATUSES[fact] for name, fact in facts.items()})

    def _having(self, status: Status, facts: Facts | None, path: Path) -> tuple[str, ...]:
        statuses = self.statuses(facts, (*path, "versions"))
        found = tuple(name for name in statuses if statuses[name] == status)
        return self._ranges.setdefault(found, found)  # equal ranges are stored once

    @staticmethod
    def require(names: Iterable[object], known: Collection[str], what: str, path: Path) -> None:
        for name in names:
            if name not in known:
                suggestion = did_you_mean(str(name), known)
                raise fault(path, f"`{name}` is not a defined {what}{suggestion}")
