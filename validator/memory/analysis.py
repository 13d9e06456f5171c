"""The memory analysis: runs each check on the accesses of one unit of a program."""

from __future__ import annotations

from collections.abc import Iterator

from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.footprints import Footprint, Footprints
from ptoas_check.validator.analysis.iterations import Iterations
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.alignment import AlignmentCheck
from ptoas_check.validator.memory.barriers import barrier_faults
from ptoas_check.validator.memory.bounds import BoundsCheck, depends_on
from ptoas_check.validator.memory.capacity import capacity_faults
from ptoas_check.validator.memory.registers import register_faults
from ptoas_check.validator.memory.tiles import tile_faults
from ptoas_check.validator.memory.uses import LaneUses


def analyse(context: Context) -> Iterator[Diagnostic]:
    scalars, described = context.scalars, context.rules.memory["accesses"]
    footprints = Footprints(context.rules, scalars)
    found = [
        (op, footprint)
        for op in context.ops
        if op.name in described
        # An op with a fault of its own has been reported.
        if (outcome := context.outcomes.get(op)) or not op.name.startswith(VMI_PREFIX)
        for footprint in footprints.of(op, form=outcome)
        if footprint.space == "ub"
    ]
    accesses = []
    if (pointers := _harmless_arguments(found, scalars)) is None:
        accesses = [MemoryAccess(op, footprint, footprints, scalars) for op, footprint in found]
        iterations, uses = Iterations(scalars), LaneUses(context)
        yield from filter(None, map(AlignmentCheck(context, iterations).fault, accesses))
        yield from BoundsCheck(context, iterations, uses).faults(accesses)
        yield from barrier_faults(context, accesses, uses)
    else:
        context.unknown_addresses.extend(map(depends_on, [op for op, _ in found], pointers))
    names = {op.name for op in context.ops}
    if "tl.alloc" in names:
        yield from capacity_faults(context, accesses)
    if "pto.alloc_tile" in names:
        yield from tile_faults(context)
    yield from register_faults(context)


def _harmless_arguments(
    found: list[tuple[Operation, Footprint]], scalars: Scalars
) -> list[Value] | None:
    """The pointer of each access, if all are the kernel's own and plainly can show no fault.

    That is so for most functions of compiler-made IR, which this spares the checks.
    """
    pointers = []
    writes: dict[Value, bool] = {}
    for op, footprint in found:
        pointer, offset = op.operands[op.roles.index(footprint.pointer)], op.operand("offset")
        if pointer not in writes and not (pointer.block and scalars.is_input(pointer)):
            return None
        if (
            writes.setdefault(pointer, footprint.writes) != footprint.writes
            or not footprint.coarsest
        ):
            return None
        if offset and offset.block:
            if footprint.needs_proof or not scalars.is_input(offset):
                return None
        elif offset and scalars.multiple(offset) * footprint.size % footprint.coarsest:
            return None
        pointers.append(pointer)
    return pointers
