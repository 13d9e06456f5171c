"""The memory analysis: runs each check on the accesses of one unit of a program."""

from collections.abc import Iterable, Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.memory.alignment import misalignments
from ptoas_check.validator.memory.barriers import barrier_faults
from ptoas_check.validator.memory.bounds import BoundsSearch
from ptoas_check.validator.memory.capacity import capacity_faults
from ptoas_check.validator.memory.claims import claim_faults
from ptoas_check.validator.memory.registers import register_faults
from ptoas_check.validator.memory.tiles import tile_faults


def analyse(context: Context) -> Iterator[Diagnostic]:
    accesses = [access for access in context.accesses if access.footprint.space == "ub"]
    overruns = [worst for access in accesses if (worst := BoundsSearch(context, access).worst())]
    misaligned = [faults for access in accesses if (faults := misalignments(context, access))]
    first_reasons = {place.span: place for place in reversed(context.unknown_addresses)}
    context.unknown_addresses = list(first_reasons.values())
    if overruns or misaligned:
        from ptoas_check.validator.memory import reports

        yield from _once_per_place(reports.of_overruns(context, overruns))
        yield from _once_per_place(reports.of_misalignments(context, misaligned))
    yield from barrier_faults(context, accesses)
    for check in (claim_faults, capacity_faults, tile_faults, register_faults):
        yield from check(context)


def _once_per_place(faults: Iterable[Diagnostic]) -> Iterable[Diagnostic]:
    """A line in a Python loop or helper becomes several ops. Keeps its first error or warning."""
    kept: dict[Span, Diagnostic] = {}
    for fault in sorted(faults, key=lambda fault: fault.severity != "error"):
        kept.setdefault(fault.span, fault)
    return kept.values()
