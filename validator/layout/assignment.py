"""Mirrors `vmi-layout-assignment`: seeds are placed phase by phase, and the first to arrive wins.

A layout propagates through each op that has exactly one row for it. Nothing is ever taken back,
which is why a program can fail although some other choice would have worked.
"""

from collections import defaultdict

from ptoas_check.validator.ir import Layout, Operation
from ptoas_check.validator.layout.graph import Breach, Classes, Edge, Node, Register
from ptoas_check.validator.layout.plans import Planner, Row


def assign_layouts(nodes: list[Node], planner: Planner) -> list[Breach]:
    """Sets `layout` on every register that can have one, and `wanted` on uses that need another.

    Returns the seeds that contradict each other.
    """
    constraints, registers = _Constraints(nodes), _definitions(nodes)
    propagator = _Propagator(constraints.classes, registers)
    propagator.run()
    for phase in planner.table.phases:
        for node, layout in constraints.result_seeds[phase]:
            for result in node.results:
                propagator.request(result, layout, node.op)
        uses = constraints.use_seeds[phase]
        for use, layout in sorted(uses, key=lambda seed: seed[0].register.is_mask):
            propagator.seed_use(use, layout)
        propagator.run()
    for register in sorted(registers, key=lambda register: register.is_mask):
        propagator.request(register, planner.default, None)
    propagator.run()
    return constraints.faults


def _definitions(nodes: list[Node]) -> list[Register]:
    """The registers in PTOAS's order: a loop's result before its argument, and inputs last."""
    made: list[Register] = []
    for node in nodes:
        made += reversed(node.results) if node.kind == "phi" else node.results
    given = [use.register for node in nodes for use in node.operands if not use.register.producer]
    return [*made, *dict.fromkeys(given)]


class _Constraints:
    """The seeds of each phase, and the classes of values that must have one layout."""

    def __init__(self, nodes: list[Node]) -> None:
        self.result_seeds = defaultdict[str, list[tuple[Node, Layout]]](list)
        self.use_seeds = defaultdict[str, list[tuple[Edge, Layout]]](list)
        self.classes = Classes()
        self.faults: list[Breach] = []
        #: For each class, its natural and its preferred layout, and the op that each comes from.
        self._seeded: dict[Register, dict[str, tuple[Layout, Operation]]] = {}
        for node in nodes:
            if node.ties:
                self._tie(node)
            for seed, layout in node.plan.seeds if node.plan else ():
                if seed.kind in ("natural", "preferred"):
                    self.result_seeds[seed.phase].append((node, layout))
                    for result in node.results:
                        self._seeded[result] = {seed.kind: (layout, node.op)}
                elif seed.kind == "use" or not self._is_seeded(node.operands[0].register):
                    self.use_seeds[seed.phase] += [(use, layout) for use in node.operands]

    def _is_seeded(self, register: Register) -> bool:
        return register.layout is not None or bool(self._seeded.get(self.classes.root(register)))

    def _tie(self, node: Node) -> None:
        # The root of a class is a loop's initial value, and a branch's result.
        is_branch = node.kind == "phi" and not node.results[0].is_argument
        root = self.classes.root(node.results[0] if is_branch else node.operands[0].register)
        ours = self._seeded.setdefault(root, {})
        for other in node.registers:
            if (joined := self.classes.root(other)) is root:
                continue
            self.classes.parents[joined] = root
            for kind, (has, cause) in self._seeded.get(joined, {}).items():
                needs, op = ours.setdefault(kind, (has, cause))
                if needs != has:
                    self.faults.append(Breach("layout-conflict", node.op, other, has, needs, op))


class _Propagator:
    def __init__(self, classes: Classes, registers: list[Register]) -> None:
        self._pending = [register for register in registers if register.layout]
        #: Each member of a class is joined to its root.
        self._equivalent: dict[Register, list[Register]] = defaultdict(list)
        for register in registers if classes.parents else ():
            if (root := classes.root(register)) is not register:
                self._equivalent[root].append(register)
                self._equivalent[register].append(root)

    def request(self, register: Register, layout: Layout, cause: Operation | None) -> None:
        if register.layout is None:
            plan = register.producer.plan if register.producer else None
            if plan is None or not plan.behaviour.transfers or layout in plan.by_result:
                register.layout, register.cause = layout, cause
                self._pending.append(register)

    def seed_use(self, use: Edge, layout: Layout) -> None:
        plan, cause = use.node.plan, use.node.op
        if plan and not (plan.behaviour.transfers and use.register.layout in plan.by_source):
            self._request_use(use, layout, cause)
            if layout in (use.register.layout, use.wanted):
                self._forward(use.node, layout, cause)

    def run(self) -> None:
        while self._pending:
            register = self._pending.pop()
            layout, cause, producer = register.layout, register.cause, register.producer
            assert layout is not None
            for other in self._equivalent.get(register, ()):
                self.request(other, layout, cause)
            if producer and producer.plan and producer.plan.behaviour.transfers:
                rows = producer.plan.by_result.get(layout, ())
                if len(rows) == 1:
                    self._adopt(producer, rows[0], cause)
            for use in reversed(register.uses):
                if use.wanted is None or use.wanted == layout:
                    self._forward(use.node, layout, cause)

    def _forward(self, node: Node, layout: Layout, cause: Operation | None) -> None:
        if (plan := node.plan) and plan.behaviour.transfers:
            rows = plan.by_source.get(layout, ())
            if len(rows) == 1:
                self._adopt(node, rows[0], cause)
            elif not rows and plan.fallback:
                self._adopt(node, Row(plan.fallback, None), node.op)

    def _adopt(self, node: Node, row: Row, cause: Operation | None) -> None:
        if row.source:
            for use in node.operands:
                self._request_use(use, row.source, cause)
        if row.result:
            for register in node.results:
                self.request(register, row.result, cause)

    def _request_use(self, use: Edge, layout: Layout, cause: Operation | None) -> None:
        register = use.register
        # A user has no say in the layout of a block's argument, such as an accumulator.
        if register.layout is None and not register.is_argument:
            self.request(register, layout, cause)
        if use.wanted is None and register.layout != layout:
            use.wanted, use.cause = layout, cause
