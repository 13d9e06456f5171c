"""Translates TIR's loops. `scf` has no `break` or `continue`, so those set variables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import callee, identity, nodes_in, tirx
from ptoas_check.validator.ir.core import Block, Operation, Value
from ptoas_check.validator.ir.types import I1

#: Whether each jump leaves its loop.
JUMPS = {"tl.loop_break": True, "tirx.break_loop": True, "tirx.continue_loop": False}
#: Past this many iterations in one function, loops are left rolled.
_MOST_UNROLLED = 4096


class _Loop:
    def __init__(self, op: Operation) -> None:
        self.op = op
        self.jumps = 0
        #: Variables that say whether the loop, and its current iteration, go on.
        self.flags: tuple[Value, Value] | None = None


class Loops:
    def __init__(self, values: TirValues, statement: Callable[[Any], None]) -> None:
        self._values, self._builder, self._statement = values, values.builder, statement
        self._open: list[_Loop] = []
        self._unrolled = 0

    def sequence(self, statements: Iterable[Any]) -> None:
        """Translates statements. Those after a possible jump run only if it was not taken."""
        loop = self._open[-1] if self._open else None
        jumps = loop and loop.jumps
        with ExitStack() as stack:
            for statement in statements:
                if loop and loop.flags and loop.jumps != jumps:
                    jumps = loop.jumps
                    stack.enter_context(self._if_set(loop.flags[1]))
                self._statement(statement)

    def for_loop(self, node: Any) -> None:
        values, step = self._values, getattr(node, "step", None)
        if iterations := self._iterations_to_unroll(node):
            self._unrolled += len(iterations)
            for number in iterations:
                values.bind(node.loop_var, [values.storage.constant(number)])
                self._statement(node.body)
            return
        stop = values.plus(start := values.index(node.min), values.index(node.extent))
        with self._builder.for_loop(start, stop, values.index(1 if step is None else step)) as op:
            counter = op.body.arguments[0]
            counter.name = node.loop_var.name
            values.bind(node.loop_var, [counter])
            self._body(op, node.body)

    def while_loop(self, node: Any) -> None:
        builder = self._builder
        op = builder.while_loop()
        test, body = op.blocks
        with builder.inside(body):
            running = self._body(op, node.body)
            builder.create("scf.yield")
        with builder.inside(test):
            self._values.calls = {}
            condition = partial(self._values.condition, node.condition)
            if running:
                condition = partial(
                    self._values.choose, builder.read(running), condition, partial(self._truth, 0)
                )
            builder.create("scf.condition", [condition()])

    def jump(self, name: str) -> list[Value] | None:
        if not self._open:
            return None
        loop = self._open[-1]
        if loop.flags is None:
            with self._before(loop.op):
                loop.flags = (
                    self._builder.declare(I1, "running"),
                    self._builder.declare(I1, "active"),
                )
                self._builder.write(loop.flags[0], self._truth(1))
        loop.jumps += 1
        for flag in loop.flags if JUMPS[name] else loop.flags[1:]:
            self._builder.write(flag, self._truth(0))
        return []

    def _body(self, op: Operation, body: Any) -> Value | None:
        """Returns the variable that says whether the loop goes on, if it has one."""
        block = self._builder.block
        self._open.append(loop := _Loop(op))
        self._statement(body)
        self._open.pop()
        if loop.flags is None:
            return None
        running, active = loop.flags
        ops, block.operations = block.operations, []
        with self._if_set(running):
            self._builder.write(active, self._truth(1))
            for moved in ops:
                self._builder.insert(moved)
        return running

    def _iterations_to_unroll(self, node: Any) -> range | None:
        """A loop is unrolled if the author asks for it, or if its counter picks a register."""
        is_asked = bool(node.annotations.get("pragma_unroll_explicit", False))
        arrays = {key for key, slots in self._values.storage.slots.items() if len(slots) > 1}
        if not (is_asked or arrays) or getattr(node, "step", None) is not None:
            return None
        start, count = (self._constant(bound) for bound in (node.min, node.extent))
        if start is None or count is None or self._unrolled + count > _MOST_UNROLLED:
            return None
        inside = nodes_in(node.body, tirx.BufferLoad, tirx.BufferStore, tirx.Call)
        if any(callee(inner) in JUMPS for inner in inside):
            return None
        indices = (
            index
            for access in inside
            if not isinstance(access, tirx.Call) and identity(access.buffer.data) in arrays
            for index in access.indices
        )
        picks_slot = any(
            it.same_as(node.loop_var) for at in indices for it in nodes_in(at, tirx.Var)
        )
        return range(start, start + count) if is_asked or picks_slot else None

    def _constant(self, node: Any) -> int | None:
        number = self._values.session.scalars.constant(self._values.index(node))
        return number if isinstance(number, int) else None

    def _truth(self, bit: int) -> Value:
        return self._values.storage.constant(bit, I1)

    @contextmanager
    def _if_set(self, flag: Value) -> Iterator[None]:
        with self._builder.inside(self._builder.if_else(self._builder.read(flag)).body):
            yield

    @contextmanager
    def _before(self, op: Operation) -> Iterator[None]:
        """Builds ahead of a loop that is still open, and so is the last op of its block."""
        block: Block = op.block  # type: ignore[assignment]
        block.operations.pop()
        with self._builder.inside(block):
            yield
        block.append(op)
