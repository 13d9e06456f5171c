"""Applies `select`, `ignore`, `warnings-as-errors` and the comments that silence a line."""

import re
from collections.abc import Collection, Iterable

from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.settings import EVERY_RULE, Settings
from ptoas_check.validator.source import Sources

_MARKER = "ptoas-check:"
# Only a bare `ignore` silences every rule, so that a misspelt list does not.
_IGNORE = rf"(?:#|//)\s*{_MARKER}\s*ignore\s*(?:\[([^\]]*)|$|(?=#|//))"
# What cannot be read has not been checked, so it must never look clean.
_ALWAYS_REPORTED = ("syntax", "unreadable", "frontend-refusal", "trace-stopped")
_LONGEST_STATEMENT = 200


class Filter:
    def __init__(self, settings: Settings, sources: Sources) -> None:
        self._settings = settings
        self._sources = sources
        self._silenced: dict[tuple[str, int], Collection[str]] = {}

    def apply(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        kept = [diagnostic for diagnostic in diagnostics if self.is_reported(diagnostic)]
        if self._settings.warnings_as_errors:
            return [diagnostic._replace(severity="error") for diagnostic in kept]
        return kept

    def is_reported(self, diagnostic: Diagnostic) -> bool:
        if (code := diagnostic.code) in _ALWAYS_REPORTED:
            return True
        select, ignore = self._settings.select, self._settings.ignore
        if _lists(ignore, code) or (select and not _lists(select, code)):
            return False
        path, first, _, last, _ = diagnostic.span
        lines = range(first, min(max(first, last), first + _LONGEST_STATEMENT) + 1)
        return not any(_lists(self._silenced_at(path, line), code) for line in lines)

    def _silenced_at(self, path: str, line: int) -> Collection[str]:
        if (path, line) not in self._silenced:
            text = self._sources.line(path, line) or ""
            comments = re.finditer(_IGNORE, text) if _MARKER in text else ()
            lists = [EVERY_RULE if comment[1] is None else comment[1] for comment in comments]
            self._silenced[path, line] = tuple(" ".join(lists).replace(",", " ").split())
        return self._silenced[path, line]


def _lists(codes: Collection[str], code: str) -> bool:
    return code in codes or EVERY_RULE in codes
