"""Fills in the message, help and detail of one fault."""

import re
from collections.abc import Callable
from typing import Any

from ptoas_check.rules.evaluate import ABSENT, Bindings, Expression, Template
from ptoas_check.rules.table import VMI_PREFIX, Rules, Signature
from ptoas_check.validator.diagnostics.messages import filled
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Repair, Span
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest.legal_sets import legal_values
from ptoas_check.validator.diagnostics.suggest.retyping import Retyping
from ptoas_check.validator.diagnostics.suggest.routes import CONVERTERS
from ptoas_check.validator.ir import Attribute, Operation, Value
from ptoas_check.validator.verify.verifier import OpFault, OpVerifier

_QUOTED = re.compile(r'`(?P<op>\w+)`|"(?P<word>\w+)"')
_ALTERNATIVE = re.compile(r"; or, [^;`]*`(?P<op>\w+)`$")
_KINDS = {
    "vreg": "register",
    "ptr": "pointer",
    "physical_vreg": "physical register",
    "physical_mask": "physical mask",
}
#: A help line lists at most this many element types. The diagnostic shows them all anyway.
_MOST_LISTED = 6
_SET_NAMES = {
    "lanes": "lane counts",
    "element": "element types",
    "space": "memory spaces",
    "granularity": "granularities",
    "layout": "layouts",
}


def _spelt_value(value: object, rules: Rules, spelling: Spelling) -> str:
    """The value of an expression, as the author would write it."""
    if type(value) is tuple:
        return ", ".join(_spelt_value(member, rules, spelling) for member in value)
    if isinstance(value, str) and value in rules.spaces:
        return spelling.space(value)
    if isinstance(value, str) and value in rules.elements:
        return spelling.element(value)
    return "?" if value is None else str(value)


def speller(bindings: Bindings, rules: Rules, spelling: Spelling) -> Callable[[Expression], str]:
    return lambda expression: _spelt_value(expression(bindings), rules, spelling)


def origin_label(value: Value, op: Operation | None, spelling: Spelling) -> Label | None:
    """A label at the place where a value got its type."""
    if value.origin or value.producer is None or value.producer is op or value.type is None:
        return value.origin
    name = f"`{value.name}` is " if value.name else ""
    return Label(value.producer.span, f"{name}{spelling.type(value.type)}, from here")


class FaultWording:
    """Words one fault, given the operands and results by role. A declaration has no `op`."""

    def __init__(
        self,
        verifier: OpVerifier,
        spelling: Spelling,
        fault: OpFault,
        signature: Signature,
        values: dict[str, Value],
        op: Operation | None,
    ) -> None:
        self._verifier, self._rules, self._spelling = verifier, verifier.rules, spelling
        self._fault, self._signature, self._op = fault, signature, op
        self._finding = finding = fault.finding
        self._value = value = values.get(finding.subject)
        self._other = other = values.get(finding.other or "")
        self._other_part: Any = getattr(other and other.type, finding.field or "", None)
        self._is_result = op is not None and value in op.results
        target = (op and op.target) or verifier.settings.target
        self._legal = legal_values(verifier, signature, finding, target)
        if finding.field == "element":
            self._legal = tuple(filter(spelling.has_element, self._legal)) or self._legal
        self._given = self._type(value) if value else None
        if value is None and finding.part not in (None, ABSENT):
            self._given = self._word(finding.part)
        unit = " lanes" if finding.field == "lanes" else ""
        #: The words for each placeholder, except `nearest` and `route`, which need a search.
        self._words = {
            "op": f"`{op.spelling or spelling.op(op.name)}`" if op else "this declaration",
            **dict.fromkeys(("value", "reason"), self._named(value, finding.subject)),
            "given": self._given or "nothing",
            "part": self._spelt(finding.part),
            "other": self._named(other, finding.other or ""),
            "other_given": self._type(other),
            "other_part": self._spelt(self._other_part),
            "expected": " or ".join(map(self._spelt, self._legal)) + unit,
        }

    def diagnostic(self, span: Span) -> Diagnostic:
        finding, check = self._finding, self._finding.check
        rule = self._rules.rule(finding.code)
        message = rule.message_template
        if finding.part is ABSENT and ("placeholder", "given") in message:
            message = self._rules.rule("missing-argument").message_template
        mismatch = check is None and self._other is not None
        converts = self._is_result and finding.field == "element"
        shown = [self._value, self._other if mismatch or converts else None]
        sources = [origin_label(value, self._op, self._spelling) for value in shown if value]
        against = "{given} against {other_given}".format_map(self._words) if mismatch else None
        name = self._name(self._value) if self._value else self._argument(finding.subject)
        repair = check and check.repair and Repair(*next(iter(check.repair.items())))
        help = self._filled(self._respelt((check and check.help) or rule.help_template))
        if meant := self._in_another_case():
            help, repair = f"write {self._word(meant)}", Repair(finding.subject, meant)
        return Diagnostic(
            finding.code,
            self._fault.severity,
            span,
            self._filled(message),
            value=name or None,
            given=self._given,
            expected=tuple(map(self._spelt, self._legal)),
            expected_kind="results" if converts else _SET_NAMES.get(finding.field or "", "values"),
            help=help,
            detail=self._filled(check.detail) if check and check.detail else against,
            related=(*filter(None, sources), *(self._op.context() if self._op else ())),
            versions=self._fault.versions,
            repair=repair or None,
        )

    def _respelt(self, help: Template) -> Template:
        """The help of a physical op, with the ops and words in it as the author spells them.

        A closing alternative is left out if the author's language lacks its op.
        """

        def if_writable(advice: re.Match[str]) -> str:
            return advice[0] if self._spelling.has_op(f"pto.{advice['op']}") else ""

        def respell(quoted: re.Match[str]) -> str:
            if quoted["word"]:
                return self._word(quoted["word"])
            name = f"pto.{quoted['op']}"
            return f"`{self._spelling.op(name)}`" if self._rules.op(name) else quoted[0]

        if self._op is None or self._op.name.startswith(VMI_PREFIX):
            return help
        return tuple(
            _QUOTED.sub(respell, _ALTERNATIVE.sub(if_writable, text))
            if isinstance(text, str)
            else text
            for text in help
        )

    def _in_another_case(self) -> str | None:
        """The legal value of an attribute that differs from the given one only in case."""
        given = self._finding.part
        if self._value or not isinstance(given, str):
            return None
        return next((word for word in self._legal if str(word).lower() == given.lower()), None)

    def _word(self, value: Attribute) -> str:
        if self._op is None:
            return self._spelling.attribute(value)
        return self._spelling.word(self._op.name, self._finding.subject, value)

    def _filled(self, template: Template) -> str:
        expression = speller(self._finding.bindings, self._rules, self._spelling)
        return filled(template, self._placeholder, expression)

    def _argument(self, role: str) -> str:
        return self._spelling.argument(self._op.name, role) if self._op and role else role

    def _name(self, value: Value) -> str | None:
        return self._op.name_of(value) if self._op else value.name

    def _named(self, value: Value | None, role: str) -> str:
        if value and (name := self._name(value)):
            return f"`{name}`"
        if value and (self._op is None or role == "type" or value in self._op.results):
            kind = value.kind or "value"
            return f"this {_KINDS.get(kind, kind)}"
        return f"`{self._argument(role)}`"

    def _spelt(self, part: Any) -> str:
        if self._finding.field == "element" and isinstance(part, str):
            return self._spelling.element(part)
        if self._finding.code == "operand-kind":
            return _KINDS.get(part, str(part))
        return _spelt_value(part, self._rules, self._spelling)

    def _placeholder(self, name: str) -> str:
        if name in self._words:
            return self._words[name]
        return self._nearest() if name == "nearest" else self._route()

    def _type(self, value: Value | None) -> str:
        return self._spelling.type(value.type) if value and value.type else "of unknown type"

    def _nearest(self) -> str:
        lanes = self._finding.part
        below = [count for count in self._legal if count < lanes]
        # Short registers under a mask often fail in lowering, so they are no safe advice.
        short = self._rules.sets.get("short_lanes", ())
        above = [count for count in self._legal if count > lanes and count not in short]
        if above and self._is_unmasked_load():
            return (
                f"load {min(above)} lanes, mask the store to the first {lanes}, and pad the buffer "
                f"to hold the whole load; {self._words['op']} takes no mask"
            )
        if above:
            return f"use {min(above)} lanes, with a mask that leaves the first {lanes} active"
        return f"split it into pieces of {max(below)} lanes" if below else "use a legal lane count"

    def _is_unmasked_load(self) -> bool:
        rule = self._rules.op(self._op.name) if self._op and self._is_result else None
        kinds = {pattern.kind for pattern in rule.common.operands.values()} if rule else set()
        return "ptr" in kinds and "mask" not in kinds

    def _route(self) -> str:
        finding, type = self._finding, self._value.type if self._value else None
        expected = self._words["expected"] or "another element type"
        if len(self._legal) > _MOST_LISTED:
            expected = "a legal element type"
        if type is None or type.kind not in CONVERTERS or self._op is None:
            return f"use {expected}"
        retyping = Retyping(self._verifier, self._spelling, type, self._op)
        if finding.code.startswith("conversion"):
            return retyping.conversion(self._other_part, finding.part)
        if self._is_result:
            return f"make the result {expected}"
        name, element = self._words["value"], finding.part
        if finding.check is None and self._other:
            help = retyping.agreement(name, element, self._words["other"], self._other_part)
        else:
            results = self._signature.results.values()
            variables = {variable for pattern in results for _, variable in pattern.variables}
            sets_result = finding.check is not None and finding.check.subject in variables
            help = retyping.operand(name, element, self._legal, sets_result)
        return help or f"use {expected}"
