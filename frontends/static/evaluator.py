"""The abstract interpreter: finds the model for each call, attribute and imported name."""

import ast
from functools import partial
from importlib import import_module

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import PythonFile, called_name
from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.models import builtins, failures
from ptoas_check.frontends.static.models.pure import method
from ptoas_check.frontends.static.modules import Modules
from ptoas_check.frontends.static.objects import Builtin, External, Invocation, Model, Mutable
from ptoas_check.frontends.static.scopes import Language
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.statements import StatementVisitor
from ptoas_check.validator.settings import Settings

_FUNCTIONS = {**builtins.FUNCTIONS, **failures.FUNCTIONS}
#: The module of `models` that knows each package. It is loaded when a file names the package.
_MODELS = {
    **dict.fromkeys(("ml_dtypes", "numpy", "torch"), "arrays"),
    "argparse": "options",
    "pytest": "cases",
}


class Evaluator(StatementVisitor):
    def __init__(self, file: PythonFile, settings: Settings) -> None:
        super().__init__(file, settings)
        self.modules = Modules(self)

    def invoke(self, callee: object, call: Invocation) -> object:
        result = callee.call(call) if isinstance(callee, Model) else NotImplemented
        if result is not NotImplemented:
            return result
        if failures.is_named_like_raises(call.node):
            return failures.raises(self, call)
        self._forget_patched(call)
        if self.trace.is_kernel:
            self.builder.opaque([])  # it may build anything, such as a barrier
        return self.escape(callee, *call.arguments)

    def _forget_patched(self, call: Invocation) -> None:
        """Forgets the constants of a module that `mock.patch` or `monkeypatch.setattr` names."""
        target, node = call.argument(0, "target"), call.node
        is_patch = isinstance(node, ast.Call) and called_name(node) in ("patch", "setattr")
        if is_patch and isinstance(target, str) and (name := target.rpartition(".")[0].strip(".")):
            self.escape(self.module(name, 0))

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, External):
            return self.external(f"{owner.path}.{name}")
        member = owner.attribute(name) if isinstance(owner, Model) else NotImplemented
        if member is NotImplemented and isinstance(owner, str | int | tuple | list | dict):
            member = method(self, owner, name)
        if member is NotImplemented and isinstance(owner, KernelValue) and len(self.libraries) == 1:
            member = next(iter(self.libraries.values())).attribute_of(owner, name)
        if member is NotImplemented:
            # The attribute may be a method that changes its owner.
            return self.escape(owner) if isinstance(owner, Mutable | KernelValue) else UNKNOWN
        return member

    def external(self, path: str) -> object:
        package = path.partition(".")[0]
        if package == "tvm" and "tilelang" in self.libraries:
            package, path = "tilelang", f"tilelang.{path}"
        if path in _FUNCTIONS:
            return Builtin(path, partial(_FUNCTIONS[path], self))
        if path in builtins.VALUES:
            return builtins.VALUES[path]
        if path == "sys.modules":
            return self.modules
        if package in _MODELS:
            models = import_module(f"{__package__}.models.{_MODELS[package]}")
            return models.member(self, path) or External(path)
        if package not in LANGUAGES:
            return External(path)
        if package not in self.libraries:
            self.libraries[package] = _library(package, self)
        return self.libraries[package].resolve(path)

    def module(self, name: str, level: int) -> object:
        return self.modules.find(name, level)


def _library(package: str, machine: PyMachine) -> Language:
    if package == "ptodsl":
        from ptoas_check.frontends.ptodsl.static.library import PtodslLibrary

        return PtodslLibrary(machine)
    from ptoas_check.frontends.tilelang.static.library import TileLangLibrary

    return TileLangLibrary(machine)
