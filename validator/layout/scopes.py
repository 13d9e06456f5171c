"""Mirrors `pto-infer-vpto-vecscope`: a register lives only inside one vector scope.

The compiler wraps each run of vector ops in a scope. A barrier, a flag, a DMA, a scalar access or
a call ends the run, and so does a loop or a branch that holds one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.build import is_inlined
from ptoas_check.validator.layout.graph import Fault, Node, Register, post_order
from ptoas_check.validator.layout.plans import WEAK
from ptoas_check.validator.layout.shapes import Shapes

CROSSING, MISPLACED = "scope-crossing", "sync-in-scope"
#: Stands for the mask with every lane on, which the author never wrote.
ALL_LANES = Register(Value(), True, 0, 0)


def is_erased(op: Operation, rules: Rules) -> bool:
    """Whether it is, or may be, a barrier that the target of VMI does not have."""
    pipes = rules.flow["scopes"]["erased"].get(op.name, ())
    named = [each for each in op.attributes.values() if isinstance(each, str)]
    return bool(pipes) and (not named or named[0] in pipes)


class _Run:
    """Ops that share one vector scope."""

    def __init__(self, block: object) -> None:
        self.block = block
        #: The op that ends it.
        self.end: Operation | None = None


class _AllLanes(NamedTuple):
    """The first op that needs the mask with every lane on; later ops share that mask."""

    node: Node
    run: _Run


class Scopes:
    def __init__(self, body: list[Node], shapes: Shapes) -> None:
        self._body, self._rules = body, shapes.planner.rules
        self._default_bits = shapes.planner.default_bits
        self._register_bits = self._rules.constants["REGISTER_BITS"]
        #: The widths of the lanes that each register is used with, in the block that makes it.
        self._widths: dict[Register, set[int]] = {}
        self._table, self._names = self._rules.flow["scopes"], shapes.boundaries
        self._runs: dict[Register, _Run] = {}
        #: The registers that the compiler can compute again, since no memory goes into them.
        self._pure: set[Register] = set()
        self._boundaries: dict[Node, Operation | None] = {}

    def faults(self) -> Iterator[Fault]:
        return self._block(self._body, {})

    def _block(self, body: list[Node], all_lanes: dict[int, _AllLanes]) -> Iterator[Fault]:
        """A block in which scopes are inferred. `all_lanes` is of the blocks around it."""
        run, all_lanes = _Run(body), {**all_lanes}
        for node in body:
            if (boundary := self._boundary(node)) is None:
                yield from self._inside(node, run, all_lanes, is_outermost=True)
                continue
            run.end = boundary
            for inner in node.bodies:
                if node.op.name in self._table["explicit"]:
                    scope = _Run(inner)
                    for each in inner:
                        yield from self._inside(each, scope, all_lanes, is_outermost=False)
                else:
                    yield from self._block(inner, all_lanes)
            for user in (node, *node.ties):
                for use in user.operands:
                    if use.register in self._runs:
                        yield Fault(CROSSING, node.op, use.register, other=boundary)
            run = _Run(body)

    def _inside(
        self, node: Node, run: _Run, all_lanes: dict[int, _AllLanes], is_outermost: bool
    ) -> Iterator[Fault]:
        for inner in node.bodies:
            for each in inner:
                yield from self._inside(each, run, all_lanes, is_outermost=False)
        for tie in node.ties:
            yield from self._inside(tie, run, all_lanes, is_outermost=False)
        if node.kind in ("opaque", "exit"):
            return
        operands = [use.register for use in node.operands]
        for register in operands:
            made = self._runs.get(register, run)
            bits = node.plan.bits if node.plan else 0
            if made.block is run.block and register.is_mask:
                self._widths.setdefault(register, set()).add(bits)
            if made is run or (made.block is run.block and register in self._pure):
                continue
            if not self._is_made_anew(register, bits):
                yield Fault(CROSSING, node.op, register, other=made.end)
        if (plan := node.plan) and plan.all_lanes_mask:
            first = all_lanes.get(plan.bits)
            if first is None and is_outermost:
                all_lanes[plan.bits] = _AllLanes(node, run)
            elif first and first.run.block is not run.block:
                yield Fault(CROSSING, first.node.op, ALL_LANES, other=first.run.end)
        self._runs.update(dict.fromkeys(node.results, run))
        # What is not in a run comes from elsewhere, and may be pure.
        from_pure = all(each in self._pure or each not in self._runs for each in operands)
        if from_pure and node.kind != "tie" and not node.reads:
            self._pure.update(node.results)

    def _is_made_anew(self, register: Register, bits: int) -> bool:
        """Whether a user of lanes that wide may get a copy of a mask, and keep it to itself.

        The copy is merged again with an equal one that was made outside.
        """
        if not (register.is_mask and register.producer and register.producer.is_rewritten_by(WEAK)):
            return False
        outside = self._widths.get(register, ())
        is_one_register = register.lanes * bits == self._register_bits
        if bits in outside and is_one_register:
            return False
        return bool(outside) or bits not in (0, self._default_bits)

    def _boundary(self, node: Node) -> Operation | None:
        """The op that ends a run: the node's own, or the first that it holds."""
        op = node.op
        if op.name in self._names:
            return None if is_erased(op, self._rules) else op
        if op.callee and not is_inlined(op.callee):
            return op
        if not node.bodies or node.kind == "opaque":
            return None
        if node not in self._boundaries:
            inner = (self._boundary(each) for body in node.bodies for each in body)
            self._boundaries[node] = next(filter(None, inner), None)
        return self._boundaries[node]


def misplaced_syncs(nodes: list[Node], rules: Rules) -> Iterator[Fault]:
    """Barriers and flags inside a vector scope that is written out."""
    table = rules.flow["scopes"]
    for scope in nodes:
        if scope.op.name in table["explicit"]:
            for node in post_order([each for body in scope.bodies for each in body]):
                if node.op.name in table["outside"]:
                    yield Fault(MISPLACED, node.op, ALL_LANES, other=scope.op)
