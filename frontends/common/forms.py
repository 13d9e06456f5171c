"""Chooses the entry of a function that applies to a call, and gives the arguments their roles."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeGuard

from ptoas_check.frontends.common import calls, surface
from ptoas_check.frontends.common.calls import UNKNOWN, Argument, BufferPlace, NamedElement, Unknown
from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, MASK, OFFSET, SurfaceFunction
from ptoas_check.rules.evaluate import ABSENT, Expression, Template
from ptoas_check.validator.ir import Type, Value, scalar
from ptoas_check.validator.verify.match import Operand

_RESULT_ROLES = (surface.LANES, ELEMENT, surface.RESULTS)
_HOLDERS = ("physical_vreg", "vreg", "ptr")


class CallForm:
    """A call under one entry of its function. The entry's expressions are evaluated on it."""

    def __init__(self, session: Session, call: calls.Call, function: SurfaceFunction) -> None:
        self.session, self._surface = session, session.surface
        self.function, self.site, self.is_complete = function, call.site, call.complete
        self.arguments = calls.bound_arguments(session.surface, function, call)
        self.rule = session.rules.op(self.function.op or "")
        #: The operands and attributes, by role.
        self.given: dict[str, Argument] = {}
        #: The arguments that only expressions read, by the parameter's name.
        self.options: dict[str, Argument] = {}
        #: The roles that may be left out.
        self.optional: set[str] = set()
        #: The keys of `given` and `options` whose value the frontend refuses, with that value.
        self.refused: dict[str, object] = {}
        #: The element that the call names for its result, or the granularity of a mask.
        self.element = self._named_element()
        self._assign_roles()
        for key, table in self.function.words.items():
            self._translate_word(key, self._surface.words[table])
        #: Whether the entry's `when` holds; `None` if that is not known.
        self.applies: bool | None = self.evaluate(when) if (when := self.function.when) else True

    def argument(self, role: str) -> Argument | None:
        parameter = surface.parameter_for(self.function, role)
        return self.arguments.get(parameter.name) if parameter else None

    def evaluate(self, expression: Expression) -> Any:
        """The value of an expression, or `None` if it is not known."""
        return expression(self)  # type: ignore[arg-type]

    def apply_sets(self) -> None:
        """Supplies, overrides or drops the arguments that the frontend decides on."""
        changes = {
            role: (self.evaluate(supplied.value), self.evaluate(supplied.when))
            for role, supplied in self.function.sets.items()
        }
        for role, (value, applies) in changes.items():
            if role == ELEMENT:
                self.element = value if applies else self.element
            elif applies is False or value is ABSENT:
                self.given.pop(role, None)
            else:
                self.given[role] = Argument(UNKNOWN if None in (applies, value) else value)
                self.optional.update([role] if applies is None else ())

    def get(self, name: str) -> object:
        """What a name stands for in an expression."""
        match name:
            case "T":
                return self._first_element()
            case "U":
                return self.element
            case "G":
                masks = (type for _, type in self._types() if type and type.kind == "physical_mask")
                return next((type.granularity for type in masks), None)
            case "compiler":
                return self.session.settings.compiler
            case "version":
                return self.session.versions[-1]
        if (argument := self.options.get(name) or self.given.get(name)) is None:
            return ABSENT
        constant = self._constant(argument.value)
        if name in self.options or not (self.rule and name in self.rule.operands):
            return constant
        number = constant if isinstance(constant, int | float) else None
        is_runtime = isinstance(argument.value, Value | BufferPlace) and number is None
        return Operand(self._type_of(argument.value), number, is_runtime)

    def _types(self) -> Iterator[tuple[str, Type | None]]:
        """The kind that the op wants of each operand, and the operand's type."""
        for role, pattern in self.rule.common.operands.items() if self.rule else ():
            if role in self.given:
                yield pattern.kind, self._type_of(self.given[role].value)

    def _first_element(self) -> str | None:
        for wanted, type in self._types():
            if wanted in _HOLDERS or (type and type.kind in _HOLDERS):
                return type and type.element
        return None

    def _type_of(self, value: object) -> Type | None:
        if isinstance(value, Value | BufferPlace):
            return value.type if isinstance(value, Value) else value.pointer.type
        if isinstance(value, int | float):
            return scalar(self._surface.literals.get(surface.literal_kind(value)))
        return None if isinstance(value, Unknown) else Type("other")

    def _constant(self, value: object) -> object:
        if isinstance(value, Value):
            return self.session.constant(value)
        if isinstance(value, NamedElement):
            return value.name
        return value if isinstance(value, int | float | str) else None

    def _named_element(self) -> str | None:
        dtype = (self.argument(ELEMENT) or Argument(None)).value
        if isinstance(dtype, NamedElement):
            return dtype.name
        is_name = isinstance(dtype, str) and self._surface.literals
        return self._surface.dtypes.get(str(dtype)) if is_name else None

    def _assign_roles(self) -> None:
        given, arguments = self.given, self.arguments
        for parameter in self.function.parameters:
            name, (role, *second) = parameter.name, parameter.roles
            if name not in arguments or role in _RESULT_ROLES:
                continue
            if role == surface.IGNORED:
                self.options[name] = arguments[name]
                continue
            argument = given[role] = arguments[name]
            value = argument.value
            may_be_listed = role == MASK and self._surface.masks_in_lists
            if may_be_listed and type(value) is tuple and len(value) < 2:
                given[role] = argument._replace(value=value[0] if value else None)
            if not parameter.positional and (argument.text or "").isdigit():
                given[role] = argument._replace(text=name)  # the keyword says more than `8` does
            self.optional.update([role] if parameter.optional else second)
            if second:
                self._spread(name, value, (role, *second))
        if (skippable := self.function.skippable) in given and MASK not in given:
            self._move_mask(skippable)
        self.given = {role: given[role] for role in given if given[role].value is not None}
        self.optional.discard(OFFSET)

    def _spread(self, name: str, value: object, roles: tuple[str, ...]) -> None:
        """Gives the items of a tuple, or the columns of a list of tuples, a role each."""
        assert self.rule is not None
        pattern, parts = self.rule.common.operands.get(roles[0]), value
        if pattern and pattern.repeats:
            rows = value if type(value) is tuple else (UNKNOWN,)
            unknown_row = (UNKNOWN,) * len(roles)
            filled_rows = (row if _has_length(row, roles) else unknown_row for row in rows)
            parts = tuple(zip(*filled_rows, strict=True)) or ((),) * len(roles)
        if _has_length(parts, roles):
            texts = [f"{name}[{at}]" if len(roles) > 2 else None for at in range(len(roles))]
            self.given.update(zip(roles, map(Argument, parts, texts), strict=True))
        elif type(value) is tuple and len(value) == 1:
            self.given[roles[0]] = self.given[roles[0]]._replace(value=value[0])
        elif _has_no_type(value) and not self._is_result_of_an_op(value):
            self.given.update(dict.fromkeys(roles[1:], Argument(UNKNOWN)))

    def _move_mask(self, role: str) -> None:
        """The author may have written the mask in the place of the argument in `role`."""
        given, skipped = self.given, self.given[role]
        if is_register(skipped.value):
            given[MASK] = given.pop(role)
        elif _has_no_type(skipped.value):
            given[MASK] = Argument(UNKNOWN, skipped.text)
            if isinstance(skipped.value, Value):
                given[role] = Argument(UNKNOWN)

    def _is_result_of_an_op(self, value: object) -> bool:
        op = value.producer if isinstance(value, Value) else None
        rule = self.session.rules.op(op.name) if op else None
        return bool(rule and rule.is_logical)

    def _translate_word(self, key: str, table: Mapping[object, Template | int]) -> None:
        """Replaces the author's word by the IR's."""
        arguments = self.options if key in self.options else self.given
        if key not in arguments or (written := self._constant(arguments[key].value)) is None:
            return
        if self.function.folds_case and isinstance(written, str):
            written = written.strip().upper()
        word = table.get(written)
        value: object = written if word is None else word
        if isinstance(word, tuple):
            parts = [part if isinstance(part, str) else self.evaluate(part[1]) for part in word]
            value = UNKNOWN if None in parts else "".join(map(str, parts))
        elif word is None and key in self.function.closed:
            self.refused[key], value = written, UNKNOWN
        arguments[key] = arguments[key]._replace(value=value)


def bind(session: Session, call: calls.Call) -> CallForm | calls.BindError | None:
    """The call under the first entry that takes it and may apply, or else the last that takes it.

    `None` means that the rules say nothing of this form of the function.
    """
    form = error = None
    for function in session.surface.functions.get(call.function, ()):
        needed = function.only_with
        lacks = needed and call.complete and call.keywords.get(needed, Argument(None)).value is None
        if lacks or set(session.versions).isdisjoint(function.versions):
            continue
        try:
            if (form := CallForm(session, call, function)).applies is not False:
                break
        except calls.BindError as refusal:
            error = error or refusal.with_traceback(None)
    return form or error


def _has_length(value: object, roles: tuple[str, ...]) -> TypeGuard[tuple[object, ...]]:
    return type(value) is tuple and len(value) == len(roles)


def _has_no_type(value: object) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Value) and value.type is None)
