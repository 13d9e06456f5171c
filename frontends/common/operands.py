"""Turns a call's arguments into operands and attributes, converting them as the frontend does."""

from collections.abc import Mapping
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, BufferPlace, NamedElement, Unknown
from ptoas_check.frontends.common.casts import first_lanes, recast
from ptoas_check.frontends.common.forms import CallForm
from ptoas_check.frontends.common.scalars import convert, is_integer, is_register, number
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import MASK, OFFSET, Surface, SurfaceFunction
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Attribute, Operation, Value
from ptoas_check.validator.ir.types import INDEX, Type, scalar

_NOT_VALUES = (
    *((NamedElement, "a dtype"), (str, "a text"), (bool, "a bool")),
    *((tuple, "several values"), (int | float, "a number")),
)


class NamedOperand(NamedTuple):
    value: Value
    text: str | None


class OpParts(NamedTuple):
    rule: OpRule
    #: By role, in the order of the rule. A role that repeats is numbered, as in `channels 1`.
    operands: dict[str, NamedOperand]
    attributes: dict[str, Attribute]
    #: The operands and attributes whose arguments are not known, and so may be `None`.
    may_be_absent: tuple[str, ...] = ()

    def operation(self, results: list[Value], span: Span) -> Operation:
        values = [operand.value for operand in self.operands.values()]
        roles = tuple(key.partition(" ")[0] for key in self.operands)
        return Operation(self.rule.name, values, roles, self.attributes, results, span)


def op_parts(session: Session, form: CallForm) -> OpParts:
    surface, function, rule, given = session.surface, form.function, form.rule, dict(form.given)
    assert rule is not None
    casts = {role: form.evaluate(tree) for role, tree in function.casts.items()}
    scalar_rule = surface.rules.op(function.scalar_op or "")
    if scalar_rule and (pair := _register_and_scalar(given, rule, function.commutes)):
        others = {role: it for role, it in given.items() if role not in rule.operands[:2]}
        rule, given = scalar_rule, {**dict(zip(scalar_rule.operands, pair, strict=False)), **others}
    _split_addresses(session, rule, given, casts)
    if function.all_lanes and MASK not in given:
        bits = casts.get(MASK) or form.evaluate(function.all_lanes)
        given[MASK] = Argument(first_lanes(session, bits))

    def operand(role: str, argument: Argument) -> NamedOperand:
        if cast := casts.get(role):
            value = _cast_operand(session, argument.value, cast)
        else:
            needed = _needed_type(rule, role, given) or _literal_type(form, argument.value)
            is_cast = cast is None and role in casts and not needed
            if is_cast and _takes_scalar(rule, role, argument.value):
                needed = scalar(None)  # the frontend casts it, to a type that is not known
            value = _operand(session, function, argument.value, needed)
        return NamedOperand(value, argument.text)

    operands: dict[str, NamedOperand] = {}
    for role in (role for role in rule.operands if role in given):
        pattern, values = rule.common.operands.get(role), given[role].value
        if pattern and pattern.repeats and type(values) is tuple:
            operands |= {f"{role} {at}": operand(role, Argument(v)) for at, v in enumerate(values)}
        else:
            operands[role] = operand(role, given[role])
    attributes = {
        name: _attribute(surface, name, argument.value)
        for name, argument in given.items()
        if name not in rule.operands and not _is_unset_flag(surface, rule, name, argument.value)
    }
    unsure = (role for role in given if role in form.optional and _is_unknown(given[role]))
    return OpParts(rule, operands, attributes, tuple(unsure))


def _literal_type(form: CallForm, argument: object) -> Type | None:
    kind = "float" if isinstance(argument, float) else "int" if isinstance(argument, int) else ""
    element = form.function.literals.get(kind)
    return scalar(form.evaluate(element)) if element else None


def _takes_scalar(rule: OpRule, role: str, argument: object) -> bool:
    return isinstance(argument, int | float) or rule.common.operands[role].kind == "scalar"


def _is_unknown(argument: Argument) -> bool:
    return isinstance(argument.value, Unknown)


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


def _split_addresses(
    session: Session, rule: OpRule, given: dict[str, Argument], casts: Mapping[str, object]
) -> None:
    """Splits a place in a buffer into a pointer and an offset, where the op wants a pointer."""
    for role, pattern in rule.common.operands.items():
        if pattern.kind != "ptr" or role not in given:
            continue
        if not isinstance(address := given[role].value, BufferPlace):
            if OFFSET in rule.operands:
                given.setdefault(OFFSET, Argument(UNKNOWN))
            continue
        pointer, offset = address
        text = pointer.name or given[role].text
        if OFFSET not in rule.operands or casts.get(role):
            pointer = session.builder.addptr(pointer, offset)
            given.update({OFFSET: Argument(0)} if OFFSET in rule.operands else {})
        elif further := given.get(OFFSET):
            given[OFFSET] = further._replace(value=_advanced(session, address, further.value))
        else:
            given[OFFSET] = Argument(offset)
        given[role] = Argument(pointer, text)


def _advanced(session: Session, address: BufferPlace, numbers: object) -> object:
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


def _cast_operand(session: Session, argument: object, cast: int | str) -> Value:
    """Converts an argument that the frontend casts, to a width of mask or to an element."""
    needed = scalar(cast) if isinstance(cast, str) else None
    if needed and isinstance(argument, int | float):
        return number(session.builder, argument, needed)
    return recast(session, _value_of(session, argument, needed), cast)


def _value_of(session: Session, argument: object, needed: Type | None) -> Value:
    """An argument as a value of the IR. An unknown one gets the type `needed`."""
    if isinstance(argument, Value):
        return argument
    if isinstance(argument, BufferPlace):
        element = argument.pointer.type and argument.pointer.type.element
        return session.builder.value("pto.load_scalar", list(argument), scalar(element))
    text = next((text for kind, text in _NOT_VALUES if isinstance(argument, kind)), None)
    return session.builder.opaque([], [Type("other", text=text) if text else needed]).results[0]


def _operand(
    session: Session, function: SurfaceFunction, argument: object, needed: Type | None
) -> Value:
    """Converts an argument. A scalar is cast to the type that the op needs, if its kind fits."""
    builder = session.builder
    if isinstance(argument, int | float) and not isinstance(argument, bool):
        kind = "int" if isinstance(argument, int) else "float"
        if needed:
            fits = kind == "int" or not is_integer(needed.element or "")
            return number(builder, argument, needed if fits else scalar("f32"))
        if literal := session.surface.literals.get(kind):
            return number(builder, argument, scalar(literal))
        return Value(Type("other", text=f"a bare Python {kind}"))
    value = _value_of(session, argument, needed)
    if (value.type and value.type.kind != "scalar") or not function.converts_scalars:
        return value
    if needed and _fits(session, value, needed.element):
        return convert(builder, value, needed)
    retyped = function.retypes.get((value.type and value.type.element) or "")
    return convert(builder, value, scalar(retyped)) if retyped else value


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
