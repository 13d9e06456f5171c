"""Says why an op cannot be judged in full."""

from __future__ import annotations

from ptoas_check.rules.table import PATTERN_FIELDS, OpRule
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.types import DYNAMIC, Type

_FIELD_NAMES = {"lanes": "lane count", "element": "element type", "space": "memory space"}


def what_is_unknown(
    rule: OpRule, op: Operation, results: tuple[Type | None, ...], target: str | None
) -> str | None:
    for role, value in zip(op.roles, op.operands, strict=True):
        if gap := _gap(value.type):
            return f"the {gap} of `{value.name or role}` is not known"
    for name, attribute in op.attributes.items():
        if attribute is None:
            return f"`{name}` is not known"
    for type in results:
        if gap := _gap(type):
            return f"the {gap} of the result is not known"
    if target is None and any(check.targets for check in rule.common.checks):
        return "the target is not known"
    return None


def _gap(type: Type | None) -> str | None:
    if type is None:
        return "type"
    for field in PATTERN_FIELDS.get(type.kind, ()):
        if field in _FIELD_NAMES and getattr(type, field) is None:
            return _FIELD_NAMES[field]
    sizes = (type.rows, type.cols, type.valid_rows, type.valid_cols)
    return "shape" if type.kind == "tile" and (None in sizes or DYNAMIC in sizes) else None
