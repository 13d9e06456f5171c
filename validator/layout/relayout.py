"""Inserts the relayouts that assignment left to do, and mirrors the passes that remove some:
`vmi-layout-rematerialize`, `vmi-layout-fold` and `vmi-layout-sink-materialization`.
"""

from collections import deque

from ptoas_check.validator.ir.types import Layout
from ptoas_check.validator.layout.graph import Node, Register, live_nodes
from ptoas_check.validator.layout.plans import FOLD, REMATERIALIZE, SINK, Plan, Planner, Row


def relayout_plan(register: Register, planner: Planner) -> Plan | None:
    kind = "mask_relayout" if register.is_mask else "relayout"
    return planner.inserted(kind, register.lanes, register.bits)


def can_relayout(
    register: Register, source: Layout | None, result: Layout | None, planner: Planner
) -> bool:
    plan = relayout_plan(register, planner)
    return source == result or (plan is not None and Row(source, result) in plan.rows)


def optimise_relayouts(nodes: list[Node], planner: Planner) -> list[Node]:
    """Returns the nodes that the compiler then emits code for."""
    return _Relayouts(nodes, planner).optimise()


class _Relayouts:
    def __init__(self, nodes: list[Node], planner: Planner) -> None:
        self._planner = planner
        self._roots = [node for node in nodes if node.writes or node.kind not in ("op", "relayout")]
        self._pending = deque(node for node in nodes if node.kind == "relayout")
        self._remade: dict[tuple[Node, Layout], Register] = {}
        for node in nodes:
            for use in node.operands:
                if use.wanted and use.register.layout:
                    moved = self._relayout(use.register, use.wanted, node)
                    if moved is not use.register and moved.producer:
                        moved.producer.cause = use.cause
                        use.set(moved)

    def optimise(self) -> list[Node]:
        while self._pending:
            self._rematerialize(self._pending.popleft())
        for rewrite in (self._fold_load, self._fold_relayouts, self._sink):
            for node in live_nodes(self._roots):
                if node.plan:
                    rewrite(node)
        return live_nodes(self._roots)

    def _relayout(self, register: Register, layout: Layout | None, user: Node) -> Register:
        if register.layout == layout:
            return register
        plan, moved = relayout_plan(register, self._planner), register.copy(layout)
        self._pending.append(node := Node("relayout", user.op, plan, [register], [moved]))
        node.cause = user.cause
        return moved

    def _can_relayout(self, register: Register, layout: Layout | None) -> bool:
        return can_relayout(register, register.layout, layout, self._planner)

    def _rematerialize(self, relayout: Node) -> None:
        (moved,), source = relayout.results, relayout.operands[0].register
        producer, layout = source.producer, moved.layout
        if not (moved.uses and layout):
            return
        if producer and producer.is_rewritten_by(REMATERIALIZE):
            remade = self._remade.get((producer, layout)) or self._remake(
                producer, layout, relayout
            )
            if remade:
                self._remade[producer, layout] = remade
                self._replace(moved, remade)
                return
        if source.layout and source.layout.kind == "deinterleaved":
            for user in [use.node for use in moved.uses]:
                self._narrow_first(user, source, relayout)

    def _replace(self, old: Register, new: Register) -> None:
        self._pending += [use.node for use in old.uses if use.node.kind == "relayout"]
        old.replace_with(new)

    def _remake(self, node: Node, layout: Layout, relayout: Node) -> Register | None:
        """The result of `node`, computed anew in `layout`."""
        rows = node.plan.by_result.get(layout, ()) if node.plan else ()
        if len(rows) != 1:
            return None
        result, wanted = node.results[0].copy(layout), rows[0].source
        operands = [use.register for use in node.operands]
        if wanted:
            if operands[0].bits > result.bits or not self._is_cheap(operands[0], wanted, result):
                return None
            operands = [self._relayout(operand, wanted, relayout) for operand in operands]
        result.cause = relayout.cause
        node.clone(operands, result)
        return result

    def _is_cheap(self, source: Register, layout: Layout, result: Register) -> bool:
        """A widening is remade only if its source can follow, and then takes no more registers."""
        if source.bits == result.bits or source.layout is None:
            return True
        before, after = (
            self._planner.registers(each, source.lanes, source.bits)
            for each in (source.layout, layout)
        )
        return after <= before and self._can_relayout(source, layout)

    def _narrow_first(self, node: Node, source: Register, relayout: Node) -> None:
        """Narrows `source` as it is, and changes the layout of the result in its place."""
        if not (node.plan and node.is_rewritten_by(REMATERIALIZE)):
            return
        (result,), rows = node.results, node.plan.by_source.get(source.layout, ())
        if result.bits < source.bits and len(rows) == 1 and rows[0].result != result.layout:
            narrow = result.copy(rows[0].result)
            narrow.cause = source.cause
            node.clone([source], narrow)
            self._replace(result, self._relayout(narrow, result.layout, relayout))

    def _fold_load(self, node: Node) -> None:
        """A load takes the layout that all its users want."""
        if not (node.plan and node.results and node.is_rewritten_by(FOLD)):
            return
        loaded = node.results[0]
        users = [use.node for use in loaded.uses]
        wanted = {user.results[0].layout if user.kind == "relayout" else None for user in users}
        if len(wanted) == 1 and (layout := wanted.pop()) and layout in node.plan.by_result:
            loaded.layout = layout
            for user in users:
                user.results[0].replace_with(loaded)

    def _fold_relayouts(self, node: Node) -> None:
        """A relayout cancels its inverse, and a store takes its operands as they were."""
        if not (node.plan and (sources := _sources(node))):
            return
        layout = sources[0].layout
        if node.kind == "relayout":
            if layout == node.results[0].layout and not sources[0].is_mask:
                node.results[0].replace_with(sources[0])
        elif node.is_rewritten_by(FOLD) and layout in node.plan.by_source:
            asked = node.operands[0].register.layout
            if asked == self._planner.default:
                _bypass(node, sources)

    def _sink(self, node: Node) -> None:
        """An op whose operands all had one other layout works in that, and its result is moved."""
        if not (node.is_rewritten_by(SINK) and (sources := _sources(node))):
            return
        (result,), before = node.results, sources[0].layout
        masks = [source for source in sources if source.is_mask]
        if all(can_relayout(it, before, result.layout, self._planner) for it in (result, *masks)):
            _bypass(node, sources)
            early = result.copy(before)
            early.cause = sources[0].cause
            node.results, early.producer = [early], node
            plan = relayout_plan(result, self._planner)
            Node("relayout", node.op, plan, [early], [result])


def _sources(node: Node) -> list[Register]:
    """What the operands were, if each is a relayout from one and the same layout."""
    producers = [use.register.producer for use in node.operands]
    sources = [made.operands[0].register for made in producers if made and made.kind == "relayout"]
    is_uniform = len(sources) == len(producers) and len({source.layout for source in sources}) == 1
    return sources if is_uniform else []


def _bypass(node: Node, sources: list[Register]) -> None:
    for use, source in zip(node.operands, sources, strict=True):
        use.set(source)
