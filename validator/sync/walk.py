"""Steps through a function with values for its inputs, and feeds the engine what would run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir.core import Block, Operation, Value
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.outline import Outline
from ptoas_check.validator.sync.periods import Period, period_of
from ptoas_check.validator.sync.static_access import StaticAccess

_MOST_CALL_DEPTH = 16


class LostError(Exception):
    """The walk cannot go on past an op."""

    def __init__(self, op: Operation, reason: str) -> None:
        self.op, self.reason = op, reason


class Walker:
    """Walks one function, as often as asked, within one budget of steps."""

    def __init__(self, context: Context, outline: Outline, function: Operation, steps: int) -> None:
        self._context, self._outline, self._function = context, outline, function
        self._steps = steps
        self._periods: dict[Operation, Period | None] = {}
        self._skips = True
        self.engine = Engine()
        #: The ops that the last walk reached, and whether it skipped iterations.
        self.reached: set[Operation] = set()
        self.has_skipped = False

    def walk(self, inputs: Mapping[Value, int], skips: bool = True) -> None:
        """With `skips`, the iterations of a long loop that repeat earlier ones are left out."""
        self.engine, self.reached, self._skips, self.has_skipped = Engine(), set(), skips, False
        fixed = {value: Affine(number) for value, number in inputs.items()}
        if len(self._function.blocks) > 1:
            raise LostError(self._function, "its branches are not structured")
        self._block(self._function.body, Iteration(self._context.scalars.fixing(fixed)))
        self.engine.finish()

    def _block(self, block: Block, iteration: Iteration) -> Iteration:
        """Returns the iteration with the results of the block's loops and calls."""
        outline = self._outline
        self._spend(block.parent or self._function, 1)
        for op in block.operations:
            if op in outline.stepped and (op.regions or op.callee) and op not in outline.unknown:
                if results := self._enter(op, iteration):
                    fixed = dict(zip(op.results, results, strict=False))
                    iteration = _fixing(iteration, fixed, op)
            elif op in outline.unknown:
                raise LostError(op, "it may set or wait for a flag")
            elif op in outline.signals:
                self._signal(op, iteration)
            elif op in outline.accesses:
                self._accesses(op, iteration)
        return iteration

    def _signal(self, op: Operation, iteration: Iteration) -> None:
        signal, computed = self._outline.signals[op]
        assert signal is not None
        number = self._number(computed, op, iteration, "id") if computed else signal.id
        # TileLang renumbers the ids of the flags in its source.
        ids = None if "tl.scheduled" in self._function.attributes else signal.ids
        self._spend(op, 1)
        self.reached.add(op)
        self.engine.feed(signal._replace(id=number, loops=iteration.loops, ids=ids))

    def _accesses(self, op: Operation, iteration: Iteration) -> None:
        self._spend(op, len(self._outline.accesses[op]))
        for access, pipe in self._outline.accesses[op]:
            blocks, inner = list[Block](), access.op
            while inner is not op and inner.block and inner.parent:
                blocks.insert(0, inner.block)
                inner = inner.parent
            placed = StaticAccess(self._context, access, pipe, iteration, blocks)
            self.reached.add(access.op)
            if placed.start < placed.end:
                self.engine.feed(placed)

    def _enter(self, op: Operation, iteration: Iteration) -> Sequence[Affine]:
        """Runs an op with regions, or a call, and returns its results."""
        if op.callee and len(op.callee.blocks) == 1 and len(iteration.calls) < _MOST_CALL_DEPTH:
            scalars, calls = iteration.scalars.in_call(op), (*iteration.calls, op)
            return self._run(op.callee.body, iteration._replace(scalars=scalars, calls=calls))
        if Scalars.is_loop(op):
            return self._loop(op, iteration)
        if op.name == "scf.while" and len(op.blocks) == 2:
            return self._while(op, iteration)
        if op.name == "scf.if" and op.operands:
            is_true = self._number(op.operands[0], op, iteration, "condition")
            taken = op.blocks[:1] if is_true else op.blocks[1:]
            return self._run(taken[0], iteration) if taken else ()
        if len(op.blocks) == 1 and iteration.entering(op.body) is iteration:
            return self._run(op.body, iteration)
        raise LostError(op, "it is not known whether, or how often, this code runs")

    def _run(self, block: Block, iteration: Iteration, *arguments: Affine) -> list[Affine]:
        """Returns what the block yields."""
        if arguments and block.parent:
            fixed = dict(zip(block.arguments, arguments, strict=False))
            iteration = _fixing(iteration, fixed, block.parent)
        scalars, end = self._block(block, iteration).scalars, block.terminator
        return [scalars.affine(value) for value in end.operands] if end else []

    def _loop(self, loop: Operation, iteration: Iteration) -> Sequence[Affine]:
        scalars = iteration.scalars
        if (trips := scalars.trip_count(loop)) is None:
            raise LostError(loop, "the loop's count is not known")
        start, _, step, *carried = map(scalars.affine, loop.operands)
        history, expected = [carried], 0
        for number, period in self._numbers(loop, trips, scalars):
            if number > expected:
                # Each carried value goes on changing as it did in the last period.
                self.has_skipped, periods = True, (number - expected) // period
                changes = (now.plus(old, -1) for now, old in zip(carried, history[-1 - period]))  # noqa: B905
                carried = [now.plus(change, periods) for now, change in zip(carried, changes)]  # noqa: B905
            inner = iteration._replace(loops=(*iteration.loops, (loop, number)))
            carried = self._run(loop.body, inner, start.plus(step, number), *carried)
            history.append(carried)
            expected = number + 1
        return carried

    def _numbers(self, loop: Operation, trips: int, scalars: Scalars) -> Iterator[tuple[int, int]]:
        if loop not in self._periods:
            self._periods[loop] = period_of(loop, self._outline, self._context.scalars)
        period = self._periods[loop] if self._skips else None
        length = period.length(scalars) if period else None
        numbers = period.iterations(trips, length, scalars) if period and length else range(trips)
        return ((number, length or 1) for number in numbers)

    def _while(self, loop: Operation, iteration: Iteration) -> Sequence[Affine]:
        carried, number = [iteration.scalars.affine(value) for value in loop.operands], 0
        while True:
            inner = iteration._replace(loops=(*iteration.loops, (loop, number)))
            condition, *passed = self._run(loop.blocks[0], inner, *carried)
            if condition.terms:
                raise LostError(loop, "the loop's count is not known")
            if not condition.offset:
                return passed
            carried, number = self._run(loop.blocks[1], inner, *passed), number + 1

    def _number(self, value: Value, op: Operation, iteration: Iteration, noun: str) -> int:
        if not isinstance(number := iteration.scalars.constant(value), int):
            raise LostError(op, f"its {noun} is not known")
        return number

    def _spend(self, op: Operation, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise LostError(op, "the kernel runs too long to follow")


def _fixing(iteration: Iteration, values: Mapping[Value, Affine], owner: Operation) -> Iteration:
    """Leaves out each sum with an unknown from inside `owner`, which is stale by now."""
    fixed = {
        value: sum
        for value, sum in values.items()
        if not any(_is_inside(symbol, owner) for symbol, _ in sum.terms)
    }
    return iteration._replace(scalars=iteration.scalars.fixing(fixed))


def _is_inside(symbol: Value, owner: Operation) -> bool:
    block = symbol.producer.block if symbol.producer else symbol.block
    holder = block.parent if block else None
    return holder is not None and (owner.callee or owner) in (holder, *holder.ancestors())
