"""Finds the edits that are safe to offer: a second check shows each fault gone, and no new one."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ptoas_check.api import check_text
from ptoas_check.lsp.analysis import Analysis
from ptoas_check.lsp.edits import Edit, EditWriter
from ptoas_check.validator.diagnostics.model import Diagnostic

# One request checks the document again at most this often, however many faults it covers.
_MOST_CHECKS = 12


class QuickFixes:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._writer = EditWriter(analysis)
        self._is_safe: dict[Edit, bool] = {}

    def for_faults(self, faults: Iterable[Diagnostic]) -> dict[Edit, list[Diagnostic]]:
        """Each safe edit, with the faults that it cures."""
        cured: dict[Edit, list[Diagnostic]] = {}
        for fault in faults:
            if edit := self._writer.edit_for(fault):
                cured.setdefault(edit, []).append(fault)
        # All edits are tried at once. Where that fails, each half is tried by itself.
        groups, checks = deque([sorted(cured.keys() - self._is_safe.keys())]), 0
        while groups and groups[0] and checks < _MOST_CHECKS:
            edits = groups.popleft()
            are_apart = all(first.end < second.start for first, second in pairwise(edits))
            checks += are_apart
            if are_apart and self._cure(edits, [fault for edit in edits for fault in cured[edit]]):
                self._is_safe.update(dict.fromkeys(edits, True))
            elif len(edits) > 1:
                groups += edits[::2], edits[1::2]  # this also separates edits that overlap
            else:
                self._is_safe[edits[0]] = False
        return {edit: faults for edit, faults in cured.items() if self._is_safe.get(edit)}

    def _cure(self, edits: Sequence[Edit], faults: Iterable[Diagnostic]) -> bool:
        before, pieces, end = self._analysis, list[str](), 0
        for edit in edits:
            pieces += before.source.text[end : edit.start], edit.text
            end = edit.end
        path, text = before.source.path, "".join(pieces) + before.source.text[end:]
        after = check_text(text, path=path, language=before.language, settings=before.settings)
        return _codes(after.diagnostics) + _codes(faults) <= _codes(before.report.diagnostics)


def _codes(diagnostics: Iterable[Diagnostic]) -> Counter[str]:
    return Counter(fault.code for fault in diagnostics)
