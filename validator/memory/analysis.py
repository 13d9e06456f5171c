"""The memory analysis: runs each check on the accesses of one unit of a program."""

from __future__ import annotations

from collections.abc import Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.memory.alignment import AlignmentCheck
from ptoas_check.validator.memory.barriers import barrier_faults
from ptoas_check.validator.memory.bounds import BoundsCheck
from ptoas_check.validator.memory.capacity import capacity_faults
from ptoas_check.validator.memory.registers import register_faults
from ptoas_check.validator.memory.tiles import tile_faults
from ptoas_check.validator.memory.uses import LaneUses


def analyse(context: Context) -> Iterator[Diagnostic]:
    accesses = [access for access in context.accesses if access.footprint.space == "ub"]
    uses = LaneUses(context)
    yield from filter(None, map(AlignmentCheck(context).fault, accesses))
    yield from BoundsCheck(context, uses).faults(accesses)
    yield from barrier_faults(context, accesses, uses)
    yield from capacity_faults(context)
    yield from tile_faults(context)
    yield from register_faults(context)
