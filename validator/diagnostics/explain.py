"""Puts a fault into words, in the author's own spelling."""

from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.messages import filled
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest.derivation import derivation_repairs
from ptoas_check.validator.diagnostics.suggest.operands import operand_advice
from ptoas_check.validator.diagnostics.wording import FaultWording, origin_label, speller
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.verify.verifier import OpFault, OpVerifier, Verdict

_NO_REPAIR = "give its source a lane count, or choose a result, that makes a legal type"


class Explainer:
    def __init__(self, verifier: OpVerifier, spelling: Spelling) -> None:
        self.verifier = verifier
        self.spelling = spelling
        #: The entry of the author's language in the rules. IR has none.
        self._language = verifier.rules.surfaces.get(spelling.surface)

    def of_op(
        self, op: Operation, rule: OpRule, verdict: Verdict, fault: OpFault, note: str | None
    ) -> Diagnostic:
        """The diagnostic for an op's fault. `note` says whether other versions have the fault."""
        verifier, spelling, finding = self.verifier, self.spelling, fault.finding
        roles = (*op.roles, *verdict.result_roles)
        named = list(zip(roles, (*op.operands, *op.results), strict=False))
        values = dict(reversed(named))  # the first value stands for a role that repeats
        wording = FaultWording(verifier, spelling, fault, verdict.signature, values, op)
        diagnostic = wording.diagnostic(op.span).with_note(note)
        is_added = finding.subject in op.attributes.keys() - verdict.query.attributes.keys()
        if is_added and self._language:
            title, value = self._language.title, spelling.attribute(finding.part)
            note = f"{title} adds {finding.subject}={value} when none is given"
            diagnostic = diagnostic.with_note(note)
        if advice := operand_advice(verifier.rules, rule, op, finding, spelling):
            help, repair = advice  # only Python has calls to edit
            return diagnostic._replace(help=help, repair=repair if self._language else None)
        return diagnostic

    def of_type(
        self, value: Value, fault: OpFault, span: Span, op: Operation | None, is_chosen: bool
    ) -> Diagnostic:
        """The diagnostic for an illegal type. `is_chosen` says that the author wrote its size."""
        verifier, type = self.verifier, value.type
        signature = type and verifier.type_rule(type)
        assert type is not None and signature is not None
        values = {fault.finding.subject: value}
        wording = FaultWording(verifier, self.spelling, fault, signature, values, op)
        diagnostic = wording.diagnostic(span).with_note(verifier.type_note(type, fault))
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
        parts = [piece[1](bindings) for piece in rule.explain if not isinstance(piece, str)]
        sentence = filled(rule.explain, str, speller(bindings, self.verifier.rules, self.spelling))
        source = origin_label(op.operands[0], op, self.spelling)
        repairs = ", or ".join(derivation_repairs(op, rule, verdict, self.verifier, self.spelling))
        return diagnostic._replace(
            detail=diagnostic.detail or (None if None in parts else sentence),
            related=(*filter(None, [source]), *diagnostic.related),
            help=repairs or _NO_REPAIR,
        )

    def _with_packing(
        self, diagnostic: Diagnostic, lanes: int, element: str, is_chosen: bool
    ) -> Diagnostic:
        """Rewords a lane-count fault for a language that counts packed numbers, and not lanes."""
        rules, language = self.verifier.rules, self._language
        packs = rules.elements[element].packs if element in rules.elements else 1
        if packs == 1 or not (language and language.counts_packed_numbers):
            return diagnostic
        if lanes * packs in rules.sets.get("lanes", ()):
            diagnostic = diagnostic._replace(help=f"use {lanes * packs * packs} numbers")
        if is_chosen and language.tolerated_lanes({"N": lanes, "T": element}):
            diagnostic = diagnostic._replace(severity="warning")
        note = f"{packs} numbers share a lane, so these {lanes * packs} fill {lanes}"
        return diagnostic.with_note(note)
