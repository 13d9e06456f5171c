"""More live vectors than the registers and the spill stack can hold."""

from collections.abc import Iterator

from ptoas_check.validator.analysis.footprints import VECTORS
from ptoas_check.validator.analysis.users import sweep
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.memory.liveness import LiveRange, Positions, peak
from ptoas_check.validator.memory.wording import finding


def register_faults(context: Context) -> Iterator[Diagnostic]:
    memory, sizes = context.rules.memory, _sizes(context)
    slots = memory.spill_bytes // context.rules.constants["REGISTER_BYTES"]
    if not memory.registers or sum(sizes.values()) <= memory.registers + slots:
        return
    _, live = peak([*_live_ranges(context, sizes)])
    if (needed := sum(span.size for span in live)) > memory.registers + slots:
        detail = (
            f"{len(live)} vectors are live from here, and take {needed} registers; there are "
            f"{memory.registers}, and the stack of {memory.spill_bytes} bytes holds {slots} more"
        )
        last = max(live, key=lambda span: span.start)
        yield finding(context, "register-pressure", last.op, detail=detail)


def _sizes(context: Context) -> dict[Value, int]:
    """The fewest registers that each vector takes."""
    register_bytes = context.rules.constants["REGISTER_BYTES"]
    blocks = [block for op in context.ops if op.regions for block in op.blocks]
    values = [value for op in context.ops for value in op.results]
    values += [value for block in blocks for value in block.arguments]
    by_type = {
        type: -(-type.lanes * (context.scalars.element_bytes(type) or 0) // register_bytes)
        for type in {value.type for value in values}
        if type and type.kind in VECTORS and type.lanes
    }
    return {value: by_type[value.type] for value in values if value.type in by_type}


def _live_ranges(context: Context, sizes: dict[Value, int]) -> Iterator[LiveRange]:
    """A value's range leaves out the op that makes the value, and the last op that uses it."""
    positions = Positions(context.ops, context.rules)
    ends: dict[Value, int] = {}
    # An op whose results nothing uses is dropped, and keeps nothing alive.
    for op in sweep(context.ops, lambda op: op in context.outcomes and bool(op.results)):
        for value in filter(sizes.__contains__, op.operands):
            # Source order says nothing of liveness between the blocks of `cf`.
            if not (value.home and value.home.parent and len(value.home.parent.regions[0]) > 1):
                ends[value] = max(ends.get(value, 0), positions.live_until(value.home, op))
    for value, size in sizes.items():
        if value in ends and (owner := value.owner):
            if value.block and value.block.operations:
                yield LiveRange(owner, size, positions.of[value.block.operations[0]], ends[value])
            elif value.producer and not _is_rematerialised(owner):
                yield LiveRange(owner, size, positions.after(owner), ends[value])


def _is_rematerialised(op: Operation) -> bool:
    """A vector that is made from scalars alone can be made again where it is used."""
    return op.is_opaque or not (op.regions or any(value.kind != "scalar" for value in op.operands))
