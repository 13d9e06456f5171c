"""Sorts a unit's ops by what they mean for the order between pipes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.sync.events import SCALAR, VECTOR, Signal
from ptoas_check.validator.sync.signals import UNKNOWN, signal_of, vector_region

REMAINDERS = ("arith.remsi", "arith.remui", "arith.andi")


class Outline:
    """The walk steps through the `stepped` ops, and takes each other op with all that it holds.

    Such an op, a vector loop for example, is on one pipe that keeps its own accesses in order. The
    order of its iterations therefore does not matter.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.signals: dict[Operation, Signal] = {}
        #: The ops that may hold a flag, for all that is known.
        self.unknown: set[Operation] = set()
        #: For each op, the accesses that it makes or holds, with their pipes.
        self.accesses: dict[Operation, list[tuple[MemoryAccess, str]]] = defaultdict(list)
        #: The checked ops that write whole operands, of which the rules give no bytes.
        self.unplaced: list[Operation] = []
        rules = context.rules
        for access in context.accesses:
            if pipe := self._pipe(access.op):
                for op in access.op.lineage():
                    self.accesses[op].append((access, pipe))
        for op in context.ops:
            if isinstance(signal := signal_of(op, rules), Signal):
                self.signals[op] = signal
            elif signal == UNKNOWN and not (op.results or op.regions or vector_region(op, rules)):
                self.unknown.add(op)
            rule = rules.op(op.name)
            if rule and rule.effects and rule.effects.writes and not rule.unchecked:
                self.unplaced.append(op)
        calls = [op for op in context.ops if op.callee and op.callee.regions]
        pipes = {op: {pipe for _, pipe in held} for op, held in self.accesses.items()}
        unordered = [op for op in pipes if pipes[op] not in ({SCALAR}, {VECTOR})]
        self.stepped = with_ancestors([*self.signals, *self.unknown, *calls, *unordered])

    def controls(self, ops: Iterable[Operation]) -> list[Value]:
        """The values that decide which of these ops run, and with which ids."""
        deciding = (op for op in ops if op in self.signals or (op.regions and op in self.stepped))
        return [value for op in deciding for value in (*op.operands[:3], *_tested(op))]

    def _pipe(self, op: Operation) -> str | None:
        """A scalar access inside a vector scope belongs to the vector pipe."""
        effects = effects_of(op, self.context.rules)
        pipe = effects.pipe if effects else None
        return VECTOR if pipe == SCALAR and vector_region(op, self.context.rules) else pipe


def _tested(op: Operation) -> Sequence[Value]:
    end = op.body.terminator if op.name == "scf.while" else None
    return end.operands[:1] if end else ()


def with_ancestors(ops: Iterable[Operation]) -> set[Operation]:
    return {holder for op in ops for holder in op.lineage()}
