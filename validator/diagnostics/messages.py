"""Fills in the messages of the rules file."""

from collections.abc import Callable

from ptoas_check.rules.evaluate import Expression, Template
from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Severity, Span
from ptoas_check.validator.ir import Operation


def filled(
    template: Template,
    placeholder: Callable[[str], str],
    expression: Callable[[Expression], str] = lambda _: "?",
) -> str:
    """The template's text, with each placeholder and expression spelt by the given function."""
    spell: dict[str, Callable[..., str]] = {"placeholder": placeholder, "value": expression}
    return "".join(
        piece if isinstance(piece, str) else spell[piece[0]](piece[1]) for piece in template
    )


def diagnostic(
    rules: Rules,
    code: str,
    at: Span | Operation,
    *related: Label,
    help: str | None = None,
    **words: str,
) -> Diagnostic:
    """A diagnostic of rule `code`, with `words` for its placeholders. An op adds its call sites."""
    rule = rules.rule(code)
    message, usual_help = (
        filled(template, lambda name: words.get(name, ""))
        for template in (rule.message_template, rule.help_template)
    )
    if isinstance(at, Operation):
        related += tuple(at.context())
        at = at.span
    severity: Severity = "warning" if rule.stage == "hazard" else "error"
    return Diagnostic(code, severity, at, message, help=help or usual_help, related=related)
