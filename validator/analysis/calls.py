"""Which functions the compiler keeps, and which calls its pass `inline` replaces by their body."""

from collections.abc import Sequence
from functools import cache

from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.ir import Operation, Value, walk

_CAST = "builtin.unrealized_conversion_cast"
_LEAST_BUDGET, _BUDGET_PER_OP, _DEEPEST_CALL = 5_000, 16, 32


def is_private(function: Operation) -> bool:
    return function.attributes.get("sym_visibility") == "private"


def passed_values(value: Value) -> list[Value] | None:
    """What the calls pass for a function's argument; `None` if `value` is no such argument."""
    function = value.owner
    if not (function and function.name == "func.func" and value.block is function.body):
        return None
    at = function.body.arguments.index(value)
    return [operand for call in function.callers for operand in call.operands[at : at + 1]]


def unreachable_ops(roots: Sequence[Operation]) -> set[Operation]:
    """The ops of the private functions that no kept function calls. The compiler drops them."""
    private = {root for root in roots if root.name == "func.func" and is_private(root)}
    public = [root for root in roots if root not in private] if private else []
    kept = reachable(public, lambda root: [op.callee for op in root.walk() if op.callee])
    return set(walk(private.difference(kept)))


class Inlining:
    """Decides which calls are inlined.

    Inlining a tree of calls takes exponential time, so the ops that may be inlined are limited by
    a budget that is linear in `size`, the number of ops in the program.
    """

    def __init__(self, size: int = 0) -> None:
        self._is_inlinable = cache(_is_inlinable)
        self._size = cache(lambda function: len(function.walk()))
        self._budget = _LEAST_BUDGET + _BUDGET_PER_OP * size
        #: The calls that the compiler inlines, and that were not followed.
        self.skipped: set[Operation] = set()

    def inlines(self, call: Operation) -> bool:
        is_allowed = call.callee is not None and "no_inline" not in call.attributes
        return is_allowed and self._is_inlinable(call.callee)

    def follows(self, call: Operation, calls: Sequence[Operation]) -> bool:
        """Whether to inline `call` inside the inlined `calls`. Doing so spends the budget."""
        if not self.inlines(call) or any(outer.callee is call.callee for outer in calls):
            return False
        if self._budget <= 0 or len(calls) >= _DEEPEST_CALL:
            self.skipped.add(call)
            return False
        self._budget -= self._size(call.callee)
        return True

    def is_helper(self, function: Operation) -> bool:
        """Whether other functions call `function`, and every call is inlined."""
        is_called = any(function not in call.ancestors() for call in function.callers)
        return is_called and all(map(self.inlines, function.callers))


def _is_inlinable(function: Operation) -> bool:
    is_kept = not {"no_inline", "pto.simt_entry"}.isdisjoint(function.attributes)
    return len(function.blocks) == 1 and not is_kept and not has_scalar_cast(function)


def has_scalar_cast(function: Operation) -> bool:
    """Whether a cast that does not fold, as for each `si32` scalar, keeps MLIR from inlining."""
    used: set[Value] = set()
    for op in reversed(function.walk()):
        if op.results and used.isdisjoint(op.results):
            continue
        if op.name != _CAST:
            used.update(op.operands)
        elif not any(value.producer and value.producer.name == _CAST for value in op.operands):
            return True
    return False
