"""Checks the chains of `!pto.align` values, which carry the state of unaligned loads and stores."""

from collections.abc import Sequence

from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.users import Use
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir import Operation, Value

#: The role of the state among the operands of an op that continues or flushes a stream.
_STATE = "align"


def analyse(context: Context) -> list[Diagnostic]:
    members = {op: state for op in context.ops if (state := op.operand(_STATE))}
    faults = [fault for pair in members.items() if (fault := _source_fault(context, *pair))]
    if faults or not members:
        return faults
    types = {state.type for state in members.values()} - {None}
    arguments = (value for op in context.ops for block in op.blocks for value in block.arguments)
    results = (value for op in context.ops for value in op.results)
    states = [value for value in (*arguments, *results) if value.type in types]
    for state in states:
        if len(uses := context.users.of(state)) > 1 and not _are_alternatives(uses, state):
            fault = _fault(context, uses[1].op, state, "is stale, since an earlier op has used it")
            faults.append(fault._replace(related=(Label(uses[0].op.span, "first used here"),)))
    unused = (state for state in states if not context.users.of(state))
    return faults or [
        diagnostic(
            context.rules, "unflushed-store", op.span, op=f"`{context.spelling.op(op.name)}`"
        )
        for state in unused
        if (op := state.producer) and (origin := _origin(state)) is not state
        if _direction(context, origin.producer) == "stores"
    ]


def _source_fault(context: Context, op: Operation, state: Value) -> Diagnostic | None:
    loop = next((parent for parent in op.ancestors() if parent.name == "scf.for"), None)
    holder, origin = state.home and state.home.parent, _origin(state)
    if loop and holder and loop not in holder.lineage():
        return _fault(context, op, state, "comes from outside the loop, so iterations share it")
    # The versions that were measured also want the state to be made in the loop's own body.
    measured = context.verifier.scope(context.rules.layout.versions)
    if loop and holder not in (None, loop) and measured:
        fault = _fault(context, op, state, "is made in a scope or branch inside a loop")
        help = "put the loop inside the scope, and start the stream in the loop's body"
        return fault._replace(severity=measured.severity, versions=measured.versions, help=help)
    is_argument = origin.block and context.spelling is IR  # a Python function is inlined
    if is_argument or (origin.producer and origin.producer.name == "scf.if"):
        return _fault(context, op, state, "does not come from one op that starts a stream")
    direction = _direction(context, origin.producer)
    if direction not in (None, _direction(context, op)):
        return _fault(context, op, state, f"belongs to a stream of {direction}")
    return None


def _direction(context: Context, op: Operation | None) -> str | None:
    """Whether an op belongs to a stream of loads or of stores, if it belongs to any."""
    if not (effects := op and effects_of(op, context.rules)) or not effects.pipe:
        return None
    return "loads" if any(access.effect == "read" for access in effects.accesses) else "stores"


def _fault(context: Context, op: Operation, state: Value, reason: str) -> Diagnostic:
    value = f"`{name}`" if (name := op.name_of(state)) else "this state"
    fault = diagnostic(context.rules, "align-chain", op, value=value, reason=reason)
    return fault._replace(value=name)


def _origin(state: Value) -> Value:
    """The earliest state of the chain that can be reached."""
    while True:
        op, block = state.producer, state.block
        if block and block.parent and block.parent.name == "scf.for":
            # The loop's counter is the first argument, and its bounds are three operands.
            state = block.parent.operands[block.arguments.index(state) + 2]
        elif op and op.name in ("scf.for", "scf.if"):
            ends = filter(None, (block.terminator for block in op.blocks))
            origins = {_origin(end.operands[op.results.index(state)]) for end in ends}
            return origins.pop() if len(origins) == 1 else state
        elif op and (earlier := op.operand(_STATE)):
            state = earlier
        else:
            return state


def _are_alternatives(uses: Sequence[Use], state: Value) -> bool:
    """Whether each use is in a branch of its own of one `scf.if`, which gives the next state."""
    blocks = [use.op.block for use in uses]
    branch, *others = {use.op.parent for use in uses}
    if others or branch is None or branch.name != "scf.if" or len(set(blocks)) < len(blocks):
        return False
    yields_state = any(result.type == state.type for result in branch.results)
    return yields_state and all(_STATE in use.op.roles for use in uses)
