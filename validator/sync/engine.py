"""The happens-before engine: a queue and a vector clock for each pipe of one core.

Events are fed in program order. Each goes to its pipe, which executes it at once unless the pipe is
held up by a wait whose set has not run. A pipe that is still held up at a barrier of all pipes, or
at the end, hangs.
"""

import copy
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain

from ptoas_check.validator.ir import Operation
from ptoas_check.validator.sync.events import (
    COPY_OUT,
    EVERY_PIPE,
    SCALAR,
    VECTOR,
    Certainty,
    Event,
    Flag,
    OrderFault,
    PipeAccess,
    Signal,
)
from ptoas_check.validator.sync.history import Clock, History, Stamped

#: The entry of a clock that counts the barriers between cores that have been passed.
_CORES = "cores"
#: More sets than this are never waited for in a kernel that has no earlier fault.
_MOST_POSTED = 16


def joined(clock: Clock, other: Clock) -> Clock:
    later = {pipe: at for pipe, at in other.items() if at > clock.get(pipe, 0)}
    return {**clock, **later} if later else clock


def race_certainty(earlier: Stamped, later: Stamped) -> Certainty | None:
    """How sure it is that two accesses of one core to the same bytes race; `None` if ordered."""
    first, second = earlier.access, later.access
    if earlier.position <= later.promised.get(first.pipe, 0):
        return None
    if not _may_race(first.pipe, first.writes, second):
        return None
    # The scalar pipe issues the work of the others, and may well finish its own first.
    if first.pipe == SCALAR or earlier.position <= later.likely.get(first.pipe, 0):
        return Certainty.LIKELY
    return Certainty.PROVED


def core_race_certainty(
    earlier: Stamped, arrivals: Sequence[tuple[Clock, Clock]], later: Stamped
) -> Certainty | None:
    """How sure it is that two cores race. `arrivals` are those of the earlier access's core."""
    pipe, position = earlier.access.pipe, earlier.position
    if any(position <= done.get(pipe, 0) for done, _ in arrivals[: later.promised.get(_CORES, 0)]):
        return None
    passed = arrivals[: joined(later.promised, later.likely).get(_CORES, 0)]
    is_likely_ordered = any(position <= joined(*clocks).get(pipe, 0) for clocks in passed)
    return Certainty.LIKELY if is_likely_ordered else Certainty.PROVED


def _may_race(pipe: str, writes: bool, later: PipeAccess) -> bool:
    """A pipe keeps its own accesses in order, except that two copies out may swap."""
    if pipe == later.pipe:
        return pipe == COPY_OUT and writes and later.writes
    return writes or later.writes


class Engine:
    """`finding` is the fault to report: the earliest of the most certain ones.

    With `overlaps_own_work`, as on A2 and A3, no pipe keeps its own accesses in order.
    """

    def __init__(self, overlaps_own_work: bool = False) -> None:
        self.finding: OrderFault | None = None
        #: The fault to report for each op and kind, with the races that could not be decided.
        self.findings: dict[tuple[Operation, str], OrderFault] = {}
        #: For each flag, its sets less its waits so far in program order, and its last set.
        self.balance: dict[Flag, int] = {}
        self.last_sets: dict[Flag, tuple[int, Signal]] = {}
        #: The flags that were not set when each wait was issued.
        self.starved: dict[tuple[Operation, Flag], None] = {}
        #: What had finished, as promised and as is likely, at each arrival at a barrier of cores.
        self.arrivals: list[tuple[Clock, Clock]] = []
        #: The accesses with no memory, whose conflicts the caller looks for.
        self.log: dict[PipeAccess, Stamped] = {}
        self._overlaps_own_work = overlaps_own_work
        self._position = 0
        self._queues: dict[str, deque[tuple[int, Event]]] = {}
        self._clocks: dict[str, Clock] = {}
        #: What has finished for every pipe, as promised and as is likely.
        self._settled: Clock = {}
        self._likely: Clock = {}
        self._last_access: dict[str, int] = {}
        self._posted: dict[Hashable, tuple[Clock, ...]] = {}
        self._released: dict[int, Clock] = {}
        self._held: dict[tuple[str, int], Signal] = {}
        self._histories: dict[tuple[Hashable, str, bool], History] = {}
        self._is_hung = False

    def fork(self) -> "Engine":
        """An engine with the same past, for cores that now go another way."""
        other = copy.copy(self)
        for name, state in vars(self).items():
            if isinstance(state, dict | list):
                setattr(other, name, state.copy())
        other._queues = {pipe: queue.copy() for pipe, queue in self._queues.items()}
        other._histories = {key: history.copy() for key, history in self._histories.items()}
        return other

    @property
    def has_failed(self) -> bool:
        """Whether a fault is proved, and no later event can reveal an earlier one."""
        is_proved = self.finding is not None and self.finding.certainty == Certainty.PROVED
        return is_proved and not self._queues

    def feed(self, event: Event) -> None:
        self._position += 1
        if isinstance(event, Signal):
            self._pair(event)
        if self._is_hung:
            return
        if event.pipe == EVERY_PIPE:
            self._drain()
            if isinstance(event, Signal) and event.kind in ("arrive", "meet"):
                self._execute(self._position, event)
                self._drain()
        elif event.pipe in self._queues or not self._execute(self._position, event):
            self._queues.setdefault(event.pipe, deque()).append((self._position, event))
        elif self._queues and isinstance(event, Signal):
            self._resume()

    def finish(self) -> None:
        """The kernel returns."""
        self._drain()
        self._position += 1
        for flag, (_, signal) in self.last_sets.items():
            if self.balance[flag] > 0:
                self._found("leftover", Certainty.PROVED, signal)
        for signal in self._held.values():
            self._found("held", Certainty.LIKELY, signal)

    def is_held_up(self, pipe: str) -> bool:
        return pipe in self._queues

    def clock(self, pipe: str) -> Clock:
        return self._clocks.get(pipe, self._settled)

    def stamp(self, access: PipeAccess, position: int | None = None) -> Stamped:
        """The access as it would be if its pipe executed it now."""
        return Stamped(access, position or self._position, self.clock(access.pipe), self._likely)

    def unordered(self, access: PipeAccess) -> Iterator[Stamped]:
        """The accesses in flight that may conflict with `access`, each pipe's latest first."""
        clock = self.clock(access.pipe)
        for pipe, last in self._last_access.items():
            if last <= (finished := clock.get(pipe, 0)):
                continue
            for writes in (True, False):
                is_own = self._overlaps_own_work and (writes or access.writes)
                history = self._histories.get((access.memory, pipe, writes))
                if history and (is_own or _may_race(pipe, writes, access)):
                    candidates = history.after(finished, access)
                    if candidates and history.forgotten > finished:
                        self._found("race", Certainty.UNKNOWN, access, candidates[0].access)
                    yield from candidates

    def order(self, finished: Clock, pipe: str) -> None:
        """Holds up `pipe` until all that `finished` names has finished."""
        self._clocks[pipe] = joined(self.clock(pipe), finished)
        if pipe == SCALAR:  # which issues the work of every pipe
            self._likely = joined(self._likely, finished)

    def now(self, pipe: str) -> Clock:
        """What has finished once `pipe` has finished its work so far."""
        return {**self.clock(pipe), pipe: self._last_access.get(pipe, 0)}

    def _pair(self, signal: Signal) -> None:
        """Pairs flags and locks in program order."""
        kind = signal.kind
        if signal.ids and not 0 <= signal.id < signal.ids:
            self._found("id", Certainty.PROVED, signal)
        if kind in ("set", "wait"):
            flag = signal.flag
            balance = self.balance[flag] = self.balance.get(flag, 0) + (1 if kind == "set" else -1)
            if kind == "set":
                if balance > 1:
                    self._found("double", Certainty.PROVED, signal, self.last_sets[flag][1])
                self.last_sets[flag] = self._position, signal
            elif balance < 0:
                self.starved[signal.op, flag] = None
                self._found("early", Certainty.LIKELY, signal)
        elif kind == "acquire":
            if first := self._held.get((signal.pipe, signal.id)):
                self._found("nested", Certainty.LIKELY, signal, first)
            self._held[signal.pipe, signal.id] = signal
        elif kind == "release":
            self._held.pop((signal.pipe, signal.id), None)

    def _execute(self, position: int, event: Event) -> bool:
        """Returns false, and does nothing, if the event has to wait."""
        if not isinstance(event, Signal):
            self._access(self.stamp(event, position))
            return True
        pipe, kind = event.pipe, event.kind
        if kind in ("set", "arrive"):
            key, now = event.flag if kind == "set" else event.id, self.now(pipe)
            if kind == "arrive":
                self.arrivals.append((now, self._likely))
                now = {**now, _CORES: len(self.arrivals)}
            self._posted[key] = (*self._posted.get(key, ())[:_MOST_POSTED], now)
        elif kind in ("wait", "meet"):
            key = event.flag if kind == "wait" else event.id
            if not (posted := self._posted.get(key)):
                return kind == "meet"  # the interpreter reports a core that waits for ever
            self.order(posted[0], pipe)
            self._posted[key] = posted[1:]
        elif kind == "release":
            self._released[event.id] = joined(self._released.get(event.id, {}), self.now(pipe))
        elif kind == "acquire":
            queued = [other for at, other in chain(*self._queues.values()) if at < position]
            signals = (other for other in queued if isinstance(other, Signal))
            if any(other.kind == "release" and other.id == event.id for other in signals):
                return False
            self.order(self._released.get(event.id, {}), pipe)
        elif kind == "fence":
            self.order(self.now(event.peer), pipe)
        elif kind == "barrier":
            self._clocks[pipe] = self.now(pipe)
            if pipe not in (SCALAR, VECTOR):
                self._likely = joined(self._likely, self._clocks[pipe])
        return True

    def _resume(self) -> None:
        """Lets the pipes that are held up go on as far as they can."""
        has_moved = True
        while has_moved:
            has_moved = False
            for pipe in list(self._queues):
                queue = self._queues.pop(pipe)
                while queue and self._execute(*queue[0]):
                    queue.popleft()
                    has_moved = True
                if queue:
                    self._queues[pipe] = queue

    def _drain(self) -> None:
        """Every pipe finishes its work, unless one is held up for ever."""
        if self._queues:
            position, wait = min(queue[0] for queue in self._queues.values())
            self._keep(OrderFault("stuck", Certainty.PROVED, position, wait))
            self._queues, self._is_hung = {}, True
        for clock in (*self._clocks.values(), self._last_access):
            self._settled = joined(self._settled, clock)
        self._clocks = {}
        self._histories = {}

    def _access(self, stamped: Stamped) -> None:
        access = stamped.access
        if access.memory is None:
            self.log[access] = stamped
        elif access.start < access.end:
            known = self.findings.get((access.op, "race"))
            if not (known and known.certainty == Certainty.PROVED):
                self._check(stamped)
            key = access.memory, access.pipe, access.writes
            (self._histories.get(key) or self._histories.setdefault(key, History())).record(stamped)
        self._last_access[access.pipe] = stamped.position

    def _check(self, later: Stamped) -> None:
        # The latest access comes first, as a flag from its pipe may order the others too.
        access, position = later.access, later.position
        for earlier in sorted(self.unordered(access), key=lambda stamped: -stamped.position):
            order = race_certainty(earlier, later)
            if order and (overlap := access.overlap(earlier.access)):
                kind = "race" if order == Certainty.PROVED else "unsettled"
                details = earlier.access, overlap[1], self._ignored_set(earlier, access.pipe)
                self._keep(OrderFault(kind, min(order, overlap[0]), position, access, *details))

    def _ignored_set(self, earlier: Stamped, pipe: str) -> Signal | None:
        for flag, (position, signal) in self.last_sets.items():
            is_pending = self.balance[flag] > 0 and position > earlier.position
            if is_pending and flag[:2] == (earlier.access.pipe, pipe):
                return signal
        return None

    def _found(
        self, kind: str, certainty: Certainty, event: Event, earlier: Event | None = None
    ) -> None:
        self._keep(OrderFault(kind, certainty, self._position, event, earlier))

    def _keep(self, fault: OrderFault) -> None:
        old = self.findings.get(key := (fault.event.op, fault.kind))
        if old is None or fault.rank < old.rank:
            self.findings[key] = fault
            if fault.certainty and (self.finding is None or fault.rank < self.finding.rank):
                self.finding = fault
