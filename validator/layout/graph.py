"""The ops of a program as nodes, joined by the registers and masks that pass between them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.plans import Plan, Planner


class Wire:
    """A register or a mask. `bits` is the width of a lane, which for a mask is its granularity."""

    __slots__ = ("bits", "cause", "escapes", "layout", "producer", "read", "uses", "value")

    def __init__(self, value: Value, producer: Node, bits: int, escapes: bool) -> None:
        self.value = value
        self.producer = producer
        self.bits = bits
        #: Whether something that the tables do not cover uses it too.
        self.escapes = escapes
        #: Whether something besides `uses` reads it, in whatever layout it has.
        self.read = escapes
        self.uses: list[Use] = []
        self.layout = ""
        #: The op whose claim decided the layout.
        self.cause: Node | None = None


class Use:
    __slots__ = ("cause", "node", "wanted", "wire")

    def __init__(self, wire: Wire, node: Node) -> None:
        self.wire = wire
        self.node = node
        #: The layout that the user needs, where that is not the wire's own, and whose claim it is.
        self.wanted = ""
        self.cause: Node | None = None
        wire.uses.append(self)

    @property
    def layout(self) -> str:
        return self.wanted or self.wire.layout


class Node:
    __slots__ = ("heard", "inputs", "op", "open", "outputs", "plan")

    def __init__(self, op: Operation, plan: Plan) -> None:
        self.op = op
        self.plan = plan
        self.inputs: list[Use] = []
        self.outputs: list[Wire] = []
        #: Whether an operand comes from something that the tables do not cover.
        self.open = False
        #: The operand layouts that have already been spread through it.
        self.heard: tuple[str, ...] = ()


class Graph:
    """`nodes` has producers first. `mask_bits` gives the granularity of each computed mask."""

    def __init__(
        self,
        steps: Iterable[tuple[Operation, Plan | None]],
        kept: Collection[Value],
        mask_bits: Mapping[Value, int],
        planner: Planner,
    ) -> None:
        self.nodes: list[Node] = []
        self._planner, self._kept, self._mask_bits = planner, kept, mask_bits
        self._wires: dict[Value, Wire] = {}
        self._remade: dict[Value, tuple[Operation, Plan]] = {}
        for op, written in steps:
            plan = written if written and self._width(op, written) is not None else None
            if plan and plan.rebuilt == "per_use":
                self._remade.update(dict.fromkeys(op.results, (op, plan)))
            if plan is None or plan.rebuilt == "per_use":
                for value in op.operands:
                    if wire := self._wires.get(value):
                        wire.read = True
                        wire.escapes |= plan is None
            else:
                self._add(op, plan)
        self._fuse()

    def _width(self, op: Operation, plan: Plan) -> int | None:
        """The width of the lanes that the op's masks stand for, if that is known."""
        if plan.bits or plan.rebuilt == "per_use":
            return plan.bits
        return self._mask_bits.get(op.results[0]) if op.results else None

    def _add(self, op: Operation, plan: Plan) -> None:
        node = Node(op, plan)
        bits = self._width(op, plan) or 0
        for role, value in zip(op.roles, op.operands, strict=True):
            kind = value.type.kind if value.type else "vreg"
            if role in plan.ignores or (value.type and not value.type.is_virtual):
                continue
            if kind == "mask" and plan.lanes == "moved":
                # It is never applied, so the ops that compute it may never be emitted.
                if computed := self._wires.get(value):
                    node.open = computed.escapes = True
            elif wire := self._source(value, op, bits):
                node.inputs.append(Use(wire, node))
            else:
                node.open = True
        for value in op.results:
            wire = self._output(node, value, self._mask_bits.get(value, bits), value in self._kept)
            self._wires[value] = wire
        self.nodes.append(node)

    def _source(self, value: Value, user: Operation, bits: int) -> Wire | None:
        if value in self._remade:
            maker, made = self._remade[value]
            self.nodes.append(copy := Node(maker, self._planner.of_use(made, bits)))
            return self._output(copy, value, bits, escapes=False)
        wire = self._wires.get(value)
        if wire and value.type and value.type.kind == "mask" and wire.bits != bits:
            plan = self._planner.of_mask_cast(value.type.lanes or 0, wire.bits, bits)
            if plan is None:
                wire.escapes = wire.read = True
                return None
            self.nodes.append(cast := Node(user, plan))
            cast.inputs.append(Use(wire, cast))
            return self._output(cast, value, bits, escapes=False)
        return wire

    def _output(self, node: Node, value: Value, mask_bits: int, escapes: bool) -> Wire:
        element = value.type and value.type.element
        wire = Wire(value, node, self._planner.bits(element) if element else mask_bits, escapes)
        node.outputs.append(wire)
        return wire

    def _fuse(self) -> None:
        """Some ops become one with a producer that nothing else uses."""
        absorbed = set()
        for node in self.nodes:
            if not (node.plan.absorbs and node.inputs):
                continue
            wire = node.inputs[0].wire
            becomes = node.plan.absorbs.get(wire.producer.plan.behaviour)
            if becomes and len(wire.uses) == 1:
                bindings = {**wire.producer.plan.bindings, **node.plan.bindings}
                fused = self._planner.of_behaviour(becomes, bindings)
                if fused and not wire.read:
                    node.plan, node.inputs = fused, []
                    absorbed.add(wire.producer)
        if absorbed:
            self.nodes = [node for node in self.nodes if node not in absorbed]


def closed_nodes(nodes: list[Node]) -> set[Node]:
    """Those that nothing unknown is connected to, however distantly."""
    closed = set(nodes)
    reached = [n for n in nodes if n.open or any(wire.escapes for wire in n.outputs)]
    while reached:
        if (node := reached.pop()) in closed:
            closed.remove(node)
            reached += [use.wire.producer for use in node.inputs]
            reached += [use.node for wire in node.outputs for use in wire.uses]
    return closed
