"""Finds the shortest legal way from one element type to another, and what it loses."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ptoas_check.rules.table import Element, full_name
from ptoas_check.validator.ir.types import vreg
from ptoas_check.validator.layout.chains import Chains
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier

CONVERT, VIEW = full_name("vcvt"), full_name("vinterpret_cast")
_LONGEST = 5
_MOST_TRIED = 8


class Step(NamedTuple):
    op: str
    element: str
    attributes: Mapping[str, str]
    #: The ops and their results, if the author's frontend builds this one call from several.
    expansion: tuple[tuple[str, str], ...] = ()

    @property
    def links(self) -> list[tuple[str, str, Mapping[str, str]]]:
        return [(op, element, {}) for op, element in self.expansion] or [self[:3]]


class Route(NamedTuple):
    steps: tuple[Step, ...]
    #: "range", "precision", both or neither.
    losses: tuple[str, ...]
    #: The lane count that it needs, if the author's own will not do.
    lanes: int | None = None


class _Reach(NamedTuple):
    lowest: float
    highest: float
    digits: int
    fractions: bool


class Routes:
    def __init__(self, verifier: OpVerifier, usable: tuple[str, ...]) -> None:
        self._verifier = verifier
        self._elements = {name: verifier.rules.elements[name] for name in usable}
        self._chains = Chains(verifier)
        self._found: dict[Hashable, Route | None] = {}
        self._compiled: dict[Hashable, bool] = {}
        self._steps: dict[str, dict[str, Step]] = {}

    def shortest(
        self, source: str, goals: tuple[str, ...], lanes: int | None, exact: bool
    ) -> Route | None:
        """With `exact`, the author asked for the goal, so what that cannot hold is no loss."""
        if (key := (source, goals, lanes, exact)) not in self._found:
            self._found[key] = self._search(*key)
        return self._found[key]

    def _search(
        self, source: str, goals: tuple[str, ...], lanes: int | None, exact: bool
    ) -> Route | None:
        routes = [self._route(path, exact) for path in self._paths(source, goals)]
        routes.sort(key=lambda route: (len(route.steps), len(route.losses)))
        counts = self._verifier.rules.sets.get("lanes", ())
        if not routes or lanes is None or lanes not in counts:
            return next(iter(routes), None)
        # Steps that are each legal can still fail together, and most do on short registers.
        for count in [lanes, *(count for count in counts if count > lanes)]:
            for route in routes[:_MOST_TRIED]:
                key = (count, source, *(step.element for step in route.steps))
                if key not in self._compiled:
                    self._compiled[key] = self._compiles(count, source, route.steps)
                if self._compiled[key]:
                    return route if count == lanes else route._replace(lanes=count)
        return None

    def _compiles(self, lanes: int, source: str, steps: tuple[Step, ...]) -> bool:
        links = [link for step in steps for link in step.links]
        elements, count = self._verifier.rules.elements, lanes
        for before, (op, after, _) in zip(
            [source, *(link[1] for link in links)], links, strict=False
        ):
            if op == VIEW:
                count = count * elements[before]["bits"] // elements[after]["bits"]
            if self._verifier.type_faults(vreg(count, after)):
                return False
        return self._chains.passes(lanes, source, links)

    def _paths(self, source: str, goals: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        """The shortest paths, and those one step longer."""
        paths: list[tuple[str, ...]] = [(source,)] if source in self._elements else []
        first_reached = {source: 0}
        arrived = _LONGEST
        for length in range(1, _LONGEST + 1):
            paths = [
                (*path, reached)
                for path in paths
                for reached in self._steps_from(path[-1])
                if reached not in path and first_reached.setdefault(reached, length) >= length - 1
            ]
            for path in paths:
                if path[-1] in goals:
                    arrived = min(arrived, length)
                    yield path
            if length > arrived:
                return

    def _route(self, path: tuple[str, ...], exact: bool) -> Route:
        reaches = [_reach(self._elements[element]) for element in path]
        ends = [reaches[0], reaches[-1]] if exact else [reaches[0]]
        lowest, highest = max(end.lowest for end in ends), min(end.highest for end in ends)
        digits, fractions = min(end.digits for end in ends), all(end.fractions for end in ends)
        lost = {
            "range": any(each.lowest > lowest or each.highest < highest for each in reaches),
            "precision": any(
                each.digits < digits if each.fractions else fractions for each in reaches
            ),
        }
        steps = tuple(self._steps_from(source)[result] for source, result in pairwise(path))
        return Route(steps, tuple(loss for loss, happens in lost.items() if happens))

    def _steps_from(self, source: str) -> dict[str, Step]:
        if source not in self._steps:
            candidates = self._candidates(source)
            self._steps[source] = {s.element: s for s in candidates if self._is_clean(source, s)}
        return self._steps[source]

    def _candidates(self, source: str) -> Iterator[Step]:
        verifier, given = self._verifier, self._elements[source]
        for name, element in self._elements.items():
            found = [
                verifier.rules.conversion(version, source, name) for version in verifier.versions
            ]
            if expansion := verifier.language.get("expansions", {}).get((source, name)):
                yield Step(CONVERT, name, {}, expansion)
            elif all(conversion.lowers for conversion in found):
                shared = set.intersection(*(set(each.saturate or ()) for each in found))
                modes = [mode for mode in found[0].saturate or () if mode in shared]
                yield Step(CONVERT, name, {"saturate": modes[0]} if modes else {})
            elif _same_numbers(given, element):
                yield Step(VIEW, name, {})

    def _is_clean(self, source: str, step: Step) -> bool:
        rule = self._verifier.rules.op(step.op)
        if rule is None or step.expansion:
            return rule is not None
        operand, result = Operand(vreg(None, source)), vreg(None, step.element)
        query = Query(rule.operands[:1], (operand,), step.attributes, (result,))
        return not self._verifier.verdict(rule, query).faults


@lru_cache(maxsize=16)
def routes_among(verifier: OpVerifier, usable: tuple[str, ...]) -> Routes:
    """Shared, because finding the legal steps takes longer than checking a file."""
    return Routes(verifier, usable)


def _same_numbers(one: Element, other: Element) -> bool:
    """Whether a view is of use: it changes an integer's sign, or packs or unpacks floats."""
    if one["kind"] == other["kind"] == "int":
        return one["bits"] == other["bits"]
    formats = [
        (each["exponent"], each["mantissa"], each["bits"] // each["packs"]) for each in (one, other)
    ]
    return one["packs"] != other["packs"] and formats[0] == formats[1]


def _reach(element: Element) -> _Reach:
    if element["kind"] == "float":
        highest = math.ldexp(2, min(2 ** element["exponent"] // 2 - 1, 1000))
        return _Reach(-highest, highest, element["mantissa"] + 1, True)
    digits = element["bits"] - (element["sign"] == "signed")
    return _Reach(-(2**digits) if element["sign"] == "signed" else 0, 2**digits - 1, digits, False)
