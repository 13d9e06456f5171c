"""Fills in the message, help and detail of one fault."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ptoas_check.rules.evaluate import ABSENT
from ptoas_check.rules.table import Rules, Signature, Template
from ptoas_check.validator.diagnostics.messages import filled
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Repair, Span
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest.legal_sets import legal_values
from ptoas_check.validator.diagnostics.suggest.routes import CONVERT, Route, Step, routes_among
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.verify.verifier import Fault, OpVerifier

_KINDS = {"vreg": "register", "ptr": "pointer"}
_SET_NAMES = {
    "lanes": "lane counts",
    "element": "element types",
    "space": "memory spaces",
    "granularity": "granularities",
    "layout": "layouts",
}


def spelt(value: object, rules: Rules, spelling: Spelling) -> str:
    """The value of an expression, as the author would write it."""
    if type(value) is tuple:
        return ", ".join(spelt(each, rules, spelling) for each in value)
    if isinstance(value, str) and value in rules.spaces:
        return spelling.space(value)
    if isinstance(value, str) and value in rules.elements:
        return spelling.element(value)
    return "?" if value is None else str(value)


def source_of(value: Value, op: Operation | None, spelling: Spelling) -> Label | None:
    """Where a value got its type."""
    if value.origin or value.producer is None or value.producer is op or value.type is None:
        return value.origin
    name = f"`{value.name}` is " if value.name else ""
    return Label(value.producer.span, f"{name}{spelling.type(value.type)}, from here")


class Wording:
    def __init__(
        self,
        verifier: OpVerifier,
        spelling: Spelling,
        fault: Fault,
        signature: Signature,
        values: dict[str, Value],
        op: Operation | None,
    ) -> None:
        self._verifier, self._rules, self._spelling = verifier, verifier.rules, spelling
        self._fault, self._finding, self._op = fault, fault.finding, op
        self._value = values.get(fault.finding.subject)
        self._other = values.get(fault.finding.other or "")
        target = (op and op.target) or verifier.settings.target
        legal = legal_values(verifier, signature, fault.finding, target)
        if fault.finding.field == "element":
            legal = tuple(filter(self._spelling.has_element, legal)) or legal
        self._legal = legal

    def diagnostic(self, span: Span) -> Diagnostic:
        finding, check = self._finding, self._finding.check
        rule = self._rules.rule(finding.code)
        message = rule.message_template
        if finding.part is ABSENT and ("placeholder", "given") in message:
            message = self._rules.rule("missing-argument").message_template
        mismatch = check is None and self._other is not None
        converts = self._is_result() and finding.field == "element"
        shown = [self._value, self._other if mismatch or converts else None]
        sources = [source_of(value, self._op, self._spelling) for value in shown if value]
        given = self._given() if self._value or finding.part not in (None, ABSENT) else None
        repair = check and check.repair and Repair(*next(iter(check.repair.items())))
        return Diagnostic(
            finding.code,
            self._fault.severity,
            span,
            self._filled(message),
            value=self._name(self._value)
            if self._value
            else self._argument(finding.subject) or None,
            given=given,
            expected=tuple(map(self._spelt, self._legal)),
            expected_kind="results" if converts else _SET_NAMES.get(finding.field or "", "values"),
            help=self._filled((check and check.help) or rule.help_template),
            detail=self._detail(mismatch),
            related=(*filter(None, sources), *(self._op.context() if self._op else ())),
            versions=self._fault.versions,
            repair=repair or None,
        )

    def _detail(self, mismatch: bool) -> str | None:
        if self._finding.check and self._finding.check.detail:
            return self._filled(self._finding.check.detail)
        if mismatch:
            return f"{self._given()} against {self._other_given()}"
        return None

    def _filled(self, template: Template) -> str:
        build = self._rules.evaluators.build
        return filled(
            template,
            lambda name: _PLACEHOLDERS[name](self),
            lambda tree: spelt(build(tree)(self._finding.bindings), self._rules, self._spelling),
        )

    def _is_result(self) -> bool:
        return self._op is not None and self._value in self._op.results

    def _argument(self, role: str) -> str:
        return self._spelling.argument(self._op.name, role) if self._op and role else role

    def _name(self, value: Value) -> str | None:
        return self._op.name_of(value) if self._op else value.name

    def _named(self, value: Value | None, role: str) -> str:
        if value and (name := self._name(value)):
            return f"`{name}`"
        if value and (self._op is None or role == "type" or value in self._op.results):
            kind = value.type.kind if value.type else "value"
            return f"this {_KINDS.get(kind, kind)}"
        return f"`{self._argument(role)}`"

    def _spelt(self, part: Any) -> str:
        if self._finding.field == "element" and isinstance(part, str):
            return self._spelling.element(part)
        if self._finding.code == "operand-kind":
            return _KINDS.get(part, str(part))
        return spelt(part, self._rules, self._spelling)

    def _type(self, type: Type | None) -> str:
        return self._spelling.type(type) if type else "of unknown type"

    def _op_words(self) -> str:
        op = self._op
        return f"`{op.spelling or self._spelling.op(op.name)}`" if op else "this declaration"

    def _value_words(self) -> str:
        return self._named(self._value, self._finding.subject)

    def _other_words(self) -> str:
        return self._named(self._other, self._finding.other or "")

    def _given(self) -> str:
        if self._value:
            return self._type(self._value.type)
        part = self._finding.part
        return "nothing" if part is ABSENT else self._spelling.attribute(part)

    def _other_given(self) -> str:
        return self._type(self._other.type if self._other else None)

    def _part(self) -> str:
        return self._spelt(self._finding.part)

    def _other_field(self) -> Any:
        return getattr(self._other and self._other.type, self._finding.field or "", None)

    def _other_part(self) -> str:
        return self._spelt(self._other_field())

    def _expected(self) -> str:
        unit = " lanes" if self._finding.field == "lanes" else ""
        return " or ".join(map(self._spelt, self._legal)) + unit

    def _nearest(self) -> str:
        lanes = self._finding.part
        below = [count for count in self._legal if count < lanes]
        # Short registers under a mask often fail in lowering, so they are no safe advice.
        short = self._rules.sets.get("short_lanes", ())
        above = [count for count in self._legal if count > lanes and count not in short]
        if above and self._is_unmasked_load():
            return (
                f"load {min(above)} lanes, mask the store to the first {lanes}, and pad the buffer "
                f"to hold the whole load; {self._op_words()} takes no mask"
            )
        if above:
            return f"use {min(above)} lanes, with a mask that leaves the first {lanes} active"
        return f"split it into pieces of {max(below)} lanes" if below else "use a legal lane count"

    def _is_unmasked_load(self) -> bool:
        rule = self._rules.op(self._op.name) if self._op and self._is_result() else None
        kinds = {pattern.kind for pattern in rule.common.operands.values()} if rule else set()
        return "ptr" in kinds and "mask" not in kinds

    def _route(self) -> str:
        usable = tuple(filter(self._spelling.has_element, self._rules.elements))
        routes, part = routes_among(self._verifier, usable), self._finding.part
        if self._value is None or self._value.type is None or self._value.type.kind != "vreg":
            return f"use {self._expected() or 'another element type'}"
        lanes = self._value.type.lanes
        if self._finding.code.startswith("conversion"):
            if self._other_field() == part:
                return "both types are the same, so leave the conversion out"
            route = routes.shortest(self._other_field(), (part,), lanes, exact=True)
            return self._steps(route) if route else "no chain of conversions leads there either"
        if self._is_result():
            return f"make the result {self._expected() or 'another element type'}"
        if route := routes.shortest(part, self._legal, lanes, exact=False):
            return f"for {self._value_words()}, first {self._steps(route)}"
        return f"use {self._expected() or 'another element type'}"

    def _steps(self, route: Route) -> str:
        lost = f"; this can lose {' and '.join(route.losses)}" if route.losses else ""
        padding = [f"pad to {route.lanes} lanes"] if route.lanes else []
        return ", then ".join([*padding, *map(self._step, route.steps)]) + lost

    def _step(self, step: Step) -> str:
        element = self._spelling.element(step.element)
        if step.op != CONVERT:
            return f"view as {element} with `{self._spelling.op(step.op)}`"
        modes = (f" ({name}={self._spelling.attribute(v)})" for name, v in step.attributes.items())
        return f"convert to {element}{''.join(modes)}"


_PLACEHOLDERS: dict[str, Callable[[Wording], str]] = {
    "op": Wording._op_words,
    "value": Wording._value_words,
    "reason": Wording._value_words,
    "given": Wording._given,
    "part": Wording._part,
    "other": Wording._other_words,
    "other_given": Wording._other_given,
    "other_part": Wording._other_part,
    "expected": Wording._expected,
    "nearest": Wording._nearest,
    "route": Wording._route,
}
