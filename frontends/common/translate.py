"""Turns a call of a frontend's function into ops of the IR, and has them checked."""

from collections.abc import Iterable

from ptoas_check.frontends.common.calls import (
    Argument,
    BindError,
    Bound,
    Call,
    Site,
    Unknown,
    bind,
)
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER, register_type
from ptoas_check.frontends.common.forms import CallForm, applicable_form
from ptoas_check.frontends.common.operands import NamedOperand, OpParts, op_parts
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, LANES, RESULTS, Surface
from ptoas_check.frontends.common.syntax import Origin
from ptoas_check.frontends.common.unknowns import resolve_unknowns
from ptoas_check.validator.diagnostics.suggest.operands import unknown_op
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, mask, vreg

_DEFAULT_RESULTS, _MOST_RESULTS = 2, 256


def translate(session: Session, call: Call) -> list[Value] | None:
    """Checks a call and returns the results, or `None` if their number is not known.

    A function that names a type gives one value of that type.
    """
    surface, spelt = session.surface, f"`{call.function}`"
    bound = bind(surface, call, session.versions)
    if isinstance(bound, Bound):
        if not call.complete:
            session.skip(call.site, "some of its arguments are not known")
        return translate_bound(session, bound, call.site)
    if isinstance(bound, BindError):
        found = session.fault(bound.code, call.site, op=spelt, value=f"`{bound.argument}`")
    elif call.function in surface.functions or call.function in surface.differences:
        leave_unchecked(session, call)
        return None
    else:
        place = call.site.span, session.spelling, f" in {surface.title}"
        found = unknown_op(session.rules, call.function, _siblings(surface, call.function), *place)
        found = found._replace(related=call.site.callers)
    session.report([found])
    _opaque(session, call)
    return None


def _siblings(surface: Surface, function: str) -> list[str]:
    """The functions in the namespace of `function`."""
    namespace = function.rpartition(".")[0]
    return [name for name in surface.functions if name.rpartition(".")[0] == namespace]


def translate_bound(session: Session, bound: Bound, site: Site) -> list[Value] | None:
    return translate_form(session, applicable_form(session, bound), site)


def translate_form(session: Session, form: CallForm, site: Site) -> list[Value] | None:
    session.locate(site)
    translation = _Translation(session, form, site)
    return translation.results() if form.applies else translation.without_op()


def leave_unchecked(session: Session, call: Call, types: Iterable[Type | None] = ()) -> list[Value]:
    """Counts a call that the rules do not cover, and gives results of these types for it."""
    session.skip(call.site, f"the rules do not cover this form of `{call.function}`")
    return _opaque(session, call, types)


def _opaque(session: Session, call: Call, types: Iterable[Type | None] = ()) -> list[Value]:
    session.locate(call.site)
    arguments = (*call.positional, *call.keywords.values())
    return session.builder.opaque(_values_in(arguments), types).results


def _values_in(arguments: Iterable[Argument]) -> list[Value]:
    parts = (a.value if isinstance(a.value, tuple) else [a.value] for a in arguments)
    return [value for part in parts for value in part if isinstance(value, Value)]


class _Translation:
    def __init__(self, session: Session, form: CallForm, site: Site) -> None:
        self._session, self._surface = session, session.surface
        self._form, self._bound, self._function, self._site = form, form.bound, form.function, site
        self._size, self._dtype = form.argument(LANES), form.argument(ELEMENT)
        form.apply_sets()
        self._check_words()
        self._element = form.element

    def without_op(self) -> list[Value] | None:
        """The results of a call that no entry applies to, or none that is known."""
        form, name = self._form, self._function.name
        if form.applies is None:
            self._session.skip(self._site, f"it is not known which op this `{name}` is")
        elif key := next(iter(form.options), None):
            self._refuse_value(key, form.get(key))
        else:
            self._session.skip(self._site, f"the rules do not cover this form of `{name}`")
        types = self._physical_types()
        returned = [types[role] for role in self._function.returns or types]
        operands = _values_in(self._bound.arguments.values())
        return self._session.builder.opaque(operands, returned).results

    def results(self) -> list[Value] | None:
        if self._function.declares:
            value = self._result(self._function.declares, None)
            self._session.add_type(value, self._site)
            return [value]
        parts = op_parts(self._session, self._form)
        # A value of unknown type may have another role than the one that it was given.
        if untyped := [v for v in _values_in(self._bound.arguments.values()) if v.type is None]:
            self._session.builder.opaque(untyped)
        if name := self._unknown_form():
            self._session.skip(self._site, f"`{name}` is not known")
            written = self._written_results(parts)
            for value in written:
                self._session.add_type(value, self._site)
            return (
                self._session.builder.opaque([], [value.type for value in written]).results or None
            )
        source = next(iter(parts.operands.values()), NamedOperand(Value(), None))
        pair = (_element_of(source.value) or "", self._element or "")
        converts = parts.rule is self._session.rules.op("pto.vmi.vcvt")
        if converts and pair in self._surface.expansions:
            return self._add_steps(parts, source, self._surface.expansions[pair])
        results = self._add(parts, self._written_results(parts))
        may_pack = self._element is None or self._surface.numbers_in_lane(self._element) > 1
        if converts and may_pack and "" in pair and self._surface.packed:
            for value in results or ():  # the result's lanes depend on both dtypes
                value.type = value.type and value.type._replace(lanes=None)
        if results is None or self._function.returns is None:
            return results
        by_role = dict(zip(parts.rule.common.results, results, strict=False))
        return self._named([by_role[role] for role in self._function.returns])

    def _unknown_form(self) -> str | None:
        """The name of an unknown argument that selects the op, or what results it has."""
        is_physical = self._form.rule is not None and not self._form.rule.is_logical
        for name, roles, _, is_optional, _ in self._function.parameters:
            decides = name == self._function.only_with or name[0] == "*" or RESULTS in roles
            # Without this argument the op's rule would infer the result, perhaps wrongly.
            decides |= is_physical and is_optional and ELEMENT in roles
            if decides and isinstance(self._bound.arguments.get(name, Argument(0)).value, Unknown):
                return name
        return None

    def _refuse_value(
        self, key: str, given: object, help: str | None = None, expected: Iterable[object] = ()
    ) -> None:
        """Reports an argument that the frontend itself refuses. `key` is its role or its name."""
        parameter, spelt = self._function.parameter(key), self._session.spelling.attribute
        name = parameter.name if parameter else key
        words = {"op": f"`{self._function.name}`", "value": f"`{name}`"}
        found = self._session.fault("attribute-value", self._site, spelt(given), **words)  # type: ignore[arg-type]
        shown = tuple(map(spelt, expected))  # type: ignore[arg-type]
        self._session.report([found._replace(help=help or found.help, expected=shown)])

    def _check_words(self) -> None:
        surface, dtype = self._surface, self._dtype and self._dtype.value
        for key, written in self._form.refused.items():
            if key in self._form.given or key in self._form.options:
                self._refuse_value(key, written, expected=surface.words[self._function.words[key]])
        is_foreign = isinstance(dtype, str) and surface.literals and dtype not in surface.dtypes
        if is_foreign and (name := surface.dtype_name(str(dtype))):
            self._refuse_value(ELEMENT, dtype, f'{surface.title} spells it "{name}"')

    def _lanes(self, element: str | None) -> int | None:
        given = self._size and self._size.value
        if isinstance(given, float | str | bool):
            self._refuse_value(LANES, given, "give a whole number; divide with `//`")
        elif isinstance(given, int):
            lanes, rest = divmod(int(given), self._surface.numbers_in_lane(element))
            if not rest:
                return None if element is None and self._is_legal_if_packed(lanes) else lanes
            self._refuse_value(LANES, given, "give a count that fills whole lanes")
        return None

    def _is_legal_if_packed(self, count: int) -> bool:
        """Whether only a dtype that packs several numbers in a lane makes this count legal."""
        is_illegal = self._session.is_illegal
        packings = map(self._surface.numbers_in_lane, self._surface.packed)
        packed = [count // packing for packing in packings if count % packing == 0]
        # Only a load, a conversion or a declaration can give such a register.
        may_be_packed = self._dtype or self._function.op == "pto.vmi.vload"
        return bool(may_be_packed and is_illegal(mask(count))) and not all(
            is_illegal(mask(lanes)) for lanes in packed
        )

    def _written_results(self, parts: OpParts) -> list[Value]:
        """The first result, if the call says something of its type. The checker infers the rest."""
        patterns = list(parts.rule.signatures[-1].results.values())
        if not patterns:
            return []
        if self._function.parameter(RESULTS):
            count = (self._form.argument(RESULTS) or Argument(_DEFAULT_RESULTS)).value
            return (
                [Value() for _ in range(min(count, _MOST_RESULTS))]
                if isinstance(count, int)
                else []
            )
        if not parts.rule.is_logical:
            return [Value(type) for type in self._physical_types().values()]
        source = next((operand.value for operand in parts.operands.values()), None)
        return [self._result(patterns[0].kind, source)]

    def _physical_types(self) -> dict[str, Type | None]:
        """What the call itself says of each result. An optional one is there only if returned."""
        assert self._form.rule is not None
        types: dict[str, Type | None] = {}
        for role, pattern in self._form.rule.common.results.items():
            element = None if types else self._element
            if pattern.kind == PREDICATE:
                types[role] = Type("physical_mask", granularity=element)
            elif not pattern.optional or role in (self._function.returns or ()):
                is_named = element and pattern.kind == REGISTER
                types[role] = register_type(self._surface, element) if is_named else None
        return types

    def _result(self, kind: str, source: Value | None) -> Value:
        name = self._site.names[0] if self._site.names else None
        is_loaded = source is not None and source.type is not None and source.type.kind == "ptr"
        element = self._element or (_element_of(source) if is_loaded else None)
        type: Type | None = None
        if self._size or self._dtype:
            lanes = self._lanes(element)
            type = mask(lanes) if kind == "mask" else vreg(lanes, self._element)
            type = type if self._function.declares else type._replace(layout=None)
        return Value(type, name, origin=self._origin(type, element, source))

    def _origin(
        self, type: Type | None, element: str | None, source: Value | None
    ) -> Origin | None:
        """Where the illegal part of a result's type was chosen, if it has one."""
        session = self._session
        if type is None:
            return None
        if self._size and self._size.origin and session.is_illegal(mask(type.lanes)):
            span, text = self._size.origin
            return Origin(span, f"{self._size.value} lanes from {text}")
        origin = self._dtype.origin if self._dtype else source and source.origin
        if origin and element and session.is_illegal(vreg(None, element)):
            return Origin(origin.span, f"{session.spelling.element(element)} from {origin.text}")
        return None

    def _add_steps(
        self, parts: OpParts, source: NamedOperand, steps: Iterable[tuple[str, str]]
    ) -> list[Value] | None:
        """A conversion in several ops. The first `vcvt` among them has the author's attributes."""
        type, numbers_in_lane = source.value.type, self._surface.numbers_in_lane
        assert type is not None
        numbers = type.lanes and type.lanes * numbers_in_lane(type.element)
        attributes, name = parts.attributes, self._site.names[0] if self._site.names else None
        for op, element in steps:
            rule = self._session.rules.op(op)
            assert rule is not None
            step = OpParts(rule, {rule.operands[0]: source}, {})
            if rule is parts.rule:
                step, attributes = step._replace(attributes=attributes), {}
            whole = numbers and numbers % numbers_in_lane(element) == 0
            lanes = numbers // numbers_in_lane(element) if numbers and whole else None
            result = Value(vreg(lanes, element, None), name)
            self._add(step, [result])
            source = NamedOperand(result, None)
        return [source.value]

    def _add(self, parts: OpParts, results: list[Value]) -> list[Value] | None:
        session, site = self._session, self._site
        parts = resolve_unknowns(session, parts, results, site)
        op = parts.operation(results, site.span)
        op.spelling = self._function.name
        session.add(op, site, [operand.text for operand in parts.operands.values()])
        return op.results if self._function.returns else self._named(op.results)

    def _named(self, results: list[Value]) -> list[Value]:
        for value, name in zip(results, self._site.names, strict=False):
            value.name = name
        return results


def _element_of(value: Value | None) -> str | None:
    return value.type.element if value and value.type else None
