"""Accesses that pass the ends of their buffer, or of UB."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import MemoryAccess, Placement, buffer_bytes, touched
from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.footprints import Extent, ub_bytes, usable_bytes
from ptoas_check.validator.analysis.iterations import Iteration, sources
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.uses import LaneUses
from ptoas_check.validator.memory.wording import call_labels, finding, formula, mask_of, named, when


class _Overrun(NamedTuple):
    iteration: Iteration
    #: The buffer, or `None` for UB, and its size.
    base: Value | None
    limit: int
    #: The first byte that it touches, and the one after the last.
    first: int
    end: int
    #: For a load from a buffer, the op that uses the lanes from outside.
    consumer: Operation | None = None


class BoundsCheck:
    def __init__(self, context: Context, uses: LaneUses) -> None:
        self._context = context
        self._uses = uses

    def faults(self, accesses: Sequence[MemoryAccess]) -> Iterator[Diagnostic]:
        """Also notes the accesses whose bytes are not known."""
        overruns = {access: found for access in accesses if (found := self._overrun(access))}
        faulty = {access.op for access in overruns}
        for access, overrun in overruns.items():
            # One mask on the store cures both.
            if overrun.consumer not in faulty:
                yield self._diagnostic(access, overrun)

    def _limit(self, access: MemoryAccess, base: Value | None) -> int | None:
        context = self._context
        if base:
            return buffer_bytes(base, context.scalars)
        size = usable_bytes if access.footprint.writes else ub_bytes
        return size(context.rules, access.op.target or context.settings.target)

    def _overrun(self, access: MemoryAccess) -> _Overrun | None:
        """The worst that the sampled iterations show."""
        if access.given:
            self._context.unknown_addresses.append(depends_on(access.op, access.given[0]))
            return None
        scalars = self._context.scalars
        (base, offset), extent = access.placement(scalars)
        ends, limit = scalars.bounds(offset), self._limit(access, base)
        if not access.footprint.is_sized:
            extent = Extent(0)
        if (
            limit
            and extent
            and ends
            and -ends[0] <= extent.hull[0] <= extent.hull[1] <= limit - ends[1]
        ):
            return None
        found: list[_Overrun] = []
        unknown = None
        for iteration in self._context.iterations.of(access.op, access.inputs):
            placement = access.placement(iteration.scalars)
            limit = self._limit(access, placement.address.base)
            unknown = unknown or _what_is_unknown(access, placement, limit, iteration)
            if (
                limit
                and placement.extent
                and not (placement.address.bytes.terms or iteration.is_assumed)
            ):
                overrun = self._in_iteration(access, placement, placement.extent, limit, iteration)
                if overrun and iteration.is_guarded(access.inputs):
                    unknown = unknown or "it is in bounds only under a condition that is not known"
                elif overrun:
                    found.append(overrun)
        if unknown and not found:
            self._note(access, unknown)
        return max(found, key=lambda each: max(each.end - each.limit, -each.first), default=None)

    def _in_iteration(
        self,
        access: MemoryAccess,
        placement: Placement,
        extent: Extent,
        limit: int,
        iteration: Iteration,
    ) -> _Overrun | None:
        base, start = placement.address.base, placement.address.bytes.offset
        first, end = (start + each for each in extent.hull)
        lanes = access.active_lanes(iteration.scalars)
        if (first >= 0 and end <= limit) or not (lanes and lanes.on):
            return None
        if not lanes.are_all_on:
            if not (runs := touched(extent, lanes)):
                return None
            first, end = start + min(runs)[0], start + max(end for _, end in runs)
        if first >= 0 and end <= limit:
            return None
        overrun = _Overrun(iteration, base, limit, first, end)
        if base is None or access.footprint.writes or access.footprint.unit != "vector":
            return overrun
        outside = sum(
            1 << lane
            for lane, (low, high) in enumerate(extent.lane_bytes(lanes.total))
            if start + high <= 0 or start + low >= limit
        )
        consumer = self._uses.consumer(access.op, lanes._replace(on=lanes.on & outside), iteration)
        return overrun._replace(consumer=consumer) if consumer else None

    def _note(self, access: MemoryAccess, reason: str) -> None:
        self._context.unknown_addresses.append(Unchecked(access.op.span, reason))

    def _diagnostic(self, access: MemoryAccess, overrun: _Overrun) -> Diagnostic:
        context, (iteration, base, limit, first, end, consumer) = self._context, overrun
        code, size, unit = "out-of-bounds", *_unit(access, base, context.scalars)
        place = f"{named(base, 'its buffer')}, which has {limit // size}"
        if base is None:
            whole = ub_bytes(context.rules, access.op.target or context.settings.target) or limit
            place = f"UB, which has {whole}"
            if first >= 0 and end <= whole:
                code, place = "ub-capacity", f"UB, and those from {limit} on hold the stack"
        reach = f"reaches {unit} {first // size} to {(end - 1) // size} of {place}"
        related = call_labels(iteration)
        if consumer:
            verb = "reduced" if consumer.results else "stored"
            related.insert(0, Label(consumer.span, f"the lanes from outside it are {verb} here"))
        if base and base.producer:
            related.append(Label(base.producer.span, "allocated here"))
        reason = f"{when(iteration, access.inputs)}the {access.noun} {reach}"
        help = self._help(access, overrun)
        return finding(context, code, access.op, reason=reason, help=help, related=related)

    def _help(self, access: MemoryAccess, overrun: _Overrun) -> str:
        context, (_, base, limit, first, end, consumer) = self._context, overrun
        size, unit = _unit(access, base, context.scalars)
        block = context.rules.constants["BLOCK_BYTES"]
        if first < 0:
            return f"start the {access.noun} at least {-(first // size)} {unit} later"
        if base is None:
            excess = end - limit + (limit - end) % block
            return f"move the buffer down by at least {excess} bytes, or make it smaller"
        enlarge = f"give {named(base, 'the buffer')} at least {-(-end // size)} {unit}"
        (_, offset), extent = access.placement(context.scalars)
        size, lanes = access.footprint.size, access.footprint.lanes or 0
        is_plain = extent == Extent(lanes * size) and "group" not in access.op.attributes
        # A store can take a mask only where it is aligned.
        if not is_plain or (not consumer and context.scalars.multiple(offset) % block):
            return enlarge
        terms = tuple((symbol, -times // size) for symbol, times in offset.terms)
        left = formula(Affine((limit - offset.offset) // size, terms)) or "the elements left"
        if first >= limit and not terms:
            return enlarge
        masked = "reduction" if consumer and consumer.results else "store"
        advice = f"mask the {masked} with {mask_of(context, left, lanes)}"
        return advice if consumer else f"{advice}, or {enlarge}"


def depends_on(op: Operation, given: Value) -> Unchecked:
    return Unchecked(op.span, f"its address depends on {named(given, 'an input')}")


def _unit(access: MemoryAccess, base: Value | None, scalars: Scalars) -> tuple[int, str]:
    """What a message counts in: its size in bytes, and its name."""
    if base and access.counts_elements_of(base, scalars):
        return access.footprint.size, "elements"
    return 1, "bytes"


def _what_is_unknown(
    access: MemoryAccess, placement: Placement, limit: int | None, iteration: Iteration
) -> str | None:
    (base, offset), extent = placement
    if base and limit is None:
        is_buffer = base.producer and base.producer.name in ("tl.alloc", "pto.alloc_tile")
        part = "size" if is_buffer else "address"
        return f"the {part} of {named(base, 'its buffer')} is not known"
    if offset.terms:
        return f"its address depends on {named(offset.terms[0][0], 'a value')}, which is not known"
    if extent is None and access.footprint.is_sized:
        part = "offsets are" if access.footprint.indexed else "length or stride is"
        return f"its {part} not known"
    if iteration.is_assumed:
        relevant = sources(filter(None, (access.pointer, access.offset)))
        open_ended = [argument for block in iteration.guards for argument in block.arguments]
        if relevant is None or not relevant.isdisjoint(open_ended):
            return "its address varies with a loop whose length is not known"
    if extent and limit and access.mask and not access.active_lanes(iteration.scalars):
        first, end = extent.hull
        if offset.offset + first < 0 or offset.offset + end > limit:
            return "it is in bounds only under a mask that is not known"
    return None
