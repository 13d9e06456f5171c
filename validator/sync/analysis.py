"""Picks the functions whose order is checked. One with no copy and no flag has nothing to order."""

from collections.abc import Iterable, Iterator

from ptoas_check.rules.table import Rules
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir import Operation

#: Says of a TileLang function whether the scheduler will place flags.
SCHEDULED = "tl.scheduled"
#: Begins the reason of each op that this analysis counts as unchecked.
UNORDERED = "its order is not checked"


def analyse(context: Context) -> Iterator[Diagnostic]:
    flags, copies = flags_and_copies(context.ops, context.rules)
    for function in context.roots if flags or copies else ():
        if function.name != "func.func" or function.callers or not function.regions:
            continue
        # For A2 and A3, the lowering places the flags of a function that has none.
        is_a2a3 = context.target_of(function) in context.rules.tile_targets
        if function.attributes.get(SCHEDULED):
            reason = f"{UNORDERED}: TileLang may add flags of its own to these"
            context.unchecked += [Unchecked(op.span, reason) for op in flags[:1]]
        elif flags or not is_a2a3:
            from ptoas_check.validator.sync.check import order_faults

            yield from order_faults(context, function)


def flags_and_copies(ops: Iterable[Operation], rules: Rules) -> tuple[list[Operation], bool]:
    """The flags and locks among the ops, and whether any op is a copy."""
    flags, has_copy = [], False
    for op in ops:
        if (rule := rules.op(op.name)) and (effects := rule.effects):
            if effects.sync and effects.sync.id:
                flags.append(op)
            elif effects.accesses and effects.accesses[0].unit == "dma":
                has_copy = True
    return flags, has_copy
