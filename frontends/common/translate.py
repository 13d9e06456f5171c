"""Turns a call of a frontend's function into ops of the IR, and has them checked."""

from collections.abc import Iterable
from typing import Any

from ptoas_check.frontends.common.calls import Argument, BindError, Call, Unknown
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER, register_type
from ptoas_check.frontends.common.forms import CallForm, bind
from ptoas_check.frontends.common.operands import ArgumentConverter, OpParts
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, LANES, RESULTS, parameter_for
from ptoas_check.frontends.common.unknowns import resolve_unknowns
from ptoas_check.validator.diagnostics.model import Origin
from ptoas_check.validator.ir import Type, Value, mask, vreg

_DEFAULT_RESULTS, _MOST_RESULTS = 2, 256


def translate(session: Session, call: Call) -> list[Value] | None:
    """Checks a call and returns the results, or `None` if their number is not known.

    A function that names a type gives one value of that type.
    """
    surface, name, form = session.surface, call.function, bind(session, call)
    if isinstance(form, CallForm):
        return translate_form(form)
    if isinstance(form, BindError):
        code, argument = form.args
        fault = session.fault(code, call.site, op=f"`{name}`", value=f"`{argument}`")
    elif name in surface.functions or name in surface.differences:
        leave_unchecked(session, call)
        return None
    else:
        from ptoas_check.validator.diagnostics.suggest.operands import unknown_op

        namespace = name.rpartition(".")[0]
        siblings = [other for other in surface.functions if other.rpartition(".")[0] == namespace]
        place = call.site.span, session.spelling, f" in {surface.title}"
        fault = unknown_op(session.rules, name, siblings, *place)
        fault = fault._replace(related=call.site.callers)
    session.report([fault])
    _escape(session, call)
    return None


def translate_form(form: CallForm) -> list[Value] | None:
    form.session.locate(form.site)
    if not form.is_complete:
        form.session.skip(form.site, "some of its arguments are not known")
    form.apply_sets()
    return _Translation(form).results()


def leave_unchecked(session: Session, call: Call) -> None:
    """Counts a call that the rules do not cover."""
    session.skip(call.site, f"the rules do not cover this form of `{call.function}`")
    _escape(session, call)


def _escape(session: Session, call: Call) -> None:
    session.locate(call.site)
    session.builder.opaque(_values_in((*call.positional, *call.keywords.values())))


def _values_in(arguments: Iterable[Argument]) -> list[Value]:
    parts = (value if isinstance(value, tuple) else [value] for value, *_ in arguments)
    return [value for part in parts for value in part if isinstance(value, Value)]


class _Translation:
    def __init__(self, form: CallForm) -> None:
        self._session, self._surface = form.session, form.session.surface
        self._form, self._function, self._site = form, form.function, form.site
        self._size, self._dtype = form.argument(LANES), form.argument(ELEMENT)

    def results(self) -> list[Value] | None:
        form, session, surface = self._form, self._session, self._surface
        self._check_words()
        if not form.applies:
            return self._without_op()
        if self._function.declares:
            session.add_type(value := self._result(self._function.declares, None), self._site)
            return [value]
        parts = ArgumentConverter(form).parts()
        # A value of unknown type may have another role than the one that it was given.
        if untyped := [value for value in _values_in(form.arguments.values()) if not value.type]:
            session.builder.opaque(untyped)
        if name := self._unknown_form():
            session.skip(self._site, f"`{name}` is not known")
            for value in (written := self._written_results(parts)):
                session.add_type(value, self._site)
            return session.builder.opaque([], [value.type for value in written]).results or None
        pair = (_element_of(next(iter(parts.operands.values()), None)) or "", form.element or "")
        converts = parts.rule.name == "pto.vmi.vcvt"
        if converts and pair in surface.expansions:
            return self._add_steps(parts, surface.expansions[pair])
        results = self._add(parts, self._written_results(parts))
        may_pack = form.element is None or surface.numbers_in_lane(form.element) > 1
        if converts and may_pack and "" in pair and surface.packed:
            for value in results:  # the result's lanes depend on both dtypes
                value.type = value.type and value.type._replace(lanes=None)
        if self._function.returns is not None:
            by_role = dict(zip(parts.rule.common.results, results, strict=False))
            results = [by_role[role] for role in self._function.returns]
        for value, name in zip(results, self._site.names, strict=False):
            value.name = name
        return results

    def _without_op(self) -> list[Value]:
        """The results of a call that no entry applies to, or none that is known."""
        form, name = self._form, self._function.name
        if form.applies is None:
            self._session.skip(self._site, f"it is not known which op this `{name}` is")
        elif key := next(iter(form.options), None):
            self._refuse(key, form.get(key))
        else:
            self._session.skip(self._site, f"the rules do not cover this form of `{name}`")
        types = self._physical_types()
        returned = [types[role] for role in self._function.returns or types]
        return self._session.builder.opaque(_values_in(form.arguments.values()), returned).results

    def _unknown_form(self) -> str | None:
        """The name of an unknown argument that selects the op, or what results it has."""
        is_physical = self._form.rule is not None and not self._form.rule.is_logical
        for parameter in self._function.parameters:
            name, roles = parameter.name, parameter.roles
            decides = name == self._function.only_with or name[0] == "*" or RESULTS in roles
            # Without this argument the op's rule would infer the result, perhaps wrongly.
            decides |= is_physical and parameter.optional and ELEMENT in roles
            if decides and isinstance(self._form.arguments.get(name, Argument(0)).value, Unknown):
                return name
        return None

    def _refuse(self, key: str, given: Any, help: str = "", expected: Iterable[Any] = ()) -> None:
        """Reports an argument that the frontend itself refuses. `key` is its role or its name."""
        parameter, spelt = parameter_for(self._function, key), self._session.spelling.attribute
        op, value = f"`{self._function.name}`", f"`{parameter.name if parameter else key}`"
        words = {"op": op, "value": value, "help": help}
        fault = self._session.fault("attribute-value", self._site, spelt(given), **words)
        self._session.report([fault._replace(expected=tuple(map(spelt, expected)))])

    def _check_words(self) -> None:
        surface, dtype = self._surface, self._dtype and self._dtype.value
        for key, written in self._form.refused.items():
            if key in self._form.given or key in self._form.options:
                self._refuse(key, written, expected=surface.words[self._function.words[key]])
        is_foreign = isinstance(dtype, str) and surface.literals and dtype not in surface.dtypes
        if is_foreign and (name := surface.dtype_name(str(dtype))):
            self._refuse(ELEMENT, dtype, f'{surface.title} spells it "{name}"')

    def _lanes(self, element: str | None, may_be_packed: bool) -> int | None:
        given = self._size and self._size.value
        if isinstance(given, float | str | bool):
            self._refuse(LANES, given, "give a whole number; divide with `//`")
        elif isinstance(given, int):
            lanes, rest = divmod(int(given), self._surface.numbers_in_lane(element))
            if not rest:
                return None if may_be_packed and self._is_legal_if_packed(lanes) else lanes
            self._refuse(LANES, given, "give a count that fills whole lanes")
        return None

    def _is_legal_if_packed(self, count: int) -> bool:
        """Whether only a dtype that packs several numbers in a lane makes this count legal."""
        is_illegal = self._session.checker.is_illegal
        packings = map(self._surface.numbers_in_lane, self._surface.packed)
        packed = (count // packing for packing in packings if count % packing == 0)
        return is_illegal(mask(count)) and not all(is_illegal(mask(lanes)) for lanes in packed)

    def _written_results(self, parts: OpParts) -> list[Value]:
        """The first result, if the call says something of its type. The checker infers the rest."""
        if not (patterns := list(parts.rule.signatures[-1].results.values())):
            return []
        if parameter_for(self._function, RESULTS):
            given = (self._form.argument(RESULTS) or Argument(_DEFAULT_RESULTS)).value
            count = min(given, _MOST_RESULTS) if isinstance(given, int) else 0
            return [Value() for _ in range(count)]
        if not parts.rule.is_logical:
            return [Value(type) for type in self._physical_types().values()]
        return [self._result(patterns[0].kind, next(iter(parts.operands.values()), None))]

    def _physical_types(self) -> dict[str, Type | None]:
        """What the call itself says of each result. An optional one is there only if returned."""
        assert self._form.rule is not None
        types: dict[str, Type | None] = {}
        for role, pattern in self._form.rule.common.results.items():
            element = None if types else self._form.element
            if pattern.kind == PREDICATE:
                types[role] = Type("physical_mask", granularity=element)
            elif not pattern.optional or role in (self._function.returns or ()):
                is_named = element and pattern.kind == REGISTER
                types[role] = register_type(self._surface, element) if is_named else None
        return types

    def _result(self, kind: str, source: Value | None) -> Value:
        if not (self._size or self._dtype):
            return Value(None, self._site.name)
        patterns = self._form.rule.common.operands.values() if self._form.rule else ()
        is_loaded = any(pattern.kind == "ptr" for pattern in patterns)
        is_pointer = source and source.kind == "ptr"
        element = self._form.element or (_element_of(source) if is_pointer else None)
        # Only a load, a conversion or a declaration can give a register of packed numbers.
        lanes = self._lanes(element, element is None and bool(is_loaded or self._dtype))
        type = mask(lanes) if kind == "mask" else vreg(lanes, self._form.element)
        type = type if self._function.declares else type._replace(layout=None)
        return Value(type, self._site.name, origin=self._origin(lanes, element, source))

    def _origin(
        self, lanes: int | None, element: str | None, source: Value | None
    ) -> Origin | None:
        """Where the illegal part of a result's type was chosen, if it has one."""
        is_illegal, spelt = self._session.checker.is_illegal, self._session.spelling.element
        if self._size and (origin := self._size.origin) and is_illegal(mask(lanes)):
            return Origin(origin.span, f"{self._size.value} lanes from {origin.text}")
        chooser = self._dtype or source
        if chooser and (origin := chooser.origin) and element and is_illegal(vreg(None, element)):
            return Origin(origin.span, f"{spelt(element)} from {origin.text}")
        return None

    def _add_steps(self, parts: OpParts, steps: Iterable[tuple[str, str]]) -> list[Value]:
        """A conversion in several ops. The first `vcvt` among them has the author's attributes."""
        role, value = next(iter(parts.operands.items()))
        numbers_in_lane = self._surface.numbers_in_lane
        assert value.type is not None
        numbers = (value.type.lanes or 0) * numbers_in_lane(value.type.element)
        attributes, text = parts.attributes, parts.texts[role]
        for op, element in steps:
            rule = self._session.rules.op(op)
            assert rule is not None
            step = OpParts(rule, {rule.operands[0]: value}, {}, {rule.operands[0]: text})
            if rule is parts.rule:
                step, attributes = step._replace(attributes=attributes), {}
            lanes, rest = divmod(numbers, numbers_in_lane(element))
            type = vreg(lanes if lanes and not rest else None, element, None)
            value, text = Value(type, self._site.name), None
            self._add(step, [value])
        return [value]

    def _add(self, parts: OpParts, results: list[Value]) -> list[Value]:
        op = resolve_unknowns(self._form, parts, results).operation(self._form, results)
        self._session.report(self._session.checker.verify(self._session.builder.insert(op)))
        return op.results


def _element_of(value: Value | None) -> str | None:
    return value.type.element if value and value.type else None
