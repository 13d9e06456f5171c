"""Finds where in the user's source a TIR node was written.

TIR keeps only a statement's line. The guard sees more as each call is built, and leaves it here.
"""

from __future__ import annotations

import ast
import linecache
from collections import OrderedDict
from typing import Any

from tilelang import ir

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.runtime.call_sites import IndexedFile, SourceCall, indexed_file
from ptoas_check.frontends.tilelang.tir.nodes import identity
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.source import Source

_MOST_RECORDED = 50_000
_UNKNOWN = Span("<TIR>", 1)
# Each entry holds its node too, since the identity of a freed node is used again.
_RECORDED: OrderedDict[int, tuple[Any, SourceCall]] = OrderedDict()


def record(node: Any, written: SourceCall) -> None:
    _RECORDED[identity(node)] = node, written
    if len(_RECORDED) > _MOST_RECORDED:
        _RECORDED.popitem(last=False)


def recorded(node: Any) -> SourceCall | None:
    return entry[1] if (entry := _RECORDED.get(identity(node))) else None


def statement_span(statement: Any) -> Span | None:
    return _line(ir.get_stmt_span(statement))


def function_span(function: Any) -> Span:
    return _line(ir.get_prim_func_span(function)) or _UNKNOWN


def source_at(span: Span) -> Source:
    return Source(span.path, "".join(linecache.getlines(span.path)))


def buffer_span(buffer: Any) -> Span | None:
    return _line(ir.get_buffer_span(buffer))


def _line(span: Any) -> Span | None:
    if span is None:
        return None
    path = str(span.source_name.name)
    return file.line_span(span.line) if (file := indexed_file(path)) else Span(path, span.line)


def search(
    function: str, line: Span | None, variable: str | None, taken: set[ast.Call]
) -> SourceCall:
    """The call of `function` in the statement at `line`, passing over those already `taken`."""
    fallback = SourceCall(Site(line or _UNKNOWN, (variable,) if variable else ()))
    if line is None or (file := indexed_file(line.path)) is None:
        return fallback
    named = [call for call in file.calls if called_name(call) == function]
    # A statement that calls a macro or a function has a line that need not hold its ops.
    choices = (
        _in_statement(file, line.line, named),
        _only([call for call in named if variable in file.names_for(call)]),
        _only(named),
    )
    if not (calls := next(filter(None, choices), None)):
        return fallback
    calls.sort(key=lambda call: (call.end_lineno, call.end_col_offset))
    if taken.issuperset(calls):  # the statement is built once more
        taken.difference_update(calls)
    taken.add(call := next(call for call in calls if call not in taken))
    return file.written(call)


def _only(calls: list[ast.Call]) -> list[ast.Call]:
    return calls if len(calls) == 1 else []


def _in_statement(file: IndexedFile, line: int, calls: list[ast.Call]) -> list[ast.Call]:
    last = max(
        (call.end_lineno or line for call in file.calls if call.lineno == line), default=line
    )
    return [call for call in calls if line <= call.lineno <= last]
