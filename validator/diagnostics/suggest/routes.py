"""Finds the legal chain of conversions between two element types that loses the least."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

from ptoas_check.rules.table import Conversion, Element, full_name
from ptoas_check.validator.diagnostics.suggest.losses import Numbers, convert_numbers, numbers_of
from ptoas_check.validator.ir.types import Kind, Type, vreg
from ptoas_check.validator.layout.chains import Chains
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier

_LONGEST = 5
#: How many routes with equal losses are tried against the layout model.
_MOST_TRIED = 6
_CLAMP, _OVERFLOW = "SAT", "NOSAT"


class Converters(NamedTuple):
    """The ops that convert and view one kind of register, and the attributes of a conversion."""

    kind: Kind
    convert: str
    view: str
    rounding: str
    saturate: str

    @property
    def is_physical(self) -> bool:
        return self.kind == "physical_vreg"


CONVERTERS = {
    "vreg": Converters(
        "vreg", full_name("vcvt"), full_name("vinterpret_cast"), "rounding", "saturate"
    ),
    "physical_vreg": Converters("physical_vreg", "pto.vcvt", "pto.vbitcast", "rnd", "sat"),
}


class RouteStep(NamedTuple):
    op: str
    element: str
    attributes: Mapping[str, str]
    #: The ops and their results, if the author's frontend builds this one call from several.
    expansion: tuple[tuple[str, str], ...] = ()
    #: The values of `part` that a physical conversion chooses from.
    parts: tuple[str, ...] = ()

    @property
    def links(self) -> list[tuple[str, str, Mapping[str, str]]]:
        return [(op, element, {}) for op, element in self.expansion] or [self[:3]]


class Route(NamedTuple):
    steps: tuple[RouteStep, ...]
    #: Some of `losses.LOSSES`.
    losses: frozenset[str]
    #: The numbers that are left at the end.
    numbers: Numbers
    #: The lane count that the route needs, if the author's own will not do.
    lanes: int | None = None


class Routes:
    """`rounding` and `saturate` are the modes that the author asked for, if any."""

    def __init__(
        self,
        verifier: OpVerifier,
        converters: Converters,
        usable: tuple[str, ...],
        rounding: object = None,
        saturate: object = None,
    ) -> None:
        self._verifier, self._converters = verifier, converters
        self._rounding, self._saturate = rounding, saturate
        self._elements = {name: verifier.rules.elements[name] for name in usable}
        # A physical conversion takes a signless integer as signed, and a logical one as unsigned.
        self._rooms = {
            name: numbers_of(element, converters.is_physical)
            for name, element in self._elements.items()
        }
        self._chains = Chains(verifier)
        self._found: dict[Hashable, Route | None] = {}
        self._compiled: dict[Hashable, bool] = {}
        self._steps: dict[str, list[RouteStep]] = {}

    def best(
        self, source: str, goals: tuple[str, ...], lanes: int | None, exact: bool
    ) -> Route | None:
        """With `exact`, the author asked for the one goal, so what that cannot hold is no loss."""
        if (key := (source, goals, lanes, exact)) not in self._found:
            self._found[key] = self._search(*key)
        return self._found[key]

    def _search(
        self, source: str, goals: tuple[str, ...], lanes: int | None, exact: bool
    ) -> Route | None:
        goals = tuple(goal for goal in goals if goal in self._elements)
        if source not in self._elements or not goals:
            return None
        asked = self._rooms[goals[0]] if exact else None
        arrivals = sorted(self._arrivals(source, goals, asked), key=_loss_count)
        routes = [
            r for _, tied in groupby(arrivals, _loss_count) for r in islice(tied, _MOST_TRIED)
        ]
        counts = self._verifier.rules.sets.get("lanes", ())
        if self._converters.is_physical or lanes is None or lanes not in counts:
            return next(iter(routes), None)
        # Steps that are each legal can still fail together, and most do on short registers.
        for count in [lanes, *(count for count in counts if count > lanes)]:
            for route in routes:
                key = (count, source, *(step.element for step in route.steps))
                if key not in self._compiled:
                    self._compiled[key] = self._compiles(count, source, route.steps)
                if self._compiled[key]:
                    return route if count == lanes else route._replace(lanes=count)
        return None

    def _compiles(self, lanes: int, source: str, steps: tuple[RouteStep, ...]) -> bool:
        links = [link for step in steps for link in step.links]
        elements, count, before = self._verifier.rules.elements, lanes, source
        for op, after, _ in links:
            if op == self._converters.view:
                count = count * elements[before]["bits"] // elements[after]["bits"]
            if self._verifier.type_faults(vreg(count, after)):
                return False
            before = after
        return self._chains.passes(lanes, source, links)

    def _arrivals(
        self, source: str, goals: tuple[str, ...], asked: Numbers | None
    ) -> Iterator[Route]:
        """Breadth first. A type may be passed twice, as f32 is before and after a rounding."""
        start = Route((), frozenset(), self._rooms[source])
        frontier = [(source, start)]
        seen = {(source, start.losses, start.numbers)}
        ends = (source, *goals)
        keeps_low_bits = self._saturate == _OVERFLOW and not (
            asked is None or asked.has_fractions or start.numbers.has_fractions
        )
        longest = _LONGEST
        while frontier and len(frontier[0][1].steps) < longest:
            reached: dict[Hashable, tuple[str, Route]] = {}
            for element, route in frontier:
                for step in self._steps_from(element):
                    if (
                        self._elements[step.element]["sign"] == "signless"
                        and step.element not in ends
                    ):
                        continue
                    longer = self._extended(route, element, step, asked, keeps_low_bits)
                    if (state := (step.element, longer.losses, longer.numbers)) not in seen:
                        reached.setdefault((element, state), (step.element, longer))
            seen.update((end, route.losses, route.numbers) for end, route in reached.values())
            for end, route in reached.values():
                if end in goals:
                    # Past a route that loses nothing, only a few more are needed to fall back on.
                    longest = longest if route.losses else min(longest, len(route.steps) + 1)
                    yield route
            frontier = [(end, route) for end, route in reached.values() if end not in goals]

    def _extended(
        self,
        route: Route,
        source: str,
        step: RouteStep,
        asked: Numbers | None,
        keeps_low_bits: bool,
    ) -> Route:
        """`keeps_low_bits` says that the author asked for an integer conversion that wraps."""
        before, after = self._elements[source], self._elements[step.element]
        room, held = self._rooms[step.element], route.numbers
        is_clamped = step.attributes.get(self._converters.saturate) == _CLAMP
        if step.op == self._converters.view and before["sign"] == "signless" and not route.steps:
            held = room  # the view only says which sign the author's bits have
        wraps = before["kind"] == after["kind"] == "int" and not is_clamped
        numbers, lost = convert_numbers(held, room, asked, wraps or keeps_low_bits)
        if keeps_low_bits and wraps and asked and room.span >= asked.span:
            lost = frozenset()
        return Route((*route.steps, step), route.losses | lost, numbers)

    def _steps_from(self, source: str) -> list[RouteStep]:
        if source not in self._steps:
            steps = (self._step(source, result) for result in self._elements)
            self._steps[source] = [step for step in steps if step and self._is_clean(source, step)]
        return self._steps[source]

    def _step(self, source: str, result: str) -> RouteStep | None:
        verifier, converters = self._verifier, self._converters
        expansions = {} if converters.is_physical else verifier.language.get("expansions", {})
        if expansion := expansions.get((source, result)):
            return RouteStep(converters.convert, result, {}, expansion)
        rules = verifier.rules
        table = rules.physical_conversion if converters.is_physical else rules.conversion
        rows = [table(version, source, result) for version in verifier.versions]
        if all(row.lowers for row in rows):
            modes = self._modes(rows, result)
            return RouteStep(converters.convert, result, modes, parts=rows[0].part or ())
        if source != result and _same_numbers(self._elements[source], self._elements[result]):
            return RouteStep(converters.view, result, {})
        return None

    def _modes(self, rows: list[Conversion], result: str) -> dict[str, str]:
        """The author's modes. Failing those, the ones that give what NumPy gives, where it can."""
        converters, modes = self._converters, {}
        roundings = _shared([row.rounding or () for row in rows])
        if self._rounding in roundings:
            modes[converters.rounding] = str(self._rounding)
        elif roundings and converters.is_physical:
            modes[converters.rounding] = roundings[0]
        # Clamping a float that has infinities would lose them, and NaN too.
        natural = _OVERFLOW if self._rooms[result].has_infinities else _CLAMP
        saturations = _shared([row.saturate or () for row in rows])
        for mode in (self._saturate, natural, *saturations):
            if mode in saturations:
                return {**modes, converters.saturate: str(mode)}
        return modes

    def _is_clean(self, source: str, step: RouteStep) -> bool:
        rule = self._verifier.rules.op(step.op)
        if rule is None or step.expansion:
            return rule is not None
        kind = self._converters.kind
        roles = [role for role, pattern in rule.common.operands.items() if not pattern.optional]
        operands = (Operand(Type(kind, element=source)), *(Operand(None) for _ in roles[1:]))
        attributes = {**step.attributes, **({"part": step.parts[0]} if step.parts else {})}
        query = Query(tuple(roles), operands, attributes, (Type(kind, element=step.element),))
        return not self._verifier.verdict(rule, query).faults


#: Shared, because finding the legal steps takes longer than checking a file.
routes_among = lru_cache(maxsize=32)(Routes)


def _loss_count(route: Route) -> int:
    return len(route.losses)


def _shared(lists: list[tuple[str, ...]]) -> list[str]:
    return [mode for mode in lists[0] if all(mode in modes for modes in lists)]


def _same_numbers(one: Element, other: Element) -> bool:
    """Whether a view is of use: it changes an integer's sign, or packs or unpacks floats."""
    if one["kind"] == other["kind"] == "int":
        return one["bits"] == other["bits"]
    formats = [(e["exponent"], e["mantissa"], e["bits"] // e["packs"]) for e in (one, other)]
    return one["packs"] != other["packs"] and formats[0] == formats[1]
