"""Offers `lower` as a way through the limits of PTOAS that `lower` does not have."""

from __future__ import annotations

from collections.abc import Sequence

from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.settings import Settings


def with_offers(
    diagnostics: Sequence[Diagnostic], settings: Settings, spelling: Spelling
) -> tuple[Diagnostic, ...]:
    """All of a program's diagnostics, with offers added unless an error would stop `lower`."""
    rules = settings.load_rules()
    codes = {diagnostic.code for diagnostic in diagnostics}.intersection(rules.codes)
    offers = {code: offer for code in codes if (offer := rules.rule(code).way_through)}
    errors = {diagnostic.code for diagnostic in diagnostics if diagnostic.severity == "error"}
    if errors and (settings.names_release or not errors <= offers.keys()):
        return tuple(diagnostics)
    command = "`ptoas-check lower`" if spelling is IR else "`ptoas-check lower FILE --entry NAME`"

    def offered(diagnostic: Diagnostic) -> Diagnostic:
        if diagnostic.code not in offers or not (
            diagnostic.versions or diagnostic.severity == "error"
        ):
            return diagnostic
        note = offers[diagnostic.code].replace("`ptoas-check lower`", command)
        return diagnostic._replace(notes=(*diagnostic.notes, note))

    return tuple(map(offered, diagnostics))
