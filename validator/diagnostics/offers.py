"""Offers `lower` as a way through the limits that it does not have."""

from __future__ import annotations

from collections.abc import Sequence

from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.settings import Settings


def with_offers(
    diagnostics: Sequence[Diagnostic], settings: Settings, spelling: Spelling
) -> tuple[Diagnostic, ...]:
    """`diagnostics` are all those of a program: no offer is made if an error would stop `lower`."""
    rules = settings.load_rules()
    codes = {found.code for found in diagnostics}.intersection(rules.codes)
    offers = {code: offer for code in codes if (offer := rules.rule(code).way_through)}
    errors = {found.code for found in diagnostics if found.severity == "error"}
    if errors and (settings.names_release or not errors <= offers.keys()):
        return tuple(diagnostics)
    command = "`ptoas-check lower`" if spelling is IR else "`ptoas-check lower FILE --entry NAME`"

    def offered(found: Diagnostic) -> Diagnostic:
        if found.code not in offers or not (found.versions or found.severity == "error"):
            return found
        note = offers[found.code].replace("`ptoas-check lower`", command)
        return found._replace(notes=(*found.notes, note))

    return tuple(map(offered, diagnostics))
