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
from ptoas_check.validator.memory.tiles import tile_faults
from ptoas_check.validator.memory.uses import LaneUses


def analyse(context: Context) -> Iterator[Diagnostic]:
    footprints, described = (
        Footprints(context.rules, context.scalars),
        context.rules.memory["accesses"],
    )
    accesses = [
        Access(op, footprint, footprints)
        for op in context.ops
        # An op with a fault of its own has been reported.
        if op.name in described and (op in context.outcomes or not op.name.startswith(VMI_PREFIX))
        for footprint in footprints.of(op)
    ]
    uses, alignment = LaneUses(context), AlignmentCheck(context)
    yield from filter(None, map(alignment.fault, accesses))
    yield from BoundsCheck(context, uses).faults(accesses)
    yield from barrier_faults(context, accesses, uses)
    yield from capacity_faults(context, accesses)
    yield from register_faults(context)
    yield from tile_faults(context)
