"""The names that one rules file defines, for the parts of the compiler that look them up."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from ptoas_check.rules.compile.expressions import Expressions
from ptoas_check.rules.errors import Path, did_you_mean, fault
from ptoas_check.rules.schema.entry import Names, Versioned

if TYPE_CHECKING:
    from ptoas_check.rules.schema.file import RulesFile


class Vocabulary:
    def __init__(self, file: RulesFile) -> None:
        self.file = file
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

    def versions(self, entry: Versioned, path: Path) -> tuple[str, ...]:
        known = list(self.file.versions)
        self.require(filter(None, (entry.since, entry.through)), known, "version", path)
        first = known.index(entry.since) if entry.since else 0
        last = known.index(entry.through) if entry.through else len(known) - 1
        if first > last:
            raise fault(path, "`since` is later than `through`")
        return tuple(known[first : last + 1])

    @staticmethod
    def require(names: Iterable[object], known: Collection[str], what: str, path: Path) -> None:
        for name in names:
            if name not in known:
                suggestion = did_you_mean(str(name), known)
                raise fault(path, f"`{name}` is not a defined {what}{suggestion}")
