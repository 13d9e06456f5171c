"""Mirrors `pto-infer-vpto-vecscope`: a register lives only inside one vector scope.

The compiler wraps each run of vector ops in a scope. A barrier, a flag, a DMA, a scalar access or
a call ends the run. So does a loop or a branch that holds one, or that holds no vector op.
"""

from collections.abc import Hashable, Iterator

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.calls import Inlining
from ptoas_check.validator.analysis.effects import ends_scope, opens_scope, scope_of
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.layout.graph import Breach, Edge, Frame, Node, Register, post_order

CROSSING, MISPLACED = "scope-crossing", "sync-in-scope"
#: Stands for a mask that the compiler makes, and that the author never wrote.
IMPLICIT_MASK = Register(Value(), True, 0, 0)


class Run:
    """Ops that share one vector scope."""

    def __init__(self, enclosing: tuple[int, ...]) -> None:
        #: The identities of the blocks that hold the run, the innermost last.
        self.enclosing, self.block = enclosing, enclosing[-1]
        #: The op that ends the run.
        self.end: Operation | None = None


class ScopedOp:
    """An op in its scope."""

    def __init__(self, node: Node, run: Run, is_outermost: bool) -> None:
        self.node, self.run = node, run
        #: Whether the op is in no loop or branch, so that all later ops of its block see it.
        self.is_outermost = is_outermost
        #: Each use of a mask that is made from a count, with that mask and the op that makes it.
        self.counted_masks: list[tuple[Edge, Register, Node]] = []


class VectorScopes:
    """Finds the values that cross. Masks that are made from counts are left to `shared_masks`."""

    def __init__(self, body: list[Node], rules: Rules) -> None:
        self._rules = rules
        self._inlining = Inlining()
        self._runs: dict[Register, Run] = {}
        #: The registers that the compiler can compute again, since no memory goes into them.
        self._pure: set[Register] = set()
        self._boundaries: dict[Node, Operation | None] = {}
        self.sites: list[ScopedOp] = []
        self.faults: list[Breach] = []
        self._block(body, ())

    def _block(self, body: list[Node], enclosing: tuple[int, ...]) -> None:
        """A block in which scopes are inferred."""
        run = Run(enclosing := (*enclosing, id(body)))
        for node in body:
            if (boundary := self._boundary(node)) is None:
                self._inside(node, run, is_outermost=True)
                continue
            run.end = boundary
            for inner in node.bodies:
                if opens_scope(node.op, self._rules):
                    seen = () if scope_of(node.op, self._rules) == "isolates" else enclosing
                    scope = Run((*seen, id(inner)))
                    for child in inner:
                        self._inside(child, scope, is_outermost=False)
                else:
                    self._block(inner, enclosing)
            passed = [register for user in (node, *node.phis) for register in user.inputs]
            crossing = [register for register in passed if register in self._runs]
            if not crossing and node.op.callee and node.op.callee.blocks:
                crossing = [*node.results]
            for register in crossing:
                self.faults.append(Breach(CROSSING, node.op, register, other=boundary))
            run = Run(enclosing)

    def _inside(self, node: Node, run: Run, is_outermost: bool) -> None:
        for child in (*node.children, *node.phis) if node.bodies else ():
            self._inside(child, run, is_outermost=False)
        if node.kind in ("opaque", "exit") or not (node.operands or node.results):
            return
        self.sites.append(site := ScopedOp(node, run, is_outermost))
        is_pure = node.kind != "phi" and not node.reads
        for use in node.operands:
            register, maker = use.register, use.register.producer
            # What is in no run comes from elsewhere, and may be pure.
            made = self._runs.get(register)
            if made is None or (register.is_mask and node.plan and node.plan.behaviour.never_reads):
                continue
            is_pure = is_pure and register in self._pure
            if maker and maker.makes_counted_mask:
                site.counted_masks.append((use, register, maker))
            elif made is not run and not (made.block == run.block and register in self._pure):
                self.faults.append(Breach(CROSSING, node.op, register, other=made.end))
        self._runs.update(dict.fromkeys(node.results, run))
        if is_pure:
            self._pure.update(node.results)

    def _boundary(self, node: Node) -> Operation | None:
        """The op that ends a run: the node's own, or the first that it holds."""
        op = node.op
        if ends_scope(op, self._rules) or (op.callee and not self._inlining.inlines(op)):
            return op
        if not node.bodies or node.kind == "opaque":
            return None
        if node not in self._boundaries:
            inner = map(self._boundary, node.children)
            own = op if _lacks_vector_ops(node) else None
            self._boundaries[node] = next(filter(None, inner), own)
        return self._boundaries[node]


def _lacks_vector_ops(node: Node) -> bool:
    """Whether a loop or a branch holds no vector op, and is not simplified away."""
    op, inner, frame = node.op, node.children, node.frame
    if frame is None or not node.holds_no_vector_op:
        return False
    if frame.computes(op, node.numbers):
        return True
    if op.name != "scf.if":
        # A loop that surely runs and yields only outside values is replaced by those.
        is_counted = op.name == "scf.for" and frame.scalars.trip_count(op) is not None
        yields_argument = any(phi.inputs[-1].is_argument for phi in node.phis)
        return bool(inner) or yields_argument or not is_counted
    # An empty branch becomes a select, and so do two that nest directly and share their `else`.
    if len(inner) != 1 or inner != node.bodies[0] or inner[0].op.name != "scf.if":
        return bool(inner)
    scalars = (other for other in op.body.operations if not other.regions)
    return _otherwise(node, frame) != _otherwise(inner[0], frame) or any(map(frame.keeps, scalars))


def _otherwise(branch: Node, frame: Frame) -> set[Hashable]:
    """What a branch gives if its condition is false."""
    numbers = branch.numbers[-1] if branch.numbers else ()
    return {*frame.numbers(numbers), *(phi.inputs[-1] for phi in branch.phis)}


def returned_registers(function: list[Node]) -> Iterator[Breach]:
    """No scope has results, so a function can give back only the registers that it was given."""
    for node in function[-1:]:
        for register in node.inputs if node.op.name == "func.return" else ():
            if register.producer and register.producer.kind != "opaque":
                yield Breach(CROSSING, node.op, register, other=node.op)


def misplaced_syncs(nodes: list[Node], rules: Rules) -> Iterator[Breach]:
    """Barriers and flags inside a vector scope that is written out."""
    for scope in nodes:
        if scope.bodies and opens_scope(scope.op, rules):
            for node in post_order(scope.children):
                if scope_of(node.op, rules) == "outside":
                    yield Breach(MISPLACED, node.op, IMPLICIT_MASK, other=scope.op)
