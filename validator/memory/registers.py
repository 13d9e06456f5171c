"""More live vectors than the registers and the spill stack can hold."""

from collections.abc import Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.liveness import LiveRange, Positions, peak
from ptoas_check.validator.memory.wording import finding


def register_faults(context: Context) -> Iterator[Diagnostic]:
    rules = context.rules
    registers, spill_bytes = rules.memory["registers"], rules.memory["spill_bytes"]
    if not registers:
        return
    slots = spill_bytes // rules.constants["REGISTER_BYTES"]
    sizes = _sizes(context)
    if sum(sizes.values()) <= registers + slots:
        return
    live = peak(_live_ranges(context, sizes))[1]
    if (needed := sum(live_range.size for live_range in live)) > registers + slots:
        last = max(live, key=lambda span: span.first).value
        op = last.producer or (last.block and last.block.parent)
        if op:
            detail = (
                f"{len(live)} vectors are live from here, and take {needed} registers; there are "
                f"{registers}, and the stack of {spill_bytes} bytes holds {slots} more"
            )
            yield finding(context, "register-pressure", op, detail=detail)


def _sizes(context: Context) -> dict[Value, int]:
    """The fewest registers that each vector takes."""
    register_bytes = context.rules.constants["REGISTER_BYTES"]
    element_bytes = context.scalars.element_bytes
    vectors = [value for op in context.ops for value in op.results]
    vectors += [
        value
        for op in context.ops
        if op.regions
        for block in op.blocks
        for value in block.arguments
    ]
    by_type = {
        type: -(-type.lanes * (element_bytes(type) or 0) // register_bytes)
        for type in {value.type for value in vectors}
        if type and type.kind in ("vreg", "physical_vreg") and type.lanes
    }
    return {value: by_type[value.type] for value in vectors if value.type in by_type}


def _live_ranges(context: Context, sizes: dict[Value, int]) -> list[LiveRange]:
    """A value's range leaves out the op that makes the value, and the last op that uses it."""
    positions = Positions(context.ops, context.rules)
    ends: dict[Value, int] = {}
    # An op whose results nothing uses is dropped, and keeps nothing alive.
    for op in reversed(context.ops):
        if op in context.outcomes and op.results and ends.keys().isdisjoint(op.results):
            continue
        for value in op.operands:
            if value not in sizes:
                ends[value] = 0
                continue
            origin = value.producer.block if value.producer else value.block
            # Source order says nothing of liveness between the blocks of `cf`.
            has_branches = origin and origin.parent and len(origin.parent.regions[0]) > 1
            ends[value] = max(
                ends.get(value, 0), 0 if has_branches else positions.live_until(origin, op)
            )
    ranges = []
    for value, size in sizes.items():
        producer = value.producer
        if producer and value in ends and not _is_rematerialised(producer):
            ranges.append(LiveRange(value, size, positions.end(producer) + 1, ends[value] - 1))
        elif value.block and value.block.operations and value in ends:
            first = positions.of[value.block.operations[0]]
            ranges.append(LiveRange(value, size, first, ends[value] - 1))
    return ranges


def _is_rematerialised(op: Operation) -> bool:
    """A vector that is made from scalars alone can be made again where it is used."""
    kinds = {value.type.kind if value.type else None for value in op.operands}
    return op.is_opaque or (not op.regions and kinds <= {"scalar"})
