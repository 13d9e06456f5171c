"""TileLang buffers that are live together and do not fit UB.

TileLang may give the space of a dead buffer to another, so this counts only what cannot be shared.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import buffer_bytes
from ptoas_check.validator.analysis.effects import is_pure
from ptoas_check.validator.analysis.footprints import ub_bytes, usable_bytes
from ptoas_check.validator.analysis.scopes import opens_scope
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.liveness import LiveRange, Positions, peak
from ptoas_check.validator.memory.severity import proved
from ptoas_check.validator.memory.wording import finding, named


class _BufferUse(NamedTuple):
    #: What TileLang schedules as one: a vector scope, or an op outside any.
    task: Operation
    #: Whether the task needs what the buffer held before.
    reads: bool


def capacity_faults(context: Context) -> Iterator[Diagnostic]:
    limit = usable_bytes(context.rules, context.settings.target)
    block = context.rules.constants["BLOCK_BYTES"]
    sizes = {
        op.results[0]: size + -size % block
        for op in context.ops
        if op.name == "tl.alloc" and op.results and op.results[0].type
        if op.results[0].type.space == "ub"
        and (size := buffer_bytes(op.results[0], context.scalars))
    }
    if not limit or sum(size * _stated_versions(buffer) for buffer, size in sizes.items()) <= limit:
        return
    positions = Positions(context.ops, context.rules)
    ranges = [
        live
        for buffer, uses in _uses(context, sizes).items()
        for live in _live_ranges(buffer, sizes[buffer], uses, positions)
    ]
    at, live = peak(ranges)
    if sum(held.size for held in live) > limit:
        live.sort(key=lambda held: positions.of[_alloc(held.value)])
        yield _diagnostic(context, live, sizes, context.ops[at], limit)
        return
    used = {held.value: held.size for held in ranges}
    totals = zip(used, accumulate(used.values()), strict=True)
    if buffer := next((buffer for buffer, total in totals if total > limit), None):
        reason = "it fits UB only if TileLang gives it the space of a dead buffer"
        context.unchecked.append(Unchecked(_alloc(buffer).span, reason))


def _alloc(buffer: Value) -> Operation:
    assert buffer.producer
    return buffer.producer


def _stated_versions(buffer: Value) -> int:
    versions = _alloc(buffer).attributes.get("versions")
    return max(versions, 1) if isinstance(versions, int) else 1


def _loops(op: Operation) -> list[Operation]:
    return [holder for holder in op.ancestors() if holder.name == "scf.for"]


def _uses(context: Context, buffers: dict[Value, int]) -> dict[Value, list[_BufferUse]]:
    read = {
        (access.op, access.pointer) for access in context.accesses if not access.footprint.writes
    }
    uses: dict[Value, list[_BufferUse]] = {}
    for op in context.ops:
        for value in () if is_pure(op, context.rules) else op.operands:
            is_pointer = value.type and value.type.kind == "ptr"
            if is_pointer and (buffer := context.scalars.address(value).base) in buffers and buffer:
                holders = list(op.ancestors())
                task = next(
                    (outer for outer in holders[::-1] if opens_scope(outer, context.rules)), op
                )
                earlier = uses.setdefault(buffer, [])
                # What is in an opaque region may never be built.
                is_built = not any(holder.is_opaque for holder in holders)
                if is_built and not (earlier and earlier[-1].task is task):
                    earlier.append(_BufferUse(task, (op, value) in read))
    return {buffer: found for buffer, found in uses.items() if found}


def _live_ranges(
    buffer: Value, size: int, uses: Sequence[_BufferUse], positions: Positions
) -> list[LiveRange]:
    loops = _loops(uses[0].task)
    if loops and not uses[0].reads and (versions := _stated_versions(buffer)) > 1:
        # Some version is in use all through the loop.
        size *= versions
        ranges = [(positions.of[loops[0]], positions.end(loops[0]))]
    else:
        ranges = []
    for before, use in zip([None, *uses], uses, strict=False):
        ranges.append((positions.of[use.task], positions.end(use.task)))
        if before and use.reads:
            until = positions.live_until(before.task.block, use.task)
            ranges.append((positions.of[before.task], until - 1))
    merged: list[LiveRange] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1].last:
            first, last = merged[-1].first, max(merged.pop().last, last)
        merged.append(LiveRange(buffer, size, first, last))
    return merged


def _diagnostic(
    context: Context, live: list[LiveRange], sizes: dict[Value, int], where: Operation, limit: int
) -> Diagnostic:
    """The diagnostic points at the first buffer that does not fit beside those before it."""
    total, needed = 0, sum(held.size for held in live)
    culprit = next(held for held in live if (total := total + held.size) > limit)

    def takes(held: LiveRange) -> str:
        versions = held.size // sizes[held.value]
        times = f", as {versions} versions" * (versions > 1)
        return f"{named(held.value, 'this buffer')} takes {held.size} bytes{times}"

    related = [Label(_alloc(held.value).span, takes(held)) for held in live if held is not culprit]
    if related:
        related.append(Label(where.span, "they are live together here"))
    is_versioned = any(held.size > sizes[held.value] for held in live)
    advice = "use smaller tiles" + ", or fewer versions" * is_versioned
    # TileLang's scheduler refuses a loop that does not fit, unless it is told the versions.
    is_scheduled = bool(_loops(where)) and all(_stated_versions(buffer) == 1 for buffer in sizes)
    is_refused = is_scheduled and _all_used_in(context, live, where)
    exceeds_ub = needed > (ub_bytes(context.rules, context.settings.target) or limit)
    return finding(
        context,
        "ub-capacity",
        _alloc(culprit.value),
        reason=f"{needed} bytes are live at once, and there is room for {limit}",
        detail=takes(culprit),
        help=f"free at least {needed - limit} bytes: {advice}",
        severity=proved(context, where, is_refused or exceeds_ub),
        related=related,
    )


def _all_used_in(context: Context, live: list[LiveRange], where: Operation) -> bool:
    used = {
        context.scalars.address(value).base
        for op in _loops(where)[-1].walk()
        for value in op.operands
    }
    return all(held.value in used for held in live)
