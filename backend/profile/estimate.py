"""Times the vector scopes on a core's path, and gives each loop and instruction its part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from ptoas_check.backend.profile.costs import Costs
from ptoas_check.backend.profile.paths import BlockRun
from ptoas_check.backend.profile.scheduler import Place, Schedule
from ptoas_check.validator.analysis.effects import effects_of

#: A loop is limited by barriers that take this share of its cycles, or else by a port or unit
#: that is busy for this share.
_BARRIER_SHARE, _BUSY_SHARE = 1 / 4, 2 / 3


class Tally:
    """How often each scope, loop and instruction ran, and its own cycles.

    Here each place starts with its scope.
    """

    def __init__(self) -> None:
        self.counts: dict[Place, float] = defaultdict(float)
        self.cycles: dict[Place, float] = defaultdict(float)

    def add(self, other: Tally, times: int) -> None:
        for place, count in other.counts.items():
            self.counts[place] += count * times
            self.cycles[place] += other.cycles[place] * times

    def within(self, outers: list[Place]) -> list[Place]:
        return [at for at in self.counts if any(at[: len(outer)] == outer for outer in outers)]

    def total(self, places: Iterable[Place]) -> float:
        return sum(self.cycles[place] for place in places)


class Estimator:
    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        #: The tally of a path. Cores and iterations that do the same share one.
        self.tally = cache(self._tally)

    def limit(self, tally: Tally, loops: list[Place]) -> str:
        """Names what keeps the copies of a loop from being faster."""
        places = tally.within(loops)
        cycles, (resource, loads) = tally.total(places), self._busiest(tally, places)
        if tally.total(self._barriers(places)) >= _BARRIER_SHARE * cycles > 0:
            return "barriers"
        return resource if sum(loads.values()) >= _BUSY_SHARE * cycles else "dependences"

    def _tally(self, run: BlockRun) -> Tally:
        assert run.block.parent
        effects = effects_of(run.block.parent, self.costs.rules)
        is_scope = effects and effects.scope in ("opens", "isolates")
        # Where PTOAS is left to form the scopes, a block of instructions is taken for one.
        if is_scope or any(self.costs[op] for op in run.block.operations):
            return self._scope_tally(run)
        tally = Tally()
        for inner, times in run.children():
            tally.add(self.tally(inner), times)
        return tally

    def _scope_tally(self, run: BlockRun) -> Tally:
        scope, pipeline, tally = run.block.parent, self.costs.pipeline, Tally()
        assert scope
        schedule = Schedule(run, self.costs)
        delays = schedule.delays
        if barriers := self._barriers(schedule.counts):
            # The barriers share the cycles that the scope would save without them.
            delays = Schedule(run, self.costs, obeys_barriers=False).delays
            saved = sum(schedule.delays.values()) - sum(delays.values())
            runs = sum(schedule.counts[place] for place in barriers)
            delays |= {place: max(saved, 0) * schedule.counts[place] / runs for place in barriers}
        tally.counts[scope,], tally.cycles[scope,] = 1, pipeline["start"] + pipeline["drain"]
        bodies: dict[Place, list[Place]] = defaultdict(list)
        for inner, count in schedule.counts.items():
            place = (scope, *inner)
            tally.counts[place], tally.cycles[place] = count, delays[inner]
            if inner not in barriers:
                bodies[place[:-1]].append(place)
        for places in bodies.values():
            self._charge_busy_time(tally, places)
        return tally

    def _charge_busy_time(self, tally: Tally, places: list[Place]) -> None:
        """Moves the time of a body's busiest resource to the instructions that use it.

        The other cycles stay with the instructions that were waited for.
        """
        cycles, (_, loads) = tally.total(places), self._busiest(tally, places)
        if cycles and (busy := sum(loads.values())):
            moved = min(busy, cycles)
            for place in places:
                kept = tally.cycles[place] * (1 - moved / cycles)
                tally.cycles[place] = kept + moved * loads.get(place, 0) / busy

    def _busiest(self, tally: Tally, places: Iterable[Place]) -> tuple[str, dict[Place, float]]:
        """The resource that is busy for longest, and the cycles that each place adds to that."""
        loads: dict[str, dict[Place, float]] = defaultdict(dict)
        for place in places:
            if (timing := self.costs[place[-1]]) and not timing.is_barrier:
                for resource, cycles in self.costs.loads(timing).items():
                    loads[resource][place] = cycles * tally.counts[place]
        return max(loads.items(), key=lambda item: sum(item[1].values()), default=("", {}))

    def _barriers(self, places: Iterable[Place]) -> set[Place]:
        return {at for at in places if (timing := self.costs[at[-1]]) and timing.is_barrier}
