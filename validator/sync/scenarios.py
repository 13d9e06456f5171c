"""Chooses values for a kernel's inputs, so that each loop runs 0, 1, 2 and more times.

A value is kept only if the loops and guards behave in a new way with it. One input is varied at a
time, while the others have values under which their loops run a few times.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.iterations import sources
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.sync.outline import Outline

#: Values that grow slowly enough for `n // tile` to take each small count.
_LADDER = sorted({*range(4), *(step << shift for step in range(4, 8) for shift in range(28))})
#: Each count up to the first is tried, and then one of at least the second.
_FEW, _MANY = 5, 16
#: The iterations in which guards are probed.
_PROBES = (0, 1, 2, _MANY)
_MOST_VALUES = 10
_MOST_OPAQUE = 2

Scenario = Mapping[Value, int]


class _Behaviour(NamedTuple):
    trips: tuple[int | None, ...]
    guards: tuple[float | None, ...]


class Scenarios:
    """The inputs that a function's loops, guards and ids depend on, and values for them."""

    def __init__(self, context: Context, outline: Outline, function: Operation) -> None:
        self._scalars = context.scalars
        controlled = [(op, outline.controls([op])) for op in context.ops if op in outline.stepped]
        self._sites = [
            (op, sources(values, self._scalars) or set()) for op, values in controlled if values
        ]
        used = set().union(*(inputs for _, inputs in self._sites))
        self._counters = [value for value in used if context.scalars.loop_of(value)]
        results = [
            value for op in context.ops if not (op.regions or op.callee) for value in op.results
        ]
        numbers = [value for value in (*function.body.arguments, *results) if _is_number(value)]
        #: Two cores stand for the grid, so its size is 2 and a core's index is 0 or 1.
        self._grid = {
            value: 0 if _is_index(value) else 2
            for value in numbers
            if _is_grid(value, self._scalars)
        }
        inputs = [value for value in numbers if value in used and self._grid.get(value, 0) == 0]
        loaded = [value for value in inputs if self._scalars.is_input(value) and _is_loaded(value)]
        opaque = [value for value in inputs if not self._scalars.is_input(value)]
        if len(opaque) > _MOST_OPAQUE or any(map(_is_in_loop, opaque)):
            inputs, opaque = [value for value in inputs if value not in opaque], []
        #: Whether a chosen value stands for one that was not followed, and so may be impossible.
        self.are_guesses = bool(opaque)
        # Two loads may read the same address, so all loads get one value.
        self._groups = [[value] for value in inputs if value not in loaded] + [loaded] * bool(
            loaded
        )
        self.inputs = inputs

    def __iter__(self) -> Iterator[Scenario]:
        """The scenarios, each input's smallest values first."""
        usual = {**dict.fromkeys(self.inputs, 1), **self._grid}
        for group in self._groups:
            if group[0] not in self._grid:
                tried = self._values(group, usual)
                usual |= dict.fromkeys(group, max(tried, key=lambda it: _richness(it, tried[it])))
        values = [list(self._values(group, usual)) for group in self._groups]
        pairs = list(zip(self._groups, values, strict=True))
        scenarios = [usual | dict.fromkeys(group, it) for group, tried in pairs for it in tried]
        smallest = usual | {value: tried[0] for group, tried in pairs for value in group}
        distinct = {tuple(it.values()): it for it in (*scenarios, usual, smallest)}
        return iter(distinct.values())

    def _values(self, group: Sequence[Value], others: Scenario) -> dict[int, _Behaviour]:
        sites = [op for op, inputs in self._sites if not inputs.isdisjoint(group)]
        last = self._behaviour(sites, {**others, **dict.fromkeys(group, _LADDER[-1])})
        compared = {number + step for number in self._compared(sites) for step in (0, 1)}
        found: dict[_Behaviour, int] = {}
        for number in (0, 1) if group[0] in self._grid else sorted({*_LADDER, *compared}):
            behaviour = self._behaviour(sites, {**others, **dict.fromkeys(group, number)})
            if not any(trips and _FEW < trips < _MANY for trips in behaviour.trips[:1]):
                found.setdefault(behaviour, number)
            if None in behaviour.trips and number <= _FEW:  # as in a callee, which is not probed
                found[_Behaviour((*behaviour.trips, number), ())] = number
            if behaviour == last and number >= max((_FEW, *compared)):
                break
        kept = sorted({number: behaviour for behaviour, number in found.items()}.items())
        return dict(kept[: _MOST_VALUES - 1] + kept[_MOST_VALUES - 1 :][-1:])

    def _behaviour(self, sites: Sequence[Operation], scenario: Scenario) -> _Behaviour:
        fixed = {value: Affine(number) for value, number in scenario.items()}
        loops = [op for op in sites if Scalars.is_loop(op)]
        guards = [op.operands[0] for op in sites if op not in loops and op.operands]
        probes = [
            self._scalars.fixing(fixed | dict.fromkeys(self._counters, Affine(number)))
            for number in _PROBES[: None if guards else 1]
        ]
        trips = (probes[0].trip_count(loop) for loop in loops)
        return _Behaviour(
            tuple(count and min(count, _MANY) for count in trips),
            tuple(probe.constant(guard) for guard in guards for probe in probes),
        )

    def _compared(self, sites: Sequence[Operation]) -> Iterator[int]:
        """The constants that guards compare with."""
        for test in filter(None, (op.operands[0].producer for op in sites if op.name == "scf.if")):
            constants = map(self._scalars.constant, test.operands)
            yield from (it for it in constants if isinstance(it, int) and 0 <= it < _LADDER[-1])


def _richness(number: int, behaviour: _Behaviour) -> tuple[int, bool]:
    """Enough iterations to go round three buffers, and otherwise a value that is true."""
    return sum(min(trips or 0, _FEW - 1) for trips in behaviour.trips), number > 0


def _is_number(value: Value) -> bool:
    type = value.type
    return type is None or (type.kind == "scalar" and not str(type.element).startswith(("f", "b")))


def _is_loaded(value: Value) -> bool:
    return bool(value.producer and value.producer.operands)


def _is_grid(value: Value, scalars: Scalars) -> bool:
    return bool(value.producer) and scalars.is_input(value) and not _is_loaded(value)


def _is_index(value: Value) -> bool:
    return bool(value.producer and value.producer.name.endswith("idx"))


def _is_in_loop(value: Value) -> bool:
    holders = value.producer.ancestors() if value.producer else ()
    return any(Scalars.is_loop(op) or op.name == "scf.while" for op in holders)
