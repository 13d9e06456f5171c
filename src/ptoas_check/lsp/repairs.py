"""Turns a diagnostic's repair into an edit of the text."""

from __future__ import annotations

import ast
import re
from collections import Counter
from typing import NamedTuple

from ptoas_check.lsp.analysis import Analysis
from ptoas_check.validator.diagnostics.model import Diagnostic, Repair, Span
from ptoas_check.validator.ir.parser.scanner import without_comments
from ptoas_check.validator.ir.parser.statement import comma_separated, outside_brackets
from ptoas_check.validator.source import Source


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def title(repair: Repair) -> str:
    if repair.value is None:
        return f"Remove `{repair.attribute}`"
    value = "" if repair.value is True else f' to "{repair.value}"'
    return f"Set `{repair.attribute}`{value}"


def edit_for(found: Diagnostic, analysis: Analysis) -> Edit | None:
    """An edit is offered only once a check has shown that it cures the fault and adds none."""
    source = analysis.source
    if found.repair is None:
        return None
    write = _ir_edit if analysis.language == "ir" else _python_edit
    if (edit := write(source, found.span, found.repair)) is None:
        return None
    after = analysis.report_for(source.text[: edit.start] + edit.text + source.text[edit.end :])
    allowed = Counter(each.code for each in analysis.report.diagnostics if each is not found)
    return edit if Counter(each.code for each in after.diagnostics) <= allowed else None


def _literal(value: str | bool) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _ir_edit(source: Source, span: Span, repair: Repair) -> Edit | None:
    start = source.offset(span.line, span.column)
    text = without_comments(source.text[start : source.offset(span.end_line, span.end_column)])
    entry = repair.attribute
    if repair.value not in (None, True):
        entry += f" = {_literal(repair.value)}"
    added = [] if repair.value is None else [entry]
    for mark, first, last in outside_brackets(text):
        if mark == ":":
            return Edit(start + first, start + first, f"{{{entry}}} ") if added else None
        if found := re.fullmatch(r"(<?\{)(.*)(\}>?)", text[first:last], re.DOTALL):
            kept = [each for each in comma_separated(found[2]) if _key(each) != repair.attribute]
            if entries := ", ".join([*kept, *added]):
                return Edit(start + first, start + last, found[1] + entries + found[3])
            return Edit(start + len(text[:first].rstrip(" ")), start + last, "")
    return None


def _key(entry: str) -> str:
    return entry.partition("=")[0].strip().strip('"')


def _python_edit(source: Source, span: Span, repair: Repair) -> Edit | None:
    def offset(line: int | None, column_in_bytes: int | None) -> int:
        before = (source.line(line or 1) or "").encode()[:column_in_bytes].decode()
        return source.offset(line or 1, len(before) + 1)

    def extent(node: ast.expr | ast.keyword) -> tuple[int, int]:
        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    wanted = source.offset(span.line, span.column), source.offset(span.end_line, span.end_column)
    calls = (node for node in ast.walk(ast.parse(source.text)) if isinstance(node, ast.Call))
    if (call := next((each for each in calls if extent(each) == wanted), None)) is None:
        return None
    given = next((each for each in call.keywords if each.arg == repair.attribute), None)
    if repair.value is None:
        return _without_argument(source.text, *extent(given)) if given else None
    argument = f"{repair.attribute}={_literal(repair.value)}"
    if given:
        return Edit(*extent(given), argument)
    ends = [end for _, end in (*map(extent, call.args), *map(extent, call.keywords))]
    if not ends:
        return None
    # The last argument may be in brackets of its own.
    end = max(ends) + len(re.split(r"[^)]", source.text[max(ends) : wanted[1] - 1])[0])
    return Edit(end, end, f", {argument}")


def _without_argument(text: str, start: int, end: int) -> Edit:
    if comma := re.compile(r"\s*,\s*").match(text, end):
        indent = text[text.rfind("\n", 0, start) + 1 : start]
        if indent.isspace() and "\n" in comma[0]:  # it has a line to itself
            return Edit(start - len(indent), text.index("\n", end) + 1, "")
        return Edit(start, comma.end(), "")
    before = text[:start].rstrip()
    return Edit(len(before) - 1 if before.endswith(",") else start, end, "")
