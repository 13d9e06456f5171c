"""Lays a profile out for a terminal, and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ptoas_check.backend.profile.model import LineCost, Profile, Traffic
from ptoas_check.validator.diagnostics.render.text import FRAME, Line, counted, printable
from ptoas_check.validator.source import Sources

REPORT_VERSION = 1
_HEAT_WIDTH, _MAP_WIDTH, _SOURCE_WIDTH = 8, 48, 100
#: A line's colour, by the least share of the hottest line's cycles that it needs.
_HEAT = ((2 / 3, "red"), (1 / 3, "yellow"), (0, "green"))
#: A gap between annotated lines is filled with the source if it is no longer than this.
_LONGEST_GAP = 2
_MOST_BURST_SIZES = 3


def as_json(profile: Profile) -> str:
    def plain(value: object) -> object:
        if hasattr(value, "_asdict"):
            return {key: plain(field) for key, field in value._asdict().items()}
        return list(map(plain, value)) if isinstance(value, tuple) else value

    fields = {key: plain(value) for key, value in profile._asdict().items()}
    return json.dumps({"version": REPORT_VERSION, **fields}) + "\n"


def profile_lines(profile: Profile, sources: Sources) -> Iterator[Line]:
    cores = len(profile.core_cycles)
    where = f" on the busiest of {cores} cores (core {profile.busiest_core})" * (cores > 1)
    where += ", without the SIMT code" * profile.has_simt
    yield [(f"{profile.vector_cycles:,} vector cycles", "bold"), (f", estimated{where}", "")]
    if cores > 1:
        yield _balance("cycles", profile.core_cycles)
        yield _balance("bytes", profile.core_bytes)
    yield from _annotated(profile, sources)
    yield from _ub_map(profile)
    yield []
    guessed = f"{profile.unmeasured:.1%} of the instructions have no measured latency."
    for note in (*profile.notes, *[guessed] * bool(profile.unmeasured)):
        yield [("note", "bold"), (f": {printable(note)}", "")]


def _balance(what: str, amounts: Sequence[int]) -> Line:
    least, most, mean = min(amounts), max(amounts), sum(amounts) / len(amounts)
    spread = f"{least:,} to {most:,}, {mean:,.0f} on average" if least < most else f"{most:,}"
    return [(f"  {what} for each core: {spread}", "")]


def _annotated(profile: Profile, sources: Sources) -> Iterator[Line]:
    costs, remarks = {(cost.path, cost.line): cost for cost in profile.lines}, _remarks(profile)
    places = sorted({*costs, *remarks})
    texts = [sources.line(*place) or "" for place in places]
    indent = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    hottest = max((cost.cycles for cost in profile.lines), default=0)
    last_path, last = None, 0
    for path, number in places:
        if path != last_path:
            yield from ([], [(f"{'instr.':>9} {'cycles':<15} line  {printable(path)}", FRAME)])
        elif number - last - 1 > _LONGEST_GAP:
            yield [(f"{'...':>30}", FRAME)]
        is_near = path == last_path and number - last - 1 <= _LONGEST_GAP
        for line in range(last + 1 if is_near else number, number + 1):
            text = sources.line(path, line) or ""
            text = printable(text[indent:] if text[:indent].isspace() else text)
            text = text if len(text) <= _SOURCE_WIDTH else f"{text[: _SOURCE_WIDTH - 3]}..."
            heat = _heat(costs.get((path, line)), profile.vector_cycles, hottest)
            yield [*heat, (f"{line:>5}  ", FRAME), (text, "")]
        for remark in remarks.get((path, number), ()):
            yield [(f"{' ' * (32 + len(text) - len(text.lstrip()))}^ {remark}", "cyan")]
        last_path, last = path, number


def _heat(cost: LineCost | None, total: int, hottest: int) -> Line:
    if cost is None or not hottest:
        return [(" " * 25, "")]
    heat = cost.cycles / hottest
    colour = next(colour for least, colour in _HEAT if heat >= least)
    count = f"{cost.instructions:,}" if cost.instructions else ""
    bar = "█" * round(heat * _HEAT_WIDTH)
    return [(f"{count:>9} {cost.cycles / total:>6.1%} ", ""), (f"{bar:<{_HEAT_WIDTH}}", colour)]


def _remarks(profile: Profile) -> dict[tuple[str, int], list[str]]:
    remarks: dict[tuple[str, int], list[str]] = defaultdict(list)
    for path, line, runs, cycles in profile.scopes:
        remarks[path, line].append(f"{counted(runs, 'run')} of {cycles / runs:,.0f} cycles")
    for path, line, iterations, cycles, limit in profile.loops:
        rate = f"{counted(iterations, 'iteration')} of {cycles / (iterations or 1):,.1f} cycles"
        remarks[path, line].append(f"{rate}, limited by {printable(limit)}")
    for traffic in profile.traffic:
        remarks[traffic.path, traffic.line].append(_moved(traffic))
    return remarks


def _moved(traffic: Traffic) -> str:
    sizes = list(map(_size, traffic.bursts))
    listed = " or ".join(sizes) if len(sizes) <= _MOST_BURST_SIZES else f"{sizes[0]} to {sizes[-1]}"
    bursts = counted(sum(traffic.bursts.values()), "burst")
    return f"{_size(traffic.bytes)} {traffic.direction}, as {bursts} of {listed}"


def _ub_map(profile: Profile) -> Iterator[Line]:
    total, free = profile.ub_bytes, profile.ub_free
    yield from ([], [("UB", "bold"), (f": {_size(total - free)} used, {_size(free)} free", "")])
    for address, size, name, versions in profile.buffers:
        first = min(address * _MAP_WIDTH // total, _MAP_WIDTH - 1)
        end = min(max(round((address + size) * _MAP_WIDTH / total), first + 1), _MAP_WIDTH)
        yield [
            (f"{address:>#9x} {_size(size):>9}  {'·' * first}", ""),
            ("█" * (end - first), "blue"),
            (f"{'·' * (_MAP_WIDTH - end)}  {printable(name)}", ""),
            (f", {versions} versions" * (versions > 1), ""),
        ]


def _size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):.4g} {unit}"
    return f"{count} B"
