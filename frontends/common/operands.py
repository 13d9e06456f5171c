"""Sorts a call's arguments into operands and attributes, converting them as the frontend does."""

from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Address, Argument, Bound, Element, Unknown
from ptoas_check.frontends.common.scalars import convert, is_integer, is_register, number
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, IGNORED, LANES, RESULTS, Surface
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Attribute, Operation, Value
from ptoas_check.validator.ir.types import INDEX, Type, scalar

_OFFSET, _MASK = "offset", "mask"


class Operand(NamedTuple):
    value: Value
    text: str | None


class OpParts(NamedTuple):
    rule: OpRule
    #: By role, in the order of the rule. One that repeats is numbered, as in `channels 1`.
    operands: dict[str, Operand]
    attributes: dict[str, Attribute]
    #: The operands and attributes whose arguments are not known, and so may be `None`.
    may_be_absent: tuple[str, ...] = ()

    def operation(self, results: list[Value], span: Span) -> Operation:
        values = [operand.value for operand in self.operands.values()]
        roles = tuple(key.partition(" ")[0] for key in self.operands)
        return Operation(self.rule.name, values, roles, self.attributes, results, span)


def op_parts(session: Session, bound: Bound) -> OpParts:
    surface, function = session.surface, bound.function
    rule = surface.rules.op(function.op or "")
    assert rule is not None
    given, optional = _by_role(surface, bound)
    scalar_rule = surface.rules.op(function.scalar_op or "")
    if scalar_rule and (pair := _register_and_scalar(given, rule, function.commutes)):
        others = {role: each for role, each in given.items() if role not in rule.operands[:2]}
        rule, given = scalar_rule, {**dict(zip(scalar_rule.operands, pair, strict=False)), **others}
    _split_addresses(session, rule, given)
    operands = {
        role: Operand(_operand(session, bound, rule, role, given), given[role].text)
        for role in rule.operands
        if role in given
    }
    for role, pattern in rule.common.operands.items():
        if pattern.repeats and role in given and type(values := given[role].value) is tuple:
            del operands[role]
            for at, value in enumerate(values):
                operand = _operand(session, bound, rule, role, {role: Argument(value)})
                operands[f"{role} {at}"] = Operand(operand, None)
    attributes = {
        name: _attribute(surface, name, argument.value)
        for name, argument in given.items()
        if name not in rule.operands and not _is_unset_flag(surface, rule, name, argument.value)
    }
    unknown = (role for role, each in given.items() if isinstance(each.value, Unknown))
    return OpParts(rule, operands, attributes, tuple(each for each in unknown if each in optional))


def _by_role(surface: Surface, bound: Bound) -> tuple[dict[str, Argument], set[str]]:
    """The arguments that are operands or attributes, and the roles that may be left out."""
    given: dict[str, Argument] = {}
    optional: set[str] = set()
    for name, (role, *second), is_positional, is_optional in bound.function.parameters:
        if name not in bound.arguments or role in (LANES, ELEMENT, RESULTS, IGNORED):
            continue
        argument = given[role] = bound.arguments[name]
        value = argument.value
        if role == _MASK and surface.masks_in_lists and type(value) is tuple and len(value) < 2:
            given[role] = argument._replace(value=value[0] if value else None)
        if not is_positional and (argument.text or "").isdigit():
            given[role] = argument._replace(text=name)  # its keyword says more than `8` does
        optional.update([role] if is_optional else second)
        if second and type(value) is tuple and len(value) == 2:
            given[role], given[second[0]] = map(Argument, value)
        elif second and _has_no_type(value) and not _is_result_of_an_op(surface, value):
            given[second[0]] = Argument(UNKNOWN)
    skipped = given.get(bound.function.skippable or "")
    if skipped and _MASK not in given:
        if is_register(skipped.value):
            given[_MASK] = given.pop(bound.function.skippable or "")
        elif _has_no_type(skipped.value):
            given[_MASK] = Argument(UNKNOWN, skipped.text)
            if isinstance(skipped.value, Value):
                given[bound.function.skippable or ""] = Argument(UNKNOWN)
    return {k: v for k, v in given.items() if v.value is not None}, optional - {_OFFSET}


def _has_no_type(value: object) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Value) and value.type is None)


def _is_result_of_an_op(surface: Surface, value: object) -> bool:
    return isinstance(value, Value) and bool(
        value.producer and surface.rules.op(value.producer.name)
    )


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
        if not isinstance(address := given[role].value, Address):
            if _OFFSET in rule.operands:
                given.setdefault(_OFFSET, Argument(UNKNOWN))
            continue
        pointer, offset = address
        text = pointer.name or given[role].text
        if _OFFSET not in rule.operands:
            pointer = session.builder.addptr(pointer, offset)
        elif further := given.get(_OFFSET):
            given[_OFFSET] = further._replace(value=_advanced(session, address, further.value))
        else:
            given[_OFFSET] = Argument(offset)
        given[role] = Argument(pointer, text)


def _advanced(session: Session, address: Address, numbers: object) -> object:
    """Adds an offset in the language's numbers, of which one element may hold several."""
    builder, type = session.builder, address.pointer.type
    if isinstance(numbers, int) and not isinstance(numbers, bool):
        step = builder.constant(int(numbers))
    elif isinstance(numbers, Value) and not is_register(numbers):
        step = convert(builder, numbers, INDEX)
    else:
        return numbers
    if (packing := session.surface.numbers_in_lane(type and type.element)) > 1:
        step = builder.arith("floordivsi", step, builder.constant(packing))
    return builder.arith("addi", convert(builder, address.offset, INDEX), step)


def _operand(
    session: Session, bound: Bound, rule: OpRule, role: str, given: dict[str, Argument]
) -> Value:
    """Converts an argument. A scalar is cast to the type that the op needs, if its kind fits."""
    builder, argument = session.builder, given[role].value
    needed = _needed_type(rule, role, given)
    if isinstance(argument, int | float) and not isinstance(argument, bool):
        kind = "int" if isinstance(argument, int) else "float"
        if needed:
            fits = kind == "int" or not is_integer(needed.element or "")
            return number(builder, argument, needed if fits else scalar("f32"))
        if literal := session.surface.literals.get(kind):
            return number(builder, argument, scalar(literal))
        return Value(Type("other", text=f"a bare Python {kind}"))
    if isinstance(argument, Address):
        element = argument.pointer.type and argument.pointer.type.element
        argument = builder.value("pto.load_scalar", list(argument), scalar(element))
    if not isinstance(argument, Value):
        kinds = ((Element, "a dtype"), (str, "a text"), (bool, "a bool"), (tuple, "several values"))
        text = next((text for kind, text in kinds if isinstance(argument, kind)), None)
        return builder.opaque([], [Type("other", text=text) if text else needed]).results[0]
    if argument.type and argument.type.kind != "scalar":
        return argument
    element = argument.type and argument.type.element
    if needed and _fits(session, argument, needed.element):
        return convert(builder, argument, needed)
    retyped = bound.function.retypes.get(element or "")
    return convert(builder, argument, scalar(retyped)) if retyped else argument


def _fits(session: Session, value: Value, element: str | None) -> bool:
    have = value.type and value.type.element
    if element is None or have is None or is_integer(have) == is_integer(element):
        return True
    # A language that types its literals writes each constant out as a bare number again.
    may_be_literal = bool(session.surface.literals) and not session.scalars.is_runtime(value)
    return may_be_literal and is_integer(have)


def _needed_type(rule: OpRule, role: str, given: dict[str, Argument]) -> Type | None:
    """The type of a scalar operand, if the op or one of its registers determines it."""
    pattern = rule.common.operands.get(role)
    if pattern is None or pattern.kind != "scalar":
        return None
    for _, fixed in pattern.fixed:
        return scalar(str(fixed))
    for other_role, other in rule.common.operands.items():
        if other.kind == "vreg" and set(pattern.variables) <= set(other.variables):
            value = given[other_role].value if other_role in given else None
            type = value.type if isinstance(value, Value) else None
            return scalar(type.element if type and type.kind == "vreg" else None)
    return None


def _is_unset_flag(surface: Surface, rule: OpRule, name: str, value: object) -> bool:
    domain, _ = rule.common.attributes.get(name, (None, True))
    return domain == "flag" and value is False and name not in surface.set_if_named


def _attribute(surface: Surface, name: str, value: object) -> Attribute:
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str(value.strip().upper() if name in surface.upper_cased else value)
    if isinstance(value, int):
        return int(value)
    return value if isinstance(value, float) else None
