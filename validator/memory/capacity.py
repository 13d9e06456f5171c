"""TileLang buffers that are live together and do not fit UB.

TileLang may give the space of a dead buffer to another, so this counts only what cannot be shared.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

from ptoas_check.validator.analysis.accesses import buffer_bytes
from ptoas_check.validator.analysis.effects import is_pure, opens_scope
from ptoas_check.validator.analysis.footprints import ub_bytes, usable_bytes
from ptoas_check.validator.analysis.intervals import coalesced
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked
from ptoas_check.validator.ir import Operation, walk
from ptoas_check.validator.memory.liveness import LiveRange, Positions, peak
from ptoas_check.validator.memory.wording import finding, named

#: A task is what TileLang schedules as one: a vector scope, or an op outside any. This maps each
#: task that uses a buffer to whether it reads the buffer's earlier contents.
_Tasks = dict[Operation, bool]
#: The bytes of each allocation.
_Sizes = dict[Operation, int]


def capacity_faults(context: Context) -> Iterator[Diagnostic]:
    limit = usable_bytes(context.rules, context.settings.target)
    block, sizes = context.rules.constants["BLOCK_BYTES"], {}
    for op in context.ops:
        for buffer in op.results if op.name == "tl.alloc" else ():
            size = buffer_bytes(buffer, context.scalars)
            if size and buffer.type and buffer.type.space == "ub":
                sizes[op] = size + -size % block
    if not limit or sum(size * _versions(alloc) for alloc, size in sizes.items()) <= limit:
        return
    positions = Positions(context.ops, context.rules)
    ranges = [
        live
        for alloc, tasks in _tasks(context).items()
        if tasks and alloc in sizes
        for live in _ranges(alloc, sizes[alloc], tasks, positions)
    ]
    at, live = peak(ranges)
    held = {span.op: span.size for span in sorted(live, key=lambda span: positions.of[span.op])}
    if culprit := _first_beyond(held, limit):
        yield _diagnostic(context, held, culprit, sizes, context.ops[at], limit)
    elif culprit := _first_beyond({span.op: span.size for span in ranges}, limit):
        reason = "it fits UB only if TileLang gives it the space of a dead buffer"
        context.unchecked.append(Unchecked(culprit.span, reason))


def _first_beyond(sizes: _Sizes, limit: int) -> Operation | None:
    """The first allocation that does not fit beside those before it."""
    totals = zip(sizes, accumulate(sizes.values()), strict=True)
    return next((alloc for alloc, total in totals if total > limit), None)


def _versions(alloc: Operation) -> int:
    versions = alloc.attributes.get("versions")
    return max(versions, 1) if isinstance(versions, int) else 1


def _loops(op: Operation) -> list[Operation]:
    return [holder for holder in op.ancestors() if holder.name == "scf.for"]


def _tasks(context: Context) -> dict[Operation, _Tasks]:
    """The tasks that use each allocation."""
    reads = [access for access in context.accesses if not access.footprint.writes]
    read = {(access.op, access.pointer) for access in reads}
    tasks: dict[Operation, _Tasks] = {}
    for op in context.ops:
        for value in () if is_pure(op, context.rules) else op.operands:
            buffer = context.scalars.address(value).base if value.kind == "ptr" else None
            if buffer and buffer.producer:
                scopes = [holder for holder in op.ancestors() if opens_scope(holder, context.rules)]
                own = tasks.setdefault(buffer.producer, {})
                # What is in an opaque region may never be built.
                if not any(holder.is_opaque for holder in op.ancestors()):
                    own.setdefault(scopes[-1] if scopes else op, (op, value) in read)
    return tasks


def _ranges(alloc: Operation, size: int, tasks: _Tasks, positions: Positions) -> list[LiveRange]:
    runs = [(positions.of[task], positions.after(task)) for task in tasks]
    for before, task in pairwise(tasks):
        if tasks[task]:
            runs.append((positions.of[before], positions.live_until(before.block, task)))
    first = next(iter(tasks))
    if (loops := _loops(first)) and not tasks[first] and _versions(alloc) > 1:
        size *= _versions(alloc)  # some version is in use all through the loop
        runs.append((positions.of[loops[0]], positions.after(loops[0])))
    return [LiveRange(alloc, size, start, end) for start, end in coalesced(runs)]


def _diagnostic(
    context: Context, held: _Sizes, culprit: Operation, sizes: _Sizes, where: Operation, limit: int
) -> Diagnostic:
    """`held` has the bytes of the allocations that are live at `where`, with all their versions."""

    def takes(alloc: Operation) -> str:
        versions = held[alloc] // sizes[alloc]
        times = f", as {versions} versions" if versions > 1 else ""
        return f"{named(alloc.results[0], 'this buffer')} takes {held[alloc]} bytes{times}"

    labels = [Label(alloc.span, takes(alloc)) for alloc in held if alloc is not culprit]
    if labels:
        labels.append(Label(where.span, "they are live together here"))
    needed, is_versioned = sum(held.values()), any(held[alloc] > sizes[alloc] for alloc in held)
    advice = "use smaller tiles, or fewer versions" if is_versioned else "use smaller tiles"
    # TileLang's scheduler refuses a loop that does not fit, unless it is told the versions.
    scheduled = _loops(where)[-1:] if all(_versions(alloc) == 1 for alloc in sizes) else []
    used = {context.scalars.address(value).base for op in walk(scheduled) for value in op.operands}
    is_refused = all(alloc.results[0] in used for alloc in held)
    exceeds_ub = needed > (ub_bytes(context.rules, context.settings.target) or limit)
    return finding(
        context,
        "ub-capacity",
        culprit,
        *labels,
        reason=f"{needed} bytes are live at once, and there is room for {limit}",
        detail=takes(culprit),
        help=f"free at least {needed - limit} bytes: {advice}",
        is_proved=is_refused or exceeds_ub,
    )
