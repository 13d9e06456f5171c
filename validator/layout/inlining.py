"""Mirrors the choices of `inline`: which calls the compiler replaces by their callee's body."""

from collections.abc import Sequence
from functools import cache

from ptoas_check.validator.ir.core import Operation, Value

_CAST = "builtin.unrealized_conversion_cast"
_LEAST_BUDGET, _BUDGET_PER_OP, _DEEPEST_CALL = 5_000, 16, 32


class Inlining:
    """Looks into each function once, however many calls it has.

    Inlining a tree of calls takes exponential time, so all graphs of a program of `size` ops share
    a budget that is linear in that size.
    """

    def __init__(self, size: int = 0) -> None:
        self._is_inlined = cache(is_inlined)
        self._size = cache(lambda function: len(function.walk()))
        self._budget = _LEAST_BUDGET + _BUDGET_PER_OP * size
        #: The calls that the compiler inlines, and that the model did not follow.
        self.skipped: dict[Operation, None] = {}

    def inlines(self, call: Operation) -> bool:
        if call.callee is None or "no_inline" in call.attributes:
            return False
        return self._is_inlined(call.callee)

    def follows(self, call: Operation, callers: Sequence[Operation]) -> bool:
        """Whether the model inlines `call` inside the functions `callers`. It spends the budget."""
        if not self.inlines(call) or call.callee in callers:
            return False
        if self._budget <= 0 or len(callers) >= _DEEPEST_CALL:
            self.skipped[call] = None
            return False
        self._budget -= self._size(call.callee)
        return True

    def is_helper(self, function: Operation) -> bool:
        """Whether other functions call `function`, and every call is inlined."""
        is_called = any(function not in call.ancestors() for call in function.callers)
        return is_called and all(map(self.inlines, function.callers))


def is_inlined(function: Operation) -> bool:
    """Whether the compiler inlines `function` at the calls that allow it."""
    is_kept = not {"no_inline", "pto.simt_entry"}.isdisjoint(function.attributes)
    return len(function.blocks) == 1 and not is_kept and scalar_cast_in(function) is None


def scalar_cast_in(function: Operation) -> Operation | None:
    """A cast that MLIR cannot fold, and so cannot inline. Each `si32` scalar is made by one."""
    used: set[Value] = set()
    for op in reversed(function.walk()):
        if op.results and used.isdisjoint(op.results):
            continue
        if op.name != _CAST:
            used.update(op.operands)
        elif not any(value.producer and value.producer.name == _CAST for value in op.operands):
            return op
    return None
