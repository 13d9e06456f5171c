"""Decides whether a unit needs the check for missing barriers within a vector scope."""

import math
import operator
from collections.abc import Iterator, Sequence

from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_shape
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.settings import PTO

_ANYWHERE = (-math.inf, math.inf)


def barrier_faults(context: Context, accesses: Sequence[MemoryAccess]) -> Iterator[Diagnostic]:
    vector = [access for access in accesses if access.footprint.unit == "vector"]
    if not _may_overlap(vector, context.scalars):
        return
    # Later releases of PTOAS insert the barriers, and no other compiler is known to.
    meets_ptoas = context.settings.compiler == PTO
    versions = context.rules.memory["barriers"]["versions"]
    scope = context.verifier.scope(versions) if meets_ptoas else None
    if scope or not meets_ptoas:
        from ptoas_check.validator.sync.fences import FenceCheck

        yield from FenceCheck(context, vector, scope).faults()


def _may_overlap(accesses: Sequence[MemoryAccess], scalars: Scalars) -> bool:
    """Whether a load may meet a store at all. Most kernels are spared the check by this."""
    stored: set[Value | None] = set()
    loaded: set[Value | None] = set()
    for access in accesses:
        (stored if access.footprint.writes else loaded).add(access.start.base)
    if not (stored and loaded):
        return False
    if not all(
        not base or scalars.is_input(base) or buffer_shape(base) for base in stored | loaded
    ):
        return True  # it may stand for another base, as a carried pointer does
    if stored.isdisjoint(loaded):
        return False
    written: dict[Value | None, tuple[float, float]] = {}
    for access in sorted(accesses, key=lambda access: not access.footprint.writes):
        (base, offset), extent = access.placement(scalars)
        ends = scalars.bounds(offset)
        first, end = map(operator.add, ends, extent.hull) if ends and extent else _ANYWHERE
        low, high = written.get(base, (math.inf, -math.inf))
        if access.footprint.writes:
            written[base] = min(low, first), max(high, end)
        elif first < high and low < end:
            return True
    return False
