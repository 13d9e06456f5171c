"""Finds the layouts that do not fit. It mirrors `pto-validate-vmi-layout-ir` and `vmi-to-vpto`."""

from collections.abc import Iterator

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.lanes import operation_name
from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.ir import Layout
from ptoas_check.validator.layout.graph import Breach, Node, Register
from ptoas_check.validator.layout.plans import Plan, Planner, Row
from ptoas_check.validator.layout.relayout import can_relayout

CONFLICT, UNSUPPORTED = "layout-conflict", "layout-lowering"
SPARE_LANES = "spare-lanes"
_MOST_DEPTH = 32


def misfits(nodes: list[Node], default: Layout) -> Iterator[Breach]:
    """Ops that assignment left with layouts that are in none of their rows."""
    for node in nodes:
        if node.kind == "phi":
            wanted = node.results[0].layout
            for register in node.registers:
                if register.layout != wanted:
                    cause = node.results[0].cause
                    yield Breach(CONFLICT, node.op, register, register.layout, wanted, cause)
        elif node.plan and node.kind == "op" and (fault := _misfit(node, node.plan, default)):
            yield fault


def _misfit(node: Node, plan: Plan, default: Layout) -> Breach | None:
    made = node.results[0].layout if node.results else None
    rows = plan.by_result.get(made)
    for result in node.results:
        if not rows or result.layout != made:
            has = result.layout or default
            return Breach(UNSUPPORTED, node.op, result, has, other=result.cause)
    if not (rows and (wanted := rows[0].source) and node.operands):
        return None
    if len(rows) > 1:
        first = node.operands[0]
        if (layout := first.wanted or first.register.layout) and (layout, made) in rows:
            wanted = layout
    for use in node.operands:
        if (layout := use.wanted or use.register.layout) != wanted:
            cause = node.results[0].cause if node.results else None
            return Breach(CONFLICT, node.op, use.register, layout or default, wanted, cause)
    return None


def unsupported(nodes: list[Node], rules: Rules) -> Iterator[Breach]:
    """Relayouts that do not exist, and ops in layouts that they give no code or wrong code in."""
    emitted = None
    for node in nodes:
        plan = node.plan
        if plan is None or not (plan.limits or node.kind == "relayout"):
            continue
        source = node.operands[0].register if plan.rows and plan.rows[0].source else None
        if source and source.is_mask:  # a mask only follows its data
            source = node.operands[-1].register
        result = node.results[0] if node.results else None
        row = Row(source.layout if source else None, result.layout if result else None)
        limit = plan.limits.get(row)
        if node.kind == "relayout" and (moved := node.operands[0].register).layout != row.result:
            if limit or row not in plan.rows:
                yield Breach(CONFLICT, node.op, moved, moved.layout, row.result, node.cause, limit)
        elif limit and (blamed := source if limit.on == "operands" else result):
            emitted = emitted or _emitted(nodes)
            if node in emitted and (limit.rule != SPARE_LANES or _may_spill(node, rules)):
                yield Breach(limit.rule, node.op, blamed, blamed.layout, None, blamed.cause, limit)


def _may_spill(store: Node, rules: Rules) -> bool:
    """Whether the store's mask may be on in the lanes of its register that its vector leaves spare.

    A mask that is made from a count is off there. A comparison or a negation works on them too.
    """
    known: dict[Register, bool] = {}

    def spills(mask: Register, depth: int) -> bool:
        if mask not in known and (node := mask.producer) and depth < _MOST_DEPTH:
            known[mask] = False
            inputs = [not source.is_mask or spills(source, depth + 1) for source in node.inputs]
            name = operation_name(node.op, rules) if node.kind == "op" else None
            is_and = node.identity == "mask_and" or name == "vand"
            known[mask] = all(inputs) if is_and else name == "vnot" or any(inputs)
        return known.get(mask, False)

    return any(spills(mask, 0) for mask in store.inputs if mask.is_mask)


def _emitted(nodes: list[Node]) -> set[Node]:
    """The nodes that an effect needs. `vmi-to-vpto` erases the others, lowered or not.

    A loop or a branch stays or goes as a whole.
    """
    siblings = {phi: node.phis for node in nodes for phi in node.phis}

    def needs(node: Node) -> list[Node]:
        applies_masks = not (node.plan and node.plan.behaviour.never_reads)
        producers = [value.producer for value in node.inputs if applies_masks or not value.is_mask]
        return [*filter(None, producers), *node.phis, *siblings.get(node, ())]

    return set(reachable(filter(_has_effect, nodes), needs))


def _has_effect(node: Node) -> bool:
    if node.kind == "region":
        return any(_has_effect(child) for child in node.children)
    return node.writes and not (node.kind == "op" and node.results)


def certain_faults(nodes: list[Node], planner: Planner) -> Iterator[Breach]:
    """The faults that no choice of layouts avoids. An unknown value may have any layout."""
    possible: dict[Register, list[Layout | None]] = {}
    for node in nodes:
        if (plan := node.plan) is None or node.kind != "op":
            continue
        failing = {row for row, limit in plan.limits.items() if not planner.is_hazard(limit)}
        rows = [row for row in plan.rows if row not in failing]
        for register in node.inputs:
            layouts = possible.get(register)
            if layouts is None or not rows or rows[0].source is None or not register.bits:
                continue
            fitting = [
                row
                for row in rows
                if any(can_relayout(register, layout, row.source, planner) for layout in layouts)
            ]
            if not fitting:
                own = plan.by_source.get(layouts[0])
                if limit := own and plan.limits.get(own[0]):
                    yield Breach(UNSUPPORTED, node.op, register, layouts[0], limit=limit)
                else:
                    yield Breach(CONFLICT, node.op, register, layouts[0], rows[0].source)
            rows = fitting
        if rows:
            made = [*dict.fromkeys(row.result for row in rows)]
            possible.update(dict.fromkeys(node.results, made))
