"""Where each op stands to the vector scopes, inside which alone registers exist."""

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.ir.core import Operation


def scope_of(op: Operation, rules: Rules) -> str | None:
    """The `scope` of the op's effects."""
    effects = effects_of(op, rules)
    return effects.scope if effects else None


def opens_scope(op: Operation | None, rules: Rules) -> bool:
    return op is not None and bool(op.regions) and scope_of(op, rules) in ("opens", "isolates")


def ends_scope(op: Operation, rules: Rules) -> bool:
    """Whether `op` ends a run of vector ops, and with it the scope that is inferred around them."""
    is_boundary = scope_of(op, rules) in ("boundary", "outside", "opens", "isolates")
    return is_boundary and not is_erased(op, rules)


def is_erased(op: Operation, rules: Rules) -> bool:
    """Whether `op` is, or may be, a barrier that A5 does not have."""
    effects = effects_of(op, rules)
    if not (effects and effects.erased_for and effects.sync):
        return False
    pipe = op.attributes.get(effects.sync.pipe or "")
    return pipe is None or pipe in effects.erased_for


def runs_once(op: Operation, rules: Rules) -> bool:
    """Whether the regions of `op` always run, once, as those of a scope or a function do."""
    return op.name in ("builtin.module", "func.func") or scope_of(op, rules) is not None
