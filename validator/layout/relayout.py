"""Inserts the relayouts that assignment left to do, and mirrors the passes that remove some:
`vmi-layout-rematerialize`, `vmi-layout-fold` and `vmi-layout-sink-materialization`.
"""

from collections import deque

from ptoas_check.validator.analysis.traversal import inputs_first
from ptoas_check.validator.ir import Layout, Operation
from ptoas_check.validator.layout.graph import Node, Register
from ptoas_check.validator.layout.plans import FOLD, REMATERIALIZE, SINK, Plan, Planner, Row


def can_relayout(
    register: Register, source: Layout | None, result: Layout | None, planner: Planner
) -> bool:
    plan = _relayout_plan(register, planner)
    return source == result or (plan is not None and Row(source, result) in plan.rows)


def _relayout_plan(register: Register, planner: Planner) -> Plan | None:
    kind = "mask_relayout" if register.is_mask else "relayout"
    return planner.inserted(kind, register.lanes, register.bits)


class Relayouts:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._pending = deque[Node]()
        self._remade: dict[tuple[Node, Layout], Register] = {}

    def run(self, nodes: list[Node]) -> list[Node]:
        """Returns the nodes that the compiler then emits code for."""
        roots = [node for node in nodes if node.writes or node.kind not in ("op", "relayout")]
        self._pending += (node for node in nodes if node.kind == "relayout")
        for use in (use for node in nodes for use in node.operands):
            if use.wanted and use.register.layout not in (None, use.wanted):
                use.set(self._relayout(use.register, use.wanted, use.node.op, use.cause))
        while self._pending:
            self._rematerialize(self._pending.popleft())
        for rewrite in (self._fold_load, self._fold_relayouts, self._sink):
            for node in _live_nodes(roots):
                rewrite(node)
        return _live_nodes(roots)

    def _relayout(
        self, register: Register, layout: Layout | None, op: Operation, cause: Operation | None
    ) -> Register:
        if register.layout == layout:
            return register
        plan, moved = _relayout_plan(register, self._planner), register.copy(layout)
        self._pending.append(node := Node("relayout", op, [register], [moved], plan))
        node.cause = cause
        return moved

    def _rematerialize(self, relayout: Node) -> None:
        (moved,), source = relayout.results, relayout.operands[0].register
        producer, layout = source.producer, moved.layout
        if not (moved.uses and layout):
            return
        if producer and (remade := self._remake(producer, layout, relayout)):
            self._replace(moved, remade)
        elif source.layout and source.layout.kind == "deinterleaved":
            for user in moved.users:
                self._narrow_first(user, source, relayout)

    def _replace(self, old: Register, new: Register) -> None:
        self._pending += [user for user in old.users if user.kind == "relayout"]
        old.replace_with(new)

    def _remake(self, node: Node, layout: Layout, relayout: Node) -> Register | None:
        """The result of `node`, computed anew in `layout`."""
        may_remake = node.is_rewritten_by(REMATERIALIZE)
        rows = node.plan.by_result.get(layout, ()) if node.plan and may_remake else ()
        if len(rows) != 1 or (node, layout) in self._remade:
            return self._remade.get((node, layout))
        result, operands = node.results[0].copy(layout, relayout.cause), node.inputs
        if wanted := rows[0].source:
            if not self._is_cheap(operands[0], wanted, result):
                return None
            operands = [self._relayout(r, wanted, relayout.op, relayout.cause) for r in operands]
        node.clone(operands, result)
        self._remade[node, layout] = result
        return result

    def _is_cheap(self, source: Register, layout: Layout, result: Register) -> bool:
        """A widening is remade only if its source can follow, and then takes no more registers."""
        if source.bits >= result.bits or source.layout is None:
            return source.bits <= result.bits
        is_smaller = self._registers(source, layout) <= self._registers(source, source.layout)
        return is_smaller and can_relayout(source, source.layout, layout, self._planner)

    def _registers(self, value: Register, layout: Layout) -> int:
        """How many physical registers `value` takes in `layout`."""
        if layout.slots:
            return -(-value.lanes // layout.slots)
        parts = layout.factor or 1
        part_bits = -(-value.lanes // parts) * layout.lane_stride * value.bits
        return parts * -(-part_bits // self._planner.rules.constants["REGISTER_BITS"])

    def _narrow_first(self, node: Node, source: Register, relayout: Node) -> None:
        """Narrows `source` as it is, and changes the layout of the result in its place."""
        if not (node.plan and node.is_rewritten_by(REMATERIALIZE)):
            return
        (result,), rows = node.results, node.plan.by_source.get(source.layout, ())
        if result.bits < source.bits and len(rows) == 1 and rows[0].result != result.layout:
            narrow = result.copy(rows[0].result, source.cause)
            node.clone([source], narrow)
            moved = self._relayout(narrow, result.layout, relayout.op, relayout.cause)
            self._replace(result, moved)

    def _fold_load(self, node: Node) -> None:
        """A load takes the layout that all its users want."""
        if not (node.plan and node.results and node.is_rewritten_by(FOLD)):
            return
        loaded, users = node.results[0], node.results[0].users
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
        if all(can_relayout(r, before, result.layout, self._planner) for r in (result, *masks)):
            _bypass(node, sources)
            early = result.copy(before, sources[0].cause)
            node.results, early.producer = [early], node
            Node("relayout", node.op, [early], [result], _relayout_plan(result, self._planner))


def _live_nodes(roots: list[Node]) -> list[Node]:
    """The nodes that `roots` need, producers first. Uses by any other node are forgotten."""

    def producers(node: Node) -> list[Node]:
        made_by = (use.register.producer for use in node.operands)
        return [producer for producer in made_by if producer and producer.kind != "phi"]

    live = dict.fromkeys(inputs_first(roots, producers))
    for node in live:
        for result in node.results:
            result.uses = {use: None for use in result.uses if use.node in live}
    return [*live]


def _sources(node: Node) -> list[Register]:
    """What the operands were, if each is a relayout from one and the same layout."""
    producers = [use.register.producer for use in node.operands]
    sources = [made.operands[0].register for made in producers if made and made.kind == "relayout"]
    is_uniform = len(sources) == len(producers) and len({source.layout for source in sources}) == 1
    return sources if is_uniform else []


def _bypass(node: Node, sources: list[Register]) -> None:
    for use, source in zip(node.operands, sources, strict=True):
        use.set(source)
