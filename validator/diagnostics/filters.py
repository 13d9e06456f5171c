"""Applies `select`, `ignore`, `warnings-as-errors` and the comments that silence a line."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Sources

# Only a bare `ignore` silences every rule, so that a misspelt list does not.
_IGNORE = r"(?:#|//)\s*ptoas-check:\s*ignore\s*(?:\[([^\]]*)|$|(?=#|//))"
# What cannot be read has not been checked, so it must never look clean.
_ALWAYS_REPORTED = ("syntax", "unreadable", "frontend-refusal", "trace-stopped")
_EVERY_RULE = "*"
_LONGEST_STATEMENT = 200


class Filter:
    def __init__(self, settings: Settings, sources: Sources) -> None:
        self._settings = settings
        self._sources = sources
        self._silenced: dict[tuple[str, int], set[str]] = {}

    def apply(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        kept = [found for found in diagnostics if self._is_reported(found)]
        if self._settings.warnings_as_errors:
            return [found._replace(severity="error") for found in kept]
        return kept

    def _is_reported(self, found: Diagnostic) -> bool:
        if found.code in _ALWAYS_REPORTED:
            return True
        select, ignore = self._settings.select, self._settings.ignore
        chosen = found.code not in ignore and (not select or found.code in select)
        return chosen and not self._is_silenced(found)

    def _is_silenced(self, found: Diagnostic) -> bool:
        path, first, _, last, _ = found.span
        lines = range(first, min(max(first, last), first + _LONGEST_STATEMENT) + 1)
        return any({found.code, _EVERY_RULE} & self._silenced_at(path, line) for line in lines)

    def _silenced_at(self, path: str, line: int) -> set[str]:
        if (path, line) not in self._silenced:
            comments = re.finditer(_IGNORE, self._sources.line(path, line) or "")
            lists = (_EVERY_RULE if found[1] is None else found[1] for found in comments)
            self._silenced[path, line] = set(" ".join(lists).replace(",", " ").split())
        return self._silenced[path, line]
