"""Sums up a recorded run by core, scope, loop, source line and buffer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.profile.costs import Costs
from ptoas_check.backend.profile.estimate import Estimator, Tally
from ptoas_check.backend.profile.model import (
    LineCost,
    LoopCost,
    Profile,
    ScopeCost,
    Traffic,
    UbBuffer,
)
from ptoas_check.backend.profile.recorder import Direction, Recorder
from ptoas_check.backend.profile.scheduler import Place
from ptoas_check.validator.analysis.footprints import usable_bytes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import EXTENT, VERSIONS, Operation, Value

_LEFT_OUT = (
    "Cycles are estimates of the vendor's simulator, not device times. "
    "Copies and scalar code are not timed."
)


def ub_bases(kernel: Kernel) -> dict[Value, int]:
    """The UB pointers that the program makes from a constant, each with that address."""
    scalars, bases = Scalars(kernel.hardware.rules), dict[Value, int]()
    for op in kernel.program.walk():
        is_cast = op.name == "pto.castptr" and (type := op.results[0].type) and type.space == "ub"
        if is_cast and isinstance(address := scalars.constant(op.operands[0]), int):
            bases[op.results[0]] = address
    return bases


def summarise(
    kernel: Kernel, recorder: Recorder, estimator: Estimator, notes: Sequence[str]
) -> Profile:
    costs = estimator.costs
    # The blocks of a grid that is larger than the device are dealt to its cores in turn.
    cores = max(min(len(recorder.paths), costs.pipeline["cores"]), 1)
    tallies, moved = [Tally() for _ in range(cores)], [0] * cores
    for block, path in recorder.paths.items():
        tallies[block % cores].add(estimator.tally(path), 1)
        moved[block % cores] += recorder.bytes[block]
    cycles = [round(tally.total(tally.counts)) for tally in tallies]
    tally = tallies[busiest := cycles.index(max(cycles))]
    lines, scopes = tuple(_lines(tally, costs)), _by_line(at for at in tally.counts if len(at) == 1)
    timed = ((costs[place[-1]], count) for place, count in tally.counts.items())
    measured = sum(count for timing, count in timed if timing and timing.is_measured)
    instructions = sum(line.instructions for line in lines)
    buffers = sorted(set(_buffers(kernel, recorder)))
    ends = [buffer.address + buffer.size for buffer in buffers]
    ub_bytes = max([usable_bytes(costs.rules, None) or kernel.hardware.ub_bytes, *ends])
    notes = [_LEFT_OUT, *notes]
    if recorder.has_simt:
        notes.append("SIMT code is not timed.")
    if len(recorder.paths) > cores:
        notes.append(f"The {len(recorder.paths):,} blocks are dealt to {cores} cores in turn.")
    return Profile(
        vector_cycles=cycles[busiest],
        busiest_core=busiest,
        core_cycles=tuple(cycles),
        core_bytes=tuple(moved),
        unmeasured=round(1 - round(measured) / instructions, 4) if instructions else 0,
        has_simt=recorder.has_simt,
        scopes=tuple(ScopeCost(*line, *_totals(tally, places)) for line, places in scopes),
        loops=tuple(_loops(tally, estimator)),
        lines=lines,
        traffic=tuple(_traffic(recorder)),
        buffers=tuple(buffers),
        ub_bytes=ub_bytes,
        ub_free=ub_bytes - _covered(buffers),
        notes=tuple(notes),
    )


def _line(op: Operation) -> tuple[str, int]:
    return op.span.path, op.span.line


def _by_line(places: Iterable[Place]) -> list[tuple[tuple[str, int], list[Place]]]:
    """Groups places by source line. Unrolling and macros make several ops of one line."""
    lines = defaultdict(list)
    for place in places:
        lines[_line(place[-1])].append(place)
    return sorted(lines.items())


def _totals(tally: Tally, places: list[Place]) -> tuple[int, int]:
    """How often some scopes or loops ran, and their cycles."""
    return round(sum(map(tally.counts.__getitem__, places))), round(
        tally.total(tally.within(places))
    )


def _loops(tally: Tally, estimator: Estimator) -> Iterator[LoopCost]:
    enclosing = (place[:end] for place in tally.counts for end in range(2, len(place)))
    for line, loops in _by_line(dict.fromkeys(enclosing)):
        yield LoopCost(*line, *_totals(tally, loops), estimator.limit(tally, loops))


def _lines(tally: Tally, costs: Costs) -> Iterator[LineCost]:
    for line, places in _by_line(at for at in tally.counts if len(at) == 1 or costs[at[-1]]):
        timed = ((tally.counts[place], costs[place[-1]]) for place in places)
        instructions = sum(count * (1 + sum(timing.refined)) for count, timing in timed if timing)
        yield LineCost(*line, round(instructions), round(tally.total(places)))


def _traffic(recorder: Recorder) -> Iterator[Traffic]:
    lines: dict[tuple[str, int, Direction], Counter[int]] = defaultdict(Counter)
    for (op, direction), bursts in recorder.bursts.items():
        lines[(*_line(op), direction)] += bursts
    for key, bursts in sorted(lines.items()):
        if total := sum(size * count for size, count in bursts.items()):
            yield Traffic(*key, total, dict(sorted(bursts.items())))


def _buffers(kernel: Kernel, recorder: Recorder) -> Iterator[UbBuffer]:
    """Where the program gives a buffer no size, the bytes that the run touched are its size."""
    bases = ub_bases(kernel)
    for pointer, address in bases.items():
        size, versions = pointer.attributes.get(EXTENT), pointer.attributes.get(VERSIONS)
        if isinstance(size, int) and isinstance(versions, int):
            yield UbBuffer(address, size, pointer.name or "", versions)
    for base, end in recorder.ends.items():
        limit = min((other for other in recorder.ends if other > base), default=end)
        name = next((pointer.name for pointer in bases if bases[pointer] == base), None)
        yield UbBuffer(base, min(end, limit) - base, name or "", 1)


def _covered(buffers: Sequence[UbBuffer]) -> int:
    """The bytes in any of these sorted buffers. They overlap where TileLang reuses space."""
    covered = end = 0
    for buffer in buffers:
        covered += max(buffer.address + buffer.size - max(buffer.address, end), 0)
        end = max(end, buffer.address + buffer.size)
    return covered
