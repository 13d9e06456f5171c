"""A call whose arguments are not all known may stand for several ops. Any legal one will do."""

from __future__ import annotations

from itertools import combinations

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.operands import Sorted
from ptoas_check.frontends.common.session import Session
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type


def legal_reading(session: Session, parts: Sorted, results: list[Value], site: Site) -> Sorted:
    """The operands to check the op with, so that what is not known causes no fault."""

    def severities(reading: Sorted) -> set[str]:
        op = reading.operation([Value(each.type) for each in results], site.span)
        op.target = site.target
        return {found.severity for found in session.faults_of(op)}

    if unsure := [role for role, operand in parts.operands.items() if operand.may_be_absent]:
        subsets = [each for size in range(len(unsure) + 1) for each in combinations(unsure, size)]
        readings = (_without(parts, set(absent)) for absent in subsets)
        best = next((each for each in readings if not severities(each)), None)
        # If it has a fault whatever they are, then the fault lies elsewhere.
        best = best or _without(parts, set(unsure) & _roles_that_checks_read(parts))
        for role in parts.operands.keys() - best.operands.keys():
            session.skip(site, f"`{parts.operands[role].text or role}` is not known")
        parts = best
    untyped = [role for role, each in parts.operands.items() if _may_be_packed(each.value.type)]
    if untyped and session.surface.packed and "error" in severities(parts):
        for element in session.surface.packed:
            if "error" not in severities(_packed(session, parts, untyped, element)):
                return _packed(session, parts, untyped, None)
    return parts


def _without(parts: Sorted, roles: set[str]) -> Sorted:
    return parts._replace(operands={k: v for k, v in parts.operands.items() if k not in roles})


def _roles_that_checks_read(parts: Sorted) -> set[str]:
    checks = (check for signature in parts.rule.signatures for check in signature.checks)
    return {name for check in checks for name in check.reads}


def _may_be_packed(type: Type | None) -> bool:
    """A register's lanes were counted as one for each number, though its dtype is not known."""
    return type is not None and type.kind == "vreg" and not type.element and bool(type.lanes)


def _packed(session: Session, parts: Sorted, roles: list[str], element: str | None) -> Sorted:
    """With these registers holding `element`. `None` leaves their lanes open too."""
    operands = dict(parts.operands)
    for role in roles:
        value = operands[role].value
        assert value.type is not None and value.type.lanes is not None
        lanes = value.type.lanes // session.surface.numbers_in_lane(element) if element else None
        type = value.type._replace(lanes=lanes, element=element)
        packed = Value(type) if element else session.builder.opaque([value], [type]).results[0]
        operands[role] = operands[role]._replace(value=packed)
    return parts._replace(operands=operands)
