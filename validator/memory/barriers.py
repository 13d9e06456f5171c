"""Decides whether a unit needs the check for missing barriers within a vector scope."""

import math
import operator
from collections.abc import Iterator, Sequence

from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_shape
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import Value
from ptoas_check.validator.settings import PTO

_ANYWHERE = (-math.inf, math.inf)


def barrier_faults(context: Context, accesses: Sequence[MemoryAccess]) -> Iterator[Diagnostic]:
    vector = [access for access in accesses if access.footprint.unit == "vector"]
    if not _may_overlap(vector, context.scalars):
        return
    # Later releases of PTOAS insert the barriers, and no other compiler is known to.
    meets_ptoas = context.settings.compiler == PTO
    scope = context.verifier.scope(context.rules.memory.barriers.versions) if meets_ptoas else None
    if scope or not meets_ptoas:
        from ptoas_check.validator.sync.fences import FenceCheck

        yield from FenceCheck(context, vector, scope).faults()


def _may_overlap(accesses: Sequence[MemoryAccess], scalars: Scalars) -> bool:
    """Whether a load may meet a store at all. Most kernels are spared the check by this."""
    stores = [access for access in accesses if access.footprint.writes]
    loads = [access for access in accesses if not access.footprint.writes]
    stored, loaded = ({access.start.base for access in side} for side in (stores, loads))
    if not (stored and loaded):
        return False
    bases = filter(None, stored | loaded)
    if not all(scalars.is_input(base) or buffer_shape(base, scalars) for base in bases):
        return True  # a base may stand for another, as a carried pointer does
    if stored.isdisjoint(loaded):
        return False
    written: dict[Value | None, tuple[float, float]] = {}
    for access in (*stores, *loads):
        (base, offset), extent = access.placement(scalars)
        ends = scalars.bounds(offset)
        first, end = map(operator.add, ends, extent.hull) if ends and extent else _ANYWHERE
        low, high = written.get(base, (math.inf, -math.inf))
        if access.footprint.writes:
            written[base] = min(low, first), max(high, end)
        elif first < high and low < end:
            return True
    return False
