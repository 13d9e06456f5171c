"""The entry to the static check of order. A unit with no copy and no flag has nothing to order."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ptoas_check.rules.table import Rules
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic


def analyse(context: Context) -> Iterator[Diagnostic]:
    if any(_needs_order(context.rules, name) for name in {op.name for op in context.ops}):
        from ptoas_check.validator.sync.check import order_faults

        yield from order_faults(context)


@lru_cache(maxsize=4096)
def _needs_order(rules: Rules, name: str) -> bool:
    effects = rule.effects if (rule := rules.op(name)) else None
    if effects is None:
        return False
    if effects.sync:
        return effects.sync.kind not in ("barrier", "fence")
    return any(access["unit"] == "dma" for access in effects.accesses)
