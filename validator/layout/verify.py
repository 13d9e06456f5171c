"""Finds where layouts do not fit: as `pto-validate-vmi-layout-ir` and `vmi-to-vpto` do under the
compiler's own choice, or under any choice at all.
"""

from __future__ import annotations

from collections.abc import Iterator

from ptoas_check.validator.ir.types import Layout
from ptoas_check.validator.layout.graph import Fault, Node, Register
from ptoas_check.validator.layout.plans import Planner, Row
from ptoas_check.validator.layout.relayout import can_relayout

CONFLICT, UNSUPPORTED = "layout-conflict", "layout-lowering"


def misfits(nodes: list[Node], default: Layout) -> Iterator[Fault]:
    """Ops that assignment left with layouts that are in none of their rows."""
    for node in nodes:
        if node.kind == "tie":
            wanted = node.results[0].layout
            for each in node.registers:
                if each.layout != wanted:
                    cause = node.results[0].cause
                    yield Fault(CONFLICT, node.op, each, each.layout, wanted, cause)
        elif node.plan and node.kind == "op":
            yield from _misfit(node, default)


def _misfit(node: Node, default: Layout) -> Iterator[Fault]:
    assert node.plan is not None
    made = node.results[0].layout if node.results else None
    rows = node.plan.by_result.get(made)
    for result in node.results:
        if not rows or result.layout != made:
            yield Fault(UNSUPPORTED, node.op, result, result.layout or default, other=result.cause)
            return
    if rows and rows[0].source:
        # Registers before masks, since a mask only follows its data.
        uses = sorted(node.operands, key=lambda use: use.register.is_mask)
        first = uses[0].wanted or uses[0].register.layout
        wanted = first if Row(first, made) in rows else rows[0].source
        for use in uses:
            if (layout := use.wanted or use.register.layout) != wanted:
                cause = node.results[0].cause if node.results else None
                yield Fault(CONFLICT, node.op, use.register, layout or default, wanted, cause)
                return


def unsupported(nodes: list[Node]) -> Iterator[Fault]:
    """Relayouts that do not exist, and ops in layouts that they give no code or wrong code in."""
    emitted: set[Node] = set()
    for node in reversed(nodes):
        plan = node.plan
        is_needed = node.writes or node in emitted or node.kind not in ("op", "relayout")
        if is_needed:
            unread = bool(plan and plan.never_reads)
            operands = [use.register for use in node.operands]
            emitted.update(
                r.producer for r in operands if r.producer and not (unread and r.is_mask)
            )
        if plan is None or not (plan.limits or node.kind == "relayout"):
            continue
        source = min((use.register for use in node.operands), key=_is_mask, default=None)
        result = node.results[0] if node.results else None
        takes = source.layout if source and plan.rows and plan.rows[0].source else None
        row = Row(takes, result.layout if result else None)
        limit = plan.limits.get(row)
        if node.kind == "relayout" and source and row.source != row.result:
            if row not in plan.rows or limit:
                yield Fault(CONFLICT, node.op, source, source.layout, row.result, node.cause)
        elif limit and is_needed and (blamed := source if limit.on_operands else result):
            yield Fault(limit.rule, node.op, blamed, blamed.layout, None, blamed.cause, limit)


def _is_mask(register: Register) -> bool:
    return register.is_mask


def certain_faults(nodes: list[Node], planner: Planner) -> Iterator[Fault]:
    """Works forward with every layout that a value could have; an unknown value has them all."""
    possible: dict[Register, list[Layout | None]] = {}
    for node in nodes:
        if (plan := node.plan) is None or node.kind != "op":
            continue
        rows = [row for row in plan.rows if not plan.fails_in(row)]
        for register in (use.register for use in node.operands):
            layouts = possible.get(register)
            if layouts is None or not rows or rows[0].source is None or not register.bits:
                continue
            fitting = [
                row
                for row in rows
                if any(can_relayout(register, each, row.source, planner) for each in layouts)
            ]
            if not fitting:
                own = plan.by_source.get(layouts[0])
                if limit := own and plan.limits.get(own[0]):
                    yield Fault(UNSUPPORTED, node.op, register, layouts[0], limit=limit)
                else:
                    yield Fault(CONFLICT, node.op, register, layouts[0], rows[0].source)
            rows = fitting
        if rows:
            made = [*dict.fromkeys(row.result for row in rows)]
            possible.update(dict.fromkeys(node.results, made))
