"""Turns a call of a frontend's function into op records, and hands them to the engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

from ptoas_check.frontends.common.calls import (
    Argument,
    Bound,
    Call,
    Element,
    Misfit,
    Site,
    Unknown,
    bind,
)
from ptoas_check.frontends.common.operands import Operand, Sorted, sort_arguments
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, LANES
from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.evaluate import ABSENT
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir.core import Attribute, Operation, Value
from ptoas_check.validator.ir.types import Type, mask, vreg


def translate(session: Session, call: Call) -> list[Value] | None:
    """Checks a call, and returns its results if it can tell how many there are.

    A function that names a type gives one value of that type.
    """
    surface, spelt = session.surface, f"`{call.function}`"
    bound = None
    if call.function in surface.functions:
        bound = bind(surface, call, session.versions)
    elif call.function not in surface.differences:
        reason = f" in {surface.title}{did_you_mean(call.function, surface.functions)}"
        session.refuse("unknown-op", call.site, op=spelt, reason=reason)
        return _passed_over(session, call)
    if isinstance(bound, Misfit):
        session.refuse(bound.code, call.site, op=spelt, value=f"`{bound.argument}`")
        return _passed_over(session, call)
    if bound is None:
        session.skip(call.site, f"the rules do not cover this form of {spelt}")
        return _passed_over(session, call)
    return translate_bound(session, bound, call.site)


def translate_bound(session: Session, bound: Bound, site: Site) -> list[Value] | None:
    return _Translation(session, bound, site).results()


def _passed_over(session: Session, call: Call) -> list[Value] | None:
    for argument in (*call.positional, *call.keywords.values()):
        _keep(session, argument.value)
    return None


def _keep(session: Session, given: object) -> None:
    for value in given if type(given) is tuple else (given,):
        if isinstance(value, Value):
            session.keep(value)


class _Translation:
    def __init__(self, session: Session, bound: Bound, site: Site) -> None:
        self._session, self._surface = session, session.surface
        self._bound, self._function, self._site = bound, bound.function, site
        self._size = self._argument(LANES)
        self._dtype = self._argument(ELEMENT)
        self._element = self._chosen_element()
        #: Attributes that the frontend adds by itself.
        self._implicit: dict[str, Attribute] = {}

    def results(self) -> list[Value] | None:
        if self._function.declares:
            value = self._result(self._function.declares, None)
            self._session.add_type(value, self._site)
            return [value]
        parts = sort_arguments(self._session, self._bound)
        for argument in self._bound.arguments.values():
            if isinstance(argument.value, Value) and argument.value.type is None:
                self._session.keep(argument.value)
        if self._function.only_with and self._is_unknown(self._function.only_with):
            self._session.skip(self._site, f"`{self._function.only_with}` is not known")
            return self._written_results(parts) or None
        source = next(iter(parts.operands.values()))
        pair = (_element_of(source.value) or "", self._element or "")
        converts = parts.rule is self._session.rules.op("pto.vmi.vcvt")
        if converts and pair in self._surface.detours:
            return self._detour(parts, source, self._surface.detours[pair])
        results = self._add(self._with_defaults(parts, self._element), self._written_results(parts))
        may_pack = self._element is None or self._surface.numbers_in_lane(self._element) > 1
        if converts and may_pack and "" in pair and self._surface.packings:
            for value in results or ():  # how many lanes its numbers fill depends on both dtypes
                value.type = value.type and value.type._replace(lanes=None)
        return results

    def _is_unknown(self, name: str) -> bool:
        return isinstance(self._bound.arguments[name].value, Unknown)

    def _argument(self, role: str) -> Argument | None:
        parameter = self._function.parameter(role)
        return self._bound.arguments.get(parameter.name) if parameter else None

    def _refuse_value(self, role: str, given: object, help: str) -> None:
        parameter = self._function.parameter(role)
        assert parameter is not None
        shown = f'"{given}"' if isinstance(given, str) else str(given)
        words = {"op": f"`{self._function.name}`", "value": f"`{parameter.name}`"}
        with self._session.amending(lambda found: found._replace(help=help)):
            self._session.refuse("attribute-value", self._site, shown, **words)

    def _chosen_element(self) -> str | None:
        given = self._dtype and self._dtype.value
        if isinstance(given, Element):
            return given.name
        if not isinstance(given, str) or not self._surface.literals:
            return None
        if given not in self._surface.dtypes and (name := self._surface.dtype_name(given)):
            self._refuse_value(ELEMENT, given, f'{self._surface.title} spells it "{name}"')
        return self._surface.dtypes.get(given)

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
        packed = [count // each for each in self._surface.packings if count % each == 0]
        # Only a load, a conversion or a declaration can give such a register.
        may_be_packed = self._dtype or self._function.op == "pto.vmi.vload"
        return bool(may_be_packed and is_illegal(mask(count))) and not all(
            is_illegal(mask(lanes)) for lanes in packed
        )

    def _written_results(self, parts: Sorted) -> list[Value]:
        """The first result, if the call says something of its type. The engine infers the rest."""
        patterns = list(parts.rule.signatures[-1].results.values())
        if not patterns:
            return []
        source = next(iter(parts.operands.values())).value
        return [self._result(patterns[0].kind, source)]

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

    def _origin(self, type: Type | None, element: str | None, source: Value | None) -> Label | None:
        """Where the illegal part of a result's type was chosen, if it has one."""
        session = self._session
        if type is None or self._site.condition:
            return None
        if self._size and self._size.origin and session.is_illegal(mask(type.lanes)):
            span, text = self._size.origin
            return Label(span, f"{self._size.value} lanes from {text}")
        origin = self._dtype.origin if self._dtype else source and source.origin
        if origin and element and session.is_illegal(vreg(None, element)):
            return Label(origin.span, f"{session.spelling.element(element)} from {origin.text}")
        return None

    def _with_defaults(self, parts: Sorted, element: str | None) -> Sorted:
        if not self._function.defaults:
            return parts
        size = self._size and self._size.value
        bindings: dict[str, Any] = {
            **dict.fromkeys(parts.rule.common.attributes, ABSENT),
            **parts.attributes,
            "version": self._session.versions[-1],
            "T": _element_of(next(iter(parts.operands.values())).value),
            "U": element,
            "N": int(size) if isinstance(size, int) else None,
        }
        build = self._session.rules.evaluators.build
        self._implicit = {}
        for name, (value, when) in self._function.defaults.items():
            if name not in parts.attributes and (applies := build(when)(bindings)) is not False:
                self._implicit[name] = build(value)(bindings) if applies else None
        return parts._replace(attributes={**parts.attributes, **self._implicit})

    def _detour(
        self, parts: Sorted, source: Operand, steps: Iterable[tuple[str, str]]
    ) -> list[Value] | None:
        """The author's attributes go to the first step that is the op which was called."""
        type, numbers_in_lane = source.value.type, self._surface.numbers_in_lane
        assert type is not None
        numbers = type.lanes and type.lanes * numbers_in_lane(type.element)
        attributes, name = parts.attributes, self._site.names[0] if self._site.names else None
        for op, element in steps:
            rule = self._session.rules.op(op)
            assert rule is not None
            step = Sorted(rule, {rule.operands[0]: source}, {})
            if rule is parts.rule:
                step, attributes = step._replace(attributes=attributes), {}
            whole = numbers and numbers % numbers_in_lane(element) == 0
            lanes = numbers // numbers_in_lane(element) if numbers and whole else None
            result = Value(vreg(lanes, element, None), name)
            self._add(step, [result])
            source = Operand(result, None)
        return [source.value]

    def _add(self, parts: Sorted, results: list[Value]) -> list[Value] | None:
        session, site = self._session, self._site
        operands = self._present_operands(parts, results)
        values = [operand.value for operand in operands.values()]
        spelling = self._function.name
        op = Operation(
            parts.rule.name, values, tuple(operands), parts.attributes, results, site.span
        )
        op.spelling = spelling
        with session.amending(lambda found: self._amended(found, op)):
            session.add(op, site, [operand.text for operand in operands.values()])
        for value, name in zip(op.results, site.names, strict=False):
            value.name = name
        return op.results

    def _present_operands(self, parts: Sorted, results: list[Value]) -> dict[str, Operand]:
        """Leaves out those that may be `None`, where the op is only legal without them."""
        unsure = [role for role, operand in parts.operands.items() if operand.may_be_absent]
        for absent in _subsets(unsure):
            operands = {role: each for role, each in parts.operands.items() if role not in absent}
            if self._is_legal(parts._replace(operands=operands), results):
                for text in filter(None, (parts.operands[role].text for role in absent)):
                    self._session.skip(self._site, f"`{text}` is not known")
                return operands
        # It is illegal whatever they are, so the fault lies elsewhere.
        return {
            role: operand
            for role, operand in parts.operands.items()
            if role not in unsure or role not in _roles_that_checks_read(parts)
        }

    def _is_legal(self, parts: Sorted, results: list[Value]) -> bool:
        def copy(value: Value) -> Value:
            return Value(value.type, constant=value.constant, runtime=value.runtime)

        scratch = Checker(self._session.settings, self._session.spelling)
        operands = [copy(operand.value) for operand in parts.operands.values()]
        roles, made, span = tuple(parts.operands), list(map(copy, results)), self._site.span
        scratch.check(
            op := Operation(parts.rule.name, operands, roles, parts.attributes, made, span)
        )
        for result in op.results:
            scratch.keep(result)
        return not scratch.finish()

    def _amended(self, found: Diagnostic, op: Operation) -> Diagnostic:
        """Tells of what the frontend did that its author cannot see."""
        title = self._surface.title
        if found.value in self._implicit:
            added = f"{found.value}={self._session.spelling.attribute(self._implicit[found.value])}"
            found = found._replace(notes=(*found.notes, f"{title} adds {added} when none is given"))
        type = op.results[0].type if op.results else None
        numbers = self._surface.numbers_in_lane(type and type.element)
        if found.code == "lane-count" and numbers > 1 and type and type.lanes:
            count = type.lanes * numbers
            note = f"{numbers} numbers share a lane, so these {count} fill {type.lanes}"
            found = found._replace(notes=(*found.notes, note))
            if not self._session.is_illegal(mask(count)):
                found = found._replace(help=f"use {count * numbers} numbers")
                # The count that the author wrote is legal, and PTOAS compiles such a load.
                return found._replace(severity="warning") if self._size else found
        return found


def _element_of(value: Value | None) -> str | None:
    return value.type.element if value and value.type else None


def _subsets(roles: list[str]) -> Iterator[tuple[str, ...]]:
    """Smallest first; none at all if there is no choice to make."""
    for size in range(len(roles) + 1 if roles else 0):
        yield from combinations(roles, size)


def _roles_that_checks_read(parts: Sorted) -> set[str]:
    checks = (check for signature in parts.rule.signatures for check in signature.checks)
    return {name for check in checks for name in check.reads}
