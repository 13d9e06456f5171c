"""The abstract interpreter: hands each statement and expression to its handler."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static import branches, exceptions, expressions, loops, statements
from ptoas_check.frontends.static.budget import OutOfStepsError
from ptoas_check.frontends.static.lazy import is_stale
from ptoas_check.frontends.static.models import testing
from ptoas_check.frontends.static.models.methods import method
from ptoas_check.frontends.static.models.standard import standard
from ptoas_check.frontends.static.modules import Modules
from ptoas_check.frontends.static.scopes import Language
from ptoas_check.frontends.static.state import Exit, Machine, RaisedError
from ptoas_check.frontends.static.values import (
    External,
    Invocation,
    KernelValue,
    LazyValue,
    Model,
    Mutable,
    with_origin,
)
from ptoas_check.validator.settings import Settings

_HANDLERS: dict[type[ast.stmt], Callable[[Machine, Any], Exit | None]] = {
    **statements.HANDLERS,
    ast.Assert: branches.execute_assert,
    ast.For: loops.execute_for,
    ast.If: branches.execute_if,
    ast.Match: branches.execute_match,
    ast.While: loops.execute_while,
    ast.With: exceptions.execute_with,
}


class Evaluator(Machine):
    def __init__(self, file: PythonFile, settings: Settings) -> None:
        super().__init__(file, settings)
        self.modules = Modules(self)

    def evaluate(self, node: ast.expr, names: tuple[str | None, ...] = ()) -> object:
        self.spend(1)
        value = expressions.evaluate(self, node, names)
        if type(value) is int or type(value) is str:
            return with_origin(value, (self.scope.file, node))
        if isinstance(value, Mutable):
            if isinstance(value, LazyValue) and (value.is_used_up or is_stale(self, value)):
                self.escape(value)
            if value.has_escaped:
                return UNKNOWN
            if self.watched is not None:
                self.watched.append((value, None))
        if isinstance(value, Model):
            value.on_read(self.scope.file, node)
        return value

    def execute(self, statements: Sequence[ast.stmt]) -> Exit | None:
        first = len(self.reads)
        for at, statement in enumerate(statements, 1):
            self.coverage.reached.add(statement)
            try:
                self.spend(1)
                if handler := _HANDLERS.get(type(statement)):
                    exit = handler(self, statement)
                elif hasattr(statement, "handlers"):
                    exit = exceptions.execute_try(self, statement, statements[at : at + 1])
                else:
                    exit = None
            except (RaisedError, OutOfStepsError, RecursionError):
                self.coverage.live.update(statements[at:])
                raise
            finally:
                del self.reads[first:]
            if exit:
                self.spend_on(len(statements) - at)
                self.coverage.rule_out(statements[at:])
                return exit
            if self.scope.may_have_jumped and at < len(statements):
                return branches.execute_after_jump(self, statements[at:])
        return None

    def assign(self, target: ast.expr, value: object) -> None:
        statements.assign(self, target, value)

    def invoke(self, callee: object, call: Invocation) -> object:
        result = callee.call(call) if isinstance(callee, Model) else NotImplemented
        if result is not NotImplemented:
            return result
        if testing.is_named_like_raises(call.node):
            return testing.raises(self, call)
        testing.forget_patched(self, call)
        if self.trace.is_kernel:
            self.builder.opaque([])  # it may build anything, such as a barrier
        return self.escape(callee, *call.arguments)

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, External):
            return self.external(f"{owner.path}.{name}")
        member = owner.attribute(name) if isinstance(owner, Model) else NotImplemented
        if member is NotImplemented and isinstance(owner, str | int | tuple | list | dict):
            member = method(self, owner, name)
        if member is NotImplemented and isinstance(owner, KernelValue) and len(self.libraries) == 1:
            member = next(iter(self.libraries.values())).attribute_of(owner, name)
        if member is NotImplemented:
            # It may be a method that changes its owner.
            return self.escape(owner) if isinstance(owner, Mutable | KernelValue) else UNKNOWN
        return member

    def external(self, path: str) -> object:
        package = path.partition(".")[0]
        if package == "tvm" and "tilelang" in self.libraries:
            package, path = "tilelang", f"tilelang.{path}"
        if package not in LANGUAGES:
            return standard(self, path)
        if package not in self.libraries:
            self.libraries[package] = _library(package, self)
        return self.libraries[package].resolve(path)

    def module(self, name: str, level: int) -> object:
        return self.modules.find(name, level)


def _library(package: str, machine: Machine) -> Language:
    if package == "ptodsl":
        from ptoas_check.frontends.ptodsl.static.library import PtodslLibrary

        return PtodslLibrary(machine)
    from ptoas_check.frontends.tilelang.static.library import TileLangLibrary

    return TileLangLibrary(machine)
