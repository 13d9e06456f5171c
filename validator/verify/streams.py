"""Checks the chains of `!pto.align` values, which carry the state of unaligned loads and stores."""

from collections.abc import Iterator, Sequence

from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.users import Use
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir.core import Block, Operation, Value

#: The role of the state among the operands of an op that continues or flushes a stream.
_STATE = "align"


def analyse(context: Context) -> Iterator[Diagnostic]:
    members = [op for op in context.ops if _STATE in op.roles]
    return _AlignChains(context).faults(members) if members else iter(())


class _AlignChains:
    def __init__(self, context: Context) -> None:
        self._context = context

    def faults(self, members: Sequence[Operation]) -> Iterator[Diagnostic]:
        """`members` are the ops that take a state."""
        states = [op.operands[op.roles.index(_STATE)] for op in members]
        faults = [self._source_fault(*pair) for pair in zip(members, states, strict=True)]
        types = {state.type for state in states} - {None}
        values = [value for value in _values(self._context.ops) if value.type in types]
        if not any(faults):
            faults = [self._fork(value) for value in values]
        if not any(faults):
            faults = [self._unflushed(value) for value in values]
        return filter(None, faults)

    def _source_fault(self, op: Operation, state: Value) -> Diagnostic | None:
        loop = next((parent for parent in op.ancestors() if parent.name == "scf.for"), None)
        holder = _holder(state)
        if loop and holder and loop not in (holder, *holder.ancestors()):
            return self._fault(
                op, state, "comes from outside the loop, so each iteration reuses it"
            )
        if loop and holder and holder is not loop and (fault := self._nested_fault(op, state)):
            return fault
        origin = _origin(state)
        if origin.block and origin.block.parent and origin.block.parent.name == "func.func":
            is_known = self._context.verifier.surface == "ir"  # a Python function is inlined
            return self._fault(op, state, "comes from no op of this function") if is_known else None
        loads = origin.producer and self._loads(origin.producer)
        if loads is not None and loads != self._loads(op):
            return self._fault(
                op, state, f"belongs to a stream of {'loads' if loads else 'stores'}"
            )
        return None

    def _nested_fault(self, op: Operation, state: Value) -> Diagnostic | None:
        """The versions that were measured want the state defined in the loop's own body."""
        measured = self._context.rules.layout
        scope = self._context.verifier.scope(measured["versions"], measured["unknown_in"])
        return scope and self._fault(op, state, "is made in a scope or branch of a loop")._replace(
            severity=scope.severity,
            versions=scope.versions,
            notes=(scope.note,) if scope.note else (),
            help="put the loop inside the vector scope, and start the stream in the loop's body",
        )

    def _fork(self, state: Value) -> Diagnostic | None:
        uses = self._context.users.of(state)
        if len(uses) < 2 or _are_alternatives(uses, state):
            return None
        fault = self._fault(
            uses[1].op, state, "is used twice, and the second use has a stale state"
        )
        return fault._replace(related=(Label(uses[0].op.span, "first used here"), *fault.related))

    def _unflushed(self, state: Value) -> Diagnostic | None:
        context, origin = self._context, _origin(state)
        if state is origin or context.users.of(state) or not (state.producer and origin.producer):
            return None
        if self._loads(origin.producer) is not False:
            return None
        op = state.producer
        name = f"`{op.spelling or context.spelling.op(op.name)}`"
        return diagnostic(context.rules, "unflushed-store", op.span, op=name)

    def _loads(self, op: Operation) -> bool | None:
        """Whether an op of a stream reads memory. `None` for an op that is of no stream."""
        effects = effects_of(op, self._context.rules)
        if effects is None or not effects.pipe:
            return None
        return any(access["effect"] == "read" for access in effects.accesses)

    def _fault(self, op: Operation, state: Value, reason: str) -> Diagnostic:
        name = op.name_of(state)
        value = f"`{name}`" if name else "this state"
        fault = diagnostic(self._context.rules, "align-chain", op.span, value=value, reason=reason)
        return fault._replace(value=name, related=tuple(op.context()))


def _values(ops: Sequence[Operation]) -> Iterator[Value]:
    for op in ops:
        yield from op.results
        for block in op.blocks:
            yield from block.arguments


def _holder(value: Value) -> Operation | None:
    """The op in whose region a value is defined."""
    if value.block:
        return value.block.parent
    return value.producer.parent if value.producer else None


def _origin(state: Value) -> Value:
    """The earliest state of the chain that can be reached."""
    while earlier := _previous(state):
        state = earlier
    return state


def _previous(state: Value) -> Value | None:
    producer, block = state.producer, state.block
    if block and block.parent and block.parent.name == "scf.for":
        position = block.arguments.index(state) - 1  # the loop's counter comes first
        return block.parent.operands_in("init")[position] if position >= 0 else None
    if producer and producer.name in ("scf.for", "scf.if") and (end := producer.body.terminator):
        return end.operands[producer.results.index(state)]
    return producer.operand(_STATE) if producer else None


def _are_alternatives(uses: Sequence[Use], state: Value) -> bool:
    """Whether each use is in a branch of its own of one `scf.if`, which gives the next state."""
    blocks: list[Block | None] = [use.op.block for use in uses]
    branch, *others = {block and block.parent for block in blocks}
    if others or branch is None or branch.name != "scf.if" or len(set(blocks)) < len(blocks):
        return False
    yields_state = any(result.type == state.type for result in branch.results)
    return yields_state and all(_STATE in use.op.roles for use in uses)
