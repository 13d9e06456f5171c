"""One checked version of a document: its diagnostics, hints and fixes in the protocol's types."""

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types as lsp

from ptoas_check.lsp.analysis import Analysis
from ptoas_check.lsp.edits import title
from ptoas_check.lsp.ops import OpName, op_manual, op_name_at
from ptoas_check.lsp.positions import EditorPositions, touches
from ptoas_check.lsp.quick_fixes import QuickFixes
from ptoas_check.validator.diagnostics.model import UNCHECKED, Diagnostic, Span
from ptoas_check.validator.diagnostics.render.text import full_message, printable
from ptoas_check.validator.source import Sources

SOURCE = "ptoas-check"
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

    def hover(self, at: lsp.Position) -> lsp.Hover | None:
        for hint in self._analysis.hints(at.line + 1, at.line + 1):
            if (range := self._positions.range(hint.span)).start <= at < range.end:
                text = printable(f"{hint.name}: {hint.type_text}")
                return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text), range)
        return self._op_hover(at)

    def _op_hover(self, at: lsp.Position) -> lsp.Hover | None:
        start, name, ops = self._op_name(at)
        if (op := next((op for op in ops if op.name == name), None)) is None:
            return None
        calls = "".join(f"```python\n{signature}\n```\n" for signature in op.signatures)
        text = calls + op_manual(op.rule.name, self._analysis.settings)
        span = Span("", at.line + 1, start + 1, at.line + 1, start + len(name) + 1)
        content = lsp.MarkupContent(lsp.MarkupKind.Markdown, text)
        return lsp.Hover(content, self._positions.range(span))

    def completions(self, at: lsp.Position) -> Iterator[lsp.CompletionItem]:
        for op in self._op_name(at).ops:
            yield lsp.CompletionItem(
                op.name,
                kind=lsp.CompletionItemKind.Function,
                detail=next(iter(op.signatures), None),
                documentation=op.rule.summary,
                tags=[lsp.CompletionItemTag.Deprecated] if op.rule.legacy else None,
            )

    def _op_name(self, at: lsp.Position) -> OpName:
        line, column = self._positions.line_and_column(at)
        return op_name_at(self.text, line, column, self._analysis.language, self._analysis.settings)

    def inlay_hints(self, shown: lsp.Range) -> Iterator[lsp.InlayHint]:
        for hint in self._analysis.hints(shown.start.line + 1, shown.end.line + 1):
            if hint.definition and touches(range := self._positions.range(hint.span), shown):
                label = printable(f": {hint.type_text}")
                yield lsp.InlayHint(range.end, label, lsp.InlayHintKind.Type)

    def quick_fixes(self, chosen: lsp.Range) -> Iterator[lsp.CodeAction]:
        faults = self._analysis.report.diagnostics
        touched = (fault for fault in faults if touches(self._positions.range(fault.span), chosen))
        for edit, cured in self._quick_fixes.for_faults(touched).items():
            range = self._positions.range(self._analysis.source.span(edit.start, edit.end))
            assert cured[0].repair
            yield lsp.CodeAction(
                title(cured[0].repair),
                lsp.CodeActionKind.QuickFix,
                list(map(self._diagnostic, cured)),
                is_preferred=True,
                edit=lsp.WorkspaceEdit({self._uri: [lsp.TextEdit(range, edit.text)]}),
            )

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
