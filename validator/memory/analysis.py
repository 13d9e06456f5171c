"""The memory analysis: runs each check on the accesses of one unit of a program."""

from __future__ import annotations

from collections.abc import Iterator

from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.memory.accesses import Access
from ptoas_check.validator.memory.alignment import AlignmentCheck
from ptoas_check.validator.memory.barriers import barrier_faults
from ptoas_check.validator.memory.bounds import BoundsCheck
from ptoas_check.validator.memory.capacity import capacity_faults
from ptoas_check.validator.memory.footprints import Footprints
from ptoas_check.validator.memory.registers import register_faults
from ptoas_check.validator.memory.rounds import Rounds
from ptoas_check.validator.memory.tiles import tile_faults
from ptoas_check.validator.memory.uses import LaneUses


def analyse(context: Context) -> Iterator[Diagnostic]:
    names = {op.name for op in context.ops}
    accesses = [] if names.isdisjoint(context.rules.memory["accesses"]) else _accesses(context)
    if accesses:
        rounds, uses = Rounds(context.scalars), LaneUses(context)
        yield from filter(None, map(AlignmentCheck(context, rounds).fault, accesses))
        yield from BoundsCheck(context, rounds, uses).faults(accesses)
        yield from barrier_faults(context, accesses, uses)
    if "tl.alloc" in names:
        yield from capacity_faults(context, accesses)
    if "pto.alloc_tile" in names:
        yield from tile_faults(context)
    yield from register_faults(context)


def _accesses(context: Context) -> list[Access]:
    """Those of ops that have no fault of their own."""
    scalars, described = context.scalars, context.rules.memory["accesses"]
    footprints = Footprints(context.rules, scalars)
    return [
        Access(op, footprint, footprints, scalars)
        for op in context.ops
        if op.name in described
        if (outcome := context.outcomes.get(op)) or not op.name.startswith(VMI_PREFIX)
        for footprint in footprints.of(op, form=outcome)
    ]
