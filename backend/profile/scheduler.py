"""A list scheduler for one vector scope: instructions dispatch in order and issue out of order."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from ptoas_check.backend.profile.costs import Costs, Timing
from ptoas_check.backend.profile.paths import BlockRun
from ptoas_check.backend.profile.tally import Place, Tally
from ptoas_check.validator.analysis.effects import opens_scope
from ptoas_check.validator.ir import Operation, Value

_LOOPS = ("scf.for", "scf.while")
#: A loop is steady after this many windows of instructions, and is then timed for as many more.
_WINDOWS_TO_SETTLE = 8

#: The cycle in which a value is complete, and how many cycles earlier it can be forwarded.
_Ready = tuple[int, int]
_AT_ONCE: _Ready = (0, 0)


def tally_of(run: BlockRun, costs: Costs, known: dict[BlockRun, Tally]) -> Tally:
    """Times the scopes on a path. Cores and iterations that do the same share a `known` tally."""
    if run in known:
        return known[run]
    # Where PTOAS is left to form the scopes, a block of instructions is taken for one.
    if opens_scope(run.block.parent, costs.rules) or any(costs[op] for op in run.block.operations):
        return known.setdefault(run, _scope_tally(run, costs))
    tally = known[run] = Tally(costs)
    for inner, times in run.children():
        tally.add(tally_of(inner, costs, known), times)
    return tally


def _scope_tally(run: BlockRun, costs: Costs) -> Tally:
    tally = Schedule(run, costs).tally
    if barriers := tally.barriers(tally.counts):
        # The barriers share the cycles that the scope would save without them.
        slower, tally = tally, Schedule(run, costs, obeys_barriers=False).tally
        saved = max(slower.total(slower.counts) - tally.total(tally.counts), 0)
        runs = sum(tally.counts[place] for place in barriers)
        tally.cycles |= {place: saved * tally.counts[place] / runs for place in barriers}
    tally.charge_busy_time()
    return tally


class Schedule:
    """Schedules one run of a scope. Of a long loop, only the first iterations are scheduled."""

    def __init__(self, run: BlockRun, costs: Costs, obeys_barriers: bool = True) -> None:
        #: An instruction has the cycles by which it delayed the end of the scope.
        self.tally = Tally(costs)
        self._costs, self._obeys_barriers = costs, obeys_barriers
        self._width, self._window = costs.pipeline.dispatch, costs.pipeline.window
        self._ready: dict[Value, _Ready] = {}
        #: The cycles in which the instructions in the window will issue, as a heap.
        self._waiting: list[int] = []
        #: What is taken in each cycle: a port's slot to issue or to write back, or its unit.
        self._taken: set[tuple[str, int, int]] = set()
        self._in_flight: Counter[tuple[int, int]] = Counter()
        #: The cycles that are known to have no room for another instruction of a kind.
        self._full: dict[Timing, set[int]] = defaultdict(set)
        self._slot = self._end = self._memory_end = self._fence = 0
        self._size = cache(self._instructions_in)
        assert run.block.parent
        scope = (run.block.parent,)
        self.tally.counts[scope] = 1
        self.tally.cycles[scope] = costs.pipeline.start + costs.pipeline.drain
        self._run(run, [], scope, 1.0)

    def _instructions_in(self, run: BlockRun) -> int:
        own = sum(self._costs[op] is not None for op in run.block.operations)
        return own + sum(self._size(inner) * times for inner, times in run.children())

    def _run(
        self, run: BlockRun, given: Sequence[_Ready], loops: Place, weight: float
    ) -> Sequence[_Ready]:
        """Returns what the block yields. Each instruction stands for `weight` like it."""
        self._bind(run.block.arguments, given)
        for op in run.block.operations:
            values: Sequence[_Ready] = [self._ready.get(value, _AT_ONCE) for value in op.operands]
            if op is run.block.terminator:
                return values
            if op in run.inner:
                values = self._run_inside(op, run, values, loops, weight)
            elif timing := self._costs[op]:
                self.tally.counts[place := (*loops, op)] += weight
                ready = self._issue(timing, values, place, weight)
                for count in timing.refined:
                    plain = self._costs.plain
                    ready = max(self._issue(plain, [ready], place, weight) for _ in range(count))
                values = [ready] * len(op.results)
            else:  # a cast or a choice of registers is ready when they are
                values = [max(values, default=_AT_ONCE)] * len(op.results)
            self._bind(op.results, values)
        return []

    def _bind(self, values: Sequence[Value], ready: Sequence[_Ready]) -> None:
        """Carried values come last among operands, arguments and yields, so the ends match."""
        self._ready.update(zip(values[::-1], ready[::-1], strict=False))

    def _run_inside(
        self, op: Operation, outer: BlockRun, values: Sequence[_Ready], loops: Place, weight: float
    ) -> Sequence[_Ready]:
        loops = (*loops, op) if op.name in _LOOPS else loops
        for run, times in outer.inner[op]:
            if op.name in _LOOPS and run.block is op.blocks[-1]:
                self.tally.counts[loops] += weight * times
            for share in self._shares(run, times):
                values = self._run(run, values, loops, weight * share)
        return values

    def _shares(self, run: BlockRun, times: int) -> Iterable[float]:
        """How many of `times` equal iterations each scheduled iteration stands for."""
        if not (size := self._size(run)):
            return [times]
        settled = max(2, math.ceil(_WINDOWS_TO_SETTLE * self._window / size))
        if times <= 2 * settled:
            return [1] * times
        return [1] * settled + [(times - settled) / settled] * settled

    def _issue(
        self, timing: Timing, operands: Sequence[_Ready], place: Place, weight: float
    ) -> _Ready:
        if timing.is_barrier:
            self._fence = self._memory_end if self._obeys_barriers else 0
            return _AT_ONCE
        if len(self._waiting) == self._window:
            self._slot = max(self._slot, heapq.heappop(self._waiting) * self._width)
        earliest = max(
            self._slot // self._width,
            self._fence if timing.touches_memory else 0,
            *(done - min(early, timing.forwarding) for done, early in operands),
        )
        self._slot += 1
        start, full = earliest, self._full[timing]
        while start in full or not any(self._reserve(timing, port, start) for port in timing.ports):
            full.add(start)
            start += 1
        heapq.heappush(self._waiting, start)
        done = start + timing.latency
        self.tally.cycles[place] += weight * max(done - self._end, 0)
        self._end = max(self._end, done)
        self._memory_end = max(self._memory_end, done if timing.touches_memory else 0)
        return done, timing.forwarding

    def _reserve(self, timing: Timing, port: int, start: int) -> bool:
        """Takes all that an instruction needs to issue on `port` in this cycle, if that is free."""
        needs = [("issue", port, start), ("write back", port, start + timing.latency)]
        if timing.unit:
            needs += [(timing.unit, port, start + cycle) for cycle in range(timing.interval)]
        if not self._taken.isdisjoint(needs):
            return False
        if timing.in_flight:
            cycles = [(port, start + cycle) for cycle in range(timing.latency)]
            if any(self._in_flight[cycle] >= timing.in_flight for cycle in cycles):
                return False
            self._in_flight.update(cycles)
        self._taken.update(needs)
        return True
