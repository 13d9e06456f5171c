"""One checked version of a document: its diagnostics, hints and fixes in the protocol's types."""

import re
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types as lsp

from ptoas_check.lsp.analysis import Analysis
from ptoas_check.lsp.edits import Edit, title
from ptoas_check.lsp.ops import NamedOp, op_manual, ops_in
from ptoas_check.lsp.positions import EditorPositions, touches
from ptoas_check.lsp.quick_fixes import QuickFixes
from ptoas_check.validator.diagnostics.model import UNCHECKED, Diagnostic, Span
from ptoas_check.validator.diagnostics.render.text import full_message, printable
from ptoas_check.validator.source import Sources

SOURCE = "ptoas-check"
_DOTTED_NAME = re.compile(r"\b(\w+(?:\.\w+)*)\.(\w*)")
_SEVERITIES = {"error": lsp.DiagnosticSeverity.Error, "warning": lsp.DiagnosticSeverity.Warning}


class CheckedDocument:
    def __init__(self, uri: str, text: str, encoding: str, analysis: Analysis) -> None:
        self.text = text
        self._uri = uri
        self._encoding = encoding
        self._analysis = analysis
        self._positions = EditorPositions(text, encoding)
        self._other_files = Sources()
        self._quick_fixes = QuickFixes(analysis)

    def diagnostics(self) -> list[lsp.Diagnostic]:
        report = self._analysis.report
        hints = (gap.as_diagnostic() for gap in report.unchecked if gap.span.path == report.path)
        return [self._diagnostic(fault) for fault in (*report.diagnostics, *hints)]

    def hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        line = params.position.line + 1
        for hint in self._analysis.hints(line, line):
            if (range := self._positions.range(hint.span)).start <= params.position < range.end:
                text = printable(f"{hint.name}: {hint.type_text}")
                return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text), range)
        for op, word in self._ops_at(params.position):
            if op.name == word[2]:
                calls = "".join(f"```python\n{signature}\n```\n" for signature in op.signatures)
                text = calls + op_manual(op.rule.name, self._analysis.settings)
                content = lsp.MarkupContent(lsp.MarkupKind.Markdown, text)
                span = Span("", line, word.start(2) + 1, line, word.end() + 1)
                return lsp.Hover(content, self._positions.range(span))
        return None

    def completions(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        return [
            lsp.CompletionItem(
                op.name,
                kind=lsp.CompletionItemKind.Function,
                detail=next(iter(op.signatures), None),
                documentation=op.rule.summary,
                tags=[lsp.CompletionItemTag.Deprecated] if op.rule.legacy else None,
            )
            for op, _ in self._ops_at(params.position)
        ]

    def _ops_at(self, at: lsp.Position) -> Iterator[tuple[NamedOp, re.Match[str]]]:
        """Yields each op that the dotted name at a position could end in, with that name."""
        line, column = self._positions.line_and_column(at)
        for word in _DOTTED_NAME.finditer(line):
            if word.start(2) <= column <= word.end():
                yield from ((op, word) for op in ops_in(word[1], self._analysis))

    def inlay_hints(self, params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
        shown = params.range
        return [
            lsp.InlayHint(range.end, printable(f": {hint.type_text}"), lsp.InlayHintKind.Type)
            for hint in self._analysis.hints(shown.start.line + 1, shown.end.line + 1)
            if hint.definition and touches(range := self._positions.range(hint.span), shown)
        ]

    def quick_fixes(self, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        faults, chosen = self._analysis.report.diagnostics, params.range
        touched = (fault for fault in faults if touches(self._positions.range(fault.span), chosen))
        return [self._action(*fix) for fix in self._quick_fixes.for_faults(touched).items()]

    def _action(self, edit: Edit, cured: list[Diagnostic]) -> lsp.CodeAction:
        range = self._positions.range(self._analysis.source.span(edit.start, edit.end))
        change = lsp.WorkspaceEdit({self._uri: [lsp.TextEdit(range, edit.text)]})
        assert cured[0].repair
        kind, shown = lsp.CodeActionKind.QuickFix, list(map(self._diagnostic, cured))
        return lsp.CodeAction(title(cured[0].repair), kind, shown, is_preferred=True, edit=change)

    def _diagnostic(self, fault: Diagnostic) -> lsp.Diagnostic:
        is_hint = fault.code == UNCHECKED
        return lsp.Diagnostic(
            range=self._positions.range(fault.span),
            message=full_message(fault),
            severity=lsp.DiagnosticSeverity.Hint if is_hint else _SEVERITIES[fault.severity],
            code=fault.code,
            source=SOURCE,
            related_information=[
                lsp.DiagnosticRelatedInformation(self._location(place), printable(text))
                for place, text in fault.related
            ],
        )

    def _location(self, span: Span) -> lsp.Location:
        if span.path == self._analysis.source.path:
            return lsp.Location(self._uri, self._positions.range(span))
        line = self._other_files.line(span.path, span.line) or ""
        start = EditorPositions(line, self._encoding).range(Span(span.path, 1, span.column)).start
        at = lsp.Position(max(span.line - 1, 0), start.character)
        return lsp.Location(Path(span.path).absolute().as_uri(), lsp.Range(at, at))
