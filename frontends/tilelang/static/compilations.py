"""Works out from the source how a kernel is compiled: for which target, and with what scheduler."""

from __future__ import annotations

import ast
import os
from functools import cached_property
from typing import NamedTuple

from ptoas_check.frontends.common.syntax import called_name, descendants
from ptoas_check.frontends.static.functions import Function
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import DictValue, Invocation
from ptoas_check.frontends.tilelang.targets import COMPILERS, SCHEDULER
from ptoas_check.validator.settings import ANY_COMPILER, ASCEND, PTO

#: The functions of TileLang that compile their first argument.
_COMPILING = ("lower", "compile", "par_compile", "JITKernel")


class Compilation(NamedTuple):
    compiler: str = ANY_COMPILER
    #: Whether the source names the target. If not, a kernel that uses VMI is taken for `pto`.
    is_named: bool = False
    #: Whether TileLang places the flags; `None` if that is not known.
    is_scheduled: bool | None = None


def scheduler_setting(configs: object) -> bool | None:
    """Whether these pass configurations leave the scheduler on."""
    if configs is None:
        return True
    if not isinstance(configs, DictValue) or configs.has_escaped:
        return None
    setting = configs.get(SCHEDULER, True)
    return bool(setting) if isinstance(setting, int) else None


def _compilation(target: object, backend: object, is_scheduled: bool | None) -> Compilation:
    is_named = target is not None and not (isinstance(target, str) and target == "auto")
    if not is_named:
        target = os.environ.get("TILELANG_DEFAULT_TARGET", "auto").replace("auto", "ascend")
    compiler = COMPILERS.get(target.strip()) if isinstance(target, str) else None
    if compiler == ASCEND and backend is not None:
        compiler = COMPILERS.get(backend, ASCEND) if isinstance(backend, str) else None
    return Compilation(compiler or ANY_COMPILER, is_named and bool(compiler), is_scheduled)


def _merged(compilations: list[Compilation]) -> Compilation:
    """What all of them agree on."""
    columns = zip(Compilation(), *compilations, strict=True)
    return Compilation._make(rest[0] if len(set(rest)) == 1 else open for open, *rest in columns)


class Compilations:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._read: dict[ast.Call, Compilation] = {}

    def of_jit(self, function: Function, options: Invocation) -> Compilation:
        target, backend, configs = (
            options.argument(None, name, None)
            for name in ("target", "execution_backend", "pass_configs")
        )
        own = _compilation(target, backend, scheduler_setting(configs))
        if own.is_named or own.compiler == PTO:
            return own
        # The file may take the function out of its `jit` wrapper, and lower it for another target.
        others = {self._of_call(call).compiler for call in self._calls_for(function)}
        return own if others <= {own.compiler} else own._replace(compiler=ANY_COMPILER)

    def of_function(self, function: Function) -> Compilation:
        """A `prim_func` is built before it is compiled, so the file's calls are only read."""
        return _merged([self._of_call(call) for call in self._calls_for(function)])

    @cached_property
    def _calls(self) -> dict[ast.Call, set[str]]:
        """Each call that compiles a kernel, with the functions that its first argument names."""
        index = self._machine.coverage.index
        defined = {node.name for node in index.parents if isinstance(node, ast.FunctionDef)}
        return {
            call: {
                node.id
                for node in (call.args[0], *descendants(call.args[0]))
                if isinstance(node, ast.Name) and node.id in defined
            }
            for call in index.calls
            if called_name(call) in _COMPILING and call.args and _is_tilelangs(call.func)
        }

    def _calls_for(self, function: Function) -> list[ast.Call]:
        """The calls that name the function or its factory, and those that may get it by a name."""
        makers = (node for node, _ in self._machine.stack if isinstance(node, ast.FunctionDef))
        names = {function.name, *(node.name for node in makers)}
        named = [call for call, functions in self._calls.items() if functions & names]
        return named or [call for call, functions in self._calls.items() if not functions]

    def _of_call(self, call: ast.Call) -> Compilation:
        if call not in self._read:
            self._read[call] = self._as_written(call)
        return self._read[call]

    def _as_written(self, call: ast.Call) -> Compilation:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        if None in keywords or len(call.args) > 1:
            return Compilation()
        target, backend = (self._text(keywords.get(key)) for key in ("target", "execution_backend"))
        return _compilation(target, backend, self._is_scheduled(keywords.get("pass_configs")))

    def _text(self, node: ast.expr | None) -> object:
        """The value of a literal, or of a name that the file binds only once; else the node."""
        if isinstance(node, ast.Name):
            parents = self._machine.coverage.index.parents
            bindings = [parents[it] for it in parents if _binds(it, node.id)]
            if len(bindings) == 1 and isinstance(bindings[0], ast.Assign):
                node = bindings[0].value
        return node.value if isinstance(node, ast.Constant) else node

    def _is_scheduled(self, configs: ast.expr | None) -> bool | None:
        pairs = (
            zip(configs.keys, configs.values, strict=True) if isinstance(configs, ast.Dict) else ()
        )
        for key, value in pairs:
            if key and _names_scheduler(ast.unparse(key)) and isinstance(value, ast.Constant):
                return bool(value.value)
        is_plain = configs is None or isinstance(configs, ast.Dict)
        return True if is_plain and not _names_scheduler(self._machine.file.text) else None


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Store)
    return isinstance(node, ast.arg) and node.arg == name


def _names_scheduler(text: str) -> bool:
    return SCHEDULER.removeprefix("tl.") in text.lower()


def _is_tilelangs(function: ast.expr) -> bool:
    """Whether a callee may be TileLang's, unlike `re.compile`."""
    return isinstance(function, ast.Name) or ast.unparse(function).startswith(("tilelang.", "tl."))
