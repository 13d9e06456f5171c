"""What an op does besides making its results. Every check and the backend ask here."""

from ptoas_check.rules.table import Effects, Rules
from ptoas_check.validator.ir import VERBATIM, Operation, dialects


def effects_of(op: Operation, rules: Rules) -> Effects | None:
    """The effects of the op itself, without those of the ops in its regions or its callee.

    `None` means that they are not known, so that the op may do anything.
    """
    if op.is_opaque:
        return None
    if rule := rules.op(op.name):
        return rule.effects
    is_undefined_call = op.name == "func.call" and not (op.callee and op.callee.regions)
    is_modelled = op.name in dialects.OPS or op.name == VERBATIM
    return rules.no_effects if is_modelled and not is_undefined_call else None


def is_pure(op: Operation, rules: Rules) -> bool:
    """Whether the op only makes results, from its operands alone."""
    effects = effects_of(op, rules)
    return bool(effects and effects.is_pure and op.results and not (op.regions or op.callee))


def is_logical(op: Operation, rules: Rules) -> bool:
    """Whether the op is one of VMI."""
    rule = rules.op(op.name)
    return rule is not None and rule.is_logical


def unified_name(op: Operation, rules: Rules) -> str:
    """The op's name, or for a legacy op that of the op which has replaced it."""
    return rules.synonyms.get(op.name, (op.name,))[0]


def is_allocation(op: Operation | None, rules: Rules) -> bool:
    """Whether `op` makes a TileLang buffer or a tile."""
    return bool(op and (effects := effects_of(op, rules)) and effects.pointer == "allocated")


def lane_flow(op: Operation | None, rules: Rules) -> str | None:
    """How the lanes of the op's results depend on those of its operands."""
    return effects.lanes if op and (effects := effects_of(op, rules)) else None


def is_splat(op: Operation | None, rules: Rules) -> bool:
    """Whether `op` repeats a scalar in every lane."""
    takes_scalar = bool(op and op.operands and op.operands[0].kind == "scalar")
    return takes_scalar and lane_flow(op, rules) == "spread"


def named_pipe(op: Operation, attribute: str | None, rules: Rules) -> str | None:
    """The pipe that an attribute of a flag, lock or barrier names, itself or by a kind of op."""
    name = op.attributes.get(attribute or "")
    return rules.op_type_pipes.get(name, name) if isinstance(name, str) else None


def scope_of(op: Operation, rules: Rules) -> str | None:
    """The op's relation to vector scopes: whether it opens one, ends one or must be inside one."""
    return effects.scope if (effects := effects_of(op, rules)) else None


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
    return op.attributes.get(effects.sync.pipe or "") in (None, *effects.erased_for)


def runs_once(op: Operation, rules: Rules) -> bool:
    """Whether the regions of `op` always run, once, as those of a scope or a function do."""
    return op.name in ("builtin.module", "func.func") or scope_of(op, rules) is not None
