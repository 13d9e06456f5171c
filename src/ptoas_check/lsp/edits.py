"""Turns a diagnostic's repair into an edit of the text."""

import ast
import re
from functools import cached_property
from typing import Any, NamedTuple

from ptoas_check.frontends.common.surface import LANGUAGES, parameter_for, surface_for
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.lsp.analysis import Analysis
from ptoas_check.validator.diagnostics.model import (
    Diagnostic,
    Repair,
    ReplaceCall,
    Span,
    WrapOperand,
)
from ptoas_check.validator.ir.parser.brackets import comma_separated, outside_brackets
from ptoas_check.validator.ir.parser.scanner import without_comments
from ptoas_check.validator.source import Source


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def title(repair: Repair | ReplaceCall | WrapOperand) -> str:
    if isinstance(repair, ReplaceCall):
        return f"Use `{repair.function}`"
    if isinstance(repair, WrapOperand):
        return f"Pass the operand through `{repair.function}`"
    if repair.value is None:
        return f"Remove `{repair.attribute}`"
    value = "" if repair.value is True else f' to "{repair.value}"'
    return f"Set `{repair.attribute}`{value}"


class EditWriter:
    """Writes the edits for one version of a document."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._source = analysis, analysis.source

    def edit_for(self, fault: Diagnostic) -> Edit | None:
        """Returns the edit that makes a diagnostic's repair, if the text allows one."""
        if isinstance(repair := fault.repair, Repair) and self._analysis.language == "ir":
            return _ir_edit(self._source, fault.span, repair)
        if repair is None or (call := self._calls.get(fault.span)) is None:
            return None
        if isinstance(repair, Repair):
            return self._set_keyword(call, repair)
        if not isinstance(call.func, ast.Attribute):  # the other function may not be imported
            return None
        start, end = self._extent(call.func)
        name_start = end - len(call.func.attr)
        if isinstance(repair, ReplaceCall):
            return Edit(name_start, end, repair.function)
        if (operand := self._operand(call, call.func.attr, repair.role)) is None:
            return None
        text, (first, last) = self._source.text, self._extent(operand)
        arguments = ", ".join(filter(None, (text[first:last], repair.arguments)))
        return Edit(first, last, f"{text[start:name_start]}{repair.function}({arguments})")

    @cached_property
    def _file(self) -> PythonFile:
        return PythonFile(self._source.path, self._source.text)

    @cached_property
    def _calls(self) -> dict[Span, ast.Call]:
        nodes = ast.walk(self._file.tree)
        return {self._file.span(node): node for node in nodes if isinstance(node, ast.Call)}

    def _extent(self, node: Any) -> tuple[int, int]:
        return _offsets(self._source, self._file.span(node))

    def _operand(self, call: ast.Call, name: str, role: str) -> ast.expr | None:
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            return None
        rules = self._analysis.settings.load_rules()
        for language in LANGUAGES:
            for function in surface_for(rules, language).functions.get(name, ()):
                names = [parameter.name for parameter in function.parameters]
                given = dict(zip(names, call.args, strict=False))
                given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
                if (parameter := parameter_for(function, role)) and parameter.name in given:
                    return given[parameter.name]
        return None

    def _set_keyword(self, call: ast.Call, repair: Repair) -> Edit | None:
        text = self._source.text
        given = {keyword.arg: keyword for keyword in call.keywords}.get(repair.attribute)
        if repair.value is None:
            return _without_argument(text, *self._extent(given)) if given else None
        argument = f"{repair.attribute}={_literal(repair.value)}"
        if given:
            return Edit(*self._extent(given), argument)
        if not (ends := [self._extent(argument)[1] for argument in (*call.args, *call.keywords)]):
            return None
        # The last argument may be in brackets of its own.
        end = max(ends) + len(re.split(r"[^)]", text[max(ends) : self._extent(call)[1] - 1])[0])
        return Edit(end, end, f", {argument}")


def _without_argument(text: str, start: int, end: int) -> Edit:
    if comma := re.compile(r"\s*,\s*").match(text, end):
        indent = text[text.rfind("\n", 0, start) + 1 : start]
        if indent.isspace() and "\n" in comma[0]:  # it has a line to itself
            return Edit(start - len(indent), text.index("\n", end) + 1, "")
        return Edit(start, comma.end(), "")
    before = text[:start].rstrip()
    return Edit(len(before) - 1 if before.endswith(",") else start, end, "")


def _literal(value: str | bool) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _offsets(source: Source, span: Span) -> tuple[int, int]:
    return source.offset(span.line, span.column), source.offset(span.end_line, span.end_column)


def _ir_edit(source: Source, span: Span, repair: Repair) -> Edit | None:
    start, end = _offsets(source, span)
    text = without_comments(source.text[start:end])
    entry = repair.attribute
    if repair.value not in (None, True):
        entry += f" = {_literal(repair.value)}"
    added = [] if repair.value is None else [entry]
    for mark, first, last in outside_brackets(text):
        if mark == ":":
            return Edit(start + first, start + first, f"{{{entry}}} ") if added else None
        if match := re.fullmatch(r"(<?\{)(.*)(\}>?)", text[first:last], re.DOTALL):
            kept = [entry for entry in comma_separated(match[2]) if _key(entry) != repair.attribute]
            if entries := ", ".join([*kept, *added]):
                return Edit(start + first, start + last, match[1] + entries + match[3])
            return Edit(start + len(text[:first].rstrip(" ")), start + last, "")
    return None


def _key(entry: str) -> str:
    return entry.partition("=")[0].strip().strip('"')
