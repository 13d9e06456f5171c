"""Inserts the flags and barriers that follow from what each op reads and writes.

The pipes run side by side, and even one pipe overlaps its own ops. Each block starts and ends with
all pipes idle, so that no dependence crosses a branch, a call or the back edge of a loop.
"""

from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.errors import faults_at, not_implemented
from ptoas_check.validator.analysis.effects import effects_of, is_pure
from ptoas_check.validator.ir import TERMINATORS, Block, Operation
from ptoas_check.validator.sync.analysis import flags_and_copies
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import EVERY_PIPE, SCALAR, VECTOR, Flag, PipeAccess, Signal
from ptoas_check.validator.sync.history import Clock


def insert_sync(function: Operation, placement: Placement) -> None:
    """As in `ptoas`, a function that has flags of its own is left to its author."""
    ops = function.walk()
    if not flags_and_copies(ops, placement.hardware.rules)[0]:
        for block in (block for op in ops for block in op.blocks):
            block.operations = _BlockPlanner(function, placement).ordered(block)


class _BlockPlanner:
    """Asks the happens-before engine what each op is not ordered after, and then orders it."""

    def __init__(self, function: Operation, placement: Placement) -> None:
        self._placement, self._rules = placement, placement.hardware.rules
        self._engine = Engine(overlaps_own_work=True)
        #: A caller may pass one buffer twice.
        self._buffers = [] if function.callers else function.body.arguments
        #: The block's ops so far, with the flags and barriers among them.
        self._ops: list[Operation] = []
        #: For each op in flight, what has finished by the time that the op has.
        self._finished_with: dict[Operation, Clock] = {}
        #: For each flag, the last op that waited for it.
        self._waiters: dict[Flag, Operation] = {}

    def ordered(self, block: Block) -> list[Operation]:
        for op in block.operations:
            with faults_at(op):
                self._step(op)
            self._ops.append(op)
        self._drain()
        return self._ops

    def _step(self, op: Operation) -> None:
        if op.name == "pto.barrier":
            self._pass_barrier(op)
        elif op.regions or op.name == "func.call" or op.name in TERMINATORS:
            self._drain()
        elif accesses := self._accesses(op):
            self._order(op, accesses[0].pipe, accesses)
            for access in accesses:
                self._engine.feed(access)
            self._finished_with[op] = self._engine.now(accesses[0].pipe)
        elif not (is_pure(op, self._rules) or all(x.kind == "scalar" for x in op.operands)):
            raise not_implemented(f"lowering `{op.name}` for A2/A3")

    def _accesses(self, op: Operation) -> list[PipeAccess]:
        if not ((effects := effects_of(op, self._rules)) and effects.pipe):
            return []
        uses = [(role, False) for role in effects.reads] + [(role, True) for role in effects.writes]
        if effects.pipe not in (SCALAR, VECTOR):  # a copy between GM and UB
            uses += [(use.pointer, use.effect == "write") for use in effects.accesses]
        accesses = []
        for role, writes in uses:
            for value in op.operands_in(role):
                memory, start, end = self._placement.reach(op, value, self._buffers)
                accesses.append(PipeAccess(op, effects.pipe, memory, writes, start, end))
        return accesses

    def _order(self, op: Operation, pipe: str, accesses: list[PipeAccess]) -> None:
        engine, waits = self._engine, list[Operation]()
        conflicts = [earlier for access in accesses for earlier in engine.unordered(access)]
        # Latest first, because waiting for an op also waits for all that it waited for.
        for earlier, position, *_ in sorted(conflicts, key=lambda stamped: -stamped.position):
            if earlier.pipe == pipe or position <= engine.clock(pipe).get(earlier.pipe, 0):
                continue
            finished = self._finished_with[earlier.op]
            if (event := self._free_event(earlier.pipe, pipe, finished, op)) is None:
                self._ops += waits
                self._drain()
                return
            flag = {"src_pipe": earlier.pipe, "dst_pipe": pipe, "event_id": f"EVENT_ID{event}"}
            self._ops.insert(self._ops.index(earlier.op) + 1, _made("pto.set_flag", op, flag))
            waits.append(_made("pto.wait_flag", op, flag))
            engine.order(finished, pipe)
        if any(earlier for access in accesses for earlier in engine.unordered(access)):
            self._add_barrier(pipe, op)
        self._ops += waits

    def _free_event(self, source: str, pipe: str, finished: Clock, op: Operation) -> int | None:
        """A flag is one bit, so it can be set again only once its last wait is surely over."""
        for event in range(self._rules.constants["EVENT_IDS"]):
            waiter = self._waiters.get(flag := Flag(source, pipe, event))
            if waiter is None or self._finished_with[waiter][pipe] <= finished.get(pipe, 0):
                self._waiters[flag] = op
                return event
        return None

    def _drain(self) -> None:
        if self._finished_with:
            self._add_barrier(EVERY_PIPE, self._ops[-1])

    def _add_barrier(self, pipe: str, beside: Operation) -> None:
        self._ops.append(_made("pto.barrier", beside, {"pipe": pipe}))
        self._pass_barrier(self._ops[-1])

    def _pass_barrier(self, barrier: Operation) -> None:
        pipe = str(barrier.attributes["pipe"])
        self._engine.feed(Signal(barrier, "barrier", pipe))
        if pipe == EVERY_PIPE:
            self._finished_with.clear()
            self._waiters.clear()


def _made(name: str, beside: Operation, attributes: dict[str, str]) -> Operation:
    return Operation(name, (), (), attributes, [], beside.span, target=beside.target)
