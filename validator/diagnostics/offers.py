"""Offers `lower` as a way through the limits of PTOAS that `lower` does not have."""

from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.settings import Settings


def with_offers(
    faults: tuple[Diagnostic, ...], settings: Settings, spelling: Spelling
) -> tuple[Diagnostic, ...]:
    """All of a program's diagnostics, with offers added unless an error would stop `lower`."""
    rules = settings.load_rules()
    command = "`ptoas-check lower`" if spelling is IR else "`ptoas-check lower FILE --entry NAME`"

    def offer(fault: Diagnostic) -> str | None:
        is_limit = fault.code in rules.codes and (fault.versions or fault.severity == "error")
        text = rules.rule(fault.code).way_through if is_limit else None
        return text and text.replace("`ptoas-check lower`", command)

    errors = [fault for fault in faults if fault.severity == "error"]
    if errors and (settings.names_release or not all(map(offer, errors))):
        return faults
    return tuple(fault.with_note(offer(fault)) for fault in faults)
