"""Moves a fault in another file's helper to its call, since a report is about one file."""

from collections.abc import Iterable

from ptoas_check.frontends.common.syntax import CallSite
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, in_source_order


def relocated(path: str, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Moves each diagnostic that the file at `path` causes elsewhere to its place in that file."""
    return in_source_order(_moved(path, found) for found in diagnostics)


def _moved(path: str, found: Diagnostic) -> Diagnostic:
    calls = [
        label for label in found.related if isinstance(label, CallSite) and label.span.path == path
    ]
    if found.span.path == path or not calls:
        return found
    others = [label for label in found.related if label != calls[0]]
    there = Label(found.span, found.detail or "the op is here")
    return found._replace(span=calls[0].span, detail=None, related=(there, *others), repair=None)
