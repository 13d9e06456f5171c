"""Finds the races in GM, between cores and within one, from the accesses of a whole run.

Most buffers are only read, or have each byte written once, and one sort shows that. Elsewhere each
access is compared with the write to its bytes before it and the one after it, which is enough
because order is transitive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.observers.touched import CORE_PITCH, Touched
from ptoas_check.validator.sync.engine import Engine, core_race_certainty, race_certainty
from ptoas_check.validator.sync.events import Certainty, OrderFault, PipeAccess
from ptoas_check.validator.sync.history import Stamped


def global_races(
    log: Sequence[Touched], engines: Mapping[int, Engine]
) -> Iterator[tuple[OrderFault, int, int]]:
    """Each race, with its two cores. `log` is in the order of the run, and `engines` by core."""

    @cache
    def stamps(engine: Engine) -> dict[PipeAccess, Stamped]:
        return {stamped.access: stamped for stamped in engine.log}

    by_buffer = defaultdict(list)
    for access in log:
        by_buffer[access.buffer].append(access)
    numbers = {engine: number for number, engine in enumerate(dict.fromkeys(engines.values()))}
    groups = np.array([numbers[engines[core]] for core in range(len(engines))])
    for accesses in by_buffer.values():
        for first, second, core, other, address in _conflicts(accesses, groups):
            earlier = stamps(engines[core]).get(accesses[first])
            later = stamps(engines[other]).get(accesses[second])
            if not (earlier and later):  # the core hangs before it gets there
                continue
            if core == other:
                certainty = race_certainty(earlier, later)
            else:
                certainty = core_race_certainty(earlier, engines[core].arrivals, later)
            if certainty:
                kind = "race" if certainty == Certainty.PROVED else "unsettled"
                where = accesses[second].name(address)
                yield (
                    OrderFault(kind, certainty, 0, later.access, earlier.access, where),
                    core,
                    other,
                )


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
    atomic = np.array([access.is_atomic for access in accesses])[owner]
    pairs = [_neighbours(writes & ~atomic, np.ones_like(writes)), _neighbours(atomic, ~writes)]
    earlier, later = np.concatenate(pairs, axis=1)
    earlier, later = (side[piece[earlier] == piece[later]] for side in (earlier, later))
    found = np.stack(
        [owner[earlier], owner[later], core[earlier], core[later], edges[piece[later]]]
    )
    kinds = np.stack([found[1], found[0], found[2] != found[3], groups[found[2]], groups[found[3]]])
    rows: list[list[int]] = found[:, np.unique(kinds, axis=1, return_index=True)[1]].T.tolist()
    return rows


def _neighbours(is_write: Array, is_other: Array) -> Array:
    """Pairs each of the other positions with the write before it and with the write after it."""
    writes, others = np.flatnonzero(is_write), np.flatnonzero(is_other)
    before, after = np.searchsorted(writes, others) - 1, np.searchsorted(writes, others, "right")
    has_before, has_after = before >= 0, after < len(writes)
    earlier = np.concatenate([writes[before[has_before]], others[has_after]])
    later = np.concatenate([others[has_before], writes[after[has_after]]])
    return np.stack([earlier, later])
