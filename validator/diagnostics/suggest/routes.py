"""Finds the legal chain of conversions between two element types that loses the least."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from heapq import heappop, heappush
from itertools import count, islice
from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.rules.table import full_name
from ptoas_check.validator.diagnostics.suggest.losses import Numbers, convert_numbers, numbers_of
from ptoas_check.validator.ir import Kind, Type
from ptoas_check.validator.layout.chains import Chains
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier

if TYPE_CHECKING:
    from ptoas_check.rules.schema.file import ElementModel

CLAMP, OVERFLOW = "SAT", "NOSAT"
#: For each kind of register: the op that converts it, the op that views it, and a conversion's
#: attributes for rounding and saturation.
CONVERTERS = {
    "vreg": (full_name("vcvt"), full_name("vinterpret_cast"), "rounding", "saturate"),
    "physical_vreg": ("pto.vcvt", "pto.vbitcast", "rnd", "sat"),
}
_LONGEST = 5
_MOST_TRIED = 16
#: How many ways to the same numbers are kept, in case the best one does not compile.
_MOST_ALIKE = 3


class RouteStep(NamedTuple):
    op: str
    element: str
    attributes: Mapping[str, str]
    #: The ops and their results, if the author's frontend builds this one call from several.
    expansion: Sequence[tuple[str, str]] = ()
    #: The values of `part` that a physical conversion chooses from.
    parts: tuple[str, ...] = ()


class Route(NamedTuple):
    steps: tuple[RouteStep, ...]
    #: Some of `losses.LOSSES`.
    losses: frozenset[str]
    #: The lane count that the route needs, if the author's own will not do.
    lanes: int | None = None


class Routes:
    """Routes over the `usable` elements. `modes` are the author's rounding and saturation."""

    def __init__(
        self, verifier: OpVerifier, kind: Kind, usable: tuple[str, ...], modes: tuple[object, ...]
    ) -> None:
        self._verifier, self._kind, self._modes = verifier, kind, modes
        self._convert, self._view, self._rounding, self._saturate = CONVERTERS[kind]
        self._is_physical = kind == "physical_vreg"
        self._elements = {name: verifier.rules.elements[name] for name in usable}
        # A physical conversion takes a signless integer as signed, and a logical one as unsigned.
        self._rooms = {name: numbers_of(self._elements[name], self._is_physical) for name in usable}
        self._chains = Chains(verifier)
        self.best, self._steps_from = cache(self._best), cache(self._legal_steps)

    def _best(
        self, source: str, goals: tuple[str, ...], lanes: int | None, exact: bool
    ) -> Route | None:
        """The best route. `exact`: the author chose the goal, so its own limits are no loss."""
        if source not in self._elements:
            return None
        routes = self._arrivals(source, goals, self._rooms.get(goals[0]) if exact else None)
        counts = self._verifier.rules.sets.get("lanes", ())
        if self._is_physical or lanes is None or lanes not in counts:
            return next(routes, None)
        # Steps that are each legal can still fail together, and most do on short registers.
        tried = list(islice(routes, _MOST_TRIED))
        for size in [lanes, *(size for size in counts if size > lanes)]:
            for route in tried:
                if self._compiles(size, source, route.steps):
                    return route if size == lanes else route._replace(lanes=size)
        return None

    def _compiles(self, lanes: int, source: str, steps: tuple[RouteStep, ...]) -> bool:
        links = [
            (op, element, {} if step.expansion else step.attributes)
            for step in steps
            for op, element in step.expansion or [(step.op, step.element)]
        ]
        return self._chains.passes(lanes, source, links)

    def _arrivals(
        self, source: str, goals: tuple[str, ...], asked: Numbers | None
    ) -> Iterator[Route]:
        """The routes, by fewest losses and then steps. One may pass a type twice, to round."""
        order, visits = count(1), Counter[Hashable]()
        pending = [((0, 0, 0), source, self._rooms[source], Route((), frozenset()))]
        while pending:
            _, element, held, route = heappop(pending)
            if route.steps and element in goals:
                yield route
                continue
            visits[state := (element, held, route.losses)] += 1
            if visits[state] > _MOST_ALIKE or len(route.steps) == _LONGEST:
                continue
            before = self._elements[element]
            for step in self._steps_from(element):
                room, after = self._rooms[step.element], self._elements[step.element]
                # A first view of signless integers only says which sign they have.
                is_signing = step.op == self._view and before.sign == "signless"
                start = room if is_signing and not route.steps else held
                wraps = before.kind == after.kind == "int"
                wraps = wraps and step.attributes.get(self._saturate) != CLAMP
                numbers, lost = convert_numbers(start, room, asked, wraps)
                longer = Route((*route.steps, step), route.losses | lost)
                cost = (len(longer.losses), len(longer.steps), next(order))
                heappush(pending, (cost, step.element, numbers, longer))

    def _legal_steps(self, source: str) -> list[RouteStep]:
        steps = (self._step(source, result) for result in self._elements if result != source)
        return [step for step in steps if step and self._is_clean(source, step)]

    def _step(self, source: str, result: str) -> RouteStep | None:
        verifier, rules = self._verifier, self._verifier.rules
        language = rules.surfaces.get(verifier.surface)
        expansion = language and language.expansions.get((source, result))
        if expansion and not self._is_physical:
            return RouteStep(self._convert, result, {}, expansion)
        table = rules.physical_conversion if self._is_physical else rules.conversion
        rows = [table(version, source, result) for version in verifier.versions]
        if not all(row.lowers for row in rows):
            is_view = _same_numbers(self._elements[source], self._elements[result])
            return RouteStep(self._view, result, {}) if is_view else None
        roundings = _shared([row.rounding or () for row in rows])
        saturations = _shared([row.saturate or () for row in rows])
        # Clamping a float that has infinities would lose them, and NaN too.
        natural = OVERFLOW if self._rooms[result].has_infinities else CLAMP
        needed = roundings if self._is_physical else ()
        choices = {
            self._rounding: [mode for mode in (self._modes[0], *needed) if mode in roundings],
            self._saturate: [
                m for m in (self._modes[1], natural, *saturations) if m in saturations
            ],
        }
        modes = {name: str(choice[0]) for name, choice in choices.items() if choice}
        return RouteStep(self._convert, result, modes, parts=rows[0].part or ())

    def _is_clean(self, source: str, step: RouteStep) -> bool:
        rule = self._verifier.rules.op(step.op)
        if rule is None or step.expansion:
            return rule is not None
        roles = [role for role, pattern in rule.common.operands.items() if not pattern.optional]
        operands = (Operand(Type(self._kind, element=source)), *(Operand(None) for _ in roles[1:]))
        attributes = {**step.attributes, **({"part": step.parts[0]} if step.parts else {})}
        query = Query(tuple(roles), operands, attributes, (Type(self._kind, element=step.element),))
        return not self._verifier.verdict(rule, query).faults


#: Shared, because finding the legal steps takes longer than checking a file.
routes_among = lru_cache(maxsize=32)(Routes)


def _shared(lists: list[tuple[str, ...]]) -> list[str]:
    return [mode for mode in lists[0] if all(mode in modes for modes in lists)]


def _same_numbers(one: "ElementModel", other: "ElementModel") -> bool:
    """Whether a view is of use: it changes an integer's sign, or packs or unpacks floats."""
    if one.kind == other.kind == "int":
        return bool(one.bits == other.bits)
    formats = [(e.exponent, e.mantissa, e.bits // e.packs) for e in (one, other)]
    return one.packs != other.packs and formats[0] == formats[1]
