"""Reads from syntax the names that a statement may assign, or a function may change."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from ptoas_check.frontends.common.syntax import children, descendants

_MUTATORS = {
    *("add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove"),
    *("reverse", "setdefault", "sort", "update"),
}
_COMPOUND = (ast.For, ast.If, ast.Try, ast.While, ast.With)

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class _SideEffects:
    """What a function may change, as far as its syntax shows."""

    def __init__(self, function: FunctionNode) -> None:
        #: The names that the function declares `global` or `nonlocal`, and its own names.
        self.rebinds, self.own = set[str](), set[str]()
        #: The names, local ones too, whose items or attributes the function changes.
        self.mutates: set[str] = set()
        #: The names that the function calls, or calls a method of, each with that method's name.
        self.calls: set[tuple[str, str | None]] = set()
        for node in descendants(function):
            match node:
                case ast.Global(names) | ast.Nonlocal(names):
                    self.rebinds.update(names)
                case ast.arg(name) | ast.Name(name, ast.Store()):
                    self.own.add(name)
                case ast.Subscript() | ast.Attribute() if not isinstance(node.ctx, ast.Load):
                    self.mutates.add(root_name(node))
                case ast.Call(ast.Name("setattr"), [owner, *_]):
                    self.mutates.add(root_name(owner))
                case ast.Call(ast.Name(name)):
                    self.calls.add((name, None))
                case ast.Call(ast.Attribute(owner, method)):
                    self.calls.add((getattr(owner, "id", ""), method))
                    if method in _MUTATORS:
                        self.mutates.add(root_name(owner))
        self.own -= self.rebinds


effects_of = lru_cache(maxsize=1024)(_SideEffects)


def body_of(function: FunctionNode) -> Sequence[ast.AST]:
    return function.body if isinstance(function.body, list) else [function.body]


def own_nodes(function: FunctionNode) -> Iterator[ast.AST]:
    """Yields the nodes of a function's body, without those of nested functions."""
    pending: list[ast.AST] = [*body_of(function)]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, FunctionNode):
            pending += children(node)


@lru_cache(maxsize=1024)
def is_generator(function: FunctionNode) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


def root_name(node: ast.expr) -> str:
    """Returns the name that an expression starts from, if there is one: `a` for `a.b[0]`."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return getattr(node, "id", "")


@lru_cache(maxsize=4096)
def assignments(statement: ast.AST) -> Mapping[str, ast.AST]:
    """Maps the names that a statement may bind to the last place where it does."""
    bound: dict[str, ast.AST] = {}
    pending = [statement]
    while pending:
        node = pending.pop()
        if name := _bound_by(node):
            bound[name] = node
        if node is not statement and isinstance(node, _COMPOUND):
            bound |= assignments(node)
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
            pending += reversed(children(node))
    return bound


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return name if isinstance(name, str) else None
