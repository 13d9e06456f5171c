"""Builds the graphs of one unit of a program, runs the passes on them, and reports their faults.

A pass is imported when a graph needs it, so physical code loads only the check of vector scopes.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.calls import is_private
from ptoas_check.validator.analysis.effects import is_logical
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir.core import Operation, Value, walk
from ptoas_check.validator.layout.build import GraphBuilder, only_makes_results
from ptoas_check.validator.layout.canonicalize import canonicalize, erase_unused
from ptoas_check.validator.layout.graph import Breach, Node, post_order
from ptoas_check.validator.layout.inlining import Inlining
from ptoas_check.validator.layout.outlines import Outlines, is_register, outlines_for
from ptoas_check.validator.layout.scopes import VectorScopes, misplaced_syncs, returned_registers

_FRAGMENT = "it returns a register, which lowers only where it is inlined"


def diagnostics(context: Context) -> Iterator[Diagnostic]:
    faults: dict[tuple[str, Operation], tuple[Breach, Outlines, set[str]]] = {}
    escapes: dict[Operation, str] = {}
    for outlines in _modelled(context):
        for body, is_helper in _graphs(context, outlines):
            for fault in _faults(body, is_helper, context, outlines, escapes):
                _, _, holds = faults.setdefault((fault.rule, fault.op), (fault, outlines, set()))
                holds.update(outlines.planner.equal_versions)
    for fault, outlines, holds in faults.values():
        verifier, unknown_in = context.verifier, _unknown_in(fault, outlines, context)
        if scope := verifier.scope(sorted(holds), unknown_in):
            from ptoas_check.validator.layout.wording import LayoutWording

            if fault.op in context.unreachable:
                scope = scope._replace(severity="warning")
            yield LayoutWording(outlines.planner, context.spelling).diagnostic(fault, scope)
        elif any(version in unknown_in for version in verifier.versions):
            reason = (
                f"it has `{fault.rule}` in PTOAS {outlines.planner.version}, and whether that "
                f"holds for {verifier.settings.ptoas} is not known"
            )
            context.unchecked.append(Unchecked(fault.op.span, reason))
    context.unchecked += (Unchecked(op.span, reason) for op, reason in escapes.items())


def _modelled(context: Context) -> list[Outlines]:
    """The modelled versions that are asked about. Failing those, the latest finds the risks."""
    rules, asked = context.rules, context.verifier.versions
    versions = [version for version in asked if version in rules.layout["versions"]]
    if not versions and any(version in rules.layout["unknown_in"] for version in asked):
        versions = [name for name in rules.versions if name in rules.layout["versions"]][-1:]
    return [outlines_for(rules, version, context.verifier.surface) for version in versions]


def _unknown_in(fault: Breach, outlines: Outlines, context: Context) -> list[str]:
    """The rule sets whose passes are not modelled, except those that have mended the fault."""
    mended: set[str] = set()
    for op in (fault.op, fault.register.cause):
        outcome = op and context.outcomes.get(op)
        if op and outcome and (outline := outlines.of(op, outcome)):
            mended.update(outline.plan.mended_in(fault.rule))
    return [version for version in context.rules.layout["unknown_in"] if version not in mended]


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
    escapes: dict[Operation, str],
) -> Iterator[Breach]:
    planner = outlines.planner
    written = post_order(body)
    if any(node.dropped for node in written):
        from ptoas_check.validator.layout.lanes import dropped_masks

        yield from dropped_masks(written)
    if context.settings.stage != "lowering":
        return
    nodes = canonicalize(body, planner)
    scopes = VectorScopes(body, planner.rules)
    yield from misplaced_syncs(nodes, planner.rules)
    yield from scopes.faults
    for returned in returned_registers(body):
        if is_helper:
            yield returned
        elif not (returned.op.parent and returned.op.parent.callers):
            escapes[returned.op] = _FRAGMENT
    for node in nodes:
        if node.kind == "opaque" and (reason := _escape(node, context)):
            escapes[node.op] = reason
    if any(is_logical(node.op, context.rules) or _has_logical_register(node) for node in nodes):
        from ptoas_check.validator.layout.passes import layout_faults

        yield from layout_faults(nodes, planner)
    if len({site.run for site in scopes.sites}) > 1:
        from ptoas_check.validator.layout.shared_masks import shared_mask_faults

        yield from shared_mask_faults(scopes.sites, planner)


def _has_logical_register(node: Node) -> bool:
    types = (register.value.type for register in node.registers)
    return any(type and type.is_virtual for type in types)


def _escape(node: Node, context: Context) -> str | None:
    """Why an op at which a register leaves the model is unchecked. A faulty op is not."""
    op = node.op
    if op.name == "func.return" or not _has_logical_register(node):
        return None
    if not is_logical(op, context.rules):
        return "a register passes through code whose layouts are not followed"
    taken_by = context.outcomes[op].verdict.taken_by if op in context.outcomes else ()
    is_taken = any(version in context.rules.layout["versions"] for version in taken_by)
    return "the layouts of this op are not modelled" if is_taken else None


def live_ops(context: Context) -> set[Operation]:
    """The ops that remain once branches are folded, and unused registers are dropped."""
    if not (modelled := _modelled(context)):
        return set(context.ops)
    drops_masks = modelled[0].planner.version in context.verifier.versions
    read = {value for op in context.ops for value in op.operands if not is_register(value)}
    # An op that does not lower is outside the model, but is dropped like any other.
    pure = {
        op
        for op in context.ops
        if op.results and read.isdisjoint(op.results) and only_makes_results(op, context.rules)
    }
    live = {op for op in context.ops if not read.isdisjoint(op.results)}
    for body, _ in _graphs(context, modelled[0]):
        nodes = post_order(body)
        for node in nodes:
            node.writes = node.writes and node.op not in pure
            for register in node.registers:
                register.is_open = False
        for mask in () if drops_masks else filter(None, (node.dropped for node in nodes)):
            mask.is_open = True
        erase_unused(body)
        live.update(node.op for node in post_order(body))
    return live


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
            for fault in VectorScopes(body, rules).faults:
                yield fault.op, fault.register.value
