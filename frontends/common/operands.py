"""Turns a call's arguments into operands and attributes, converting them as the frontend does."""

from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, BufferPlace, NamedElement, Unknown
from ptoas_check.frontends.common.casts import first_lanes, recast
from ptoas_check.frontends.common.forms import CallForm
from ptoas_check.frontends.common.scalars import convert, is_integer, is_register, number
from ptoas_check.frontends.common.surface import MASK, OFFSET, literal_kind
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.ir import INDEX, Attribute, Operation, Type, Value, scalar

_NOT_VALUES = (
    *((NamedElement, "a dtype"), (str, "a text"), (bool, "a bool")),
    *((tuple, "several values"), (int | float, "a number")),
)


class OpParts(NamedTuple):
    rule: OpRule
    #: By role, in the order of the rule. A role that repeats is numbered, as in `channels 1`.
    operands: dict[str, Value]
    attributes: dict[str, Attribute]
    #: What the author wrote for each role.
    texts: dict[str, str | None]
    #: The roles whose arguments are not known.
    unknown: tuple[str, ...] = ()

    def operation(self, form: CallForm, results: list[Value]) -> Operation:
        site, roles = form.site, tuple(key.partition(" ")[0] for key in self.operands)
        values = list(self.operands.values())
        op = Operation(self.rule.name, values, roles, self.attributes, results, site.span)
        op.labels, op.target, op.spelling = site.callers, site.target, form.function.name
        op.operand_names = [self.texts.get(key) for key in self.operands]
        return op


class ArgumentConverter:
    """Converts the arguments of one call."""

    def __init__(self, form: CallForm) -> None:
        assert form.rule is not None
        self._form, self._function, self._rule = form, form.function, form.rule
        self._session, self._builder = form.session, form.session.builder
        self._casts = {role: form.evaluate(cast) for role, cast in form.function.casts.items()}
        self._given = dict(form.given)

    def parts(self) -> OpParts:
        self._choose_scalar_form()
        rule, given, surface = self._rule, self._given, self._session.surface
        for role, pattern in rule.common.operands.items():
            if pattern.kind == "ptr" and role in given:
                self._split_address(role)
        if self._function.all_lanes and MASK not in given:
            bits = self._casts.get(MASK) or self._form.evaluate(self._function.all_lanes)
            given[MASK] = Argument(first_lanes(self._session, bits))
        texts = {role: argument.text for role, argument in given.items()}
        unknown = tuple(role for role in given if isinstance(given[role].value, Unknown))
        parts = OpParts(rule, {}, {}, texts, unknown)
        for role in filter(given.__contains__, rule.operands):
            operand, value = rule.common.operands.get(role), given[role].value
            if operand and operand.repeats and type(value) is tuple:
                for at, item in enumerate(value):
                    parts.operands[f"{role} {at}"] = self._operand(role, item)
            else:
                parts.operands[role] = self._operand(role, value)
        for name, (value, *_) in given.items():
            is_flag = name in rule.common.attributes and rule.common.attributes[name][0] == "flag"
            is_unset = is_flag and value is False and name not in surface.set_if_named
            if not (is_unset or name in rule.operands):
                parts.attributes[name] = _attribute(value, name in surface.upper_cased)
        return parts

    def _choose_scalar_form(self) -> None:
        """Takes the op for a register and a scalar, if the function has one and the call fits."""
        if not (rule := self._session.rules.op(self._function.scalar_op or "")):
            return
        pair = [self._given[role] for role in self._rule.operands[:2]]
        if self._function.commutes and not _is_scalar(pair[1].value):
            pair.reverse()
        if _is_scalar(pair[1].value):
            for role in self._rule.operands[:2]:
                del self._given[role]
            self._given = dict(zip(rule.operands, pair, strict=False)) | self._given
            self._rule = rule

    def _split_address(self, role: str) -> None:
        """Splits a place in a buffer into a pointer and an offset."""
        given, has_offset = self._given, OFFSET in self._rule.operands
        if not isinstance(address := given[role].value, BufferPlace):
            if has_offset:
                given.setdefault(OFFSET, Argument(UNKNOWN))
            return
        pointer, offset = address
        if not has_offset or self._casts.get(role):
            pointer = self._builder.addptr(pointer, offset)
            given.update({OFFSET: Argument(0)} if has_offset else {})
        elif further := given.get(OFFSET):
            given[OFFSET] = further._replace(value=self._advanced(address, further.value))
        else:
            given[OFFSET] = Argument(offset)
        given[role] = Argument(pointer, address.pointer.name or given[role].text)

    def _advanced(self, address: BufferPlace, numbers: object) -> object:
        """Adds an offset in the language's numbers, of which one element may hold several."""
        builder = self._builder
        if isinstance(numbers, int) and not isinstance(numbers, bool):
            step = builder.constant(int(numbers))
        elif isinstance(numbers, Value) and not is_register(numbers):
            step = convert(builder, numbers, INDEX)
        else:
            return numbers
        if (packing := self._session.surface.numbers_in_lane(address.held.element)) > 1:
            step = builder.arith("floordivsi", step, builder.constant(packing))
        return builder.arith("addi", convert(builder, address.offset, INDEX), step)

    def _operand(self, role: str, argument: object) -> Value:
        """Converts an argument. A scalar gets the type that the op needs, if its kind fits."""
        cast, is_number = self._casts.get(role), isinstance(argument, int | float)
        if isinstance(cast, str) and isinstance(argument, int | float):
            return number(self._builder, argument, scalar(cast))
        if cast:
            value = self._value(argument, scalar(cast) if isinstance(cast, str) else None)
            return recast(self._session, value, cast)
        needed, kind = self._needed_type(role), literal_kind(argument)
        if not needed and is_number and (literal := self._function.literals.get(kind)):
            needed = scalar(self._form.evaluate(literal))
        is_cast = not needed and cast is None and role in self._casts
        if is_cast and (is_number or self._rule.common.operands[role].kind == "scalar"):
            needed = scalar(None)  # the frontend casts it, to a type that is not known
        if isinstance(argument, int | float) and not isinstance(argument, bool):
            return self._literal(argument, needed)
        value = self._value(argument, needed)
        if value.kind not in (None, "scalar") or not self._function.converts_scalars:
            return value
        if needed and self._fits(value, needed.element):
            return convert(self._builder, value, needed)
        retyped = self._function.retypes.get((value.type and value.type.element) or "")
        return convert(self._builder, value, scalar(retyped)) if retyped else value

    def _literal(self, given: int | float, needed: Type | None) -> Value:
        kind = literal_kind(given)
        if needed:
            fits = kind == "int" or not is_integer(needed.element or "")
            return number(self._builder, given, needed if fits else scalar("f32"))
        if element := self._session.surface.literals.get(kind):
            return number(self._builder, given, scalar(element))
        return Value(Type("other", text=f"a bare Python {kind}"))

    def _value(self, argument: object, needed: Type | None) -> Value:
        """An argument as a value of the IR. An unknown one gets the type `needed`."""
        if isinstance(argument, Value):
            return argument
        if isinstance(argument, BufferPlace):
            return self._builder.value("pto.load_scalar", argument, argument.held)
        text = next((text for kind, text in _NOT_VALUES if isinstance(argument, kind)), None)
        return self._builder.unknown(Type("other", text=text) if text else needed)

    def _fits(self, value: Value, element: str | None) -> bool:
        have, session = value.type and value.type.element, self._session
        if element is None or have is None or is_integer(have) == is_integer(element):
            return True
        # A language that types its literals writes each constant out as a bare number again.
        may_be_literal = session.surface.literals and not session.checker.scalars.is_runtime(value)
        return bool(may_be_literal) and is_integer(have)

    def _needed_type(self, role: str) -> Type | None:
        """The type of a scalar operand, if the op or one of its registers determines it."""
        patterns = self._rule.common.operands
        if role not in patterns or patterns[role].kind != "scalar":
            return None
        for _, fixed in patterns[role].fixed:
            return scalar(str(fixed))
        for other_role, other in patterns.items():
            if other.kind == "vreg" and set(patterns[role].variables) <= set(other.variables):
                value = self._given.get(other_role, Argument(None)).value
                type = value.type if isinstance(value, Value) else None
                return scalar(type.element if type and type.kind == "vreg" else None)
        return None


def _is_scalar(value: object) -> bool:
    return value.kind == "scalar" if isinstance(value, Value) else isinstance(value, int | float)


def _attribute(value: object, is_upper_cased: bool) -> Attribute:
    if isinstance(value, str):
        return str(value.strip().upper() if is_upper_cased else value)
    if isinstance(value, bool | float):
        return value
    return int(value) if isinstance(value, int) else None
