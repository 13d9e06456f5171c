"""A parsed Python file: its index, its spans, and the text of its arguments."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, TypeVar

from ptoas_check.validator.diagnostics.model import Label, Span

_Node = TypeVar("_Node", bound=ast.AST)
_CALLERS_SHOWN = 4
_LONGEST_NAME = 40


class CallSite(Label):
    """A call that led to an op."""

    __slots__ = ()


class Index:
    """The nodes of a syntax tree by kind and by name, and their parents, found in one pass."""

    def __init__(self, tree: ast.Module) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        #: Where each name or attribute is read, and where each name is assigned.
        self.reads: defaultdict[str, list[ast.AST]] = defaultdict(list)
        self.stores: defaultdict[str, list[ast.Name]] = defaultdict(list)
        self._by_kind: defaultdict[type, list[Any]] = defaultdict(list)
        pending: list[ast.AST] = [tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Name):
                if isinstance(node.ctx, ast.Load):
                    self.reads[node.id].append(node)
                elif isinstance(node.ctx, ast.Store):
                    self.stores[node.id].append(node)
                continue
            if isinstance(node, ast.Attribute):
                self.reads[node.attr].append(node)
            self._by_kind[type(node)].append(node)
            for child in children(node):
                self.parents[child] = node
                pending.append(child)

    def of(self, kind: type[_Node]) -> list[_Node]:
        """The nodes of any kind but `ast.Name`."""
        return self._by_kind[kind]

    def enclosing(self, node: ast.AST | None) -> Iterator[ast.AST]:
        """Yields the node and its ancestors, innermost first."""
        while node:
            yield node
            node = self.parents.get(node)


class PythonFile:
    """A parsed file. Raises what `ast.parse` raises."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.may_yield = "yield" in text
        self._choices: dict[tuple[str, str], Label] = {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the user's escapes and literals
            self.tree = ast.parse(text, "<kernel>")

    @cached_property
    def index(self) -> Index:
        return Index(self.tree)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> Span:
        first, last = node.lineno, node.end_lineno or node.lineno
        start, end = self._column(first, node.col_offset), self._column(last, node.end_col_offset)
        return Span(self.path, first, start, last, end)

    def line_span(self, number: int) -> Span:
        line = self._lines[number - 1] if 0 < number <= len(self._lines) else ""
        return Span(self.path, number, len(line) - len(line.lstrip()) + 1)

    def _column(self, line: int, offset: int | None) -> int:
        """`ast` counts bytes of UTF-8, from 0."""
        text = self._lines[line - 1]
        if not text.isascii():
            return len(text.encode(errors="replace")[:offset].decode(errors="ignore")) + 1
        return (offset or 0) + 1

    def short_text(self, node: ast.expr) -> str:
        """The text of an expression, cut short enough to name a value in a message."""
        if isinstance(node, ast.Name):
            return node.id
        _, first, start, last, end = self.span(node)
        text = self._lines[first - 1][start - 1 : end - 1 if first == last else None]
        if first == last and len(text) <= _LONGEST_NAME:
            return text
        if isinstance(node, ast.Call) and (name := called_name(node)):
            return f"{name}(...)"
        return f"{text[:_LONGEST_NAME]}..."

    def choice(self, node: ast.expr, value: object) -> Label:
        """An expression as the source of a number or a dtype.

        The same expression with the same value is one choice, however often it is written.
        """
        if isinstance(node, ast.Constant):
            return Label(self.span(node), "here")
        text = f"`{self.short_text(node)}`"
        return self._choices.setdefault((text, str(value)), Label(self.span(node), text))

    def assigned_names(self, target: ast.expr) -> tuple[str | None, ...]:
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        return tuple(None if isinstance(p, ast.Starred) else self.short_text(p) for p in parts)


def children(node: ast.AST) -> list[ast.AST]:
    """The children of a node, without contexts and operators. Faster than `ast`'s own function."""
    nodes: list[ast.AST] = []
    for name in _child_fields(type(node)):  # type: ignore[arg-type]
        value = getattr(node, name)
        if type(value) is list:
            nodes += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            nodes.append(value)
    return nodes


@cache
def _child_fields(kind: type[ast.AST]) -> tuple[str, ...]:
    leaves = ("arg", "attr", "ctx", "id", "op", "ops", "type_comment")
    return () if kind is ast.Constant else tuple(f for f in kind._fields if f not in leaves)


def descendants(node: ast.AST) -> list[ast.AST]:
    nodes = children(node)
    for child in nodes:  # the list grows meanwhile
        nodes += children(child)
    return nodes


def called_name(call: ast.Call) -> str | None:
    """The last part of the name of the function."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else None


def callers(calls: Iterable[tuple[PythonFile, ast.expr]], path: str) -> tuple[Label, ...]:
    """Labels for the calls, innermost first, that led to an op in the file at `path`.

    A call without arguments says nothing of the op's types, so it only serves to link two files.
    """
    labels = [
        CallSite(file.span(node), "called here")
        for file, node in calls
        if isinstance(node, ast.Call) and (node.args or node.keywords or file.path != path)
    ]
    return tuple(dict.fromkeys([*labels[: _CALLERS_SHOWN - 1], *labels[-1:]]))
