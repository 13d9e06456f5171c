"""Steps through a function with values for its inputs, and feeds the engine what would run."""

from collections.abc import Mapping, Sequence

from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.ir import Block, Operation, Value
from ptoas_check.validator.sync.analysis import SCHEDULED
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import Event
from ptoas_check.validator.sync.outline import Outline
from ptoas_check.validator.sync.periods import sample
from ptoas_check.validator.sync.static_access import StaticAccess, holders

#: The budget of a walk: a fixed part, and a part for each op.
_STEPS, _STEPS_PER_OP = 20_000, 50
_MOST_CALL_DEPTH = 16


class _LostError(Exception):
    """The walk cannot go on. The arguments are the op and the reason."""


class Walk:
    """One walk of a function, which is made at once."""

    def __init__(self, outline: Outline, function: Operation, inputs: Mapping[Value, int]) -> None:
        self.inputs, self.engine = inputs, Engine()
        self.reached: set[Operation] = set()
        #: The ops that could not be judged, with the reasons.
        self.unchecked: dict[Operation, str] = {}
        self._outline, self._function = outline, function
        #: What is left of the budget.
        self.steps = _STEPS + _STEPS_PER_OP * len(outline.context.ops)
        #: The iterations that follow skipped ones.
        self._jumps: set[tuple[Operation, int]] = set()
        fixed = {value: Affine(number) for value, number in inputs.items()}
        try:
            self._enter(function, Iteration(outline.context.scalars.fixing(fixed)))
            self.engine.finish()
        except _LostError as lost:
            self.unchecked[lost.args[0]] = lost.args[1]

    def skips_between(self, earlier: Event, later: Event) -> bool:
        """Whether the accesses are in one loop, on either side of iterations that were skipped."""
        first, second = dict(earlier.loops), dict(later.loops)
        return any(first.get(loop, at) < at <= second.get(loop, -1) for loop, at in self._jumps)

    def _run(self, block: Block, iteration: Iteration, *arguments: Affine) -> list[Affine]:
        """Returns what the block yields."""
        outline, owner = self._outline, block.parent or self._function
        iteration = _fixing(iteration, block.arguments, arguments, owner)
        self.steps -= 1
        for op in block.operations:
            if self.steps < 0:
                raise _LostError(owner, "the kernel runs too long to follow")
            if op in outline.unknown:
                raise _LostError(op, "it may set or wait for a flag")
            if op in outline.signals:
                self._signal(op, iteration)
            elif op in outline.stepped and (op.regions or op.callee):
                iteration = _fixing(iteration, op.results, self._enter(op, iteration), op)
            else:
                for access, pipe in outline.accesses.get(op, ()):
                    self._feed(StaticAccess(outline.context, access, pipe, iteration, op))
        end = block.terminator
        return [iteration.scalars.affine(value) for value in end.operands] if end else []

    def _signal(self, op: Operation, iteration: Iteration) -> None:
        signal = self._outline.signals[op]
        number = _number(op, iteration, "id") if op.operands else signal.id
        # TileLang renumbers the ids of the flags in its source.
        ids = None if SCHEDULED in self._function.attributes else signal.ids
        self._feed(signal._replace(id=number, loops=iteration.loops, ids=ids))

    def _feed(self, event: Event) -> None:
        self.steps -= 1
        self.reached.add(event.op)
        self.engine.feed(event)

    def _enter(self, op: Operation, iteration: Iteration) -> Sequence[Affine]:
        """Runs an op with regions, or a call, and returns its results."""
        if op.callee and len(iteration.calls) < _MOST_CALL_DEPTH:
            return self._enter(op.callee, iteration.calling(op))
        if iteration.scalars.is_loop(op):
            return self._loop(op, iteration)
        if op.name == "scf.while" and len(op.blocks) == 2:
            return self._while(op, iteration)
        if op.name == "scf.if" and op.operands:
            taken = op.blocks[:1] if _number(op, iteration, "condition") else op.blocks[1:]
            return self._run(taken[0], iteration) if taken else ()
        if len(op.blocks) == 1 and iteration.entering(op.body) is iteration:
            return self._run(op.body, iteration)
        raise _LostError(op, "it is not known whether, or how often, this code runs")

    def _loop(self, loop: Operation, iteration: Iteration) -> Sequence[Affine]:
        scalars = iteration.scalars
        if (trips := scalars.trip_count(loop)) is None:
            raise _LostError(loop, "the loop's count is not known")
        start, _, step, *carried = map(scalars.affine, loop.operands)
        period, numbers = sample(self._outline, loop, trips, scalars)
        history, expected = [carried], 0
        for number in numbers:
            inner = iteration._replace(loops=(*iteration.loops, (loop, number)))
            if periods := (number - expected) // period:
                # Each carried value goes on changing as it did in the last period.
                self._jumps.add((loop, number))
                pairs = zip(carried, history[-1 - period], strict=True)
                carried = [now.plus(now.plus(old, -1), periods) for now, old in pairs]
            carried = self._run(loop.body, inner, start.plus(step, number), *carried)
            history.append(carried)
            expected = number + 1
        return carried

    def _while(self, loop: Operation, iteration: Iteration) -> Sequence[Affine]:
        carried, number = [iteration.scalars.affine(value) for value in loop.operands], 0
        while True:
            inner = iteration._replace(loops=(*iteration.loops, (loop, number)))
            condition, *passed = self._run(loop.blocks[0], inner, *carried)
            if condition.terms:
                raise _LostError(loop, "the loop's count is not known")
            if not condition.offset:
                return passed
            carried, number = self._run(loop.blocks[1], inner, *passed), number + 1


def _number(op: Operation, iteration: Iteration, noun: str) -> int:
    if not isinstance(number := iteration.scalars.constant(op.operands[0]), int):
        raise _LostError(op, f"its {noun} is not known")
    return number


def _fixing(
    iteration: Iteration, values: Sequence[Value], sums: Sequence[Affine], owner: Operation
) -> Iteration:
    """Leaves out each sum with an unknown from inside `owner`, which is stale by now."""
    fixed = {
        value: sum
        for value, sum in zip(values, sums, strict=False)
        if not any((owner.callee or owner) in holders(symbol) for symbol, _ in sum.terms)
    }
    return iteration._replace(scalars=iteration.scalars.fixing(fixed)) if fixed else iteration
