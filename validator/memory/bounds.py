"""Accesses that pass the ends of their buffer, or of UB."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked
from ptoas_check.validator.ir.affine import Affine
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.accesses import Access, Region, buffer_bytes, touched
from ptoas_check.validator.memory.footprints import Extent, ub_bytes
from ptoas_check.validator.memory.rounds import Round, rounds, sources
from ptoas_check.validator.memory.uses import LaneUses
from ptoas_check.validator.memory.wording import call_labels, finding, formula, mask_of, named, when


class _Overrun(NamedTuple):
    round: Round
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

    def faults(self, accesses: Sequence[Access]) -> Iterator[Diagnostic]:
        """Also notes the accesses whose bytes are not known."""
        overruns = {access: found for access in accesses if (found := self._overrun(access))}
        faulty = {access.op for access in overruns}
        for access, overrun in overruns.items():
            # One mask on the store cures both.
            if overrun.consumer not in faulty:
                yield self._diagnostic(access, overrun)

    def _limit(self, access: Access, base: Value | None) -> int | None:
        context = self._context
        if base is None:
            return ub_bytes(context.rules, access.op.target or context.settings.target)
        return buffer_bytes(base, context.scalars)

    def _overrun(self, access: Access) -> _Overrun | None:
        scalars = self._context.scalars
        region = access.region(scalars)
        (base, offset), extent = region
        limit, ends = self._limit(access, base), scalars.bounds(offset)
        if limit and ends:
            if not access.footprint.is_sized:
                return None
            if extent and ends[0] + extent.hull[0] >= 0 and ends[1] + extent.hull[1] <= limit:
                return None
        symbols = [*filter(None, [base]), *(symbol for symbol, _ in offset.terms)]
        if given := next(filter(scalars.is_input, symbols), None):
            self._note(
                access, f"its address depends on {named(given, 'a value')}, given at run time"
            )
            return None
        found: list[_Overrun] = []
        unknown = None
        for round in rounds(access.op, access.inputs, scalars):
            region = access.region(round.scalars)
            limit = self._limit(access, region.address.base)
            unknown = unknown or _what_is_unknown(access, region, limit, round)
            if limit and region.extent and not (region.address.bytes.terms or round.is_assumed):
                overrun = self._in_round(access, region, region.extent, limit, round)
                if overrun and not round.is_guarded(access.inputs):
                    found.append(overrun)
        if unknown and not found:
            self._note(access, unknown)
        return max(found, key=lambda each: max(each.end - each.limit, -each.first), default=None)

    def _in_round(
        self, access: Access, region: Region, extent: Extent, limit: int, round: Round
    ) -> _Overrun | None:
        base, start = region.address.base, region.address.bytes.offset
        first, end = (start + each for each in extent.hull)
        lanes = access.active_lanes(round.scalars)
        if (first >= 0 and end <= limit) or not (lanes and lanes.on):
            return None
        if not lanes.are_all_on:
            if not (runs := touched(extent, lanes)):
                return None
            first, end = start + min(runs)[0], start + max(end for _, end in runs)
        if first >= 0 and end <= limit:
            return None
        overrun = _Overrun(round, base, limit, first, end)
        if base is None or access.footprint.writes or access.footprint.unit != "vector":
            return overrun
        outside = sum(
            1 << lane
            for lane, (low, high) in enumerate(extent.lane_bytes(lanes.total))
            if start + high <= 0 or start + low >= limit
        )
        consumer = self._uses.consumer(access.op, lanes._replace(on=lanes.on & outside), round)
        return overrun._replace(consumer=consumer) if consumer else None

    def _note(self, access: Access, reason: str) -> None:
        self._context.unknown_addresses.append(Unchecked(access.op.span, reason))

    def _diagnostic(self, access: Access, overrun: _Overrun) -> Diagnostic:
        round, base, limit, first, end, consumer = overrun
        size = access.footprint.size
        if base is None:
            place = f"reaches bytes {first} to {end - 1} of UB, which has {limit}"
        else:
            name = named(base, "its buffer")
            place = f"reaches elements {first // size} to {(end - 1) // size} of {name}"
            place += f", which has {limit // size}"
        related = call_labels(round)
        if consumer:
            verb = "reduced" if consumer.results else "stored"
            related.insert(0, Label(consumer.span, f"the lanes from outside it are {verb} here"))
        if base and base.producer:
            related.append(Label(base.producer.span, "allocated here"))
        return finding(
            self._context,
            "out-of-bounds",
            access.op,
            reason=f"{when(round, access.inputs)}the {access.noun} {place}",
            help=self._help(access, overrun),
            related=related,
        )

    def _help(self, access: Access, overrun: _Overrun) -> str | None:
        _, base, limit, first, end, consumer = overrun
        size, lanes = access.footprint.size, access.footprint.lanes
        if first < 0:
            return f"move the {access.noun} up by {-(first // size)} elements"
        if base is None:
            return f"move the buffer down by at least {end - limit} bytes, or make it smaller"
        enlarge = f"give {named(base, 'the buffer')} at least {-(-end // size)} elements"
        (_, offset), extent = access.region(self._context.scalars)
        is_plain = lanes and extent == Extent(lanes * size) and "group" not in access.op.attributes
        if not (lanes and is_plain and first < limit):
            return enlarge
        left = Affine(
            (limit - offset.offset) // size, tuple((s, -n // size) for s, n in offset.terms)
        )
        active = formula(left) or "the elements left"
        masked = f"the {'reduction' if consumer and consumer.results else 'store'}"
        advice = f"mask {masked} with {mask_of(self._context, active, lanes)}"
        return advice if consumer else f"{advice}, or {enlarge}"


def _what_is_unknown(access: Access, region: Region, limit: int | None, round: Round) -> str | None:
    (base, offset), extent = region
    if base and limit is None:
        is_buffer = base.producer and base.producer.name in ("tl.alloc", "pto.alloc_tile")
        return (
            f"the {'size' if is_buffer else 'address'} of {named(base, 'its buffer')} is not known"
        )
    if offset.terms:
        return f"its address depends on {named(offset.terms[0][0], 'a value')}, which is not known"
    if extent is None and access.footprint.is_sized:
        return (
            f"its {'offsets are' if access.footprint.indexed else 'length or stride is'} not known"
        )
    if round.is_assumed:
        relevant = sources(filter(None, (access.pointer, access.offset)))
        open_ended = [argument for block in round.guards for argument in block.arguments]
        if relevant is None or not relevant.isdisjoint(open_ended):
            return "its address varies with a loop whose length is not known"
    return None
