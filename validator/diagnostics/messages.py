"""Fills in the messages of the rules file."""

from __future__ import annotations

from collections.abc import Callable

from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.table import Rules, Template
from ptoas_check.validator.diagnostics.model import Diagnostic, Span


def filled(
    template: Template,
    placeholder: Callable[[str], str],
    expression: Callable[[Tree], str] = lambda _: "?",
) -> str:
    def text(piece: str | Tree) -> str:
        if isinstance(piece, str):
            return piece
        return placeholder(piece[1]) if piece[0] == "placeholder" else expression(piece)

    return "".join(map(text, template))


def diagnostic(rules: Rules, code: str, span: Span, **words: str) -> Diagnostic:
    """A diagnostic of rule `code`, with `words` for the placeholders of its message."""
    rule = rules.rule(code)
    message, help = (
        filled(template, lambda name: words.get(name, ""))
        for template in (rule.message_template, rule.help_template)
    )
    severity = "warning" if rule.stage == "hazard" else "error"
    return Diagnostic(code, severity, span, message, help=help)  # type: ignore[arg-type]
