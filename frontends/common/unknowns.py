"""A call with unknown arguments may stand for several ops. Picks the one with fewest faults."""

from itertools import combinations

from ptoas_check.frontends.common.forms import CallForm
from ptoas_check.frontends.common.operands import OpParts
from ptoas_check.validator.ir import Value
from ptoas_check.validator.verify.ops import OpChecker


def resolve_unknowns(form: CallForm, parts: OpParts, results: list[Value]) -> OpParts:
    """The parts to check the op with, so that what is not known causes no fault."""
    session, surface = form.session, form.session.surface

    def faults(reading: OpParts) -> tuple[int, int]:
        """The number of errors in this reading of the call, and of diagnostics in all."""
        op = reading.operation(form, [Value(value.type) for value in results])
        scratch = OpChecker(session.settings, session.spelling)
        diagnostics = [*scratch.check(op, session.checker.scalars), *scratch.deferred(op)]
        return sum(fault.severity == "error" for fault in diagnostics), len(diagnostics)

    # An optional argument that is not known may be `None`.
    unsure = [role for role in parts.unknown if role in form.optional]
    if unsure and any(faults(parts)):
        subsets = (roles for size in range(len(unsure) + 1) for roles in combinations(unsure, size))
        absent = min(subsets, key=lambda roles: faults(_without(parts, roles)))
        for role in absent:
            text = parts.texts[role] if role in parts.operands else None
            session.skip(form.site, f"`{text or role}` is not known")
        parts = _without(parts, absent)
    # The lanes of a register of unknown dtype may hold several numbers each.
    untyped = {
        role: (value.type, value.type.lanes)
        for role, value in parts.operands.items()
        if value.type and value.type.kind == "vreg" and value.type.lanes and not value.type.element
    }
    for element in surface.packed if untyped and faults(parts)[0] else ():
        packed, packing = dict(parts.operands), surface.numbers_in_lane(element)
        for role, (type, lanes) in untyped.items():
            packed[role] = Value(type._replace(lanes=lanes // packing, element=element))
        if not faults(parts._replace(operands=packed))[0]:
            for role, (type, _) in untyped.items():
                register = parts.operands[role]
                packed[role] = session.builder.unknown(type._replace(lanes=None), [register])
            return parts._replace(operands=packed)
    return parts


def _without(parts: OpParts, absent: tuple[str, ...]) -> OpParts:
    return parts._replace(
        operands={role: value for role, value in parts.operands.items() if role not in absent},
        attributes={name: value for name, value in parts.attributes.items() if name not in absent},
    )
