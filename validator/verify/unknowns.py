"""Says why an op cannot be checked in full."""

from functools import lru_cache

from ptoas_check.rules.table import PATTERN_FIELDS, OpRule
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.types import DYNAMIC, Type
from ptoas_check.validator.verify.verifier import Verdict

_FIELD_NAMES = {"lanes": "lane count", "element": "element type", "space": "memory space"}


def what_is_unknown(rule: OpRule, verdict: Verdict, op: Operation | None = None) -> str | None:
    """The reason why an op is not fully checked, if it is not. `op` names the operands."""
    if rule.unchecked:
        return rule.unchecked
    query = verdict.query
    for at, (role, operand) in enumerate(zip(query.roles, query.operands, strict=True)):
        if part := _unknown_part(operand.type):
            name = op and op.name_of(op.operands[at])
            return f"the {part} of `{name or role}` is not known"
    for name, attribute in query.attributes.items():
        if attribute is None:
            return f"`{name}` is not known"
    for type in verdict.results:
        if part := _unknown_part(type):
            return f"the {part} of the result is not known"
    if query.target is None and any(check.targets for check in rule.common.checks):
        return "the target is not known"
    return None


@lru_cache(maxsize=4096)
def _unknown_part(type: Type | None) -> str | None:
    if type is None:
        return "type"
    for field in PATTERN_FIELDS.get(type.kind, ()):
        if field in _FIELD_NAMES and getattr(type, field) is None:
            return _FIELD_NAMES[field]
    sizes = (type.rows, type.cols, type.valid_rows, type.valid_cols)
    return "shape" if type.kind == "tile" and (None in sizes or DYNAMIC in sizes) else None
