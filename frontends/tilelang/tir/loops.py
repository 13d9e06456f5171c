"""Translates TIR's loops. `scf` has no `break` or `continue`, so those set variables."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from ptoas_check.frontends.tilelang.tir.expressions import NotFollowedError, TirValues
from ptoas_check.frontends.tilelang.tir.nodes import callee, has_call, nodes_in, tirx
from ptoas_check.validator.ir import I1, Value

#: Whether each jump leaves its loop.
JUMPS = {"tl.loop_break": True, "tirx.break_loop": True, "tirx.continue_loop": False}
#: Past this many iterations in one function, loops are left rolled.
_MOST_UNROLLED = 4096


class Loops:
    def __init__(self, values: TirValues, statement: Callable[[Any], None]) -> None:
        self._values, self._builder, self._statement = values, values.builder, statement
        #: The variables that say whether the innermost loop, and its current iteration, go on.
        self._flags: tuple[Value, Value] | None = None
        #: The jumps that have been translated in the innermost loop.
        self._jumps = 0
        self._unrolled = 0

    def sequence(self, statements: Iterable[Any]) -> None:
        """Translates statements. Those after a possible jump run only if it was not taken."""
        jumps = self._jumps
        with ExitStack() as stack:
            for statement in statements:
                if self._flags and self._jumps != jumps:
                    jumps = self._jumps
                    stack.enter_context(self._if_set(self._flags[1]))
                self._statement(statement)

    def for_loop(self, node: Any) -> None:
        values, storage = self._values, self._values.storage
        start, count, step = values.index(node.min), values.index(node.extent), node.step
        if step is None and (iterations := self._iterations_to_unroll(node, start, count)):
            self._unrolled += len(iterations)
            for number in iterations:
                values.bound[node.loop_var] = [storage.constant(number)]
                self._statement(node.body)
            return
        bounds = start, storage.add(start, count), 1 if step is None else values.index(step)
        first, stop, stride = map(storage.value, bounds)
        flags = self._declare_flags(node.body)
        with self._builder.for_loop(first, stop, stride) as op:
            op.body.arguments[0].name = node.loop_var.name
            values.bound[node.loop_var] = op.body.arguments[:1]
            self._body(node.body, flags)

    def while_loop(self, node: Any) -> None:
        values, builder, flags = self._values, self._builder, self._declare_flags(node.body)
        test, body = builder.while_loop().blocks
        with builder.inside(body):
            self._body(node.body, flags)
            builder.create("scf.yield")
        with builder.inside(test):
            values.calls, condition = {}, partial(values.condition, node.condition)
            if flags:
                stop = partial(self._truth, 0)
                condition = partial(values.choose, builder.read(flags[0]), condition, stop)
            builder.create("scf.condition", [condition()])

    def jump(self, node: Any) -> None:
        if self._flags is None:
            raise NotFollowedError(" outside a loop")
        self._jumps += 1
        for flag in self._flags if JUMPS[callee(node)] else self._flags[1:]:
            self._builder.write(flag, self._truth(0))

    def _declare_flags(self, body: Any) -> tuple[Value, Value] | None:
        if not _has_jump(body):
            return None
        running, active = (self._builder.declare(I1, name) for name in ("running", "active"))
        self._builder.write(running, self._truth(1))
        return running, active

    def _body(self, body: Any, flags: tuple[Value, Value] | None) -> None:
        outer, self._flags = (self._flags, self._jumps), flags
        with ExitStack() as stack:
            if flags:
                stack.enter_context(self._if_set(flags[0]))
                self._builder.write(flags[1], self._truth(1))
            self._statement(body)
        self._flags, self._jumps = outer

    def _iterations_to_unroll(self, node: Any, *bounds: Any) -> range | None:
        """A loop is unrolled if the author asks for it, or if its counter picks a register."""
        storage, is_asked = self._values.storage, node.annotations.get("pragma_unroll_explicit")
        arrays = {data for data, slots in storage.slots.items() if len(slots) > 1}
        start, count = map(storage.folded, bounds)
        if not (is_asked or arrays) or not (isinstance(start, int) and isinstance(count, int)):
            return None
        if self._unrolled + count > _MOST_UNROLLED or has_call(node.body, *JUMPS):
            return None
        accesses = nodes_in(node.body, tirx.BufferLoad, tirx.BufferStore)
        indices = (
            at for access in accesses if access.buffer.data in arrays for at in access.indices
        )
        picks_slot = any(node.loop_var in set(nodes_in(index, tirx.Var)) for index in indices)
        return range(start, start + count) if is_asked or picks_slot else None

    def _truth(self, bit: int) -> Value:
        return self._values.storage.constant(bit, I1)

    def _if_set(self, flag: Value) -> AbstractContextManager[object]:
        return self._builder.inside(self._builder.if_else(self._builder.read(flag)).body)


def _has_jump(node: Any) -> bool:
    """Whether a statement jumps in the loop around it. A jump in an inner loop does not count."""
    if isinstance(node, tirx.Evaluate | tirx.Bind):
        return callee(node.value) in JUMPS
    if node is None or isinstance(node, tirx.For | tirx.While):
        return False
    inner = [getattr(node, name, None) for name in ("block", "body", "then_case", "else_case")]
    return any(map(_has_jump, getattr(node, "seq", inner)))
