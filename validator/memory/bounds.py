"""Accesses that pass the ends of their buffer, or of UB."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import (
    MemoryAccess,
    PlacedExtent,
    buffer_bytes,
    is_allocation,
)
from ptoas_check.validator.analysis.footprints import ub_bytes, usable_bytes
from ptoas_check.validator.analysis.iterations import Iteration, Search
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.repairs import overrun_help
from ptoas_check.validator.memory.severity import proved, surely_runs
from ptoas_check.validator.memory.wording import call_labels, finding, named, unit_of, when

#: The search goes on past this many iterations whose addresses are not known.
_MOST_VERDICTS = 4
_NOT_SEARCHED = "its address varies with a loop that is too long to search, or of unknown length"


class _Overrun(NamedTuple):
    iteration: Iteration
    #: The buffer, or `None` for UB, and its size.
    base: Value | None
    limit: int
    #: The first byte touched, and the one after the last.
    first: int
    end: int
    #: For a load from a buffer, the op that uses the lanes from outside.
    consumer: Operation | None = None

    @property
    def excess(self) -> int:
        return max(self.end - self.limit, -self.first)


class StaticBounds:
    def __init__(self, context: Context) -> None:
        self._context = context

    def faults(self, accesses: Sequence[MemoryAccess]) -> Iterator[Diagnostic]:
        """The worst overrun comes first. Accesses whose bytes are not known are noted."""
        overruns = {access: overrun for access in accesses if (overrun := self._overrun(access))}
        faulty = {access.op for access in overruns}
        for access, overrun in sorted(overruns.items(), key=lambda pair: -pair[1].excess):
            # One mask on the store cures both.
            if overrun.consumer not in faulty:
                yield self._diagnostic(access, overrun)

    def _limit(self, access: MemoryAccess, base: Value | None) -> int | None:
        context = self._context
        if base:
            return buffer_bytes(base, context.scalars)
        size = usable_bytes if access.footprint.writes else ub_bytes
        return size(context.rules, access.op.target or context.settings.target)

    def _may_overrun(self, access: MemoryAccess, scalars: Scalars) -> bool:
        placement = access.placement(scalars)
        base, offset = placement.address
        starts, limit = scalars.bounds(offset), self._limit(access, base)
        reach = access.reach(placement.extent, scalars)
        if reach is not None and not reach:
            return False
        if not (starts and reach and limit):
            return True
        return starts[0] + reach.start < 0 or starts[1] + reach.stop > limit

    def _overrun(self, access: MemoryAccess) -> _Overrun | None:
        """The worse of the first overrun and the last."""
        context = self._context
        verdicts: list[_Overrun | str] = []
        if inputs := [*filter(context.scalars.is_input, dict(access.start.terms))]:
            verdicts = [f"its address depends on {named(inputs[0], 'an input')}"]
        elif self._may_overrun(access, context.scalars):
            search = Search(access.op, access.inputs, partial(self._may_overrun, access))
            verdicts += islice(self._verdicts(access, search.run(context.scalars)), _MOST_VERDICTS)
            if verdicts:
                verdicts += islice(
                    self._verdicts(access, search.run(context.scalars, backwards=True)), 1
                )
        overruns = [verdict for verdict in verdicts if isinstance(verdict, _Overrun)]
        if verdicts and not overruns:
            context.unknown_addresses.append(Unchecked(access.op.span, str(verdicts[0])))
        return max(overruns, key=lambda overrun: overrun.excess, default=None)

    def _verdicts(
        self, access: MemoryAccess, iterations: Iterable[Iteration | None]
    ) -> Iterator[_Overrun | str]:
        """For each iteration that is not harmless: its overrun, or why that is not known."""
        for iteration in iterations:
            if iteration is None:
                yield _NOT_SEARCHED
                continue
            placement = access.placement(iteration.scalars)
            limit = self._limit(access, placement.address.base)
            if unknown := _what_is_unknown(access, placement, limit, iteration):
                yield unknown
            elif limit and (overrun := self._in_iteration(access, placement, limit, iteration)):
                if iteration.is_assumed:
                    yield _NOT_SEARCHED
                elif iteration.is_guarded(access.inputs):
                    yield "it is in bounds only under a condition that is not known"
                else:
                    yield overrun

    def _in_iteration(
        self, access: MemoryAccess, placement: PlacedExtent, limit: int, iteration: Iteration
    ) -> _Overrun | None:
        (base, (start, _)), extent = placement
        lanes, reach = (
            access.active_lanes(iteration.scalars),
            access.reach(extent, iteration.scalars),
        )
        if not (extent and lanes and reach):
            return None
        overrun = _Overrun(iteration, base, limit, start + reach.start, start + reach.stop)
        if base is None or access.footprint.writes or access.footprint.unit != "vector":
            return overrun
        outside = sum(
            1 << lane
            for lane, (low, high) in enumerate(extent.lane_bytes(lanes.total))
            if start + high <= 0 or start + low >= limit
        )
        lanes = lanes._replace(on=lanes.on & outside)
        consumer = self._context.lane_uses.consumer(access.op, lanes, iteration)
        return overrun._replace(consumer=consumer) if consumer else None

    def _is_harmful(self, access: MemoryAccess, overrun: _Overrun) -> bool:
        """Whether the overrun surely faults, overwrites other data or changes a result."""
        if overrun.base is None:
            return True
        if access.footprint.writes or access.footprint.unit == "dma":
            # The next buffer starts on a block.
            padding = -overrun.limit % self._context.rules.constants["BLOCK_BYTES"]
            return overrun.first < 0 or overrun.end > overrun.limit + padding
        # Lanes that are stored, or reduced by groups, may end up where nothing reads them.
        results = overrun.consumer.results if overrun.consumer else ()
        return any(result.type and result.type.lanes == 1 for result in results)

    def _diagnostic(self, access: MemoryAccess, overrun: _Overrun) -> Diagnostic:
        context, (iteration, base, limit, first, end, consumer) = self._context, overrun
        code, size, unit = "out-of-bounds", *unit_of(access, base, context.scalars)
        place = f"{named(base, 'its buffer')}, which has {limit // size}"
        is_sure = self._is_harmful(access, overrun) and surely_runs(context, access, iteration)
        if base is None:
            whole = ub_bytes(context.rules, access.op.target or context.settings.target) or limit
            place = f"UB, which has {whole}"
            if first >= 0 and end <= whole:
                code, place = "ub-capacity", f"UB, and those from {limit} on hold the stack"
                is_sure = False
        reach = f"reaches {unit} {first // size} to {(end - 1) // size} of {place}"
        related = call_labels(iteration)
        if consumer:
            verb = "reduced" if consumer.results else "stored"
            related.insert(0, Label(consumer.span, f"the lanes from outside it are {verb} here"))
        if base and base.producer:
            related.append(Label(base.producer.span, "allocated here"))
        return finding(
            context,
            code,
            access.op,
            reason=f"{when(iteration, access.inputs)}the {access.noun} {reach}",
            help=overrun_help(context, access, base, limit, range(first, end), consumer),
            severity=proved(context, access.op, is_sure),
            related=related,
        )


def _what_is_unknown(
    access: MemoryAccess, placement: PlacedExtent, limit: int | None, iteration: Iteration
) -> str | None:
    (base, offset), extent = placement
    if base and limit is None:
        part = "size" if is_allocation(base.producer) else "address"
        return f"the {part} of {named(base, 'its buffer')} is not known"
    if offset.terms:
        return f"its address depends on {named(offset.terms[0][0], 'a value')}, which is not known"
    if extent is None:
        part = "offsets are" if access.footprint.indexed else "length or stride is"
        return f"its {part} not known"
    if access.mask and not access.active_lanes(iteration.scalars):
        return "it is in bounds only under a mask that is not known"
    return None
