"""Mirrors the choices of `inline`: which calls the compiler replaces by their callee's body."""

from functools import cache

from ptoas_check.validator.ir.core import Operation, Value

_CAST = "builtin.unrealized_conversion_cast"


class Inlining:
    """Looks into each function once, however many calls it has."""

    def __init__(self) -> None:
        self._is_inlined = cache(is_inlined)

    def inlines(self, call: Operation) -> bool:
        if call.callee is None or "no_inline" in call.attributes:
            return False
        return self._is_inlined(call.callee)


def is_inlined(function: Operation) -> bool:
    """At the calls that do not forbid it."""
    is_kept = not {"no_inline", "pto.simt_entry"}.isdisjoint(function.attributes)
    return len(function.blocks) == 1 and not is_kept and scalar_cast_in(function) is None


def scalar_cast_in(function: Operation) -> Operation | None:
    """A cast that remains in it. MLIR cannot inline one, and each `si32` scalar is made by one."""
    used: set[Value] = set()
    for op in reversed(function.walk()):
        if op.results and used.isdisjoint(op.results):
            continue
        if op.name != _CAST:
            used.update(op.operands)
        elif not any(value.producer and value.producer.name == _CAST for value in op.operands):
            return op
    return None
