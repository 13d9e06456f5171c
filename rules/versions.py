"""Orders PTOAS versions and releases, and says which rules apply to each.

A *version* is a state of PTOAS whose rules were run or read. A *release* is a number that users
install. Entries of the rules file state facts about some of these, and a *rule set* takes each
entry at its nearest fact: `0.76` at the nearest earlier one, and `0.76+` at the nearest later one.
A program is checked under both, so that it gets an error only where both refuse it. The *points*
of the timeline are the versions and the numbered releases, oldest first.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple

ANY_VERSION = "any"
INSTALLED = "installed"
_LATER = "+"
_RELEASE = re.compile(r"(?P<series>[a-z]+-)?v?(?P<number>[0-9]{1,9}(?:\.[0-9]{1,9}){1,3})")
#: The distributions that install `ptoas`, with the prefix of their releases' names.
_DISTRIBUTIONS = {"ptoas": "", "ptoas-vmi": "vmi-"}

Status = Literal["holds", "absent", "unknown"]


class VersionError(ValueError):
    """A name that stands for no version. The message says what to choose."""


class Scope(NamedTuple):
    """The severity of a fault, and the versions that it holds for."""

    severity: Literal["error", "warning"]
    #: The versions that have it, unless it holds for everything asked about.
    versions: tuple[str, ...]
    #: Whether it persists, is gone or is not known in other versions.
    note: str | None


def release_number(name: str) -> tuple[str, tuple[int, ...]] | None:
    """The series and number of a name such as `0.76` or `vmi-0.1.9`."""
    found = _RELEASE.fullmatch(name)
    return found and (found["series"] or "", tuple(map(int, found["number"].split("."))))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Oldest first: numbers by their value, then other names as given."""

    def key(name: str) -> tuple[bool, tuple[int, ...]]:
        series, number = release_number(name) or ("other", ())
        return (True, ()) if series else (False, number)

    return tuple(sorted(dict.fromkeys(names), key=key))


class Timeline:
    def __init__(
        self,
        versions: Iterable[str],
        releases: Mapping[str, Collection[str]],
        equivalents: Mapping[str, str] | None = None,
    ) -> None:
        """`releases` maps each name to the points that it lies between, or to none if it is one."""
        #: Maps rule sets with equal rules to one of them, so that they are checked once.
        self.equivalents = equivalents or {}
        self._selected: dict[str, tuple[str, ...]] = {}
        self._scopes: dict[tuple[str, tuple[str, ...], tuple[str, ...]], Scope | None] = {}
        self.versions = in_order(versions)
        self.points = in_order([*self.versions, *(name for name in releases if not releases[name])])
        self._between = {name: (name, name) for name in self.points}
        for name, ends in releases.items():
            ordered = [point for point in self.points if point in ends]
            if ordered:
                self._between.setdefault(name, (ordered[0], ordered[-1]))
        self.rule_sets = tuple(each for point in self.points for each in self._sets(point, point))

    def select(self, name: str) -> tuple[str, ...]:
        """The rule sets that `--ptoas NAME` asks about. Raises `VersionError`."""
        if name not in self._selected:
            if name == ANY_VERSION:
                sets = tuple(each for version in self.versions for each in self.select(version))
            elif name == INSTALLED:
                sets = self.select(installed_release())
            else:
                sets = self._sets(*(self._between.get(name) or self._neighbours(name)))
            self._selected[name] = tuple({self.equivalents.get(each, each): None for each in sets})
        return self._selected[name]

    def enclosing_versions(self, name: str) -> tuple[str, ...]:
        """The version that a release is, or the two that it lies between."""
        first, last = map(self.points.index, self._between.get(name) or self._neighbours(name))
        earlier = [each for each in self.points[: first + 1] if each in self.versions]
        later = [each for each in self.points[last:] if each in self.versions]
        return tuple(dict.fromkeys([*earlier[-1:], *later[:1]]))

    def resolve(self, facts: Mapping[str, Status]) -> dict[str, Status]:
        """An entry's status in each rule set, given its status at some points."""
        stated = [(at, facts[point]) for at, point in enumerate(self.points) if point in facts]
        resolved: dict[str, Status] = {}
        for at, point in enumerate(self.points):
            earlier = [status for place, status in stated if place <= at]
            later = [status for place, status in stated if place >= at]
            nearest = (earlier[-1] if earlier else later[0], later[0] if later else earlier[-1])
            resolved.update(zip(self._sets(point, point), nearest, strict=False))
        return resolved

    def status(self, name: str, holds: Collection[str], unknown: Collection[str] = ()) -> Status:
        """For a version or release, the status of what holds in the rule sets `holds`."""
        sets = self.select(name)
        if all(each in holds for each in sets):
            return "holds"
        return "unknown" if any(each in holds or each in unknown for each in sets) else "absent"

    def named(self, holds: Collection[str]) -> tuple[str, ...]:
        """The versions for which something surely holds."""
        return tuple(each for each in self.versions if self.status(each, holds) == "holds")

    def scope(
        self, asked: str, holds: tuple[str, ...], unknown: tuple[str, ...] = ()
    ) -> Scope | None:
        """How to report a fault under `--ptoas ASKED`, or `None` if it holds for nothing asked."""
        if (key := (asked, holds, unknown)) not in self._scopes:
            self._scopes[key] = self._scope(*key)
        return self._scopes[key]

    def _scope(self, asked: str, holds: Collection[str], unknown: Collection[str]) -> Scope | None:
        having = [each for each in self.select(asked) if each in holds]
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
        shown = {}
        for at, name in enumerate(self.points):
            status = statuses[name]
            changed = at > 0 and status != statuses[self.points[at - 1]] and status != "unknown"
            if name in (*self.versions, asked) or changed:
                shown[name] = status
        having = [name for name in shown if shown[name] == "holds"]
        first = self.points.index(having[0]) if having else len(self.points)
        absent = [name for name in shown if shown[name] == "absent"]
        gone = [name for name in absent if self.points.index(name) > first]
        open_ = [name for name in shown if shown[name] == "unknown"]
        if asked != ANY_VERSION and self.status(asked, holds, unknown) == "unknown":
            open_.insert(0, installed_release() if asked == INSTALLED else asked)
        parts = [f"this holds for PTOAS {_listed(having)}"] if having else []
        if before := [name for name in absent if name not in gone]:
            parts.append(f"it does not hold for {_listed(before)}")
        if gone:
            parts.append(f"it is gone in {gone[0]}")
        if open_:
            parts.append(f"whether it holds for {_listed(dict.fromkeys(open_))} is not known")
        return "; ".join(parts)

    def _sets(self, earlier: str, later: str) -> tuple[str, ...]:
        # Nothing lies beyond the two ends, so there the nearest facts on both sides are the same.
        ends = (self.points[0], self.points[-1])
        return tuple(dict.fromkeys((earlier, later if later in ends else later + _LATER)))

    def _neighbours(self, name: str) -> tuple[str, str]:
        """The points on either side of a release that is not listed."""
        series, number = release_number(name) or ("", ())
        listed = sorted(
            (found[1], ends)
            for each, ends in self._between.items()
            if (found := release_number(each)) and found[0] == series
        )
        if not series:
            number = number[:2]  # a patch release has its minor release's rules
        earlier = [ends for each, ends in listed if each <= number]
        later = [ends for each, ends in listed if each >= number]
        if not earlier:
            raise VersionError(self._advice(name, too_old=bool(number and listed)))
        if later:
            return earlier[-1][0], later[0][1]
        return (earlier[-1][0] if series else self.points[-1]), self.points[-1]

    def _advice(self, name: str, too_old: bool) -> str:
        oldest: dict[str, str] = {}
        for each in self._between:
            if found := release_number(each):
                oldest.setdefault(found[0], each)
        choices = ", ".join([ANY_VERSION, *self.versions, INSTALLED])
        if oldest:
            choices += f", or a release from {' or '.join(oldest.values())} on"
        # Such as `0.1.9` for `vmi-0.1.9`, or `0.7` for `0.70`.
        meant = [each for each in self._between if each.endswith(f"-{name}") or each == f"{name}0"]
        why = ", which is older than every release that the rules know" if too_old else ""
        why = f" (did you mean `{meant[0]}`?)" if meant else why
        return f"ptoas cannot be `{name}`{why}; choose from {choices}"


def installed_release() -> str:
    """The release of PTOAS in this Python environment. Raises `VersionError` if there is none."""
    from importlib.metadata import PackageNotFoundError, version

    for distribution, series in _DISTRIBUTIONS.items():
        try:
            written = version(distribution)
        except PackageNotFoundError:
            continue
        number = _RELEASE.match(written)
        return series + (number["number"] if number else written)
    raise VersionError(
        f"ptoas cannot be `{INSTALLED}`: neither {' nor '.join(_DISTRIBUTIONS)} is installed in "
        "this Python environment; name the release instead, such as 0.76 or vmi-0.1.9"
    )


def _listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last
