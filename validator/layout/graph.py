"""A function as the compiler's layout passes see it: its registers and masks, and their uses.

The passes rewrite this copy, so the program stays as its author wrote it.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import I1, Layout, Operation, Value
from ptoas_check.validator.ir.arith import CASTS
from ptoas_check.validator.layout.plans import WEAK, Plan

if TYPE_CHECKING:
    from ptoas_check.rules.schema.layout import LimitModel

#: `op` has a plan, or is an op of the target. `phi` makes its operands and results one value, as
#: a loop does. Of `opaque` nothing is known. `effect` has no registers, nor has `scalar`, which
#: gives a number that no vector scope can make. `exit` ends a function.
NodeKind = Literal["op", "relayout", "phi", "region", "opaque", "effect", "scalar", "exit"]
REGISTERS = ("vreg", "physical_vreg", "mask", "physical_mask")


class Register:
    """A register or a mask. `bits` is the width of a lane, which for a mask is its granularity."""

    producer: "Node | None" = None
    #: Whether the register comes from, or goes to, something that the table does not cover.
    is_open = False
    is_argument = False
    #: Whether a mask has every lane on; `None` if that is not known.
    is_full: bool | None = False
    #: The op whose seed decided the layout.
    cause: Operation | None = None

    def __init__(
        self, value: Value, is_mask: bool, lanes: int, bits: int, layout: Layout | None = None
    ) -> None:
        self.value, self.is_mask, self.lanes, self.bits = value, is_mask, lanes, bits
        self.layout = layout
        #: The oldest use comes first.
        self.uses: dict[Edge, None] = {}

    @property
    def users(self) -> "list[Node]":
        return [use.node for use in self.uses]

    def copy(self, layout: Layout | None, cause: Operation | None = None) -> "Register":
        copy = Register(self.value, self.is_mask, self.lanes, self.bits, layout)
        copy.cause = cause
        return copy

    def replace_with(self, other: "Register") -> None:
        other.is_open |= self.is_open
        for use in [*reversed(self.uses)]:
            use.set(other)


class Edge:
    """A node's use of a register."""

    #: The layout that the user asks for, if not the register's, and the op whose seed that is.
    wanted: Layout | None = None
    cause: Operation | None = None

    def __init__(self, node: "Node", register: Register) -> None:
        self.node, self.register = node, register
        register.uses[self] = None

    def set(self, register: Register) -> None:
        del self.register.uses[self]
        self.register = register
        register.uses[self] = None


class Frame:
    """The scalars of a function, or of the one that these nested `calls` inline."""

    def __init__(self, scalars: Scalars, calls: tuple[Operation, ...] = ()) -> None:
        self.scalars, self.calls = scalars, calls

    def number(self, value: Value) -> Hashable:
        """A key that is equal for the scalars and pointers that the compiler finds equal."""
        constant = self.scalars.constant(value)
        return (self.scalars.affine(value), self.calls) if constant is None else constant

    def numbers(self, values: Iterable[Value]) -> tuple[Hashable, ...]:
        return tuple(map(self.number, values))

    def computes(self, op: Operation, yielded: Iterable[list[Value]]) -> bool:
        """Whether a loop or a branch itself computes one of the numbers that it yields."""
        makers = filter(None, (value.producer for values in yielded for value in values))
        inside = (maker for maker in makers if op in maker.ancestors() and not maker.regions)
        return any(map(self.keeps, inside))

    def chooses(self, op: Operation, yielded: Sequence[list[Value]]) -> bool:
        """Whether a branch, or a loop that may not run, surely chooses between two numbers."""
        if op.name == "scf.for" and self.scalars.trip_count(op) is None:
            yielded = [[value for value in op.operands[3:] if not is_register(value)], *yielded]
        elif op.name != "scf.if":
            return False
        test = op.operands[0].producer
        compared = set(self.numbers(test.operands)) if test else set()
        for choices in zip(*yielded, strict=False):
            numbers = set(self.numbers(choices))
            # Truth values may fold away, and so may what control flow gives or carries.
            may_fold = any(
                value.type == I1 or value.owner is op or (value.producer and value.producer.regions)
                for value in choices
            )
            if len(numbers) > 1 and numbers != compared and not may_fold:
                return True
        return False

    def keeps(self, op: Operation) -> bool:
        """Whether a scalar op neither folds nor is merged with an equal op that comes before it."""
        if not op.results or self.scalars.constant(op.results[0]) is not None:
            return False
        operands = self.numbers(op.operands)
        if self.number(op.results[0]) in operands and op.name not in CASTS:
            return False
        for holder in op.ancestors():
            siblings = holder.block.operations if holder.block else [holder]
            for other in siblings[: siblings.index(holder)]:
                is_alike = (other.name, other.attributes) == (op.name, op.attributes)
                if is_alike and self.numbers(other.operands) == operands:
                    return False
        return True


def is_register(value: Value) -> bool:
    return value.type is not None and value.type.kind in REGISTERS


class Node:
    """One op. What a pass adds keeps the `op` that it was added for."""

    bodies: "Sequence[list[Node]]" = ()
    #: A node for each register that a loop carries, or that a branch gives.
    phis: "Sequence[Node]" = ()
    #: A mask that the author gave, and the compiler drops.
    dropped: Register | None = None
    #: Whether the op reads memory.
    reads = False
    #: Ops with one identity and equal operands are merged. `None` is never merged.
    identity: Hashable = None
    #: Whether the op gives a number that something uses.
    is_used = False
    #: For a loop or a branch without vector ops, the numbers that each block yields.
    numbers: Sequence[list[Value]] = ()
    frame: Frame | None = None
    #: The op whose seed asked for a relayout.
    cause: Operation | None = None

    def __init__(
        self,
        kind: NodeKind,
        op: Operation,
        operands: Iterable[Register] = (),
        results: Sequence[Register] = (),
        plan: Plan | None = None,
        writes: bool = False,
    ) -> None:
        self.kind, self.op, self.plan, self.results = kind, op, plan, results
        self.operands = [Edge(self, register) for register in operands]
        #: Whether the op has an effect, and so stays even if nothing uses it.
        self.writes = writes
        for result in results:
            result.producer = self

    @property
    def inputs(self) -> list[Register]:
        return [use.register for use in self.operands]

    @property
    def registers(self) -> list[Register]:
        return [*self.inputs, *self.results]

    @property
    def children(self) -> "list[Node]":
        return [child for body in self.bodies for child in body]

    @property
    def ties(self) -> bool:
        """Whether all the node's registers share one layout, and its masks one granularity."""
        plan = self.plan
        return self.kind == "phi" or bool(plan and plan.behaviour.ties_masks and not plan.bits)

    @property
    def holds_no_vector_op(self) -> bool:
        return all(child.kind == "region" and child.holds_no_vector_op for child in self.children)

    @property
    def makes_counted_mask(self) -> bool:
        return self.is_rewritten_by(WEAK) and self.results[0].is_mask

    def is_rewritten_by(self, name: str) -> bool:
        return self.plan is not None and name in self.plan.rewritten_by

    def erase(self) -> None:
        for use in self.operands:
            del use.register.uses[use]
        self.operands = []
        for node in (*self.children, *self.phis):
            node.erase()

    def clone(self, operands: Iterable[Register], result: Register) -> "Node":
        return Node(self.kind, self.op, operands, [result], self.plan)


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
    limit: "LimitModel | None" = None
    #: A later op that the compiler gives the same mask.
    sharer: Operation | None = None
    #: The carried value that an op with a dropped mask adds to.
    accumulator: Value | None = None


def post_order(body: Sequence[Node]) -> list[Node]:
    """The nodes as the compiler walks them: a region's ops, then its phis, then itself."""
    ordered: list[Node] = []
    for node in body:
        if node.bodies:
            ordered += (*post_order(node.children), *node.phis)
        ordered.append(node)
    return ordered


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
