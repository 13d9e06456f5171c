"""Moves a fault in another file's helper to its call, since a report is about one file."""

from collections.abc import Iterable

from ptoas_check.frontends.common.syntax import CallSite
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, in_source_order


def relocated(path: str, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Moves each diagnostic that the file at `path` causes elsewhere to its place in that file."""
    return in_source_order(_moved(path, fault) for fault in diagnostics)


def _moved(path: str, fault: Diagnostic) -> Diagnostic:
    calls = (label for label in fault.related if isinstance(label, CallSite))
    call = next((label for label in calls if label.span.path == path), None)
    if fault.span.path == path or not call:
        return fault
    others = [label for label in fault.related if label != call]
    there = Label(fault.span, fault.detail or "the op is here")
    return fault._replace(span=call.span, detail=None, related=(there, *others), repair=None)
