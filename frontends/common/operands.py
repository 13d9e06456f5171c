"""Sorts a call's arguments into operands and attributes, converting them as the frontend does."""

from __future__ import annotations

from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Address, Argument, Bound, Element, Unknown
from ptoas_check.frontends.common.scalars import combined, converted, is_integer, is_register
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, IGNORED, LANES, Surface
from ptoas_check.rules.table import OpRule, Pattern
from ptoas_check.validator.ir.core import Attribute, Value
from ptoas_check.validator.ir.types import Type, scalar

_OFFSET, _MASK = "offset", "mask"


class Operand(NamedTuple):
    value: Value
    text: str | None
    #: Whether the argument may be `None` after all, so that the op would not have it.
    may_be_absent: bool = False


class Sorted(NamedTuple):
    rule: OpRule
    #: By role, in the order of the rule.
    operands: dict[str, Operand]
    attributes: dict[str, Attribute]


def sort_arguments(session: Session, bound: Bound) -> Sorted:
    surface, function = session.surface, bound.function
    rule = surface.rules.op(function.op or "")
    assert rule is not None
    given, optional = _by_role(bound)
    scalar_rule = surface.rules.op(function.scalar_op or "")
    if scalar_rule and (pair := _register_and_scalar(given, rule, function.commutes)):
        others = {role: each for role, each in given.items() if role not in rule.operands[:2]}
        rule, given = scalar_rule, {**dict(zip(scalar_rule.operands, pair, strict=False)), **others}
    _split_addresses(session, rule, given)
    values = {
        role: _value(surface, given[role].value, bound) for role in rule.operands if role in given
    }
    operands = {
        role: Operand(
            _coerced(session, rule, role, given[role].value, values),
            given[role].text,
            role in optional and isinstance(given[role].value, Unknown),
        )
        for role in values
    }
    attributes = {
        name: _attribute(surface, name, argument.value)
        for name, argument in given.items()
        if name not in operands and not _is_unset_flag(surface, rule, name, argument.value)
    }
    return Sorted(rule, operands, attributes)


def _by_role(bound: Bound) -> tuple[dict[str, Argument], set[str]]:
    """The arguments that are operands or attributes, and the roles that may be left out."""
    given: dict[str, Argument] = {}
    optional: set[str] = set()
    for name, (role, *second), is_positional, is_optional in bound.function.parameters:
        if name not in bound.arguments or role in (LANES, ELEMENT, IGNORED):
            continue
        argument = given[role] = bound.arguments[name]
        value = argument.value
        if not is_positional and (argument.text or "").isdigit():
            given[role] = argument._replace(text=name)  # its keyword says more than `8` does
        optional.update([role] if is_optional else second)
        if second and type(value) is tuple and len(value) == 2:
            given[role], given[second[0]] = map(Argument, value)
        elif second and _has_no_type(value) and not getattr(value, "producer", None):
            given[second[0]] = Argument(UNKNOWN)
    skipped = given.get(bound.function.skippable or "")
    if skipped and _MASK not in given:
        if is_register(skipped.value):
            given[_MASK] = given.pop(bound.function.skippable or "")
        elif _has_no_type(skipped.value):
            given[_MASK] = Argument(UNKNOWN, skipped.text)
            if isinstance(skipped.value, Value):
                given[bound.function.skippable or ""] = Argument(UNKNOWN)
    return given, optional - {_OFFSET}


def _has_no_type(value: object) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Value) and value.type is None)


def _register_and_scalar(
    given: dict[str, Argument], rule: OpRule, commutes: bool
) -> tuple[Argument, Argument] | None:
    def is_scalar(value: object) -> bool:
        if isinstance(value, Value):
            return value.type is not None and value.type.kind == "scalar"
        return isinstance(value, int | float)

    left, right = (given[role] for role in rule.operands[:2])
    if is_scalar(right.value):
        return left, right
    return (right, left) if commutes and is_scalar(left.value) else None


def _split_addresses(session: Session, rule: OpRule, given: dict[str, Argument]) -> None:
    """Where the op wants a pointer, a place in a buffer is that and an offset."""
    for role, pattern in rule.common.operands.items():
        if pattern.kind != "ptr" or role not in given:
            continue
        offset = Value()
        if isinstance(address := given[role].value, Address):
            given[role] = Argument(address.pointer, address.pointer.name or given[role].text)
            offset = address.offset
        if _OFFSET in given and isinstance(address, Address):
            further = given[_OFFSET].value
            step = Value(constant=further) if isinstance(further, int) else further
            offset = combined("+", offset, step if isinstance(step, Value) else Value(), None)
            given[_OFFSET] = given[_OFFSET]._replace(value=offset)
        elif _OFFSET in rule.operands:
            given.setdefault(_OFFSET, Argument(offset))
        elif isinstance(address, Address):
            given[role] = given[role]._replace(value=session.builder.addptr(*address))


def _value(surface: Surface, given: object, bound: Bound) -> Value:
    if isinstance(given, Value):
        retyped = given.type and bound.function.retypes.get(given.type.element or "")
        return converted(given, retyped) if retyped and not is_register(given) else given
    if isinstance(given, Address):
        return Value(scalar(given.pointer.type and given.pointer.type.element), runtime=True)
    if isinstance(given, Unknown):
        return Value()
    if isinstance(given, int | float) and not isinstance(given, bool):
        kind = "int" if isinstance(given, int) else "float"
        constant = int(given) if isinstance(given, int) else given
        if kind in surface.literals:
            return Value(scalar(surface.literals[kind]), constant=constant)
        return Value(Type("other", text=f"a bare Python {kind}"), constant=constant)
    kinds = ((Element, "a dtype"), (str, "a text"), (bool, "a bool"), (tuple, "several values"))
    text = next((text for kind, text in kinds if isinstance(given, kind)), None)
    return Value(Type("other", text=text) if text else None)


def _coerced(
    session: Session, rule: OpRule, role: str, given: object, values: dict[str, Value]
) -> Value:
    """A scalar takes the type that its place needs, unless it is of another kind of number."""
    value, pattern = values[role], rule.common.operands.get(role)
    if pattern is None or pattern.kind != "scalar":
        return value
    settled, element = _needed_element(rule, pattern, values)
    if not settled:
        return value
    if isinstance(given, int | float) and not isinstance(given, bool):
        fits = isinstance(given, int) or element is None or not is_integer(element)
        return converted(value, element if fits else "f32")
    if value.type is None or (value.type.kind == "scalar" and _fits(session, value, element)):
        return _as_element(session, value, element)
    return value


def _as_element(session: Session, value: Value, element: str | None) -> Value:
    """A value of the IR is converted by ops of the IR."""
    have, builder = value.type and value.type.element, session.builder
    if not (have and element and (value.producer or value.block)):
        return converted(value, element)
    if have == element:
        return value
    if (known := session.scalars.constant(value)) is not None:
        return builder.constant(known if is_integer(element) else float(known), scalar(element))
    if is_integer(have) and is_integer(element):
        return builder.cast(value, scalar(element), not have.startswith("u"))
    if is_integer(have):
        signless = builder.cast(value, scalar("i64"), not have.startswith("u"))
        return builder.value("arith.sitofp", [signless], scalar(element))
    wide = value if have == "f32" else builder.value("arith.extf", [value], scalar("f32"))
    return wide if element == "f32" else builder.value("arith.truncf", [wide], scalar(element))


def _fits(session: Session, value: Value, element: str | None) -> bool:
    assert value.type is not None
    if element is None or value.type.element is None:
        return True
    if is_integer(value.type.element) == is_integer(element):
        return True
    # A language that types its literals writes each constant out as a bare number again.
    may_be_literal = bool(session.surface.literals) and not session.scalars.is_runtime(value)
    return may_be_literal and is_integer(value.type.element)


def _needed_element(
    rule: OpRule, pattern: Pattern, values: dict[str, Value]
) -> tuple[bool, str | None]:
    """Whether the op or one of its registers settles a scalar's type, and that type."""
    for _, fixed in pattern.fixed:
        return True, str(fixed)
    for role, other in rule.common.operands.items():
        if other.kind == "vreg" and set(pattern.variables) <= set(other.variables):
            type = values[role].type if role in values else None
            return True, type.element if type and type.kind == "vreg" else None
    return False, None


def _is_unset_flag(surface: Surface, rule: OpRule, name: str, value: object) -> bool:
    domain, _ = rule.common.attributes.get(name, (None, True))
    return domain == "flag" and value is False and name not in surface.set_if_named


def _attribute(surface: Surface, name: str, value: object) -> Attribute:
    if isinstance(value, bool):
        return value or name in surface.set_if_named
    if isinstance(value, str):
        return str(value.strip().upper() if name in surface.upper_cased else value)
    if isinstance(value, int):
        return int(value)
    return value if isinstance(value, float) else None
