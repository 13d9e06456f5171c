"""Tiles whose constant address is not aligned, or that do not lie within UB."""

from collections.abc import Iterator

from ptoas_check.validator.analysis.footprints import ub_bytes
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import DYNAMIC
from ptoas_check.validator.memory.severity import proved
from ptoas_check.validator.memory.wording import finding, named


def tile_faults(context: Context) -> Iterator[Diagnostic]:
    placed = {
        op.results[0]: start
        for op in context.ops
        if op.name == "pto.alloc_tile" and op.results
        if (start := context.scalars.tile_address(op)) is not None
    }
    sound = {}
    for tile, start in placed.items():
        assert tile.producer
        size = _bytes(context, tile) if context.users.of(tile) else None
        fault = _misplaced(context, tile, start)
        if fault := fault or _outside(context, tile.producer, tile, start, size):
            yield fault
        else:
            sound[tile] = start
    for op in context.ops if sound else ():
        reach = _written_bytes(context, op)
        if reach and (tile := op.operands[-1]) in sound:
            yield from filter(None, [_outside(context, op, tile, sound[tile], reach)])


def _misplaced(context: Context, tile: Value, start: int) -> Diagnostic | None:
    """What PTOAS's verifier refuses."""
    alignment = context.rules.memory["tile_alignment"].get(tile.type and tile.type.space)
    if not (alignment and tile.producer) or (start >= 0 and start % alignment == 0):
        return None
    reason = f"{named(tile, 'the tile')} is at byte {start}"
    return finding(
        context,
        "out-of-bounds" if start < 0 else "misaligned-access",
        tile.producer,
        reason=reason if start < 0 else f"{reason}, which is no multiple of {alignment}",
        help=f"give it an `addr` such as {max(start + -start % alignment, 0)}",
        severity="error",
    )


def _outside(
    context: Context, op: Operation, tile: Value, start: int, size: int | None
) -> Diagnostic | None:
    limit = ub_bytes(context.rules, op.target or context.settings.target)
    if not (size and limit and tile.type and tile.type.space == "ub") or start + size <= limit:
        return None
    name, place = named(tile, "the tile"), f"bytes {start} to {start + size - 1} of UB"
    verb = f"{name} takes" if op is tile.producer else f"writing {name} in whole repeats reaches"
    block = context.rules.constants["BLOCK_BYTES"]
    last = (limit - size) // block * block
    return finding(
        context,
        "out-of-bounds",
        op,
        reason=f"{verb} {place}, which has {limit}",
        help=f"give {name} an `addr` of at most {last}" if last >= 0 else f"make {name} smaller",
        severity=proved(context, op),
    )


def _bytes(context: Context, tile: Value) -> int | None:
    type, size = tile.type, context.scalars.element_bytes(tile.type)
    if type and size and type.rows and type.cols and DYNAMIC not in (type.rows, type.cols):
        return type.rows * type.cols * size
    return None


def _written_bytes(context: Context, op: Operation) -> int | None:
    """How far the op writes into its last operand, where that may pass the end of the tile."""
    tree, targets = context.rules.memory["tile_writes"].get(op.name, (None, ()))
    target = op.target or context.settings.target
    if tree is None or op not in context.outcomes or target not in targets:
        return None
    if (type := op.operands[-1].type) is None or DYNAMIC in (type.valid_rows, type.valid_cols):
        return None
    reach = context.rules.evaluators.build(tree)({"dst": type, "U": type.element})
    return reach if isinstance(reach, int) else None
