"""Builds the casts and default masks that a frontend puts before a physical op."""

from ptoas_check.frontends.common.scalars import convert
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import Surface
from ptoas_check.validator.ir import Type, Value, scalar
from ptoas_check.validator.ir.builder import Builder

REGISTER, PREDICATE = "physical_vreg", "physical_mask"


def register_type(surface: Surface, element: str | None) -> Type:
    """The physical register that holds `element`."""
    bits = surface.bits(element)
    lanes = surface.rules.constants["REGISTER_BITS"] // bits if bits else None
    return Type("physical_vreg", lanes, element)


def predicate_type(bits: int | None) -> Type:
    return Type("physical_mask", granularity=f"b{bits}" if bits else None)


def bitcast(session: Session, value: Value, type: Type) -> Value:
    """A physical register or mask, viewed as another type of the same kind."""
    if value.type == type:
        return value
    name = "pto.pbitcast" if type.kind == PREDICATE else "pto.vbitcast"
    cast = session.build(name, {"source": value}, type)
    cast.name = value.name
    return cast


def recast(session: Session, value: Value, wanted: int | str) -> Value:
    """Casts a mask to `wanted` bits, or a register, pointer or scalar to the element `wanted`."""
    if isinstance(wanted, int):
        return bitcast(session, value, predicate_type(wanted)) if value.kind == PREDICATE else value
    if value.kind in (None, "scalar"):
        return convert(session.builder, value, scalar(wanted))
    if value.kind == REGISTER:
        return bitcast(session, value, register_type(session.surface, wanted))
    return pointer_view(session.builder, value, wanted)


def pointer_view(builder: Builder, pointer: Value, element: str | None) -> Value:
    """A pointer to the same place, as one to `element`. Any other value stays as it is."""
    if pointer.type is None or pointer.type.kind != "ptr" or pointer.type.element == element:
        return pointer
    view = builder.value("pto.castptr", [pointer], pointer.type._replace(element=element))
    view.name = pointer.name
    return view


def first_lanes(session: Session, bits: int | None, pattern: str = "PAT_ALL") -> Value:
    """A mask of a fixed pattern, for lanes of `bits`."""
    name = f"pto.pset_b{bits}"
    if session.rules.op(name) is None:
        return session.builder.unknown(predicate_type(None))
    return session.build(name, {}, predicate_type(bits), pattern=pattern)
