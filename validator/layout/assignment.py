"""Chooses layouts as the compiler does: claims are heard by rank, and the first to arrive wins.

A layout spreads from a value through each op that has exactly one row for it. Nothing is ever
taken back, which is why a program can fail although some other choice would have worked.
"""

from __future__ import annotations

from collections import defaultdict

from ptoas_check.validator.layout.graph import Node, Use, Wire
from ptoas_check.validator.layout.plans import IN, OUT, Claim, Row


def assign_layouts(nodes: list[Node], default: str) -> None:
    """Sets `layout` on every wire, and `wanted` on each use that needs another."""
    claims: dict[tuple[int, bool], list[tuple[Node, Claim]]] = defaultdict(list)
    for node in nodes:
        for claim in node.plan.claims:
            claims[claim.rank, claim.side == IN].append((node, claim))
    spread = _Spread()
    for rank in sorted({rank for rank, _ in claims}):
        for node, claim in claims[rank, False]:
            for wire in node.outputs:
                spread.offer(wire, claim.layout, node)
        for node, claim in claims[rank, True]:
            spread.claim_operands(node, claim)
        spread.run()
    # Masks come last, so that they follow their data.
    for kind in ("vreg", "mask"):
        for node in nodes:
            for wire in node.outputs:
                if not wire.layout and wire.value.type and wire.value.type.kind == kind:
                    spread.offer(wire, default, None)
    spread.run()
    for node in nodes:
        for wire in node.outputs:
            wire.layout = wire.layout or default


class _Spread:
    def __init__(self) -> None:
        self._pending: list[Wire] = []

    def offer(self, wire: Wire, layout: str, cause: Node | None) -> None:
        plan = wire.producer.plan
        if not wire.layout and (plan.passive or layout in plan.making):
            wire.layout, wire.cause = layout, cause
            self._pending.append(wire)

    def claim_operands(self, node: Node, claim: Claim) -> None:
        plan = node.plan
        if claim.yields and any(map(_is_claimed, node.inputs)):
            return
        for use in node.inputs:
            if plan.passive or use.wire.layout not in plan.taking:
                self._ask(use, claim.layout, node)
                if use.layout == claim.layout:
                    self._forward(node, claim.layout, node)

    def run(self) -> None:
        while self._pending:
            wire = self._pending.pop()
            producer = wire.producer
            rows = producer.plan.making.get(wire.layout, ())
            if len(rows) == 1 and not producer.plan.passive:
                self._adopt(producer, rows[0], wire.cause)
            for use in reversed(wire.uses):
                if use.layout == wire.layout:
                    self._forward(use.node, wire.layout, wire.cause)

    def _forward(self, node: Node, layout: str, cause: Node | None) -> None:
        plan = node.plan
        rows = plan.taking.get(layout, ())
        if len(rows) == 1 and not plan.passive:
            self._adopt(node, rows[0], cause)
        elif not rows and plan.fallback:
            self._adopt(node, Row(plan.fallback, ""), node)

    def _adopt(self, node: Node, row: Row, cause: Node | None) -> None:
        if row.taken not in node.heard:
            node.heard += (row.taken,)
            for use in node.inputs:
                self._ask(use, row.taken, cause)
        for wire in node.outputs:
            self.offer(wire, row.made, cause)

    def _ask(self, use: Use, layout: str, cause: Node | None) -> None:
        self.offer(use.wire, layout, cause)
        if use.wire.layout != layout and not use.wanted:
            use.wanted, use.cause = layout, cause


def _is_claimed(use: Use) -> bool:
    return any(claim.side == OUT for claim in use.wire.producer.plan.claims)
