"""Sums up a recorded run by core, scope, loop and source line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ptoas_check.backend.profile.costs import Costs
from ptoas_check.backend.profile.model import LineCost, LoopCost, Profile, ScopeCost
from ptoas_check.backend.profile.paths import BlockRun
from ptoas_check.backend.profile.recorder import Recorder
from ptoas_check.backend.profile.scheduler import tally_of
from ptoas_check.backend.profile.tally import Place, Tally
from ptoas_check.validator.analysis.footprints import usable_bytes
from ptoas_check.validator.analysis.intervals import coalesced

_LEFT_OUT = (
    "Cycles are estimates of the vendor's simulator, not device times. "
    "Copies and scalar code are not timed."
)


def summarise(recorder: Recorder, notes: Sequence[str]) -> Profile:
    hardware = recorder.machine.hardware
    costs, known = Costs(hardware.rules), dict[BlockRun, Tally]()
    # The blocks of a grid that is larger than the device are dealt to its cores in turn.
    cores = max(min(len(recorder.paths), costs.pipeline.cores), 1)
    tallies, moved = [Tally(costs) for _ in range(cores)], [0] * cores
    for block, path in recorder.paths.items():
        tallies[block % cores].add(tally_of(path, costs, known))
        moved[block % cores] += recorder.bytes[block]
    cycles = [round(tally.total(tally.counts)) for tally in tallies]
    tally = tallies[busiest := cycles.index(max(cycles))]
    lines = tuple(_lines(tally))
    timed = ((costs[place[-1]], count) for place, count in tally.counts.items())
    measured = sum(count for timing, count in timed if timing and timing.is_measured)
    instructions = sum(line.instructions for line in lines)
    buffers = sorted(set(recorder.buffers()))
    # Buffers overlap where TileLang reuses space.
    used = coalesced((buffer.address, buffer.address + buffer.size) for buffer in buffers)
    ub_bytes = max([usable_bytes(costs.rules, None) or hardware.ub_bytes, *map(max, used)])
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
        scopes=tuple(_scopes(tally)),
        loops=tuple(_loops(tally)),
        lines=lines,
        traffic=tuple(recorder.traffic()),
        buffers=tuple(buffers),
        ub_bytes=ub_bytes,
        ub_free=ub_bytes - sum(end - start for start, end in used),
        notes=tuple(notes),
    )


def _by_line(places: Iterable[Place]) -> list[tuple[tuple[str, int], list[Place]]]:
    """Groups places by source line. Unrolling and macros make several ops of one line."""
    lines = defaultdict(list)
    for place in places:
        lines[place[-1].span.path, place[-1].span.line].append(place)
    return sorted(lines.items())


def _scopes(tally: Tally) -> Iterator[ScopeCost]:
    for line, scopes in _by_line(place for place in tally.counts if len(place) == 1):
        runs = sum(tally.counts[scope] for scope in scopes)
        yield ScopeCost(*line, round(runs), round(tally.total(tally.within(scopes))))


def _loops(tally: Tally) -> Iterator[LoopCost]:
    enclosing = (place[:end] for place in tally.counts for end in range(2, len(place)))
    for line, loops in _by_line(dict.fromkeys(enclosing)):
        iterations, places = sum(tally.counts[loop] for loop in loops), tally.within(loops)
        yield LoopCost(*line, round(iterations), round(tally.total(places)), tally.limit(places))


def _lines(tally: Tally) -> Iterator[LineCost]:
    for line, places in _by_line(at for at in tally.counts if len(at) == 1 or tally.costs[at[-1]]):
        timed = ((tally.counts[place], tally.costs[place[-1]]) for place in places)
        instructions = sum(count * (1 + sum(timing.refined)) for count, timing in timed if timing)
        yield LineCost(*line, round(instructions), round(tally.total(places)))
