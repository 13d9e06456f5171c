"""Follows a whole file: first as a script, and then the functions that the script leaves out."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cached_property, partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.builtins import standard
from ptoas_check.frontends.static.classes import Instance
from ptoas_check.frontends.static.control import Control
from ptoas_check.frontends.static.functions import Decorated, Function
from ptoas_check.frontends.static.library import Library
from ptoas_check.frontends.static.modules import Modules
from ptoas_check.frontends.static.state import OutOfStepsError, RaisedError
from ptoas_check.frontends.static.values import NOWHERE, Invocation, Items, Table
from ptoas_check.validator.diagnostics.model import Label, Unchecked
from ptoas_check.validator.settings import Settings

#: The steps for each statement of a module and each function, and for a file in all.
STEPS_FOR_A_START, STEPS_FOR_A_FILE = 400_000, 1_500_000


class Evaluator(Control):
    def __init__(self, file: PythonFile, settings: Settings) -> None:
        super().__init__(file, settings)
        self.modules = Modules(self)
        self.abandoned: list[Unchecked] = []
        self._steps_for_file = STEPS_FOR_A_FILE
        self._statements = file.tree.body

    def external(self, path: str) -> object:
        package = path.partition(".")[0]
        if package not in LANGUAGES:
            return standard(self, path)
        if package not in self.libraries:
            self.libraries[package] = _library(package, self)
        return self.libraries[package].resolve(path)

    def run(self, as_script: bool) -> None:
        self.scope.names["__name__"] = "__main__" if as_script else UNKNOWN
        if not as_script:
            self._statements = [each for each in self._statements if not _is_main_block(each)]
        for statement in self._statements:
            if not self._start(statement, partial(self.execute, [statement])):
                stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
                names = [node.id for node in stored if isinstance(node.ctx, ast.Store)]
                self.scope.names.update(dict.fromkeys(names, UNKNOWN))
        if self.defined:
            self._run_the_rest()

    def _start(self, node: ast.stmt | ast.expr, action: Callable[[], object]) -> bool:
        """Returns whether `action` came to its end."""
        self.steps_left = allowed = min(STEPS_FOR_A_START, self._steps_for_file)
        try:
            with self.restoring():
                action()
        except RaisedError:
            return False
        except (OutOfStepsError, RecursionError):
            # What was cut off may have used any value, so nothing may pass for unused or alone.
            for library in self.libraries.values():
                for value in library.session.used:
                    library.session.keep(value)
            self._forget_variables()
            if allowed > 0:
                span = self.file.line_span(node.lineno)
                self.abandoned.append(Unchecked(span, "it is too long or too deep to follow"))
            return False
        finally:
            self._steps_for_file -= allowed - self.steps_left
        return True

    def _forget_variables(self) -> None:
        """What was cut off may have changed them."""
        self.scope.names.update(dict.fromkeys(self._names[1], UNKNOWN))
        for value in self.scope.names.values():
            if isinstance(value, Items | Table | Instance):
                value.lost = True

    def _run_the_rest(self) -> None:
        """Other files may call what this one does not, and with any arguments."""
        tried: set[object] = set()
        for function in [each for each in self.defined if not each.has_run]:
            self._start(function.node, function.release)
        while self._steps_for_file > 0:
            self._steps_for_file -= len(self.defined) // 8
            surely_run = {function.node for function in self.defined if function.has_surely_run}
            waiting = [
                function
                for function in self.defined
                if _identity(function) not in tried
                and not (
                    function.has_surely_run if _is_kernel(function) else function.node in surely_run
                )
                and self._may_be_wanted(function)
            ]
            if not waiting:
                return
            # Callers first, because they give their callees real arguments.
            function = min(waiting, key=lambda each: (self._is_named(each), not _is_kernel(each)))
            tried.add(_identity(function))
            self._run_alone(function)

    def _may_be_wanted(self, function: Function) -> bool:
        """One that only dead code names is dead too."""
        return function.is_mentioned or not self._is_named(function)

    def _is_named(self, function: Function) -> bool:
        return getattr(function.node, "name", None) in self._names[0]

    @cached_property
    def _names(self) -> tuple[set[str], set[str]]:
        """The names that the file reads, and those that a function declares global."""
        read, changed = set(), set()
        for node in (node for statement in self._statements for node in ast.walk(statement)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                read.add(node.id)
            elif isinstance(node, ast.Attribute):
                read.add(node.attr)
            elif isinstance(node, ast.Global):
                changed.update(node.names)
        return read, changed

    def _run_alone(self, function: Function) -> None:
        def build(condition: Label | None, with_defaults: bool) -> None:
            call = Invocation([], {}, NOWHERE, complete=with_defaults)
            made = function.decorated
            self.become_uncertain(condition)
            self.escape(
                made.build(call) if isinstance(made, Decorated) else self.invoke(made, call)
            )

        self.scope.names.update(dict.fromkeys(self._names[1], UNKNOWN))
        span = self.file.line_span(function.node.lineno)
        self.condition_outside_kernels = Label(span, "no kernel of this file is known to call it")
        self._start(function.node, partial(build, function.condition, False))
        if function.defaults:
            condition = function.condition or Label(
                span, "with these defaults, which a caller may override"
            )
            self._start(function.node, partial(build, condition, True))


def _is_kernel(function: Function) -> bool:
    return isinstance(function.decorated, Decorated) and function.decorated.is_kernel


def _identity(function: Function) -> object:
    """Each kernel that a factory makes is a program of its own."""
    return function if _is_kernel(function) else function.node


def _is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _library(package: str, machine: Evaluator) -> Library:
    if package == "ptodsl":
        from ptoas_check.frontends.ptodsl.static import PtodslLibrary

        return PtodslLibrary(machine)
    from ptoas_check.frontends.tilelang.static import TileLangLibrary

    return TileLangLibrary(machine)
