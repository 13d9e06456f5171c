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


class SideEffects(NamedTuple):
    #: The names that the function declares `global` or `nonlocal`.
    rebinds: set[str]
    #: The names, local ones too, whose items or attributes the function changes.
    mutates: set[str]
    #: Each name that the function calls, or calls a method of, with that method's name.
    calls: set[tuple[str, str | None]]
    own: set[str]


@lru_cache(maxsize=1024)
def effects_of(function: FunctionNode) -> SideEffects:
    effects = SideEffects(set(), set(), set(), set())
    for node in descendants(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            effects.rebinds.update(node.names)
        elif isinstance(node, ast.arg):
            effects.own.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            effects.own.add(node.id)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            effects.mutates.update(_root(node))
        elif isinstance(node, ast.Call):
            _add_call(effects, node)
    effects.own.difference_update(effects.rebinds)
    return effects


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


def _add_call(effects: SideEffects, call: ast.Call) -> None:
    callee = call.func
    if isinstance(callee, ast.Name):
        effects.calls.add((callee.id, None))
        if callee.id == "setattr" and call.args:
            effects.mutates.update(_root(call.args[0]))
    elif isinstance(callee, ast.Attribute):
        if callee.attr in _MUTATORS:
            effects.mutates.update(_root(callee))
        if isinstance(callee.value, ast.Name):
            effects.calls.add((callee.value.id, callee.attr))


def _root(node: ast.expr) -> Iterator[str]:
    """Yields the name that an expression starts from: `a` for `a.b[0]`."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id
