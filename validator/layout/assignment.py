"""Mirrors `vmi-layout-assignment`: seeds are placed phase by phase, and the first to arrive wins.

A layout propagates through each op that has exactly one row for it. Nothing is ever taken back,
which is why a program can fail although some other choice would have worked.
"""

from collections import defaultdict

from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.types import Layout
from ptoas_check.validator.layout.graph import Breach, Classes, Edge, Node, Register
from ptoas_check.validator.layout.plans import PlanSeed, Row

_RESULTS, _DATA_USES, _MASK_USES = range(3)


def assign_layouts(nodes: list[Node], default: Layout) -> list[Breach]:
    """Sets `layout` on every register that can have one, and `wanted` on uses that need another.

    Returns the seeds that contradict each other.
    """
    constraints = _Constraints()
    for node in nodes:
        if node.plan is None or node.plan.seeds or node.plan.ties_masks:
            constraints.add(node)
    registers = _definitions(nodes)
    propagator = _Propagator(constraints.classes, registers)
    propagator.run()
    for phase in sorted({phase for phase, _ in constraints.seeds}):
        for node, seed in constraints.seeds[phase, _RESULTS]:
            for result in node.results:
                propagator.request(result, seed.layout, node.op)
        for uses in (_DATA_USES, _MASK_USES):
            for node, seed in constraints.seeds[phase, uses]:
                for use in node.operands:
                    if use.register.is_mask == (uses == _MASK_USES):
                        propagator.seed_use(use, seed.layout)
        propagator.run()
    for is_mask in (False, True):
        for register in registers:
            if register.layout is None and register.is_mask == is_mask:
                propagator.request(register, default, None)
    propagator.run()
    return constraints.faults


def _definitions(nodes: list[Node]) -> list[Register]:
    """In the compiler's order: a loop's result, then its argument; a function's arguments last."""
    made = [r for node in nodes for r in node.results[:: -1 if node.kind == "phi" else 1]]
    given = [use.register for node in nodes for use in node.operands if not use.register.producer]
    return [*made, *dict.fromkeys(given)]


class _Constraints:
    """The seeds of each phase, and the classes of values that must have one layout."""

    def __init__(self) -> None:
        self.seeds: dict[tuple[int, int], list[tuple[Node, PlanSeed]]] = defaultdict(list)
        self.classes = Classes()
        self.faults: list[Breach] = []
        #: For each class, its natural and its preferred layout, and the op that each comes from.
        self._seeded: dict[Register, dict[str, tuple[Layout, Operation]]] = {}

    def add(self, node: Node) -> None:
        plan = node.plan
        if node.kind == "phi" or (plan and plan.ties_masks and not plan.bits):
            # The root of a class is a loop's initial value, and a branch's result.
            is_branch = node.kind == "phi" and not node.results[0].is_argument
            first, *others = node.results + node.registers if is_branch else node.registers
            for other in others:
                self._unite(node, first, other)
        for seed in plan.seeds if plan else ():
            if seed.kind in ("natural", "preferred"):
                self.seeds[seed.phase, _RESULTS].append((node, seed))
                for result in node.results:
                    self._seeded[result] = {seed.kind: (seed.layout, node.op)}
            elif seed.kind == "use" or not self._is_seeded(node.operands[0].register):
                self.seeds[seed.phase, _DATA_USES].append((node, seed))
                self.seeds[seed.phase, _MASK_USES].append((node, seed))

    def _is_seeded(self, register: Register) -> bool:
        return register.layout is not None or bool(self._seeded.get(self.classes.root(register)))

    def _unite(self, node: Node, one: Register, other: Register) -> None:
        root, joined = self.classes.root(one), self.classes.root(other)
        if root is joined:
            return
        self.classes.parents[joined] = root
        ours = self._seeded.setdefault(root, {})
        for kind, theirs in self._seeded.get(joined, {}).items():
            layout, op = ours.setdefault(kind, theirs)
            if layout != theirs[0]:
                self.faults.append(Breach("layout-conflict", node.op, other, theirs[0], layout, op))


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
            if plan is None or not plan.transfers or layout in plan.by_result:
                register.layout, register.cause = layout, cause
                self._pending.append(register)

    def seed_use(self, use: Edge, layout: Layout) -> None:
        plan, cause = use.node.plan, use.node.op
        if plan and not (plan.transfers and use.register.layout in plan.by_source):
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
            if producer and producer.plan and producer.plan.transfers:
                rows = producer.plan.by_result.get(layout, ())
                if len(rows) == 1:
                    self._adopt(producer, rows[0], cause)
            for use in reversed(register.uses):
                if use.wanted is None or use.wanted == layout:
                    self._forward(use.node, layout, cause)

    def _forward(self, node: Node, layout: Layout, cause: Operation | None) -> None:
        if (plan := node.plan) and plan.transfers:
            rows = plan.by_source.get(layout, ())
            if len(rows) == 1:
                self._adopt(node, rows[0], cause)
            elif not rows and plan.fallback:
                self._adopt(node, Row(plan.fallback, None), node.op)

    def _adopt(self, node: Node, row: Row, cause: Operation | None) -> None:
        source, result = row
        if source:
            for use in node.operands:
                self._request_use(use, source, cause)
        if result:
            for register in node.results:
                self.request(register, result, cause)

    def _request_use(self, use: Edge, layout: Layout, cause: Operation | None) -> None:
        register = use.register
        # A user has no say in the layout of a block's argument, such as an accumulator.
        if register.layout is None and not register.is_argument:
            self.request(register, layout, cause)
        if use.wanted is None and register.layout != layout:
            use.wanted, use.cause = layout, cause
