"""Picks iterations of the loops around an op, in which its addresses can be worked out exactly.

A fault is reported only with such an iteration as its witness. The sample has the first few and
the last two iterations of each of the innermost loops in turn, so its size is bounded.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import Block, Operation, Value

#: Negative ones count from the end.
_SAMPLED_ITERATIONS = (1, 2, 3, 4, 5, 6, 7, 8, -2, -1)
_MOST_SAMPLED_LOOPS = 4
_MOST_CALL_PATHS = 4
_MOST_CALL_DEPTH = 4
_MOST_SOURCES = 400
#: Ops whose regions always run, once.
TRANSPARENT = frozenset(("pto.vecscope", "pto.section.vector", "builtin.module", "func.func"))

#: What leads to an op, from the outside in: the blocks that hold it, and the calls.
_Path = list[Block | Operation]


class Iteration(NamedTuple):
    scalars: Scalars
    #: Each loop that it is in, and the number of the iteration from 0.
    loops: tuple[tuple[Operation, int], ...] = ()
    #: The blocks around it that may or may not run.
    guards: tuple[Block, ...] = ()
    #: Whether it takes a loop whose length is not known to run twice.
    is_assumed: bool = False
    calls: tuple[Operation, ...] = ()

    def entering(self, block: Block, number: int = 0) -> Iteration | None:
        """The iteration inside `block`; `None` if it is not reached."""
        op, scalars = block.parent, self.scalars
        if op is None or op.name in TRANSPARENT:
            return self
        if op.name == "scf.if" and op.operands:
            if (condition := scalars.constant(op.operands[0])) is not None:
                return self if bool(condition) == (block is op.body) else None
        elif scalars.is_loop(op):
            trips = scalars.trip_count(op)
            if trips is None:
                number = int(number == 1)
            elif not 0 <= (number := number + trips * (number < 0)) < trips:
                return None
            return Iteration(
                scalars.in_iteration(op, number),
                (*self.loops, (op, number)),
                (*self.guards, block) if trips is None else self.guards,
                self.is_assumed or (trips is None and number > 0),
                self.calls,
            )
        return self._replace(guards=(*self.guards, block))

    def is_guarded(self, values: Iterable[Value]) -> bool:
        """Whether a guard may be what keeps `values` from being as they are in this iteration."""
        if not self.guards:
            return False
        tested: list[Value] = []
        for op in filter(None, (block.parent for block in self.guards)):
            if op.name in ("scf.if", "scf.for"):
                tested += op.operands[: 1 if op.name == "scf.if" else 3]
            else:
                tested += [*op.operands, *_enclosing_counters(op)]
        ours, theirs = sources(values), sources(tested)
        return ours is None or theirs is None or not ours.isdisjoint(theirs)


class Iterations:
    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars
        self._found: dict[Hashable, list[Iteration]] = {}

    def of(self, op: Operation, values: Sequence[Value]) -> Iterator[Iteration]:
        """Iterations in which `op` runs and `values` may differ, the earliest first."""
        for path in islice(_paths(op, _MOST_CALL_DEPTH), _MOST_CALL_PATHS):
            owners = [each.parent for each in path if isinstance(each, Block) and each.parent]
            loops = [owner for owner in owners if Scalars.is_loop(owner)]
            if len(loops) > 1:
                relevant = sources([*values, *(v for owner in owners for v in owner.operands[:3])])
                loops = [each for each in loops if relevant is None or _counter(each) in relevant]
            if (key := (*path, None, *loops)) not in self._found:
                iterations = (_follow(path, numbers, self._scalars) for numbers in _samples(loops))
                self._found[key] = list({each.loops: each for each in iterations if each}.values())
            yield from self._found[key]


def sources(values: Iterable[Value]) -> set[Value] | None:
    """The counters, arguments and unknown results that they come from; `None` if too many."""
    pending = list(values)
    seen, found = set(pending), set()
    while pending:
        value = pending.pop()
        op = value.block.parent if value.block else value.producer
        inputs = list(op.operands) if op else []
        if op and op.name == "func.func" and value in op.body.arguments:
            at = op.body.arguments.index(value)
            inputs = [each for call in op.callers for each in call.operands[at : at + 1]]
            found.add(value)
        elif op and op.name == "scf.for" and value is _counter(op):
            inputs = inputs[0:3:2]  # its start and its step
            found.add(value)
        elif op is None or not _is_pure(op):
            # Nothing says that it is the same in every iteration.
            inputs += _enclosing_counters(op) if op else []
            inputs += [_counter(op)] if op and value.block and op.name == "scf.for" else []
            found.add(value)
        pending += [each for each in inputs if each not in seen]
        seen.update(inputs)
        if len(seen) > _MOST_SOURCES:
            return None
    return found


def _is_pure(op: Operation) -> bool:
    """Whether its results follow from its operands alone."""
    if op.name.startswith("pto.vmi."):
        return not any(value.type and value.type.kind == "ptr" for value in op.operands)
    pointer_ops = ("pto.addptr", "pto.castptr", "pto.tile_buf_addr", "pto.alloc_tile", "tl.alloc")
    return op.name.startswith(("arith.", "builtin.")) or op.name in pointer_ops


def _counter(loop: Operation) -> Value:
    return loop.body.arguments[0]


def _enclosing_counters(op: Operation) -> list[Value]:
    return [_counter(each) for each in op.ancestors() if Scalars.is_loop(each)]


def _paths(op: Operation, depth: int) -> Iterator[_Path]:
    """A function that is called is reached only through its calls."""
    blocks: _Path = []
    for outer in (op, *op.ancestors()):
        op = outer
        if op.name == "func.func" or op.block is None:
            break
        blocks.insert(0, op.block)
    if not op.callers:
        yield blocks
    for call in op.callers[:_MOST_CALL_PATHS] if depth else ():
        yield from ([*path, call, *blocks] for path in _paths(call, depth - 1))


def _samples(loops: list[Operation]) -> Iterator[Mapping[Operation, int]]:
    for others in (0, -1):
        numbers = dict.fromkeys(loops, others)
        yield numbers
        for loop in loops[: -_MOST_SAMPLED_LOOPS - 1 : -1]:
            yield from ({**numbers, loop: number} for number in (0, *_SAMPLED_ITERATIONS))
        if len(loops) < 2:
            return


def _follow(path: _Path, numbers: Mapping[Operation, int], scalars: Scalars) -> Iteration | None:
    iteration: Iteration | None = Iteration(scalars)
    for step in path:
        if iteration is None:
            break
        if isinstance(step, Operation):
            iteration = iteration._replace(
                scalars=iteration.scalars.in_call(step), calls=(*iteration.calls, step)
            )
        else:
            iteration = iteration.entering(step, numbers.get(step.parent, 0) if step.parent else 0)
    return iteration
