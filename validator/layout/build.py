"""Builds the graph of a function. It mirrors `inline` and `vmi-lower-unified-to-legacy`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.calls import Inlining
from ptoas_check.validator.analysis.effects import effects_of, ends_scope
from ptoas_check.validator.analysis.lanes import is_full_mask
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.users import yielded
from ptoas_check.validator.ir import VERBATIM, Block, Operation, Value
from ptoas_check.validator.layout.graph import Frame, Node, NodeKind, Register, is_register
from ptoas_check.validator.layout.outlines import outline_of, register_fields
from ptoas_check.validator.layout.plans import Planner
from ptoas_check.validator.verify.outcome import Outcome

#: Lists of values that flow in at one place, and the lists of values that they become.
_Flow = tuple[list[Sequence[Value]], list[Sequence[Value]]]


def only_makes_results(op: Operation, rules: Rules) -> bool:
    """Whether `op` is a vector op that can go once nothing uses its results."""
    effects = effects_of(op, rules)
    if not (effects and effects.pipe and op.results) or effects.sync or effects.state:
        return False
    return all(access.effect == "read" for access in effects.accesses)


class GraphBuilder:
    def __init__(
        self,
        outcomes: Mapping[Operation, Outcome],
        scalars: Scalars,
        planner: Planner,
        inlining: Inlining,
    ) -> None:
        self._outcomes, self._planner, self._rules = outcomes, planner, planner.rules
        self._frame, self._inlining = Frame(scalars), inlining
        self._registers: dict[Value, Register] = {}
        #: The number that stands in for each result of control flow that has folded away.
        self._same: dict[Value, Value] = {}
        #: The outcome of each condition that the enclosing branches have tested.
        self._conditions: dict[Hashable, bool] = {}
        #: The arguments of the function that is compiled by itself. They never fold.
        self._inputs: Sequence[Value] = ()

    def function(self, function: Operation, callers_known: bool) -> list[Node]:
        if len(function.blocks) > 1:
            body = [self._opaque(function)]
            _open(self._registers.values())
            return body
        self._inputs = function.body.arguments
        for argument in self._defined(function.body.arguments):
            argument.is_open = not callers_known
        return self.block(function.body.operations, exit="exit" if callers_known else "opaque")

    def block(self, ops: Sequence[Operation], exit: NodeKind | None = "opaque") -> list[Node]:
        """Builds a block. Its terminator becomes a node of the kind `exit`, if that is given."""
        body: list[Node] = []
        for op in ops:
            if (outcome := self._outcomes.get(op)) and outcome.rule.is_logical:
                body += self._planned(op, outcome)
            elif op.regions:
                body += self._region(op)
            elif op.name in ("scf.yield", "scf.condition", "func.return"):
                if exit and (operands := self._used(op.operands)):
                    body.append(Node(exit, op, operands, writes=True))
                    _open(operands if exit == "opaque" else ())
            elif op.callee and self._inlining.follows(op, self._frame.calls):
                body += self._inline(op, op.callee.body)
            elif not any(map(is_register, (*op.operands, *op.results))):
                body += self._scalar(op)
            elif op.name == "arith.select":
                body += self._select(op)
            else:
                body.append(self._unplanned(op))
        return body

    def _planned(self, op: Operation, outcome: Outcome) -> list[Node]:
        reads_mask = op.name in self._planner.table.reading_masks
        masks = [value for value in op.operands if value.kind == "mask"] if reads_mask else ()
        is_full = self._register(masks[-1]).is_full if masks else False
        if (outline := outline_of(outcome, self._planner, is_full)) is None:
            return [self._opaque(op)]
        plan, results = outline.plan, []
        operands = [self._register(op.operands[at]) for at in outline.operands]
        for at, fields in outline.results:
            self._registers[op.results[at]] = result = Register(op.results[at], *fields)
            results.append(result)
        has_seed = plan.behaviour.ties_masks and plan.bits and operands[-1].is_mask
        seed = operands.pop() if has_seed else None
        node = Node(outline.kind, op, operands, results, plan, outline.writes)
        node.reads, node.identity, node.frame = outline.reads, outline.identity, self._frame
        if outline.dropped is not None:
            node.dropped = self._register(op.operands[outline.dropped])
        if node.makes_counted_mask:
            results[0].is_full = is_full_mask(results[0].value, self._frame.scalars, self._inputs)
        return [node, self._mask_and(node, seed)] if seed and not seed.is_full else [node]

    def _mask_and(self, comparison: Node, seed: Register) -> Node:
        """The `and` with which the compiler applies a comparison's seed mask to its result."""
        (raw,) = comparison.results
        result = self._registers[raw.value] = raw.copy(raw.layout)
        # The seed may be all on after all, and then the compiler leaves it out.
        plan = None if seed.is_full is None else self._planner.inserted("mask_and", raw.lanes, 0)
        node = Node("op" if plan else "opaque", comparison.op, [raw, seed], [result], plan)
        node.identity, raw.is_open = "mask_and", plan is None
        return node

    def _scalar(self, op: Operation) -> list[Node]:
        """An op without registers matters only if it has an effect, or ends a vector scope."""
        if (not op.results or op.is_opaque or op.callee) and op.name != VERBATIM:
            return [Node("effect", op, writes=True)]
        if not ends_scope(op, self._rules):
            return []
        node = Node("scalar", op)
        node.identity, node.frame = op.name, self._frame
        node.is_used, node.reads = True, bool(op.operands)
        return [node]

    def _condition(self, value: Value) -> Hashable:
        if (op := value.producer) and op.name == "arith.cmpi":
            return op.attributes.get("predicate"), *self._frame.numbers(op.operands)
        return self._frame.number(value)

    def _truth(self, condition: Value) -> object:
        """Whether a condition holds, if it folds or a branch around it has tested it."""
        op = condition.producer
        if op and op.name == "arith.cmpi" and len({*self._frame.numbers(op.operands)}) == 1:
            return str(op.attributes.get("predicate")).endswith(("eq", "le", "ge"))
        constant = self._frame.scalars.constant(condition)
        return self._conditions.get(self._condition(condition)) if constant is None else constant

    def _select(self, op: Operation) -> list[Node]:
        if (holds := self._truth(op.operands[0])) is not None:
            self._alias(op.results, op.operands[1 if holds else 2 :])
            return []
        node = Node("region", op)
        node.bodies, node.phis = [[]], [self._phi(op, op.operands[1:], op.results)]
        return [node]

    def _region(self, op: Operation) -> list[Node]:
        frame = self._frame
        trips = frame.scalars.trip_count(op) if op.name == "scf.for" else None
        if trips == 0:
            self._alias(op.results, op.operands[3:])
            return []
        if trips == 1:
            self._alias(op.body.arguments[1:], op.operands[3:])
            return self._splice(op.body, op, Frame(frame.scalars.in_iteration(op, 0), frame.calls))
        if op.name == "scf.if" and (holds := self._truth(op.operands[0])) is not None:
            taken = op.blocks[0 if holds else 1 :]
            return self._splice(taken[0], op, frame) if taken else []
        if op.name in ("scf.for", "scf.while", "scf.if", "scf.index_switch"):
            return [self._control_flow(op)]
        is_plain = len(op.blocks) == 1 and not op.is_opaque
        if not is_plain or any(map(is_register, (*op.operands, *op.results, *op.body.arguments))):
            return [self._opaque(op)]
        node = Node("region", op, writes=ends_scope(op, self._rules))  # an empty scope stays
        node.bodies = [self.block(op.body.operations)]
        return [node]

    def _control_flow(self, op: Operation) -> Node:
        node, blocks, frame = Node("region", op), op.blocks, self._frame
        node.frame, node.bodies = frame, []
        condition = self._condition(op.operands[0]) if op.name == "scf.if" else op
        for block in blocks:
            self._defined(block.arguments)
            self._conditions[condition] = block is blocks[0]
            node.bodies.append(self.block(block.operations, exit=None))
        self._conditions.pop(condition, None)
        node.phis = [
            self._phi(op, values[: len(incoming)], values[len(incoming) :])
            for incoming, outgoing in _flows(op)
            for values in zip(*incoming, *outgoing, strict=False)
            if any(map(is_register, values))
        ]
        numbers = [self._yielded_numbers(block) for block in blocks]
        if any(numbers) and node.holds_no_vector_op:
            makers = {value.producer for given in numbers for value in given}
            passes_on = any(child.is_used and child.op in makers for child in node.children)
            if passes_on or frame.computes(op, numbers) or frame.chooses(op, numbers):
                node.is_used, node.numbers = True, numbers
        return node

    def _yielded_numbers(self, block: Block) -> list[Value]:
        return [self._same.get(value, value) for value in yielded(block) if not is_register(value)]

    def _phi(self, op: Operation, incoming: Sequence[Value], outgoing: Sequence[Value]) -> Node:
        results = [self._register(v) if v.block else self._define(v) for v in outgoing]
        node = Node("phi", op, map(self._register, incoming), results)
        shapes = {(made.lanes, "mask" if made.is_mask else made.bits) for made in node.registers}
        _open(node.registers if len(shapes) > 1 else ())
        return node

    def _splice(self, block: Block, op: Operation, frame: Frame) -> list[Node]:
        """Builds the ops of `block` in the place of `op`, where they see the scalars of `frame`."""
        outer, self._frame = self._frame, frame
        body = self.block(block.operations, exit=None)
        self._frame = outer
        self._alias(op.results, yielded(block))
        for result, value in zip(op.results, yielded(block), strict=False):
            self._same[result] = self._same.get(value, value)
        return body

    def _inline(self, call: Operation, body: Block) -> list[Node]:
        self._alias(body.arguments, call.operands)
        frame = Frame(self._frame.scalars.in_call(call), (*self._frame.calls, call))
        return self._splice(body, call, frame)

    def _unplanned(self, op: Operation) -> Node:
        """A physical op has no layouts, but it has a place among the vector scopes."""
        effects, values = effects_of(op, self._rules), (*op.operands, *op.results)
        if not (effects and effects.pipe) or any(not v.type or v.type.is_virtual for v in values):
            return self._opaque(op)
        node = Node("op", op, self._used(op.operands), self._defined(op.results))
        # A result that is no register may be used, and the graph does not follow it.
        gives_number = len(node.results) < len(op.results)
        node.reads = bool(effects.accesses)
        node.writes = not only_makes_results(op, self._rules) or (gives_number and node.reads)
        if effects.is_pure and not gives_number:
            node.identity = (op.name, op.results[0].type, *op.attributes.items())
            node.frame = self._frame
        return node

    def _opaque(self, op: Operation) -> Node:
        operands = self._used(op.operands)
        _open(self._defined([value for block in op.blocks for value in block.arguments]))
        bodies = [self.block(block.operations) for block in op.blocks]
        node = Node("opaque", op, operands, self._defined(op.results), writes=True)
        node.bodies = bodies
        _open(node.registers)
        for result in node.results:
            result.is_full = None
        return node

    def _alias(self, names: Sequence[Value], values: Sequence[Value]) -> None:
        pairs = zip(names, values, strict=False)
        self._registers.update({n: self._register(v) for n, v in pairs if is_register(v)})

    def _used(self, values: Sequence[Value]) -> list[Register]:
        return [self._register(value) for value in values if is_register(value)]

    def _defined(self, values: Sequence[Value]) -> list[Register]:
        return [self._define(value) for value in values if is_register(value)]

    def _define(self, value: Value) -> Register:
        fields = register_fields(value.type, self._planner) if value.type else (False, 0, 0, None)
        register = self._registers[value] = Register(value, *fields)
        register.is_argument = value.block is not None
        register.is_open = not register.lanes or not (register.is_mask or register.bits)
        return register

    def _register(self, value: Value) -> Register:
        if (register := self._registers.get(value)) is None:
            register = self._define(value)
            register.is_open, register.is_full = True, None
        return register


def _flows(op: Operation) -> list[_Flow]:
    """How values pass through a loop or a branch."""
    if op.name == "scf.for":
        return [([op.operands[3:], yielded(op.body)], [op.body.arguments[1:], op.results])]
    if op.name == "scf.while":
        test, body = op.blocks
        entering: _Flow = [op.operands, yielded(body)], [test.arguments]
        return [entering, ([yielded(test)[1:]], [body.arguments, op.results])]
    return [([yielded(block) for block in op.blocks], [op.results])]


def _open(registers: Iterable[Register]) -> None:
    for register in registers:
        register.is_open = True
