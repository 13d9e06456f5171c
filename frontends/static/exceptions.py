"""Executes `try` and `with`, which may expect the code inside them to fail."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static.branches import Path, fork
from ptoas_check.frontends.static.conditions import Kind
from ptoas_check.frontends.static.regions import Bindings
from ptoas_check.frontends.static.state import Exit, PyMachine, RaisedError
from ptoas_check.frontends.static.values import Model, Suppressor

_CATCH_ALL = {"Exception", "BaseException"}
#: The errors with which the frontends refuse a kernel.
_REFUSAL = r"(Assertion|Internal|MLIR|Runtime|TVM|Type|Value)Error"


def execute_with(machine: PyMachine, node: ast.With) -> Exit | None:
    conditions = []
    with ExitStack() as stack:
        for item in node.items:
            manager = machine.evaluate(item.context_expr)
            value: object = UNKNOWN
            if isinstance(manager, Suppressor):
                conditions.append(machine.condition(item.context_expr, kind=manager.kind))
            elif isinstance(manager, Model):
                value = stack.enter_context(manager.context(node))
            elif machine.scope.language:  # it may open a branch or a loop, as `T.Then` does
                stack.enter_context(machine.assuming())
            if item.optional_vars:
                machine.assign(item.optional_vars, value)
        if not conditions:
            return machine.execute(node.body)
        paths = [Path(partial(machine.execute, node.body), conditions), Path(lambda: None)]
        return fork(machine, node, paths)


def execute_try(machine: PyMachine, node: Any, following: Sequence[ast.stmt]) -> Exit | None:
    """Executes a `try` or `try*`. `following` holds the next statement, if there is one."""

    def handle(handler: ast.ExceptHandler) -> Exit | None:
        for name, now in bindings.changed().items():  # the body may have stopped at any point
            machine.scope.names[name] = machine.join(bindings.before.get(name, now), now)
        if handler.name:
            machine.bind(handler.name, UNKNOWN)
        return machine.execute(handler.body)

    # A check is of no use where the frontend is missing, so its import is taken to succeed.
    handlers = [] if any(map(_imports_frontend, node.body)) else node.handlers
    machine.coverage.rule_out(() if handlers else node.handlers)
    bindings, opaque = Bindings(machine, node), machine.condition(node.body[0], kind=Kind.OPAQUE)
    paths = [Path(partial(handle, handler), [opaque]) for handler in handlers]
    must_fail = bool(handlers) and _must_fail(node, following)
    sure = 0 if must_fail else _sure_to_start(node.body, handlers)
    try:
        exit = machine.execute(node.body[:sure])
        if rest := node.body[sure:]:
            kind = Kind.REFUSAL if must_fail else Kind.OPAQUE
            with machine.assuming(machine.condition(node.body[max(sure - 1, 0)], kind=kind)):
                exit = exit or machine.execute(rest)
        paths.insert(
            0, Path(lambda: exit or machine.execute(node.orelse), [machine.condition(node)])
        )
    except RaisedError:
        if not paths:
            machine.execute(node.finalbody)
            raise
    left = paths[0].run() if len(paths) == 1 else fork(machine, node, paths)
    return machine.execute(node.finalbody) or left


def _must_fail(node: ast.Try, following: Sequence[ast.stmt]) -> bool:
    """Whether a `try` is a test that fails unless its body raises."""
    ends = [handler.body[-1] for handler in node.handlers if not _fails(handler.body[-1])]
    leave = all(isinstance(end, ast.Return | ast.Continue) for end in ends)
    without_error = [node.body[-1], *node.orelse[-1:], *(following if leave else ())]
    return bool(ends) and any(map(_fails, without_error))


def _fails(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return called_name(node.value) in ("exit", "fail")
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant) and not node.test.value
    return isinstance(node, ast.Raise)


def _sure_to_start(body: Sequence[ast.stmt], handlers: Sequence[ast.ExceptHandler]) -> int:
    """Counts the statements of a `try` body that are sure to be reached, given its handlers."""
    caught = {handler: ast.unparse(handler.type) for handler in handlers if handler.type}
    for handler, errors in caught.items():
        if re.search(_REFUSAL, errors):
            return int(_fails(handler.body[-1]))  # else the program has a way around a refusal
    if not _CATCH_ALL.issuperset(caught.values()):
        return 1
    imports = (
        at for at, node in enumerate(body, 1) if isinstance(node, ast.Import | ast.ImportFrom)
    )
    return next(imports, len(body)) if handlers else len(body)


def _imports_frontend(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] in LANGUAGES for alias in node.names)
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in LANGUAGES
