"""Searches the loops around an op for iterations in which its addresses show a fault.

A fault is reported only with such an iteration as its witness. The search halves each loop's range
until intervals rule a part out, so a loop of a million iterations takes some twenty steps.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.calls import passed_values
from ptoas_check.validator.analysis.effects import is_pure, runs_once
from ptoas_check.validator.analysis.intervals import Interval
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.analysis.users import deciding_values
from ptoas_check.validator.ir import Block, Operation, Value

_MOST_CALL_DEPTH = 8
_MOST_STEPS = 400
_MOST_SOURCES = 400

#: What leads to an op, from the outside in: the blocks that hold it, and the calls.
_Path = list[Block | Operation]


class Iteration(NamedTuple):
    scalars: Scalars
    #: Each enclosing loop, and the number of its iteration from 0.
    loops: tuple[tuple[Operation, int], ...] = ()
    #: The enclosing blocks that may or may not run.
    guards: tuple[Block, ...] = ()
    calls: tuple[Operation, ...] = ()

    @property
    def assumed_loops(self) -> list[Operation]:
        """The loops of unknown length that are assumed to run twice."""
        return [loop for loop, number in self.loops if number and loop.body in self.guards]

    def entering(self, block: Block, number: int = 0) -> "Iteration | None":
        """The iteration inside `block`, counting from 0; `None` if it is not reached."""
        op, scalars = block.parent, self.scalars
        if op is None or (runs_once(op, scalars.rules) and block is op.body):
            return self
        if (is_taken := _is_taken(block, scalars)) is not None:
            return self if is_taken else None
        if not scalars.is_loop(op):
            return self._replace(guards=(*self.guards, block))
        trips = scalars.trip_count(op)
        if trips is not None and number >= trips:
            return None
        guards = (*self.guards, block) if trips is None else self.guards
        loops = (*self.loops, (op, number))
        return Iteration(scalars.in_iteration(op, number), loops, guards, self.calls)

    def calling(self, call: Operation) -> "Iteration":
        return self._replace(scalars=self.scalars.in_call(call), calls=(*self.calls, call))

    def is_guarded(self, values: Iterable[Value]) -> bool:
        """Whether a guard may be what keeps `values` from being as they are in this iteration."""
        if not self.guards:
            return False
        tested: list[Value] = []
        for op in filter(None, (block.parent for block in self.guards)):
            if op.name in ("scf.if", "scf.for"):
                tested += op.operands[: 1 if op.name == "scf.if" else 3]
            else:
                tested += [*deciding_values(op), *_counters(op.ancestors())]
        ours, theirs = sources(values, self.scalars), sources(tested, self.scalars)
        return ours is None or theirs is None or not ours.isdisjoint(theirs)


class Search:
    """The iterations in which an access runs, except those that `may_fault` rules out.

    `may_fault` is asked about whole ranges of iterations. Only the loops that can change what the
    access touches, or whether it runs, are searched.
    """

    def __init__(
        self, access: MemoryAccess, may_fault: Callable[[Scalars], bool], backwards: bool = False
    ) -> None:
        self._access, self._may_fault = access, may_fault
        self._steps_left, self._backwards = _MOST_STEPS, backwards

    def run(self, scalars: Scalars) -> Iterator[Iteration | None]:
        """Yields the suspect iterations, and `None` for those that are too many to search."""
        for path in _paths(self._access.op, _MOST_CALL_DEPTH):
            loops = _relevant_loops(path, self._access.inputs, scalars)
            yield from self._along(path, loops, Iteration(scalars))
            if self._steps_left <= 0:
                yield None
                return

    def _along(
        self, path: _Path, loops: list[Operation], iteration: Iteration | None
    ) -> Iterator[Iteration | None]:
        for at, step in enumerate(path):
            if iteration is None:
                return
            if isinstance(step, Operation):
                self._steps_left -= 1
                iteration = iteration.calling(step)
            elif (loop := step.parent) and loop in loops:
                rest = path[at + 1 :]
                for number in self._numbers(loop, rest, iteration.scalars):
                    if number is None:
                        yield None
                    else:
                        yield from self._along(rest, loops, iteration.entering(step, number))
                return
            else:
                iteration = iteration.entering(step)
        if iteration and self._is_suspect([], iteration.scalars):
            yield iteration

    def _numbers(self, loop: Operation, rest: _Path, scalars: Scalars) -> Iterator[int | None]:
        """The loop's iterations in which the end of `rest` may be reached and may fault."""
        trips = scalars.trip_count(loop)
        if trips is None:
            yield 0
            if self._is_suspect(rest, scalars.in_iterations(loop, Interval(1, math.inf))):
                yield from (1, None)
        pending = [(0, trips - 1)] if trips else []
        while pending and self._steps_left > 0:
            first, last = pending.pop()
            if first == last:
                self._steps_left -= 1
                yield first
            elif self._is_suspect(rest, scalars.in_iterations(loop, Interval(first, last))):
                halves = [(first, (first + last) // 2), ((first + last) // 2 + 1, last)]
                pending += halves if self._backwards else reversed(halves)

    def _is_suspect(self, rest: _Path, scalars: Scalars) -> bool:
        self._steps_left -= 1
        for step in rest:
            if isinstance(step, Operation):
                scalars = scalars.in_call(step)
            elif _is_taken(step, scalars) is False:
                return False
        return self._may_fault(scalars)


def _is_taken(block: Block, scalars: Scalars) -> bool | None:
    """Whether the `scf.if` that holds `block` enters it; `None` if unknown, or for other ops."""
    op = block.parent
    if not (op and op.name == "scf.if"):
        return None
    least, most = scalars.interval(scalars.affine(op.operands[0]))
    return bool(least) == (block is op.body) if least == most else None


def _relevant_loops(path: _Path, values: Sequence[Value], scalars: Scalars) -> list[Operation]:
    """The loops on `path` whose counters may change `values`, or whether its end is reached."""
    owners = [step.parent for step in path if isinstance(step, Block) and step.parent]
    loops = [owner for owner in owners if Scalars.is_loop(owner)]
    if not loops:
        return loops
    controls = [value for owner in owners for value in owner.operands[:3]]
    relevant = sources([*values, *controls], scalars)
    return [loop for loop in loops if relevant is None or loop.body.arguments[0] in relevant]


def sources(values: Iterable[Value], scalars: Scalars) -> set[Value] | None:
    """The counters, arguments and unknown results that decide `values`; `None` if too many."""
    leaves = set()

    def inputs(value: Value) -> Sequence[Value]:
        op = value.owner
        if op and is_pure(op, scalars.rules) and not scalars.is_input(value):
            return op.operands
        leaves.add(value)
        if (passed := passed_values(value)) is not None or op is None:
            return passed or ()
        if Scalars.loop_of(value):
            return op.operands[0:3:2]  # its start and its step
        if not (op.operands or op.is_opaque):
            return ()
        # Nothing says that the value is the same in every iteration.
        return [*deciding_values(op), *_counters(op.lineage() if value.block else op.ancestors())]

    reached = list(islice(reachable(values, inputs), _MOST_SOURCES + 1))
    return leaves if len(reached) <= _MOST_SOURCES else None


def _counters(ops: Iterable[Operation]) -> Iterator[Value]:
    """What tells one run of these ops' bodies from another: counters, and what calls pass."""
    for op in ops:
        if Scalars.is_loop(op) or op.callers:
            yield from op.body.arguments if op.callers else op.body.arguments[:1]


def _paths(op: Operation, depth: int) -> Iterator[_Path]:
    """The ways to reach `op`. Beyond `depth` calls, a function's arguments stay unknown."""
    inner = list(takewhile(lambda holder: holder.name != "func.func", op.lineage()))
    blocks: _Path = [holder.block for holder in reversed(inner) if holder.block]
    function = inner[-1].parent
    if not (function and function.callers and depth):
        yield blocks
        return
    for call in function.callers:
        yield from ([*path, call, *blocks] for path in _paths(call, depth - 1))
