"""What an op does besides making its results. Every check and the backend ask here."""

from ptoas_check.rules.table import Effects, Rules
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.core import VERBATIM, Operation

_PURE = Effects()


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
    return _PURE if is_modelled and not is_undefined_call else None


def is_pure(op: Operation, rules: Rules) -> bool:
    """Whether the op only makes results, from its operands alone."""
    effects = effects_of(op, rules)
    return bool(effects and effects.is_pure and op.results and not (op.regions or op.callee))


def is_logical(op: Operation, rules: Rules) -> bool:
    """Whether the op is one of VMI."""
    rule = rules.op(op.name)
    return rule is not None and rule.is_logical


def named_pipe(op: Operation, attribute: str | None, rules: Rules) -> str | None:
    """The pipe that an attribute of a flag, lock or barrier names, itself or by a kind of op."""
    name = op.attributes.get(attribute or "")
    return rules.op_type_pipes.get(name, name) if isinstance(name, str) else None
