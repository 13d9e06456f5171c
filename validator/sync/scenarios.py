"""Chooses values for a kernel's inputs, so that each loop runs 0, 1, 2 and more times.

A value is kept only if the loops and guards behave in a new way with it. One input is varied at a
time, while the others have values under which their loops run a few times.
"""

from collections.abc import Iterator, Mapping, Sequence

from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.iterations import sources
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.memory.wording import named
from ptoas_check.validator.sync.events import Event
from ptoas_check.validator.sync.outline import REMAINDERS, Outline
from ptoas_check.validator.sync.signals import loops_around
from ptoas_check.validator.sync.static_access import StaticAccess

#: Values that grow slowly enough for `n // tile` to take each small count.
_LADDER = sorted({*range(4), *(step << shift for step in range(4, 8) for shift in range(28))})
#: A loop is tried with each count up to `_FEW`, and with one of at least `_MANY`.
_FEW, _MANY = 5, 16
#: The iterations in which guards are probed.
_PROBES = (0, 1, 2, _MANY)
_MOST_VALUES = 10
_MOST_OPAQUE = 2

Scenario = Mapping[Value, int]
#: The counts of some loops, and the outcomes of some guards.
_Behaviour = tuple[tuple[int, ...], tuple[float | None, ...]]


class Scenarios:
    """The inputs that a function's loops, guards and ids depend on, and values for them."""

    def __init__(self, context: Context, outline: Outline, function: Operation) -> None:
        scalars = self._scalars = context.scalars
        controls = {op: outline.controls([op]) for op in context.ops if op in outline.stepped}
        self._sites = {op: sources(values, scalars) or set() for op, values in controls.items()}
        used = set[Value]().union(*self._sites.values())
        self._counters = [value for value in used if scalars.loop_of(value)]
        self._inputs = [value for value in function.body.arguments if value in used]
        #: Two cores stand for the grid, so its size is 2 and a core's index is 0 or 1.
        self._grid: dict[Value, int] = {}
        loaded, opaque = list[Value](), list[Value]()
        for op in context.ops:
            for value in () if op.regions or op.callee else op.results:
                is_number = value in used and (not value.type or integer_bits(value.type))
                if scalars.is_input(value) and not op.operands:
                    self._grid[value] = 0 if op.name.endswith("idx") else 2
                elif is_number:
                    (loaded if scalars.is_input(value) else opaque).append(value)
        varying = {value for value in loaded + opaque if value.owner and loops_around(value.owner)}
        if len(opaque) > _MOST_OPAQUE or varying.intersection(opaque):
            opaque = []
        #: Whether the values may be ones that the kernel cannot have.
        self.are_guesses = bool(opaque or loaded[1:] or varying.intersection(loaded))
        cores = [value for value, number in self._grid.items() if value in used and not number]
        # Two loads may read the same address, so all loads get one value.
        groups = [*([value] for value in (*self._inputs, *opaque)), cores, loaded]
        self._groups = list(filter(None, groups))
        self._inputs += opaque + loaded

    def __iter__(self) -> Iterator[Scenario]:
        """The scenarios, each input's smallest values first."""
        usual = dict.fromkeys(self._inputs, 1) | self._grid
        for group in self._groups:
            # Enough iterations to go round three buffers, and otherwise a value that is true.
            tried = self._values(group, usual)
            scores = {number: sum(min(n, _FEW - 1) for n in tried[number]) for number in tried}
            best = max(tried, key=lambda number: (scores[number], number > 0))
            usual |= dict.fromkeys(group, self._grid.get(group[0], best))
        scenarios, smallest = [], usual.copy()
        for group in self._groups:
            numbers = list(self._values(group, usual))
            scenarios += [usual | dict.fromkeys(group, number) for number in numbers]
            smallest |= dict.fromkeys(group, numbers[0])
        scenarios += usual, smallest
        return iter({tuple(scenario.values()): scenario for scenario in scenarios}.values())

    def describe(self, scenario: Scenario) -> str:
        """Such as ", when `n` is 2"."""
        parts = (f"{named(group[0], 'an input')} is {scenario[group[0]]}" for group in self._groups)
        return f", when {' and '.join(parts)}"

    def decide(self, earlier: Event, later: Event) -> bool:
        """Whether the accesses may meet only because a value for a loop also serves as a stride."""
        starts = {side.access.start for side in (earlier, later) if isinstance(side, StaticAccess)}
        if len(starts) == 1 and earlier.loops == later.loops:
            return False
        symbols = [symbol for start in starts for symbol, _ in start.terms]
        for symbol in symbols:  # which grows meanwhile
            if (op := symbol.producer) and op.name not in REMAINDERS and not op.regions:
                symbols += [value for value in op.operands if value not in symbols]
        return any(symbol in self._inputs for symbol in symbols)

    def _values(self, group: Sequence[Value], others: Scenario) -> dict[int, tuple[int, ...]]:
        """The values to try, each with the counts that it gives."""
        sites = [op for op, inputs in self._sites.items() if not inputs.isdisjoint(group)]
        tests = [op.operands[0].producer for op in sites if op.name == "scf.if"]
        limits = [self._scalars.constant(side) for test in tests if test for side in test.operands]
        compared = {limit + step for limit in limits if isinstance(limit, int) for step in (0, 1)}
        numbers = (0, 1) if group[0] in self._grid else sorted({*_LADDER, *compared})
        last = self._behaviour(sites, {**others, **dict.fromkeys(group, numbers[-1])}, _MANY)
        firsts: dict[_Behaviour, int] = {}
        for number in (number for number in numbers if number >= 0):
            behaviour = self._behaviour(sites, {**others, **dict.fromkeys(group, number)}, number)
            if not any(_FEW < trips < _MANY for trips in behaviour[0][:1]):
                firsts.setdefault(behaviour, number)
            if behaviour == last and number >= max(compared, default=0):
                break
        tried = [(number, trips) for (trips, _), number in firsts.items()] or [(1, ())]
        return dict([*tried[: _MOST_VALUES - 1], tried[-1]])

    def _behaviour(self, sites: Sequence[Operation], scenario: Scenario, count: int) -> _Behaviour:
        """`count` stands in for a count that cannot be probed, as in a callee."""
        fixed = {value: Affine(number) for value, number in scenario.items()}
        counters = (dict.fromkeys(self._counters, Affine(number)) for number in _PROBES)
        probes = [self._scalars.fixing(fixed | numbers) for numbers in counters]
        loops = [op for op in sites if self._scalars.is_loop(op)]
        guards = [op.operands[0] for op in sites if op not in loops and op.operands]
        counts = (count if trips is None else trips for trips in map(probes[0].trip_count, loops))
        outcomes = (probe.constant(guard) for guard in guards for probe in probes)
        return tuple(min(trips, _MANY) for trips in counts), tuple(outcomes)
