"""Builds the graphs of one unit of a program, runs the passes on them, and reports their faults.

A pass is imported when a graph needs it, so physical code loads only the check of vector scopes.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.calls import Inlining, is_private
from ptoas_check.validator.analysis.effects import is_logical
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir import Operation, Value, walk
from ptoas_check.validator.layout.build import GraphBuilder, only_makes_results
from ptoas_check.validator.layout.canonicalize import canonicalize, surviving
from ptoas_check.validator.layout.graph import Breach, Node, is_register, post_order
from ptoas_check.validator.layout.outlines import outline_of
from ptoas_check.validator.layout.plans import Planner, planner_for
from ptoas_check.validator.layout.scopes import VectorScopes, misplaced_syncs, returned_registers

_FRAGMENT = "it returns a register, which lowers only where it is inlined"


def diagnostics(context: Context) -> Iterator[Diagnostic]:
    faults: dict[tuple[str, Operation], tuple[Breach, Planner, set[str]]] = {}
    for planner in _planners(context):
        for body, is_helper in _graphs(context, planner):
            for fault in _faults(body, is_helper, context, planner):
                _, _, holds = faults.setdefault((fault.rule, fault.op), (fault, planner, set()))
                holds.update(planner.equal_versions)
    for fault, planner, holds in faults.values():
        unknown_in = _unknown_in(fault, planner, context)
        if scope := context.verifier.scope(sorted(holds), unknown_in):
            from ptoas_check.validator.layout.wording import worded

            if fault.op in context.unreachable:
                scope = scope._replace(severity="warning")
            yield worded(fault, scope, planner, context)
        elif any(version in unknown_in for version in context.verifier.versions):
            reason = (
                f"it has `{fault.rule}` in PTOAS {planner.version}, and whether that "
                f"holds for {context.settings.ptoas} is not known"
            )
            context.unchecked.insert(0, Unchecked(fault.op.span, reason))  # the first reason counts


def _planners(context: Context) -> list[Planner]:
    """The modelled versions that are asked about. Failing those, the latest finds the risks."""
    rules, asked = context.rules, context.verifier.versions
    versions = [version for version in asked if version in rules.layout.versions]
    if not versions and any(version in rules.layout.unknown_in for version in asked):
        versions = [name for name in rules.versions if name in rules.layout.versions][-1:]
    return [planner_for(rules, version, context.verifier.surface) for version in versions]


def _unknown_in(fault: Breach, planner: Planner, context: Context) -> list[str]:
    """The rule sets whose passes are not modelled, except those that have mended the fault."""
    mended: set[str] = set()
    for op in (fault.op, fault.register.cause):
        if op in context.outcomes and (outline := outline_of(context.outcomes[op], planner, False)):
            mended.update(outline.plan.mended_in(fault.rule))
    return [version for version in planner.table.unknown_in if version not in mended]


def _graphs(context: Context, planner: Planner) -> Iterator[tuple[list[Node], bool]]:
    """A graph for each function that the compiler keeps, and one for the ops outside functions.

    Each comes with whether the function is also inlined into another.
    """
    inlining = Inlining(len(context.ops))
    builder = partial(GraphBuilder, context.outcomes, context.scalars, planner, inlining)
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
    body: list[Node], is_helper: bool, context: Context, planner: Planner
) -> Iterator[Breach]:
    written = post_order(body)
    if any(node.dropped for node in written):
        from ptoas_check.validator.layout.dropped_masks import dropped_masks

        yield from dropped_masks(written, context.rules)
    if context.settings.stage != "lowering":
        return
    nodes = canonicalize(body, planner)
    scopes = VectorScopes(body, context.rules)
    yield from misplaced_syncs(nodes, context.rules)
    yield from scopes.faults
    for returned in returned_registers(body):
        if is_helper:
            yield returned
        elif not (returned.op.parent and returned.op.parent.callers):
            context.unchecked.append(Unchecked(returned.op.span, _FRAGMENT))
    for node in nodes:
        if node.kind == "opaque" and (reason := _why_unchecked(node, context)):
            context.unchecked.append(Unchecked(node.op.span, reason))
    if any(is_logical(node.op, context.rules) or _has_logical_register(node) for node in nodes):
        from ptoas_check.validator.layout.passes import layout_faults

        yield from layout_faults(nodes, planner)
    if len({site.run for site in scopes.sites}) > 1:
        from ptoas_check.validator.layout.shared_masks import shared_mask_faults

        yield from shared_mask_faults(scopes.sites, context.rules)


def _has_logical_register(node: Node) -> bool:
    return any(register.value.kind in ("vreg", "mask") for register in node.registers)


def _why_unchecked(node: Node, context: Context) -> str | None:
    """Why an op at which a register leaves the model is unchecked. A faulty op is not."""
    op = node.op
    if op.name == "func.return" or not _has_logical_register(node):
        return None
    if not is_logical(op, context.rules):
        return "a register passes through code whose layouts are not followed"
    taken_by = context.outcomes[op].verdict.taken_by if op in context.outcomes else ()
    is_taken = any(version in context.rules.layout.versions for version in taken_by)
    return "the layouts of this op are not modelled" if is_taken else None


def live_ops(context: Context) -> set[Operation]:
    """The ops that remain once branches are folded, and unused registers are dropped."""
    if not (planners := _planners(context)):
        return set(context.ops)
    keeps_masks = planners[0].version not in context.verifier.versions
    numbers = (value for op in context.ops for value in op.operands if not is_register(value))
    live = {value.producer for value in numbers if value.producer}
    for body, _ in _graphs(context, planners[0]):
        nodes = post_order(body)
        for node in nodes:
            # An op that does not lower is outside the model, but is dropped like any other.
            node.writes &= node.op in live or not only_makes_results(node.op, context.rules)
            for register in node.registers:
                register.is_open = False
        for node in nodes:
            if node.dropped and keeps_masks:
                node.dropped.is_open = True
        live.update(node.op for node in surviving(body))
    return live


def scope_crossings(
    functions: Sequence[Operation], rules: Rules
) -> Iterator[tuple[Operation, Value]]:
    """Each op of lowered code that uses a register from another vector scope, and the register."""
    inlining, scalars = Inlining(len(walk(functions))), Scalars(rules)
    for function in functions if rules.layout.versions else ():
        planner = planner_for(rules, rules.layout.versions[0])
        body = GraphBuilder({}, scalars, planner, inlining).function(function, callers_known=True)
        canonicalize(body, planner)
        yield from ((fault.op, fault.register.value) for fault in VectorScopes(body, rules).faults)
