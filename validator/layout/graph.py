"""A function as the compiler's layout passes see it: its registers and masks, and their uses.

The passes rewrite this copy, so the program stays as its author wrote it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.arith import CASTS
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import Layout
from ptoas_check.validator.layout.plans import WEAK, Plan, PlanLimit

#: `op` has a plan, or is an op of the target. `phi` makes its operands and results one value, as
#: a loop does. Of `opaque` nothing is known. `effect` has no registers, nor has `scalar`, which
#: gives a number that no vector scope can make. `exit` ends a function.
Kind = Literal["op", "relayout", "phi", "region", "opaque", "effect", "scalar", "exit"]


class Register:
    """A register or a mask. `bits` is the width of a lane, which for a mask is its granularity."""

    __slots__ = (
        "bits",
        "cause",
        "is_argument",
        "is_mask",
        "is_open",
        "lanes",
        "layout",
        "producer",
        "uses",
        "value",
    )

    def __init__(
        self, value: Value, is_mask: bool, lanes: int, bits: int, layout: Layout | None = None
    ) -> None:
        self.value, self.is_mask, self.lanes, self.bits = value, is_mask, lanes, bits
        self.layout = layout
        self.producer: Node | None = None
        #: The oldest use comes first.
        self.uses: dict[Edge, None] = {}
        #: Whether the register comes from, or goes to, something that the table does not cover.
        self.is_open = False
        self.is_argument = False
        #: The op whose seed decided the layout.
        self.cause: Operation | None = None

    def copy(self, layout: Layout | None = None) -> Register:
        return Register(self.value, self.is_mask, self.lanes, self.bits, layout)

    def replace_with(self, other: Register) -> None:
        other.is_open |= self.is_open
        for use in [*reversed(self.uses)]:
            use.set(other)


class Edge:
    """A node's use of a register."""

    __slots__ = ("cause", "node", "register", "wanted")

    def __init__(self, node: Node, register: Register) -> None:
        self.node, self.register = node, register
        #: The layout that the user asks for, if not the register's, and whose seed that is.
        self.wanted: Layout | None = None
        self.cause: Operation | None = None
        register.uses[self] = None

    def set(self, register: Register) -> None:
        del self.register.uses[self]
        self.register = register
        register.uses[self] = None


class Frame(NamedTuple):
    """The scalars of a function, or of one inlined call."""

    scalars: Scalars
    call: int = 0

    def number(self, value: Value) -> Hashable:
        """A key that is equal for the scalars and pointers that the compiler finds equal."""
        constant = self.scalars.constant(value)
        return (self.scalars.affine(value), self.call) if constant is None else constant

    def keeps(self, op: Operation) -> bool:
        """Whether a scalar op neither folds nor is merged with an equal op that comes before it."""
        if not op.results or self.scalars.constant(op.results[0]) is not None:
            return False
        operands = [*map(self.number, op.operands)]
        if self.number(op.results[0]) in operands and op.name not in CASTS:
            return False
        for holder in op.ancestors():
            siblings = holder.block.operations if holder.block else [holder]
            for other in siblings[: siblings.index(holder)]:
                is_alike = (other.name, other.attributes) == (op.name, op.attributes)
                if is_alike and [*map(self.number, other.operands)] == operands:
                    return False
        return True


class Node:
    """One op. What a pass adds keeps the `op` that it was added for."""

    bodies: Sequence[list[Node]] = ()
    #: A node for each register that a loop carries, or that a branch gives.
    phis: Sequence[Node] = ()
    #: A mask that the author gave, and the compiler drops.
    dropped: Register | None = None
    #: What the op does to memory.
    reads = writes = False
    #: Ops with one identity and equal operands are merged. `None` is never merged.
    identity: Hashable = None
    #: Whether the op gives a number that something uses.
    is_used = False
    frame: Frame | None = None
    #: The op whose seed asked for a relayout.
    cause: Operation | None = None

    def __init__(
        self,
        kind: Kind,
        op: Operation,
        plan: Plan | None,
        operands: Sequence[Register],
        results: list[Register],
    ) -> None:
        self.kind, self.op, self.plan, self.results = kind, op, plan, results
        self.operands = [Edge(self, register) for register in operands] if operands else []
        for result in results:
            result.producer = self

    @property
    def registers(self) -> list[Register]:
        return [use.register for use in self.operands] + self.results

    def erase(self) -> None:
        for use in self.operands:
            del use.register.uses[use]
        self.operands = []
        for body in (*self.bodies, self.phis):
            for node in body:
                node.erase()

    def clone(self, operands: Sequence[Register], result: Register) -> Node:
        return Node(self.kind, self.op, self.plan, operands, [result])

    def is_rewritten_by(self, name: str) -> bool:
        return self.plan is not None and name in self.plan.rewritten_by

    @property
    def makes_counted_mask(self) -> bool:
        return self.is_rewritten_by(WEAK) and self.results[0].is_mask


class Breach(NamedTuple):
    """`op` breaks `rule`, because of `register`."""

    rule: str
    op: Operation
    register: Register
    #: The layout or granularity that the register has, and the one that the op needs.
    has: Layout | int | None = None
    needs: Layout | int | None = None
    #: The op that brought the fault about, or where it shows.
    other: Operation | None = None
    limit: PlanLimit | None = None
    #: A later op that the compiler gives the same mask.
    sharer: Operation | None = None
    #: The carried value that an op with a dropped mask adds to.
    accumulator: Value | None = None


def post_order(body: Sequence[Node]) -> list[Node]:
    """The nodes as the compiler walks them: a region's ops, then its phis, then itself."""
    ordered: list[Node] = []
    for node in body:
        if node.bodies:
            for inner in node.bodies:
                ordered += post_order(inner)
            ordered += node.phis
        ordered.append(node)
    return ordered


def live_nodes(roots: Iterable[Node]) -> list[Node]:
    """The nodes that `roots` need, producers first. Uses by any other node are forgotten."""
    order: dict[Node, None] = {}
    for root in roots:
        stack = [root]
        while stack:
            needed = [
                producer
                for use in stack[-1].operands
                if (producer := use.register.producer) and producer not in order
                if producer.kind != "phi"
            ]
            if needed:
                stack += reversed(needed)
            else:
                order[stack.pop()] = None
    for node in order:
        for result in node.results:
            if not all(use.node in order for use in result.uses):
                result.uses = {use: None for use in result.uses if use.node in order}
    return [*order]


class Classes:
    """A union-find over registers."""

    def __init__(self) -> None:
        self.parents: dict[Register, Register] = {}

    def root(self, register: Register) -> Register:
        parents = self.parents
        while (parent := parents.get(register)) is not None:
            parents[register] = parents.get(parent, parent)
            register = parent
        return register


def connected(nodes: list[Node], marked: Iterable[Register]) -> tuple[list[Node], list[Node]]:
    """The nodes that ops connect to a marked register, however distantly, and the other nodes."""
    pending, reached = list(marked), set[Node]()
    while pending:
        register = pending.pop()
        for node in (register.producer, *(use.node for use in register.uses)):
            if node and node not in reached:
                reached.add(node)
                pending += node.registers
    inside = [node for node in nodes if node in reached]
    return inside, [node for node in nodes if node not in reached]
