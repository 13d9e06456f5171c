"""Builds the graphs of one unit of a program, runs the passes on them, and reports their faults."""

from collections.abc import Iterator, Sequence
from functools import partial

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.calls import is_private
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir.core import Operation, Value, walk
from ptoas_check.validator.layout.build import GraphBuilder, only_makes_results
from ptoas_check.validator.layout.canonicalize import canonicalize, erase_unused
from ptoas_check.validator.layout.graph import Fault, Node, post_order
from ptoas_check.validator.layout.inlining import Inlining
from ptoas_check.validator.layout.lanes import dropped_masks
from ptoas_check.validator.layout.outlines import Outlines, is_register, outlines_for
from ptoas_check.validator.layout.passes import layout_faults
from ptoas_check.validator.layout.scopes import Scopes, misplaced_syncs, returned_registers
from ptoas_check.validator.layout.shared_masks import shared_mask_faults
from ptoas_check.validator.layout.wording import Wording


def diagnostics(context: Context, versions: Sequence[Outlines]) -> Iterator[Diagnostic]:
    found: dict[tuple[str, Operation], tuple[Fault, Outlines, set[str]]] = {}
    escapes: dict[Operation, None] = {}
    for outlines in versions:
        for body, is_helper in _graphs(context, outlines):
            for fault in _faults(body, is_helper, context, outlines, escapes):
                _, _, holds = found.setdefault((fault.rule, fault.op), (fault, outlines, set()))
                holds.update(outlines.planner.equal_versions)
    for fault, outlines, holds in found.values():
        verifier, unknown_in = context.verifier, _unknown_in(fault, outlines, context)
        if scope := verifier.scope(sorted(holds), unknown_in):
            if fault.op in context.unreachable:
                scope = scope._replace(severity="warning")
            yield Wording(outlines.planner, context.spelling).diagnostic(fault, scope)
        elif any(each in unknown_in for each in verifier.versions):
            reason = (
                f"it has `{fault.rule}` in PTOAS {outlines.planner.version}, and whether that "
                f"holds for {verifier.settings.ptoas} is not known"
            )
            context.unchecked.append(Unchecked(fault.op.span, reason))
    _count_unchecked(escapes, context)


def _unknown_in(fault: Fault, outlines: Outlines, context: Context) -> list[str]:
    """The rule sets whose passes are not modelled, except those that have mended the fault."""
    mended: set[str] = set()
    for op in (fault.op, fault.register.cause):
        outcome = op and context.outcomes.get(op)
        if op and outcome and (outline := outlines.of(op, outcome)):
            mended.update(outline.plan.mended_in(fault.rule))
    return [each for each in context.rules.layout["unknown_in"] if each not in mended]


def _graphs(context: Context, outlines: Outlines) -> Iterator[tuple[list[Node], bool]]:
    """A graph for each function that the compiler keeps, and one for the ops outside functions.

    Each comes with whether the function is also inlined into another.
    """
    inlining = Inlining(len(context.ops))
    builder = partial(GraphBuilder, context.outcomes, context.scalars, outlines, inlining)
    for root in context.roots:
        if root.name == "func.func" and root.regions:
            is_helper = inlining.is_helper(root)
            if not (is_private(root) and is_helper):
                is_alone = is_helper or not (is_private(root) or root.callers)
                yield builder().function(root, callers_known=is_alone), is_helper
    if loose := [root for root in context.roots if root.name != "func.func"]:
        yield builder().block(loose), False
    reason = "there are too many calls to follow their layouts"
    context.unchecked += (Unchecked(call.span, reason) for call in inlining.skipped)


def _faults(
    body: list[Node],
    is_helper: bool,
    context: Context,
    outlines: Outlines,
    escapes: dict[Operation, None],
) -> Iterator[Fault]:
    planner = outlines.planner
    yield from dropped_masks(post_order(body))
    if context.settings.stage != "lowering":
        return
    nodes = canonicalize(body, planner)
    scopes = Scopes(body, planner.rules)
    yield from misplaced_syncs(nodes, planner.rules)
    yield from scopes.faults
    yield from returned_registers(body) if is_helper else ()
    escapes.update({node.op: None for node in nodes if node.kind == "opaque" and _is_virtual(node)})
    yield from layout_faults(nodes, planner)
    if scopes.may_share_masks:
        yield from shared_mask_faults(scopes.sites, planner)


def _is_virtual(node: Node) -> bool:
    return any(each.value.type and each.value.type.is_virtual for each in node.registers)


def _count_unchecked(escapes: dict[Operation, None], context: Context) -> None:
    """Counts each op at which a register leaves the model, unless the op is faulty."""
    for op in escapes:
        if (rule := context.rules.op(op.name)) and rule.is_logical:
            outcome = context.outcomes.get(op)
            if not outcome or {*outcome.verdict.taken_by}.isdisjoint(
                context.rules.layout["versions"]
            ):
                continue
            reason = "the layouts of this op are not modelled"
        elif op.name == "func.return":
            continue
        else:
            reason = "a register passes through code whose layouts are not followed"
        context.unchecked.append(Unchecked(op.span, reason))


def live_ops(context: Context, outlines: Outlines, drops_masks: bool) -> set[Operation]:
    """The ops that remain once branches are folded, and unused registers and functions dropped."""
    read = {value for op in context.ops for value in op.operands if not is_register(value)}
    # An op that does not lower is outside the model, but is dropped like any other.
    pure = {
        op
        for op in context.ops
        if op.results and read.isdisjoint(op.results) and only_makes_results(op, context.rules)
    }
    live = {op for op in context.ops if not read.isdisjoint(op.results)}
    for body, _ in _graphs(context, outlines):
        nodes = post_order(body)
        for node in nodes:
            node.writes = node.writes and node.op not in pure
            for register in node.registers:
                register.is_open = False
        for mask in () if drops_masks else filter(None, (node.dropped for node in nodes)):
            mask.is_open = True
        erase_unused(body)
        live.update(node.op for node in post_order(body))
    return live - context.unreachable


def scope_crossings(
    functions: Sequence[Operation], rules: Rules
) -> Iterator[tuple[Operation, Value]]:
    """Each op of lowered code that uses a register from another vector scope, and the register."""
    inlining, scalars = Inlining(len(walk(functions))), Scalars(rules)
    for version in rules.layout["versions"][:1]:
        outlines = outlines_for(rules, version)
        for function in functions:
            body = GraphBuilder({}, scalars, outlines, inlining).function(
                function, callers_known=True
            )
            canonicalize(body, outlines.planner)
            yield from ((each.op, each.register.value) for each in Scopes(body, rules).faults)
