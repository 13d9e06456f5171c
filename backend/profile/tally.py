"""How often each scope, loop and instruction ran, its cycles, and what limits them."""

from collections import defaultdict
from collections.abc import Iterable

from ptoas_check.backend.profile.costs import Costs
from ptoas_check.validator.ir import Operation

#: A loop is limited by barriers that take this share of its cycles, or else by a port or unit
#: that is busy for this share.
_BARRIER_SHARE, _BUSY_SHARE = 1 / 4, 2 / 3

#: A scope, the loops in it that enclose an op from the outside in, and then the op itself.
Place = tuple[Operation, ...]


class Tally:
    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.counts: dict[Place, float] = defaultdict(float)
        #: The cycles of each place itself, without those of the places inside it.
        self.cycles: dict[Place, float] = defaultdict(float)

    def add(self, other: "Tally", times: int = 1) -> None:
        for place, count in other.counts.items():
            self.counts[place] += count * times
            self.cycles[place] += other.cycles[place] * times

    def within(self, outers: list[Place]) -> list[Place]:
        return [at for at in self.counts if any(at[: len(outer)] == outer for outer in outers)]

    def total(self, places: Iterable[Place]) -> float:
        return sum(self.cycles[place] for place in places)

    def barriers(self, places: Iterable[Place]) -> list[Place]:
        return [at for at in places if (timing := self.costs[at[-1]]) and timing.is_barrier]

    def limit(self, places: list[Place]) -> str:
        """Names what keeps the places in a loop from being faster."""
        cycles, (resource, loads) = self.total(places), self._busiest(places)
        if self.total(self.barriers(places)) >= _BARRIER_SHARE * cycles > 0:
            return "barriers"
        return resource if sum(loads.values()) >= _BUSY_SHARE * cycles else "dependences"

    def charge_busy_time(self) -> None:
        """In each body, moves the time of the busiest resource to the instructions that use it.

        The other cycles stay with the instructions that were waited for.
        """
        bodies, barriers = defaultdict(list), self.barriers(self.counts)
        for place in self.counts:
            if place not in barriers:
                bodies[place[:-1]].append(place)
        for places in bodies.values():
            cycles, (_, loads) = self.total(places), self._busiest(places)
            if cycles and (busy := sum(loads.values())):
                moved = min(busy, cycles)
                for place in places:
                    kept = self.cycles[place] * (1 - moved / cycles)
                    self.cycles[place] = kept + moved * loads.get(place, 0) / busy

    def _busiest(self, places: Iterable[Place]) -> tuple[str, dict[Place, float]]:
        """The resource that is busy for longest, and the cycles that each place adds to that."""
        loads: dict[str, dict[Place, float]] = defaultdict(dict)
        for place in places:
            if (timing := self.costs[place[-1]]) and not timing.is_barrier:
                for resource, cycles in self.costs.loads(timing).items():
                    loads[resource][place] = cycles * self.counts[place]
        return max(loads.items(), key=lambda item: sum(item[1].values()), default=("", {}))
