"""Puts the faults between ops into words, showing both ends of each."""

from __future__ import annotations

from ptoas_check.validator.diagnostics.explain import Explainer
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.conflicts import Clash
from ptoas_check.validator.layout.masks import WidthClash
from ptoas_check.validator.layout.plans import Planner


class Wording:
    def __init__(self, planner: Planner, explainer: Explainer) -> None:
        self._layouts = planner.layouts
        self._spelling, self._verifier = explainer.spelling, explainer.verifier

    def clash(self, clash: Clash) -> Diagnostic:
        op, wire, layout = clash.node.op, clash.wire, self._layouts[clash.layout]
        name = _named(wire.value)
        # Each op is shown once, with the most that can be said of it.
        labels = {wire.producer.op: f"{name} is made here, {layout}"}
        if clash.needed and wire.cause:
            labels.setdefault(wire.cause.op, "that layout follows from this op")
        if clash.cause:
            role = "the need" if clash.needed else "that layout"
            labels.setdefault(clash.cause.op, f"{role} follows from this op")
        labels.pop(op, None)
        code = "layout-conflict" if clash.needed else "layout-lowering"
        needed = self._layouts.get(clash.needed, "")
        found = self._diagnostic(code, op, wire.value, labels, part=layout, expected=needed)
        if clash.flaw:
            return found._replace(detail=clash.flaw.detail, help=clash.flaw.help or found.help)
        return found

    def width_clash(self, clash: WidthClash) -> Diagnostic:
        has, needs = clash.has, clash.needs
        labels = {each.op: f"these lanes have {each.bits} bits" for each in (has, needs)}
        labels.pop(clash.op, None)
        words = {"part": str(has.bits), "expected": str(needs.bits)}
        return self._diagnostic("granularity-conflict", clash.op, clash.mask, labels, **words)

    def dropped_mask(self, op: Operation, reader: Operation) -> Diagnostic:
        mask = op.operand("mask")
        assert mask is not None
        labels = {reader: "the inactive lanes are read here"}
        return self._diagnostic("dropped-mask", op, mask, labels, other=self._op(reader))

    def _diagnostic(
        self, code: str, op: Operation, value: Value, labels: dict[Operation, str], **words: str
    ) -> Diagnostic:
        rules, checked = self._verifier.rules, self._verifier.versions
        found = diagnostic(rules, code, op.span, op=self._op(op), value=_named(value), **words)
        versions = tuple(version for version in checked if version in rules.flow["versions"])
        if versions != checked:
            found = found._replace(severity="warning", versions=versions)
        return found._replace(
            value=value.name,
            given=value.type and self._spelling.type(value.type),
            related=(*(Label(at.span, text) for at, text in labels.items()), *op.context()),
        )

    def _op(self, op: Operation) -> str:
        return f"`{op.spelling or self._spelling.op(op.name)}`"


def _named(value: Value) -> str:
    return f"`{value.name}`" if value.name else "this value"
