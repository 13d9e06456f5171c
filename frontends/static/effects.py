"""What a function may change outside itself, for when it is not followed."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.frontends.common.syntax import children, descendants

_MUTATORS = {
    *("add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove"),
    *("reverse", "setdefault", "sort", "update"),
}

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Effects(NamedTuple):
    #: The names that it declares `global` or `nonlocal`.
    rebinds: set[str]
    #: The names, its own too, whose items or attributes it changes.
    mutates: set[str]
    #: Each name that it calls, or calls a method of, with that method's name.
    calls: set[tuple[str, str | None]]
    own: set[str]


@lru_cache(maxsize=1024)
def effects_of(function: FunctionNode) -> Effects:
    found = Effects(set(), set(), set(), set())
    for node in descendants(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            found.rebinds.update(node.names)
        elif isinstance(node, ast.arg):
            found.own.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.own.add(node.id)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            found.mutates.update(_root(node))
        elif isinstance(node, ast.Call):
            _add_call(found, node)
    found.own.difference_update(found.rebinds)
    return found


def own_nodes(function: FunctionNode) -> Iterator[ast.AST]:
    """The nodes of a function's body, without those of nested functions."""
    pending: list[ast.AST] = (
        [*function.body] if isinstance(function.body, list) else [function.body]
    )
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, FunctionNode):
            pending += children(node)


@lru_cache(maxsize=1024)
def is_generator(function: FunctionNode) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function))


def _add_call(found: Effects, call: ast.Call) -> None:
    callee = call.func
    if isinstance(callee, ast.Name):
        found.calls.add((callee.id, None))
        if callee.id == "setattr" and call.args:
            found.mutates.update(_root(call.args[0]))
    elif isinstance(callee, ast.Attribute):
        if callee.attr in _MUTATORS:
            found.mutates.update(_root(callee))
        if isinstance(callee.value, ast.Name):
            found.calls.add((callee.value.id, callee.attr))


def _root(node: ast.expr) -> Iterator[str]:
    """`a` of `a.b[0]`."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id
