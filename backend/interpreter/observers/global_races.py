"""Finds the races in GM, between cores and within one, from the accesses of a whole run.

Most buffers are only read, or have each byte written once, and one sort shows that. Elsewhere each
access is compared with the write to its bytes before it and the one after it, which is enough
because order is transitive.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.observers.touched import CORE_PITCH, Touched, byte_name
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.sync.engine import Engine, core_race_certainty, race_certainty
from ptoas_check.validator.sync.events import Certainty, OrderFault


def global_races(
    logs: Iterable[Sequence[Touched]], engines: Mapping[int, Engine]
) -> Iterator[tuple[OrderFault, int, int]]:
    """Yields each race with its two cores, from each buffer's log and each core's engine."""
    numbers = {engine: number for number, engine in enumerate(dict.fromkeys(engines.values()))}
    groups = np.array([numbers[engines[core]] for core in range(len(engines))])
    for log in logs:
        for first, second, core, other, address in _conflicts(log, groups):
            earlier, later = engines[core].log.get(log[first]), engines[other].log.get(log[second])
            if not (earlier and later):  # the core hangs before it gets there
                continue
            if core == other:
                certainty = race_certainty(earlier, later)
            else:
                certainty = core_race_certainty(earlier, engines[core].arrivals, later)
            if certainty:
                kind = "race" if certainty == Certainty.PROVED else "unsettled"
                where = byte_name(log[second].first, address)
                yield OrderFault(kind, certainty, 0, log[second], log[first], where), core, other


def core_race(race: OrderFault, first: int, second: int) -> Fault:
    assert isinstance(race.event, Touched) and isinstance(race.earlier, Touched)
    verb, other = ("writes" if side.writes else "reads" for side in (race.event, race.earlier))
    reason = (
        f"core {second} {verb} {race.where}, which core {first} {other}, with no barrier "
        f"between the cores{' that is promised to order them' * (race.kind == 'unsettled')}"
    )
    label = Label(race.earlier.op.span, f"core {first} {other} here")
    return Fault("core-race", reason, race.event.op, related=[label])


def _conflicts(accesses: Sequence[Touched], groups: Array) -> list[list[int]]:
    """Pairs of accesses by position, with their cores and a shared address.

    Cores of one group have the same order of events, so one pair of them stands for all.
    """
    if not any(access.writes for access in accesses):
        return []
    runs = [access.runs() for access in accesses]
    owners = np.arange(len(runs)).repeat([len(starts) for starts, _ in runs])
    cores, starts = np.divmod(np.concatenate([starts for starts, _ in runs]), CORE_PITCH)
    ends = np.concatenate([ends for _, ends in runs]) - cores * CORE_PITCH
    order = np.argsort(starts, kind="stable")
    if (starts[order][1:] >= ends[order][:-1]).all():
        return []
    # Cut the runs at every edge, and sort the pieces by address and then by time.
    edges = np.unique(np.concatenate([starts, ends]))
    first, counts = np.searchsorted(edges, starts), np.searchsorted(edges, ends)
    counts -= first
    run = np.arange(len(first)).repeat(counts)
    piece = first[run] + np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
    order = np.argsort(piece, kind="stable")
    piece, owner, core = piece[order], owners[run[order]], cores[run[order]]
    writes = np.array([access.writes for access in accesses])[owner]
    atomic = np.array([access.first.kind == "atomic" for access in accesses])[owner]
    pairs = [_neighbours(writes & ~atomic, np.ones_like(writes)), _neighbours(atomic, ~writes)]
    earlier, later = np.concatenate(pairs, axis=1)
    earlier, later = (side[piece[earlier] == piece[later]] for side in (earlier, later))
    ours, theirs = core[earlier], core[later]
    conflicts = np.stack([owner[earlier], owner[later], ours, theirs, edges[piece[later]]])
    kinds = np.stack([owner[later], owner[earlier], ours != theirs, groups[ours], groups[theirs]])
    rows: list[list[int]] = conflicts.T[np.unique(kinds, axis=1, return_index=True)[1]].tolist()
    return rows


def _neighbours(is_write: Array, is_other: Array) -> Array:
    """Pairs each of the other positions with the write before it and with the write after it."""
    writes, others = np.flatnonzero(is_write), np.flatnonzero(is_other)
    before, after = np.searchsorted(writes, others) - 1, np.searchsorted(writes, others, "right")
    has_before, has_after = before >= 0, after < len(writes)
    earlier = np.concatenate([writes[before[has_before]], others[has_after]])
    later = np.concatenate([others[has_before], writes[after[has_after]]])
    return np.stack([earlier, later])
