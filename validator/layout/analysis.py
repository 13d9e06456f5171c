"""The faults that lie between ops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.assignment import assign_layouts
from ptoas_check.validator.layout.conflicts import Clash, certain_clashes, chosen_clashes
from ptoas_check.validator.layout.graph import Graph, closed_nodes
from ptoas_check.validator.layout.masks import Granularities, observed_drops
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.layout.wording import Wording
from ptoas_check.validator.verify.ops import Outcome

Steps = list[tuple[Operation, Plan | None]]


def analyse(context: Context) -> Iterator[Diagnostic]:
    planner = _planner(context.rules)
    wording, steps = Wording(planner, context.explainer), _steps(context)
    readers: dict[Operation, Operation] = {}
    for op, reader in observed_drops(steps):
        readers.setdefault(op, reader)
    yield from map(wording.dropped_mask, readers, readers.values())
    if context.settings.stage != "lowering" or not context.verifier.has_flow:
        return
    live = _live(steps, escaping := _escaping(context))
    granularities = Granularities(live)
    yield from map(wording.width_clash, granularities.clashes)
    bits = granularities.bits()
    if granularities.clashes or _is_settled(live, bits):
        return
    nodes = Graph(live, escaping, bits, planner).nodes
    assign_layouts(nodes, planner.default)
    if not (chosen := list(chosen_clashes(nodes, planner))):
        return
    # Beside anything unknown the compiler may choose otherwise, so only the certain is said.
    closed = closed_nodes(nodes)
    certain = certain_clashes([node for node in nodes if node not in closed], planner)
    sure = chain((clash for clash in reversed(chosen) if clash.node in closed), certain)
    yield from map(wording.clash, _independent(sure))


def live_ops(context: Context) -> set[Operation]:
    """The ops of the rules file that the compiler does not drop as unused."""
    return {op for op, _ in _live(_steps(context), _escaping(context))}


@lru_cache(maxsize=8)
def _planner(rules: Rules) -> Planner:
    return Planner(rules)


@lru_cache(maxsize=1 << 14)
def _plan(outcome: Outcome, rules: Rules) -> Plan | None:
    """The tables hold for ops that their versions take, with layouts left open."""
    if set(outcome.verdict.taken_by).isdisjoint(rules.flow["versions"]):
        return None
    if any(type and type.is_laid_out for type in outcome.types):
        return None
    return _planner(rules).of_op(outcome.rule.name, outcome.verdict.bindings)


def _is_step(op: Operation, context: Context) -> bool:
    return op in context.outcomes or op.name.startswith(VMI_PREFIX)


def _steps(context: Context) -> Steps:
    return [
        (op, _plan(context.outcomes[op], context.rules) if op in context.outcomes else None)
        for op in context.ops
        if _is_step(op, context)
    ]


def _escaping(context: Context) -> set[Value]:
    return {value for op in context.ops if not _is_step(op, context) for value in op.operands}


def _live(steps: Steps, escaping: set[Value]) -> Steps:
    used, live = set(escaping), []
    for step in reversed(steps):
        op, plan = step
        if op.results and used.isdisjoint(op.results):
            continue
        live.append(step)
        if plan and plan.ignores:
            pairs = zip(op.roles, op.operands, strict=True)
            used.update([value for role, value in pairs if role not in plan.ignores])
        else:
            used.update(op.operands)
    return live[::-1]


def _is_settled(steps: Steps, mask_bits: Mapping[Value, int]) -> bool:
    """Whether the default layout suits every op, and no mask must change its granularity."""
    plans = [plan for _, plan in steps if plan]
    widths = {*mask_bits.values(), *(plan.bits for plan in plans)} - {0}
    return all(plan.content for plan in plans) and (not mask_bits or len(widths) == 1)


def _independent(clashes: Iterator[Clash]) -> Iterator[Clash]:
    """One clash for each op, and for each claim that went wrong."""
    seen: set[object] = set()
    for clash in clashes:
        involved = {clash.node.op, clash.wire, clash.cause, clash.wire.cause} - {None}
        if seen.isdisjoint(involved):
            yield clash
        seen |= involved
