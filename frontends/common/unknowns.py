"""A call with unknown arguments may stand for several ops. Picks the one with fewest faults."""

from __future__ import annotations

from itertools import combinations

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.operands import OpParts
from ptoas_check.frontends.common.session import Session
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type


def resolve_unknowns(session: Session, parts: OpParts, results: list[Value], site: Site) -> OpParts:
    """The operands to check the op with, so that what is not known causes no fault."""

    def faults(reading: OpParts) -> tuple[int, int]:
        """The number of errors in this reading of the call, and of diagnostics in all."""
        op = reading.operation([Value(value.type) for value in results], site.span)
        op.target = site.target
        found = session.faults_of(op)
        return sum(fault.severity == "error" for fault in found), len(found)

    if (unsure := parts.may_be_absent) and any(faults(parts)):
        subsets = (roles for size in range(len(unsure) + 1) for roles in combinations(unsure, size))
        absent = min(subsets, key=lambda roles: faults(_without(parts, roles)))
        for role in absent:
            text = parts.operands[role].text if role in parts.operands else None
            session.skip(site, f"`{text or role}` is not known")
        parts = _without(parts, absent)
    untyped = [
        role for role, operand in parts.operands.items() if _may_be_packed(operand.value.type)
    ]
    if untyped and session.surface.packed and faults(parts)[0]:
        for element in session.surface.packed:
            if not faults(_packed(session, parts, untyped, element))[0]:
                return _packed(session, parts, untyped, None)
    return parts


def _without(parts: OpParts, absent: tuple[str, ...]) -> OpParts:
    return parts._replace(
        operands={k: v for k, v in parts.operands.items() if k not in absent},
        attributes={k: v for k, v in parts.attributes.items() if k not in absent},
    )


def _may_be_packed(type: Type | None) -> bool:
    """Whether a register has an unknown dtype, so that its lanes may hold several numbers."""
    return type is not None and type.kind == "vreg" and not type.element and bool(type.lanes)


def _packed(session: Session, parts: OpParts, roles: list[str], element: str | None) -> OpParts:
    """Retypes these registers to hold `element`. `None` makes their lanes unknown too."""
    operands = dict(parts.operands)
    for role in roles:
        value = operands[role].value
        assert value.type is not None and value.type.lanes is not None
        lanes = value.type.lanes // session.surface.numbers_in_lane(element) if element else None
        type = value.type._replace(lanes=lanes, element=element)
        packed = Value(type) if element else session.builder.opaque([value], [type]).results[0]
        operands[role] = operands[role]._replace(value=packed)
    return parts._replace(operands=operands)
