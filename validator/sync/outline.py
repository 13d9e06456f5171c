"""Sorts a unit's ops by what they mean for the order between pipes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir.core import Operation, Value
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
        copies = []
        for access in context.accesses:
            if pipe := self._pipe(access.op):
                copies += [access.op] * (pipe not in (SCALAR, VECTOR))
                for op in (access.op, *access.op.ancestors()):
                    self.accesses[op].append((access, pipe))
        for op in context.ops:
            if isinstance(signal := signal_of(op, context.rules), Signal):
                self.signals[op] = signal
            elif signal == UNKNOWN and not (
                op.results or op.regions or vector_region(op, context.rules)
            ):
                self.unknown.add(op)
        calls = [op for op in context.ops if op.callee and op.callee.regions]
        mixed = [op for op, held in self.accesses.items() if len({pipe for _, pipe in held}) > 1]
        self.stepped = with_ancestors([*copies, *self.signals, *self.unknown, *calls, *mixed])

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
    found: set[Operation] = set()
    for op in ops:
        holder: Operation | None = op
        while holder and holder not in found:
            found.add(holder)
            holder = holder.parent
    return found
