"""Applies `select`, `ignore`, `warnings-as-errors` and the comments that silence a line."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.settings import EVERY_RULE, Settings
from ptoas_check.validator.source import Sources

# Only a bare `ignore` silences every rule, so that a misspelt list does not.
_IGNORE = r"(?:#|//)\s*ptoas-check:\s*ignore\s*(?:\[([^\]]*)|$|(?=#|//))"
# What cannot be read has not been checked, so it must never look clean.
_ALWAYS_REPORTED = ("syntax", "unreadable", "frontend-refusal", "trace-stopped")
_LONGEST_STATEMENT = 200


class Filter:
    def __init__(self, settings: Settings, sources: Sources) -> None:
        self._settings = settings
        self._sources = sources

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
        texts = (self._sources.line(path, line) or "" for line in lines)
        return not any(_lists(_silenced_by(text), code) for text in texts)


@lru_cache(maxsize=256)  # one long line may hold many faults
def _silenced_by(line: str) -> Collection[str]:
    comments = re.finditer(_IGNORE, line)
    lists = [EVERY_RULE if comment[1] is None else comment[1] for comment in comments]
    return " ".join(lists).replace(",", " ").split()


def _lists(codes: Collection[str], code: str) -> bool:
    return code in codes or EVERY_RULE in codes
