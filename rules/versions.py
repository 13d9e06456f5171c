"""Orders PTOAS versions and releases, and says which rules apply to each.

A *version* is a state of PTOAS whose rules were run or read. A *release* is a number that users
install. Entries of the rules file state facts about some of these, and a *rule set* takes each
entry at its nearest fact: `0.76` at the nearest earlier one, and `0.76+` at the nearest later one.
A program is checked under both, so that it gets an error only where both refuse it. The *points*
of the timeline are the versions and the numbered releases, oldest first.
"""

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

ANY_VERSION = "any"
INSTALLED = "installed"
#: The default: the installed release, or else every release that the kernel's frontend works with.
AUTO = "auto"
#: Before a release, as in `>=0.64`, it also asks about every later one.
FROM = ">="
_LATER = "+"
_RELEASE = re.compile(r"(?P<series>[a-z]+-)?v?(?P<number>[0-9]{1,9}(?:\.[0-9]{1,9}){1,3})")
#: The folder that pip leaves for `ptoas` or `ptoas-vmi`.
_DIST_INFO = re.compile(r"ptoas(?P<vmi>[-_]vmi)?-(?P<number>[0-9]+(?:\.[0-9]+)+).*\.dist-info")

Status = Literal["holds", "absent", "unknown"]
#: The rule sets in which an entry holds, and those for which that is not known.
RuleSets = tuple[tuple[str, ...], tuple[str, ...]]


class VersionError(ValueError):
    """A name that stands for no version. The message says what to choose."""


class Scope(NamedTuple):
    """The severity of a fault, and the versions that it holds for."""

    severity: Literal["error", "warning"]
    #: The versions with the fault. Empty if every release that was asked about has the fault.
    versions: tuple[str, ...]
    #: Says whether the fault persists, is gone or is not known in other versions.
    note: str | None


def release_number(name: str) -> tuple[str, tuple[int, ...]] | None:
    """The series and number of a name such as `0.76` or `vmi-0.1.9`."""
    match = _RELEASE.fullmatch(name)
    return match and (match["series"] or "", tuple(map(int, match["number"].split("."))))


def is_range(name: str) -> bool:
    """Whether a choice of PTOAS stands for many releases."""
    return name == ANY_VERSION or name.startswith(FROM)


def described(name: str) -> str:
    """A release or range in words, for a summary."""
    if name == ANY_VERSION:
        return "any PTOAS release"
    if name.startswith(FROM):
        return f"PTOAS {name.removeprefix(FROM)} and later"
    return f"the installed PTOAS {name}" if name == installed_release() else f"PTOAS {name}"


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Oldest first: numbers by their value, then other names as given."""

    def key(name: str) -> tuple[bool, tuple[int, ...]]:
        series, number = release_number(name) or ("other", ())
        return (True, ()) if series else (False, number)

    return tuple(sorted(dict.fromkeys(names), key=key))


class Timeline:
    """The versions and releases that the rules know, in order."""

    def __init__(self, versions: Iterable[str], releases: Mapping[str, Collection[str]]) -> None:
        """`releases` maps each name to the points that it lies between, or to none if it is one."""
        #: Maps rule sets with equal rules to one of them, so that they are checked once.
        self.equivalents: Mapping[str, str] = {}
        self._selected: dict[str, tuple[str, ...]] = {}
        self._scopes: dict[tuple[str, tuple[str, ...], tuple[str, ...]], Scope | None] = {}
        self.versions = in_order(versions)
        self.points = in_order([*self.versions, *(name for name in releases if not releases[name])])
        self._between = {name: (name, name) for name in self.points}
        for name, ends in releases.items():
            ordered = [point for point in self.points if point in ends]
            if ordered:
                self._between.setdefault(name, (ordered[0], ordered[-1]))
        self.rule_sets = tuple(name for point in self.points for name in self._sets(point, point))

    def settle(self, name: str, frontend_range: str = ANY_VERSION) -> str:
        """Replaces `installed` and `auto` by the release or range that they stand for here."""
        if name not in (INSTALLED, AUTO):
            return name
        release = installed_release()
        if name == AUTO:
            # The `ptoas` on PyPI is older than VMI, and says nothing of the user's compiler.
            with suppress(VersionError):
                return release if release and self._bounds(release) else frontend_range
            return frontend_range
        if release is None:
            raise VersionError(
                f"ptoas cannot be `{INSTALLED}`: neither ptoas nor ptoas-vmi is installed in this "
                "Python environment (pre-commit runs a hook in one of its own); name your release, "
                'as in `--ptoas 0.76` or `ptoas = "vmi-0.1.9"`, or remove the setting'
            )
        return release

    def select(self, name: str) -> tuple[str, ...]:
        """The rule sets that `--ptoas NAME` asks about. Raises `VersionError`."""
        if (name := self.settle(name)) not in self._selected:
            ends = map(self._bounds, self._samples(name))
            sets = (rule_set for earlier, later in ends for rule_set in self._sets(earlier, later))
            self._selected[name] = tuple({self.equivalents.get(key, key): None for key in sets})
        return self._selected[name]

    def enclosing_versions(self, name: str) -> tuple[str, ...]:
        """The version that a release is, or the two that it lies between. For a range, all."""
        if is_range(name := self.settle(name)):
            return self.versions
        first, last = map(self.points.index, self._bounds(name))
        earlier = [point for point in self.points[: first + 1] if point in self.versions]
        later = [point for point in self.points[last:] if point in self.versions]
        return tuple(dict.fromkeys([*earlier[-1:], *later[:1]]))

    def resolve(self, facts: Mapping[str, bool | str]) -> RuleSets:
        """An entry's rule sets, given `True`, `False` or "unknown" for at least one point."""
        stated = [(at, facts[point]) for at, point in enumerate(self.points) if point in facts]
        resolved: dict[str, bool | str] = {}
        for at, point in enumerate(self.points):
            earlier = [fact for place, fact in stated if place <= at]
            later = [fact for place, fact in stated if place >= at]
            nearest = (earlier[-1] if earlier else later[0], later[0] if later else earlier[-1])
            resolved.update(zip(self._sets(point, point), nearest, strict=False))
        holds = tuple(name for name, fact in resolved.items() if fact is True)
        return holds, tuple(name for name, fact in resolved.items() if fact == "unknown")

    def status(self, name: str, holds: Collection[str], unknown: Collection[str] = ()) -> Status:
        """A fault's status in a version or release, given the rule sets that have the fault."""
        sets = self.select(name)
        if all(rule_set in holds for rule_set in sets):
            return "holds"
        return "absent" if set(sets).isdisjoint([*holds, *unknown]) else "unknown"

    def named(self, holds: Collection[str]) -> tuple[str, ...]:
        """The versions that surely have a fault, given the rule sets that have it."""
        return tuple(name for name in self.versions if self.status(name, holds) == "holds")

    def scope(
        self, asked: str, holds: tuple[str, ...], unknown: tuple[str, ...] = ()
    ) -> Scope | None:
        """A fault's scope under `--ptoas ASKED`, or `None` if it holds for nothing asked."""
        if (key := (self.settle(asked), holds, unknown)) not in self._scopes:
            self._scopes[key] = self._scope(*key)
        return self._scopes[key]

    def _scope(self, asked: str, holds: Collection[str], unknown: Collection[str]) -> Scope | None:
        having = [rule_set for rule_set in self.select(asked) if rule_set in holds]
        if not having:
            return None
        note = self._note(asked, holds, unknown)
        if len(having) == len(self.select(asked)):
            return Scope("error", (), note)
        return Scope("warning", self.named(holds) or (having[0].rstrip(_LATER),), note)

    def _note(self, asked: str, holds: Collection[str], unknown: Collection[str]) -> str | None:
        statuses = {name: self.status(name, holds, unknown) for name in self.points}
        if all(status == "holds" for status in statuses.values()):
            return None
        # A release is worth naming where it dates a change, or is the one asked about.
        shown, oldest_asked = {}, asked.removeprefix(FROM)
        for at, name in enumerate(self.points):
            status = statuses[name]
            changed = at > 0 and status != statuses[self.points[at - 1]] and status != "unknown"
            if name in (*self.versions, oldest_asked) or changed:
                shown[name] = status
        having = [name for name in shown if shown[name] == "holds"]
        first = self.points.index(having[0]) if having else len(self.points)
        absent = [name for name in shown if shown[name] == "absent"]
        gone = [name for name in absent if self.points.index(name) > first]
        open_ = [name for name in shown if shown[name] == "unknown"]
        if not is_range(asked) and self.status(asked, holds, unknown) == "unknown":
            open_.insert(0, asked)
        parts = [f"this holds for PTOAS {_listed(having)}"] if having else []
        if before := [name for name in absent if name not in gone]:
            parts.append(f"it does not hold for {_listed(before)}")
        if gone:
            parts.append(f"it is gone in {gone[0]}")
        if open_:
            parts.append(f"whether it holds for {_listed(dict.fromkeys(open_))} is not known")
        return "; ".join(parts)

    def _samples(self, name: str) -> tuple[str, ...]:
        """The releases that stand for a choice: a range's first one, and each later version."""
        if name == ANY_VERSION:
            return self.versions
        if not name.startswith(FROM):
            return (name,)
        first = name.removeprefix(FROM)
        later_points = self.points[self.points.index(self._bounds(first)[1]) :]
        return (first, *(point for point in later_points if point in self.versions))

    def _bounds(self, release: str) -> tuple[str, str]:
        """The point that a release is, twice, or the two points that it lies between."""
        return self._between.get(release) or self._neighbours(release)

    def _sets(self, earlier: str, later: str) -> tuple[str, ...]:
        # Nothing lies beyond the two ends, so there the nearest facts on both sides are the same.
        ends = (self.points[0], self.points[-1])
        return tuple(dict.fromkeys((earlier, later if later in ends else later + _LATER)))

    def _neighbours(self, name: str) -> tuple[str, str]:
        """The points on either side of a release that is not listed."""
        series, number = release_number(name) or ("", ())
        listed = sorted(
            (parts[1], ends)
            for release, ends in self._between.items()
            if (parts := release_number(release)) and parts[0] == series
        )
        if not series:
            number = number[:2]  # a patch release has its minor release's rules
        earlier = [ends for other, ends in listed if other <= number]
        later = [ends for other, ends in listed if other >= number]
        if not earlier:
            raise VersionError(self._advice(name, too_old=bool(number and listed)))
        if later:
            return earlier[-1][0], later[0][1]
        return (earlier[-1][0] if series else self.points[-1]), self.points[-1]

    def _advice(self, name: str, too_old: bool) -> str:
        oldest: dict[str, str] = {}
        for release in self._between:
            if parts := release_number(release):
                oldest.setdefault(parts[0], release)
        choices = ", ".join([AUTO, ANY_VERSION, *self.versions, INSTALLED])
        if oldest:
            choices += f", or a release from {' or '.join(oldest.values())} on"
        # Such as `0.1.9` for `vmi-0.1.9`, or `0.7` for `0.70`.
        meant = [key for key in self._between if key.endswith(f"-{name}") or key == f"{name}0"]
        why = ", which is older than every release that the rules know" if too_old else ""
        why = f" (did you mean `{meant[0]}`?)" if meant else why
        return f"ptoas cannot be `{name}`{why}; choose from {choices}"


def installed_release() -> str | None:
    """The release of PTOAS in this Python environment."""
    return _release_in(tuple(sys.path))


@lru_cache(maxsize=4)
def _release_in(folders: tuple[str, ...]) -> str | None:
    # Every check asks this, and importing `importlib.metadata` would slow each start.
    for folder in folders:
        with suppress(OSError):
            for match in filter(None, map(_DIST_INFO.fullmatch, sorted(os.listdir(folder or ".")))):
                return ("vmi-" if match["vmi"] else "") + match["number"]
    return None


def _listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last
