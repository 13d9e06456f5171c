"""Searches for accesses that pass the ends of their buffer, or of UB."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_bytes
from ptoas_check.validator.analysis.effects import is_allocation
from ptoas_check.validator.analysis.footprints import Extent, ub_bytes, usable_bytes
from ptoas_check.validator.analysis.iterations import Iteration, Search
from ptoas_check.validator.analysis.lane_uses import consumer
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.memory.wording import named

#: The search goes on past this many iterations whose addresses are not known.
_MOST_VERDICTS = 4
_NOT_SEARCHED = "its address varies with a loop that is too long to search, or of unknown length"


class Overrun(NamedTuple):
    access: MemoryAccess
    iteration: Iteration
    #: The buffer, or `None` for UB, and its size.
    base: Value | None
    limit: int
    touched: range
    #: For a load from a buffer, the op that uses the lanes from outside.
    consumer: Operation | None

    @property
    def excess(self) -> int:
        return max(self.touched.stop - self.limit, -self.touched.start)


class BoundsSearch:
    def __init__(self, context: Context, access: MemoryAccess) -> None:
        self._context, self._access = context, access

    def worst(self) -> Overrun | None:
        """The worse of the first overrun and the last. Bytes that are not known are noted."""
        context, access = self._context, self._access
        verdicts: list[Overrun | str] = []
        if inputs := [*filter(context.scalars.is_input, dict(access.start.terms))]:
            verdicts = [f"its address depends on {named(inputs[0], 'an input')}"]
        elif self._may_overrun(context.scalars):
            verdicts += islice(self._verdicts(backwards=False), _MOST_VERDICTS)
            if verdicts:
                verdicts += islice(self._verdicts(backwards=True), 1)
        overruns = [verdict for verdict in verdicts if isinstance(verdict, Overrun)]
        if verdicts and not overruns:
            context.unknown_addresses.append(Unchecked(access.op.span, str(verdicts[0])))
        return max(overruns, key=lambda overrun: overrun.excess, default=None)

    def _limit(self, base: Value | None) -> int | None:
        if base:
            return buffer_bytes(base, self._context.scalars)
        size = usable_bytes if self._access.footprint.writes else ub_bytes
        return size(self._context.rules, self._context.target_of(self._access.op))

    def _may_overrun(self, scalars: Scalars) -> bool:
        (base, offset), extent = self._access.placement(scalars)
        starts, limit = scalars.bounds(offset), self._limit(base)
        reach = self._access.reach(extent, scalars)
        if not (starts and reach and limit):
            return reach is None or bool(reach)  # unless no lane is on
        return starts[0] + reach.start < 0 or starts[1] + reach.stop > limit

    def _verdicts(self, backwards: bool) -> Iterator[Overrun | str]:
        """For each iteration that is not harmless: its overrun, or why that is not known."""
        access = self._access
        for iteration in Search(access, self._may_overrun, backwards).run(self._context.scalars):
            if iteration is None:
                yield _NOT_SEARCHED
                continue
            (base, offset), extent = access.placement(iteration.scalars)
            if base and self._limit(base) is None:
                part = "size" if is_allocation(base.producer, self._context.rules) else "address"
                yield f"the {part} of {named(base, 'its buffer')} is not known"
            elif offset.terms:
                symbol = named(offset.terms[0][0], "a value")
                yield f"its address depends on {symbol}, which is not known"
            elif extent is None:
                part = "offsets are" if access.footprint.indexed else "length or stride is"
                yield f"its {part} not known"
            elif access.mask and not access.active_lanes(iteration.scalars):
                yield "it is in bounds only under a mask that is not known"
            elif overrun := self._overrun(iteration, base, offset.offset, extent):
                if iteration.assumed_loops:
                    yield _NOT_SEARCHED
                elif iteration.is_guarded(access.inputs):
                    yield "it is in bounds only under a condition that is not known"
                else:
                    yield overrun

    def _overrun(
        self, iteration: Iteration, base: Value | None, start: int, extent: Extent
    ) -> Overrun | None:
        """A vector load may pass its buffer, so long as nothing uses the lanes from outside."""
        access, limit, user = self._access, self._limit(base), None
        lanes = access.active_lanes(iteration.scalars)
        if not (limit and lanes and (reach := access.reach(extent, iteration.scalars))):
            return None
        if base and not access.footprint.writes and access.footprint.unit == "vector":
            outside = sum(
                1 << lane
                for lane, (low, high) in enumerate(extent.lane_bytes(lanes.total))
                if start + high <= 0 or start + low >= limit
            )
            lanes = lanes._replace(on=lanes.on & outside)
            if not (user := consumer(access.op, lanes, iteration, self._context.users)):
                return None
        touched = range(start + reach.start, start + reach.stop)
        return Overrun(access, iteration, base, limit, touched, user)
