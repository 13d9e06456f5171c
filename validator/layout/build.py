"""Builds the graph of a function. It mirrors `inline` and `vmi-lower-unified-to-legacy`."""

from collections.abc import Hashable, Mapping, Sequence

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.lanes import is_full_mask
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.scopes import ends_scope
from ptoas_check.validator.ir.core import VERBATIM, Block, Operation, Value
from ptoas_check.validator.layout.graph import Frame, Kind, Node, Register
from ptoas_check.validator.layout.inlining import Inlining
from ptoas_check.validator.layout.outlines import Outlines, is_register
from ptoas_check.validator.layout.plans import WEAK
from ptoas_check.validator.verify.outcome import Outcome

_BRANCHES = ("scf.if", "scf.index_switch")


def only_makes_results(op: Operation, rules: Rules) -> bool:
    """Whether `op` is a vector op that can go once nothing uses its results."""
    effects = effects_of(op, rules)
    if not (effects and effects.pipe and op.results) or effects.sync or effects.state:
        return False
    return all(access["effect"] == "read" for access in effects.accesses)


class GraphBuilder:
    def __init__(
        self,
        outcomes: Mapping[Operation, Outcome],
        scalars: Scalars,
        outlines: Outlines,
        inlining: Inlining,
    ) -> None:
        self._outcomes, self._frame, self._outlines = outcomes, Frame(scalars), outlines
        self._rules = scalars.rules
        self._registers: dict[Value, Register] = {}
        self._conditions: dict[Hashable, bool] = {}
        self._inlining = inlining
        self._calls: list[Operation] = []
        self._inlined = 0
        #: The arguments of the function that is compiled by itself. They never fold.
        self._inputs: Sequence[Value] = ()
        #: Whether each mask surely has every lane on.
        self._all_active: dict[Register, bool | None] = {}

    def function(self, function: Operation, callers_known: bool) -> list[Node]:
        if len(function.blocks) > 1:
            body = [self._opaque(function)]
            for register in self._registers.values():
                register.is_open = True
            return body
        self._inputs = function.body.arguments
        for argument in self._defined(function.body.arguments):
            argument.is_open = not callers_known
        return self.block(function.body.operations, exit="exit" if callers_known else "opaque")

    def block(self, ops: Sequence[Operation], exit: Kind | None = "opaque") -> list[Node]:
        """With `exit` `None`, the terminator is for the caller to read."""
        body: list[Node] = []
        outcomes = self._outcomes
        for op in ops:
            if (outcome := outcomes.get(op)) and outcome.rule.is_logical:
                self._ruled(op, outcome, body)
            elif op.regions:
                self._region(op, body)
            elif op.name in ("scf.yield", "scf.condition", "func.return"):
                if exit and (operands := self._used(op.operands)):
                    body.append(self._node(exit, op, operands, []))
            elif op.name == "func.call" and self._inlining.follows(op, self._calls):
                self._inline(op, body)
            elif not any(map(is_register, (*op.operands, *op.results))):
                if (not op.results or op.is_opaque or op.callee) and op.name != VERBATIM:
                    body.append(self._node("effect", op, [], []))
                elif ends_scope(op, self._rules):
                    body.append(node := Node("scalar", op, None, [], []))
                    node.identity, node.frame = op.name, self._frame
                    node.is_used, node.reads = True, bool(op.operands)
            elif op.name == "arith.select":
                self._select(op, body)
            else:
                body.append(self._unplanned(op))
        return body

    def _ruled(self, op: Operation, outcome: Outcome, body: list[Node]) -> None:
        outlines, values = self._outlines, op.operands
        all_active: bool | None = False
        if op.name in outlines.reading_masks:
            for value in values:
                if value.type and value.type.kind == "mask":
                    all_active = self._all_active.get(self._register(value), False)
        if (outline := outlines.of(op, outcome, all_active)) is None:
            body.append(self._opaque(op))
            return
        plan = outline.plan
        operands = [self._register(values[at]) for at in outline.registers]
        results = []
        for at, is_mask, lanes, bits, layout in outline.results:
            value = op.results[at]
            result = self._registers[value] = Register(value, is_mask, lanes, bits, layout)
            results.append(result)
        if WEAK in plan.rewritten_by and results[0].is_mask:
            is_full = is_full_mask(results[0].value, self._frame.scalars, self._inputs)
            self._all_active[results[0]] = is_full
        seed = None
        if plan.ties_masks and plan.bits and operands[-1].is_mask:
            seed = operands.pop()
        body.append(
            node := Node("relayout" if outline.is_relayout else "op", op, plan, operands, results)
        )
        if outline.dropped is not None:
            node.dropped = self._register(values[outline.dropped])
        if outline.accesses_memory:
            node.reads, node.writes = bool(results), not results
        elif not (plan.pure or plan.replaced):
            node.writes = True  # as far as the compiler knows, so it stays even if it is unused
        node.frame = self._frame
        if plan.pure and results:
            node.identity = outline.identity
        if seed and not self._all_active.get(seed):
            body.append(self._mask_and(node, seed))

    def _mask_and(self, comparison: Node, seed: Register) -> Node:
        (raw,) = comparison.results
        result = self._registers[raw.value] = raw.copy(raw.layout)
        plan = self._outlines.planner.inserted("mask_and", raw.lanes, 0)
        # The seed may be all on after all, and then the compiler leaves it out.
        if self._all_active.get(seed, False) is None:
            plan = None
        node = Node("op" if plan else "opaque", comparison.op, plan, [raw, seed], [result])
        node.identity, raw.is_open = "mask_and", plan is None
        return node

    def _condition(self, value: Value) -> Hashable:
        if (op := value.producer) and op.name == "arith.cmpi":
            return op.attributes.get("predicate"), *map(self._frame.number, op.operands)
        return self._frame.number(value)

    def _outcome_of(self, condition: Value) -> object:
        """Whether a condition holds, if it folds or a branch around it has tested it."""
        op = condition.producer
        if op and op.name == "arith.cmpi" and len({*map(self._frame.number, op.operands)}) == 1:
            return str(op.attributes.get("predicate")).endswith(("eq", "le", "ge"))
        constant = self._frame.scalars.constant(condition)
        return self._conditions.get(self._condition(condition)) if constant is None else constant

    def _select(self, op: Operation, body: list[Node]) -> None:
        if (holds := self._outcome_of(op.operands[0])) is not None:
            self._alias(op.results, op.operands[1 if holds else 2 :])
            return
        body.append(node := self._node("region", op, [], []))
        node.bodies = [[]]
        node.phis = [self._phi(op, op.operands[1:], op.results)]

    def _region(self, op: Operation, body: list[Node]) -> None:
        blocks = op.blocks
        if op.name == "scf.for" and (trips := self._frame.scalars.trip_count(op)) in (0, 1):
            if trips:
                self._alias(op.body.arguments[1:], op.operands[3:])
                self._splice(op.body, op, body, self._frame.scalars.in_iteration(op, 0))
            else:
                self._alias(op.results, op.operands[3:])
        elif op.name == "scf.if" and (taken := self._outcome_of(op.operands[0])) is not None:
            for block in blocks[0 if taken else 1 :][:1]:
                self._splice(block, op, body)
        elif op.name in ("scf.for", "scf.while", *_BRANCHES):
            body.append(self._control_flow(op, blocks))
        elif op.is_opaque or len(blocks) > 1 or any(map(is_register, op.operands)):
            body.append(self._opaque(op))
        elif blocks and not any(map(is_register, (*op.results, *op.body.arguments))):
            body.append(node := Node("region", op, None, [], []))
            node.bodies = [self.block(op.body.operations)]
            node.writes = ends_scope(op, self._rules)  # so it stays even if it is empty
        else:
            body.append(self._opaque(op))

    def _control_flow(self, op: Operation, blocks: list[Block]) -> Node:
        node = Node("region", op, None, [], [])
        for block in blocks:
            self._defined(block.arguments)
        node.bodies = bodies = []
        condition = self._condition(op.operands[0]) if op.name == "scf.if" else op
        for block in blocks:
            self._conditions[condition] = block is blocks[0]
            bodies.append(self.block(block.operations, exit=None))
        self._conditions.pop(condition, None)
        given = [block.terminator.operands if block.terminator else () for block in blocks]
        groups: list[tuple[list[Sequence[Value]], list[Sequence[Value]]]]
        if op.name == "scf.for":
            groups = [([op.operands[3:], given[0]], [blocks[0].arguments[1:], op.results])]
        elif op.name == "scf.while":
            groups = [
                ([op.operands, given[1]], [blocks[0].arguments]),
                ([given[0][1:]], [blocks[1].arguments, op.results]),
            ]
        else:
            groups = [(given, [op.results])]
        node.phis = [
            self._phi(op, values[: len(incoming)], values[len(incoming) :])
            for incoming, outgoing in groups
            for values in zip(*incoming, *outgoing, strict=False)
            if any(map(is_register, values))
        ]
        node.frame = self._frame
        # A number that is computed inside keeps the op from becoming a select.
        makers = (value.producer for values in given for value in values if not is_register(value))
        node.is_used = not any(bodies) and any(
            maker and maker.block in blocks and self._frame.keeps(maker) for maker in makers
        )
        return node

    def _phi(self, op: Operation, incoming: Sequence[Value], outgoing: Sequence[Value]) -> Node:
        operands = [self._register(value) for value in incoming]
        results = [
            self._register(value) if value.block else self._define(value) for value in outgoing
        ]
        node = Node("phi", op, None, operands, results)
        outlines = {
            (each.is_mask, each.lanes, each.is_mask or each.bits) for each in operands + results
        }
        if len(outlines) > 1:
            for register in operands + results:
                register.is_open = True
        return node

    def _splice(
        self, block: Block, op: Operation, body: list[Node], scalars: Scalars | None = None
    ) -> None:
        """Puts the ops of `block` in the place of `op`, where they see `scalars`."""
        outer = self._frame
        if scalars:
            self._frame = Frame(scalars, self._inlined if self._calls else 0)
        body += self.block(block.operations, exit=None)
        self._frame = outer
        if block.terminator:
            self._alias(op.results, block.terminator.operands)

    def _inline(self, call: Operation, body: list[Node]) -> None:
        assert call.callee is not None
        block = call.callee.body
        self._alias(block.arguments, call.operands)
        self._inlined += 1
        self._calls.append(call.callee)
        self._splice(block, call, body, self._frame.scalars.in_call(call))
        self._calls.pop()

    def _unplanned(self, op: Operation) -> Node:
        """A physical op has no layouts, but it has a place among the vector scopes."""
        effects, values = effects_of(op, self._rules), (*op.operands, *op.results)
        if not (effects and effects.pipe) or any(not v.type or v.type.is_virtual for v in values):
            return self._opaque(op)
        node = Node("op", op, None, self._used(op.operands), self._defined(op.results))
        node.reads = bool(effects.accesses)
        node.writes = not only_makes_results(op, self._rules)
        if effects.is_pure and len(node.results) == len(op.results):
            node.identity = (op.name, op.results[0].type, *op.attributes.items())
            node.frame = self._frame
        # A result that is no register may be used, and the graph does not follow it.
        node.writes |= len(node.results) < len(op.results) and node.reads
        return node

    def _opaque(self, op: Operation) -> Node:
        operands = self._used(op.operands)
        for block in op.blocks:
            for argument in self._defined(block.arguments):
                argument.is_open = True
        bodies = [self.block(block.operations) for block in op.blocks]
        node = self._node("opaque", op, operands, self._defined(op.results))
        node.bodies = bodies
        return node

    def _node(
        self, kind: Kind, op: Operation, operands: list[Register], results: list[Register]
    ) -> Node:
        node = Node(kind, op, None, operands, results)
        node.writes = kind != "region"
        if kind == "opaque":
            for register in operands + results:
                register.is_open = True
            self._all_active.update(dict.fromkeys(results))
        return node

    def _alias(self, names: Sequence[Value], values: Sequence[Value]) -> None:
        pairs = zip(names, values, strict=False)
        self._registers.update({n: self._register(v) for n, v in pairs if is_register(v)})

    def _used(self, values: Sequence[Value]) -> list[Register]:
        return [self._register(value) for value in values if is_register(value)]

    def _defined(self, values: Sequence[Value]) -> list[Register]:
        return [self._define(value) for value in values if is_register(value)]

    def _define(self, value: Value) -> Register:
        fields = self._outlines.fields(value.type) if value.type else (False, 0, 0, None)
        register = self._registers[value] = Register(value, *fields)
        register.is_argument = value.block is not None
        register.is_open = not register.lanes or not (register.is_mask or register.bits)
        return register

    def _register(self, value: Value) -> Register:
        if (register := self._registers.get(value)) is None:
            register = self._define(value)
            register.is_open, self._all_active[register] = True, None
        return register
