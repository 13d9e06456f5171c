"""Tiles whose constant address is not aligned, or that do not lie within UB."""

from collections.abc import Iterator

from ptoas_check.validator.analysis.accesses import buffer_bytes
from ptoas_check.validator.analysis.footprints import ub_bytes
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import DYNAMIC, Operation, Value
from ptoas_check.validator.memory.wording import finding, named


def tile_faults(context: Context) -> Iterator[Diagnostic]:
    sound: dict[Value, int] = {}
    for op in context.ops:
        if "addr" in op.roles and (start := context.scalars.tile_address(op)) is not None:
            tile = op.results[0]
            size = buffer_bytes(tile, context.scalars) if context.users.of(tile) else None
            if fault := _misplaced(context, op, start) or _outside(context, op, tile, start, size):
                yield fault
            else:
                sound[tile] = start
        elif op.operands and (tile := op.operands[-1]) in sound:
            size = _written_bytes(context, op)
            if fault := _outside(context, op, tile, sound[tile], size):
                yield fault


def _misplaced(context: Context, op: Operation, start: int) -> Diagnostic | None:
    """What PTOAS's verifier refuses."""
    tile = op.results[0]
    alignment = context.rules.memory.tile_alignment.get((tile.type and tile.type.space) or "")
    if not alignment or (start >= 0 and start % alignment == 0):
        return None
    code, reason = "out-of-bounds", f"{named(tile, 'the tile')} is at byte {start}"
    if start >= 0:
        code, reason = "misaligned-access", f"{reason}, which is no multiple of {alignment}"
    help = f"give it an `addr` such as {max(start + -start % alignment, 0)}"
    return finding(context, code, op, reason=reason, help=help)._replace(severity="error")


def _outside(
    context: Context, op: Operation, tile: Value, start: int, size: int | None
) -> Diagnostic | None:
    limit = ub_bytes(context.rules, context.target_of(op))
    if not (size and limit and tile.type and tile.type.space == "ub") or start + size <= limit:
        return None
    name, block = named(tile, "the tile"), context.rules.constants["BLOCK_BYTES"]
    verb = f"{name} takes" if op is tile.producer else f"writing {name} in whole repeats reaches"
    reason = f"{verb} bytes {start} to {start + size - 1} of UB, which has {limit}"
    last = (limit - size) // block * block
    help = f"give {name} an `addr` of at most {last}" if last >= 0 else f"make {name} smaller"
    return finding(context, "out-of-bounds", op, reason=reason, help=help, is_proved=True)


def _written_bytes(context: Context, op: Operation) -> int | None:
    """How far the op writes into its last operand, where that may pass the end of the tile."""
    write = context.outcomes[op].rule.tile_write if op in context.outcomes else None
    type = op.operands[-1].type
    if not (write and type) or context.target_of(op) not in write.targets:
        return None
    is_static = DYNAMIC not in (type.valid_rows, type.valid_cols)
    return write.bytes({"dst": type, "U": type.element}) if is_static else None
