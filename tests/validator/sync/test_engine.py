"""The engine against a graph of the promised orders."""

import random

import pytest

from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import Certainty, PipeAccess, Signal

PIPES = ("PIPE_MTE2", "PIPE_V", "PIPE_M")


def events_of(seed):
    """Accesses and flags. Each flag has an id of its own, and its wait may come before its set."""
    chance, events = random.Random(seed), []
    for number in range(chance.randint(2, 14)):
        source, destination = chance.sample(PIPES, 2)
        if chance.random() < 0.4:
            start = chance.randrange(6)
            events.append(PipeAccess(number, source, "ub", chance.random() < 0.5, start, start + 2))
        else:
            events.append(Signal(number, "set", source, destination, number))
            at = len(events) - chance.choice([0, 0, 0, 0, 1, 3])
            events.insert(max(at, 0), Signal(number, "wait", destination, source, number))
    return events


def reachable(events):
    """For each event, the events that must finish before it."""
    before = [
        {
            at
            for at, other in enumerate(events)
            if (at < position and other.pipe == event.pipe)
            or (
                isinstance(event, Signal)
                and event.kind == "wait"
                and other.op == event.op
                and at != position
            )
        }
        for position, event in enumerate(events)
    ]
    for middle in range(len(events)):
        for earlier in before:
            earlier |= before[middle] if middle in earlier else set()
    return before


def finding_of(events):
    engine = Engine()
    for event in events:
        engine.feed(event)
    engine.finish()
    return (
        engine.finding if engine.finding and engine.finding.certainty == Certainty.PROVED else None
    )


def test_it_finds_exactly_the_cycles_and_the_unordered_conflicts():
    seen = set()
    for seed in range(500):
        events = events_of(seed)
        before, finding = reachable(events), finding_of(events)
        accesses = [(at, it) for at, it in enumerate(events) if isinstance(it, PipeAccess)]
        hangs = any(at in earlier for at, earlier in enumerate(before))
        races = {
            (first, second)
            for at, first in accesses
            for other, second in accesses
            if at != other and at not in before[other] and other not in before[at]
            if (first.writes or second.writes) and abs(first.start - second.start) < 2
        }
        assert bool(finding) == bool(hangs or races), seed
        if finding and finding.kind == "race":
            assert (finding.earlier, finding.event) in races, seed
        elif finding:
            assert hangs, seed
        seen.add((hangs, bool(races)))
    assert len(seen) == 4


def test_a_fork_shares_the_past_and_not_the_future():
    engine = Engine()
    engine.feed(PipeAccess(1, "PIPE_MTE2", "ub", True, 0, 8))
    engine.feed(Signal(2, "set", "PIPE_MTE2", "PIPE_V"))
    fork = engine.fork()
    engine.feed(Signal(3, "wait", "PIPE_V", "PIPE_MTE2"))
    for side in (engine, fork):
        side.feed(PipeAccess(4, "PIPE_V", "ub", False, 4, 12))
    assert engine.finding is None
    assert fork.finding.ignored_set.op == 2


@pytest.mark.parametrize("count", [100, 1000])
def test_ordered_accesses_are_never_compared(count):
    class Uncompared(PipeAccess):
        def overlap(self, earlier):
            raise AssertionError

    events = []
    for tile in range(count):
        events.append(Uncompared(1, "PIPE_MTE2", "ub", True, tile, tile + 1))
        events += Signal(2, "set", "PIPE_MTE2", "PIPE_V"), Signal(3, "wait", "PIPE_V", "PIPE_MTE2")
        events.append(Uncompared(4, "PIPE_V", "ub", False, tile, tile + 1))
    assert finding_of(events) is None
