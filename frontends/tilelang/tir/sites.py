"""Finds where in the user's source a TIR node was written.

TIR keeps only a statement's line. The guard sees more as each call is built, and leaves it here.
"""

import ast
import linecache
from collections import OrderedDict
from functools import lru_cache
from typing import Any, TypeVar

from tilelang import ir

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.syntax import called_name, children
from ptoas_check.frontends.runtime.call_sites import IndexedFile, SourceCall, indexed_file
from ptoas_check.frontends.tilelang.tir.nodes import callee, tirx
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.source import Source

_Node = TypeVar("_Node", bound=ast.expr)
_MOST_RECORDED = 50_000
_UNKNOWN = Span("<TIR>", 1)
_RECORDED: OrderedDict[Any, SourceCall] = OrderedDict()
recorded = _RECORDED.get


def record(node: Any, written: SourceCall) -> None:
    _RECORDED[node] = written
    if len(_RECORDED) > _MOST_RECORDED:
        _RECORDED.popitem(last=False)


def site_of(node: Any, line: Span) -> Site:
    """Where the guard saw a node being built, or else `line`."""
    return _RECORDED[node].site if node in _RECORDED else Site(line)


def statement_span(statement: Any) -> Span | None:
    return _line(ir.get_stmt_span(statement))


def function_span(function: Any) -> Span:
    return _line(ir.get_prim_func_span(function)) or _UNKNOWN


def source_at(span: Span) -> Source:
    return Source(span.path, "".join(linecache.getlines(span.path)))


def sure_call(kernel: Span, function: str) -> Span | None:
    """A call of `function` in a kernel's own body that no `if` can leave out."""
    if not ((file := indexed_file(kernel.path)) and (root := _functions(file).get(kernel.line))):
        return None
    sure = children(root)
    for node in sure:  # the list grows meanwhile
        if isinstance(node, ast.For | ast.With | ast.Expr):
            sure += children(node)
    return next((file.span(call) for call in _calls(file, function) if call in sure), None)


def buffer_span(buffer: Any) -> Span | None:
    return _line(ir.get_buffer_span(buffer))


def _line(span: Any) -> Span | None:
    if span is None:
        return None
    path = str(span.source_name.name)
    return file.line_span(span.line) if (file := indexed_file(path)) else Span(path, span.line)


class SiteFinder:
    """Finds in the source the calls that the guard has not recorded, for one function of TIR."""

    def __init__(self, kernel: Span) -> None:
        self._kernel = kernel
        self._taken: set[ast.expr] = set()

    def statement(self, node: Any) -> Span | None:
        """A statement's line. TileLang binds a macro's argument at the macro's `def`."""
        line = statement_span(node)
        file = indexed_file(line.path) if line and isinstance(node, tirx.Bind) else None
        macro = _functions(file).get(line.line) if file and line else None
        if not (file and macro):
            return line
        inner = callee(node.value).rpartition(".")[2]
        for home in filter(None, (file, indexed_file(self._kernel.path))):
            given = [_argument(call, macro, node.var.name) for call in _calls(home, macro.name)]
            if written := [node for node in given if node]:
                calls: list[ast.expr] = [node for node in written if node in _calls(home, inner)]
                return home.line_span(self._next(calls or written).lineno)
        return line

    def call(self, function: str, line: Span | None, variable: str | None) -> SourceCall:
        """The next call of `function` in the statement at `line`, which binds `variable`."""
        fallback = SourceCall(Site(line or _UNKNOWN, (variable,) if variable else ()))
        if line is None or (file := indexed_file(line.path)) is None:
            return fallback
        named, first = _calls(file, function), line.line
        ends = (call.end_lineno or first for call in file.calls_on[first] if call.lineno == first)
        last = max(ends, default=first)
        # A statement that calls a macro or a function has a line that need not hold its ops.
        calls = (
            [call for call in named if first <= call.lineno <= last]
            or _only([call for call in named if variable in file.names_for(call)])
            or _only(named)
            or _around_macro(file, first, named)
        )
        return file.written(self._next(calls)) if calls else fallback

    def _next(self, nodes: list[_Node]) -> _Node:
        """The first of the nodes, in Python's order of evaluation, that has not been given yet."""
        nodes = sorted(nodes, key=lambda node: (node.end_lineno, node.end_col_offset))
        if self._taken.issuperset(nodes):  # the statement is built once more
            self._taken.difference_update(nodes)
        self._taken.add(chosen := next(node for node in nodes if node not in self._taken))
        return chosen


@lru_cache(maxsize=4096)
def _calls(file: IndexedFile, function: str) -> list[ast.Call]:
    return [call for call in file.index.of(ast.Call) if called_name(call) == function]


@lru_cache(maxsize=64)
def _functions(file: IndexedFile) -> dict[int, ast.FunctionDef]:
    """The functions of a file, by the lines of their `def` and their decorators."""
    return {
        line: function
        for function in file.index.of(ast.FunctionDef)
        for line in (function.lineno, *(node.lineno for node in function.decorator_list))
    }


def _around_macro(file: IndexedFile, line: int, calls: list[ast.Call]) -> list[ast.Call]:
    """The calls that take the result of the macro which ends on this line."""
    macros = {macro.name for macro in _functions(file).values() if macro.body[-1].lineno == line}
    inner = {call for name in macros for call in _calls(file, name)}
    return [call for call in calls if not inner.isdisjoint(call.args)]


def _argument(call: ast.Call, function: ast.FunctionDef, name: str) -> ast.expr | None:
    names = [parameter.arg for parameter in function.args.args]
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    return keywords.get(name) or dict(zip(names, call.args, strict=False)).get(name)


def _only(calls: list[ast.Call]) -> list[ast.Call]:
    return calls if len(calls) == 1 else []
