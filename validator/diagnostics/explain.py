"""Puts a fault into words, in the author's own spelling."""

from __future__ import annotations

from ptoas_check.rules.evaluate import Bindings, Tree
from ptoas_check.rules.table import OpRule, Template
from ptoas_check.validator.diagnostics.messages import filled
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest.derivation import derivation_repairs
from ptoas_check.validator.diagnostics.suggest.operands import operand_advice
from ptoas_check.validator.diagnostics.wording import FaultWording, source_of, spelt
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.verify.verifier import OpFault, OpVerifier, Verdict

_NO_REPAIR = "give its source a lane count, or choose a result, that makes a legal type"


class Explainer:
    def __init__(self, verifier: OpVerifier, spelling: Spelling) -> None:
        self.verifier = verifier
        self.spelling = spelling

    def of_op(
        self, op: Operation, rule: OpRule, verdict: Verdict, fault: OpFault, note: str | None
    ) -> Diagnostic:
        """The diagnostic for an op's fault. `note` says whether other versions have the fault."""
        verifier, spelling, finding = self.verifier, self.spelling, fault.finding
        named = [
            *zip(op.roles, op.operands, strict=True),
            *zip(verdict.result_roles, op.results, strict=False),
        ]
        wording = FaultWording(
            verifier, spelling, fault, verdict.signature, dict(reversed(named)), op
        )
        diagnostic, notes = wording.diagnostic(op.span), [note] if note else []
        if finding.subject not in verdict.query.attributes and finding.subject in op.attributes:
            added = f"{finding.subject}={spelling.attribute(finding.part)}"
            notes.append(f"{verifier.language['title']} adds {added} when none is given")
        if advice := operand_advice(verifier.rules, rule, op, finding, spelling):
            diagnostic = diagnostic._replace(help=advice.help, repair=advice.repair)
        return diagnostic._replace(notes=tuple(notes)) if notes else diagnostic

    def of_type(
        self, value: Value, fault: OpFault, span: Span, op: Operation | None, is_chosen: bool
    ) -> Diagnostic:
        """The diagnostic for an illegal type. `is_chosen` says that the author wrote its size."""
        verifier, type = self.verifier, value.type
        signature = type and verifier.type_rule(type)
        assert type is not None and signature is not None
        values = {fault.finding.subject: value}
        diagnostic = FaultWording(verifier, self.spelling, fault, signature, values, op).diagnostic(
            span
        )
        if note := verifier.type_note(type, fault):
            diagnostic = diagnostic._replace(notes=(note,))
        if diagnostic.code == "lane-count" and type.lanes and type.element:
            return self._with_packing(diagnostic, type.lanes, type.element, is_chosen)
        return diagnostic

    def derived(
        self, diagnostic: Diagnostic, op: Operation, rule: OpRule, verdict: Verdict
    ) -> Diagnostic:
        """Adds to a diagnostic of a result's type how the op derived that type."""
        if rule.explain is None or not op.operands:
            return diagnostic
        bindings = dict(verdict.bindings)
        for role, type in zip(verdict.result_roles, verdict.results, strict=False):
            for field, name in verdict.signature.results[role].variables:
                bindings[name] = getattr(type, field, None)
        source = source_of(op.operands[0], op, self.spelling)
        repairs = ", or ".join(derivation_repairs(op, rule, verdict, self.verifier, self.spelling))
        return diagnostic._replace(
            detail=diagnostic.detail or self._sentence(rule.explain, bindings),
            related=(*filter(None, [source]), *diagnostic.related),
            help=repairs or _NO_REPAIR,
        )

    def _sentence(self, template: Template, bindings: Bindings) -> str | None:
        """Fills in a template that has only expressions. `None` if an expression is unknown."""
        unknown = []

        def expression(tree: Tree) -> str:
            value = self.verifier.rules.evaluators.build(tree)(bindings)
            unknown.append(value is None)
            return spelt(value, self.verifier.rules, self.spelling)

        text = filled(template, str, expression)
        return None if any(unknown) else text

    def _with_packing(
        self, diagnostic: Diagnostic, lanes: int, element: str, is_chosen: bool
    ) -> Diagnostic:
        """Rewords a lane-count fault for a language that counts packed numbers, and not lanes."""
        rules, language = self.verifier.rules, self.verifier.language
        packs = rules.elements[element]["packs"] if element in rules.elements else 1
        if packs == 1 or not language.get("counts_packed_numbers"):
            return diagnostic
        note = f"{packs} numbers share a lane, so these {lanes * packs} fill {lanes}"
        diagnostic = diagnostic._replace(notes=(*diagnostic.notes, note))
        if lanes * packs in rules.sets.get("lanes", ()):
            diagnostic = diagnostic._replace(help=f"use {lanes * packs * packs} numbers")
        tolerated = rules.evaluators.build(language["tolerated_lanes"])({"N": lanes, "T": element})
        return diagnostic._replace(severity="warning") if tolerated and is_chosen else diagnostic
