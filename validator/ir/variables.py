"""Promotes mutable variables to SSA values (mem2reg), so that no frontend has to.

A variable that a loop writes becomes a carried value, and one that a branch writes becomes its
result, but only if some read can see it.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ptoas_check.validator.ir.core import OPAQUE, Block, Operation, Value

#: What each variable in scope holds.
_State = dict[Value, Value]


def promote_variables(block: Block) -> None:
    promotion = _Promotion()
    promotion.find_writes(block)
    promotion.rewrite(block, {})
    promotion.attach_live_joins()


class _Promotion:
    def __init__(self) -> None:
        self._writes: dict[Operation, dict[Value, None]] = {}
        self._replaced: dict[Value, Value] = {}
        self._used: list[Value] = []
        # A join is the values that stand for a variable where paths meet. It enters the IR, by
        # its `attach`, only if one of them is used; then its inputs are used too.
        self._joins: list[tuple[Value, Callable[[], object]]] = []
        self._inputs: dict[Value, list[Value]] = {}

    def find_writes(self, block: Block) -> dict[Value, None]:
        """The variables that a block writes, in order."""
        written: dict[Value, None] = {}
        for op in block.operations:
            if op.name == "var.write":
                written[op.operands[0]] = None
            elif op.regions:
                inner = self._writes[op] = {}
                for body in op.blocks:
                    inner |= self.find_writes(body)
                written |= inner
        for op in block.operations:
            if op.name == "var.declare":
                written.pop(op.results[0], None)
        return written

    def rewrite(self, block: Block, state: _State) -> None:
        ops, block.operations = block.operations, []
        for op in ops:
            if op.name == "var.declare":
                state[op.results[0]] = self._unknown("pto.unspecified_value", op.results[0], op)
            elif op.name == "var.read":
                variable = op.operands[0]
                known = state.get(variable) or self._unknown(OPAQUE, variable, op)
                self._replaced[op.results[0]] = known
            elif op.name == "var.write":
                state[op.operands[0]] = self._replaced.get(op.operands[1], op.operands[1])
            else:
                if not self._replaced.keys().isdisjoint(op.operands):
                    op.operands = [self._replaced.get(value, value) for value in op.operands]
                    self._used += op.operands
                if op.regions:
                    self._rewrite_regions(op, state)
                else:
                    block.operations.append(op)

    def _rewrite_regions(self, op: Operation, state: _State) -> None:
        assert op.block is not None
        written = [variable for variable in self._writes[op] if variable in state]
        is_loop = op.name in ("scf.for", "scf.while")
        before = entry = {variable: state[variable] for variable in written}
        if op.name == OPAQUE:  # a region may see what any of them has written
            entry = {variable: self._unknown(OPAQUE, variable, op) for variable in written}
        op.block.operations.append(op)
        entries, exits = [], []
        for block in op.blocks:
            entries.append(
                {variable: _like(variable) for variable in written} if is_loop else entry
            )
            state |= entries[-1]
            self.rewrite(block, state)
            exits.append({variable: state[variable] for variable in written})
        for variable in written:
            init, left = before[variable], [held[variable] for held in exits]
            merged = [held[variable] for held in entries if held is not before]
            if is_loop or op.name in ("scf.if", "scf.index_switch"):
                result = _like(variable)
                self._joins.append((result, partial(_carry, op, init, merged, left, result)))
            else:
                result = self._unknown(OPAQUE, variable, op)
                self._joins.append((result, partial(_escape, op, [init] * bool(merged), left)))
            state[variable] = result
            self._inputs[result] = [*merged, *[init] * bool(merged), *left]
            self._inputs |= {value: [result] for value in merged}

    def _unknown(self, name: str, variable: Value, at: Operation) -> Value:
        """A value of which nothing is known. Its op is dropped again if nothing uses it."""
        block, value = at.block, _like(variable)
        assert block is not None
        block.append(_beside(at, name, (), value))
        self._inputs[value] = []
        return value

    def attach_live_joins(self) -> None:
        live: set[Value] = set()
        while self._used:
            if (value := self._used.pop()) in self._inputs and value not in live:
                live.add(value)
                self._used += self._inputs[value]
        dead = {value.producer for value in self._inputs.keys() - live if value.producer}
        for block in {op.block for op in dead if op.block}:
            block.operations = [op for op in block.operations if op not in dead]
        for result, attach in self._joins:
            if result in live:
                attach()


def _carry(
    op: Operation, init: Value, arguments: Sequence[Value], left: Sequence[Value], result: Value
) -> None:
    """Makes a variable a result of `op`, whose blocks leave these values in it."""
    result.producer = op
    op.results.append(result)
    if arguments:
        op.operands, op.roles = [*op.operands, init], (*op.roles, "init")
    for block, argument in zip(op.blocks, arguments, strict=False):
        block.add_argument(argument)
    for block, value in zip(op.blocks, left, strict=True):
        end = block.terminator or block.append(_beside(op, "scf.yield"))
        end.operands, end.roles = [*end.operands, value], (*end.roles, "value")


def _escape(op: Operation, entering: Sequence[Value], left: Sequence[Value]) -> None:
    """Lets a variable's values escape, for an op that has no results to carry them in."""
    for block, value in zip(op.blocks, left, strict=True):
        use = _beside(op, OPAQUE, [*entering, value])
        use.block = block
        block.operations.insert(len(block.operations) - bool(block.terminator), use)


def _like(variable: Value) -> Value:
    return Value(variable.type, variable.name)


def _beside(op: Operation, name: str, operands: Sequence[Value] = (), *results: Value) -> Operation:
    """A new op with the place and target of `op`."""
    return Operation(
        name, operands, (), {}, [*results], op.span, target=op.target, labels=op.labels
    )
