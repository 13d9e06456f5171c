"""The memory analysis: runs each check on the accesses of one unit of a program."""

from collections.abc import Iterable, Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.memory.alignment import StaticAlignment
from ptoas_check.validator.memory.barriers import barrier_faults
from ptoas_check.validator.memory.bounds import StaticBounds
from ptoas_check.validator.memory.capacity import capacity_faults
from ptoas_check.validator.memory.claims import claim_faults
from ptoas_check.validator.memory.registers import register_faults
from ptoas_check.validator.memory.tiles import tile_faults


def analyse(context: Context) -> Iterator[Diagnostic]:
    accesses = [access for access in context.accesses if access.footprint.space == "ub"]
    noted = len(context.unknown_addresses)
    yield from _once_per_place(StaticBounds(context).faults(accesses))
    yield from _once_per_place(filter(None, map(StaticAlignment(context).fault, accesses)))
    first_reasons = {place.span: place for place in reversed(context.unknown_addresses[noted:])}
    context.unknown_addresses[noted:] = first_reasons.values()
    yield from barrier_faults(context, accesses)
    yield from claim_faults(context)
    yield from capacity_faults(context)
    yield from tile_faults(context)
    yield from register_faults(context)


def _once_per_place(faults: Iterable[Diagnostic]) -> Iterable[Diagnostic]:
    """A line in a Python loop or helper becomes several ops. Keeps its first error or warning."""
    kept: dict[Span, Diagnostic] = {}
    for fault in sorted(faults, key=lambda fault: fault.severity != "error"):
        kept.setdefault(fault.span, fault)
    return kept.values()
