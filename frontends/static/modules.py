"""Finds the modules of the user's own project that a file imports, and follows them too."""

import builtins
import os
from contextlib import suppress
from functools import cached_property, lru_cache

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static import project
from ptoas_check.frontends.static.classes import Class
from ptoas_check.frontends.static.functions import PyFunction
from ptoas_check.frontends.static.kernel import OpFunction
from ptoas_check.frontends.static.objects import External, Model, Mutable
from ptoas_check.frontends.static.scopes import NameScope
from ptoas_check.frontends.static.state import PyMachine, RaisedError
from ptoas_check.validator.source import UnreadableError, read_text


class Module(Model, Mutable):
    """A file, a package or a plain folder. It is read when one of its names is first wanted."""

    def __init__(self, modules: "Modules", stem: str, scope: NameScope | None = None) -> None:
        self._modules, self._stem, self._scope = modules, stem, scope

    @property
    def members(self) -> dict[str, object]:
        return self._loaded().names

    def _loaded(self) -> NameScope:
        if self._scope is None:
            machine, file = self._modules.machine, self._modules.read(self._stem)
            with machine.restoring():
                self._scope = machine.scope = machine.new_scope(file)
                machine.importing, machine.callers = True, ()
                self._scope.names["__name__"] = module_name(file)
                for statement in file.tree.body:
                    with suppress(RaisedError):
                        machine.execute([statement])
                forget_settings(self._scope)
        return self._scope

    def on_escape(self) -> None:
        self._loaded().forget_constants()

    def method(self, name: str) -> object:
        return self._scope and self._scope.names.get(name)

    def attribute(self, name: str) -> object:
        inner = self._modules.at(os.path.join(self._stem, name))
        if inner and self._scope is None:
            return inner
        machine, scope = self._modules.machine, self._loaded()
        if name in scope.dependencies:
            machine.reads.append(scope.dependencies[name])
        if name in scope.names:
            return scope.names[name]
        return inner or starred_name(machine, scope, name)


def starred_name(machine: PyMachine, module: NameScope, name: str) -> object:
    """Looks a name up in a module's `from ... import *` statements."""
    member: object = UNKNOWN
    for source in reversed(module.starred):
        machine.spend(1)
        # Only the project's own modules are known well enough to hide a built-in.
        if isinstance(source, Module) or not hasattr(builtins, name):
            value = machine.attribute(source, name)
            is_missing = isinstance(value, OpFunction) and not value.exists
            if not is_missing and not isinstance(value, Unknown):
                return value
            if isinstance(value, External) and value.path.partition(".")[0] in LANGUAGES:
                member = value
    return member


class Modules(Model):
    """The modules that one run of the file has met. It is also the model of `sys.modules`."""

    truth = None

    def __init__(self, machine: PyMachine) -> None:
        self.machine = machine
        stem = os.path.abspath(machine.file.path).removesuffix(".py")
        self._main = Module(self, stem, machine.scope)
        self._found: dict[str, Module | None] = {stem: self._main}
        self._reads_left = project.MOST_MODULES

    def find(self, name: str, level: int) -> object:
        """Returns the module that an import names, from the file that is being followed."""
        parts = name.split(".") if name else []
        if not level and name == "__main__":
            return self._main
        if not level and project.is_known_package(name):
            return self.machine.external(name)
        for folder in project.search_path(self.machine.scope.file.path, level):
            stem = os.path.join(folder, *parts)
            if (level or _has_code(os.path.join(folder, parts[0]), stem)) and self.at(stem):
                return self.at(stem)
        return UNKNOWN if level else self.machine.external(name)

    def item(self, index: object) -> object:
        return self.find(index, 0) if isinstance(index, str) else UNKNOWN

    @cached_property
    def conftests(self) -> list[Module]:
        """The `conftest.py` modules of the file, nearest first."""
        paths = project.conftest_files(self.machine.file.path)
        return [module for path in paths if (module := self.at(path.removesuffix(".py")))]

    def at(self, stem: str) -> Module | None:
        if stem not in self._found:
            exists = os.path.isdir(stem) or os.path.isfile(f"{stem}.py")
            self._found[stem] = Module(self, stem) if exists else None
        return self._found[stem]

    def read(self, stem: str) -> PythonFile:
        """Parses a module. One that is past a limit or cannot be read counts as empty."""
        package = os.path.join(stem, project.PACKAGE_FILE)
        path = package if os.path.isfile(package) else f"{stem}.py"
        self._reads_left -= 1
        shown = path if os.path.isabs(self.machine.file.path) else os.path.relpath(path)
        for stamp in project.stamped([path] if self._reads_left >= 0 else []):
            with suppress(UnreadableError, SyntaxError, ValueError, RecursionError, MemoryError):
                return _parsed(shown, *stamp)
        return PythonFile(stem, "")


def forget_settings(scope: NameScope) -> None:
    """Forgets what a module's uncalled functions may change, as another file may call them."""
    values = list(scope.names.values())
    has_objects = any(isinstance(v, Mutable) and not isinstance(v, Module) for v in values)
    if has_objects or "global " in scope.file.text:
        for value in values:
            functions = map(value.method, value.members) if isinstance(value, Class) else [value]
            for function in functions:
                if isinstance(function, PyFunction) and not function.has_run:
                    function.forget_effects()


def module_name(file: PythonFile) -> str:
    return os.path.basename(file.path).removesuffix(".py")


@lru_cache(maxsize=64)
def _parsed(shown: str, path: str, _modified: int) -> PythonFile:
    return PythonFile(shown, read_text(path))


def _has_code(top: str, stem: str) -> bool:
    """Whether a module is more than a plain folder, which does not hide an installed package."""
    packages = (os.path.join(folder, project.PACKAGE_FILE) for folder in (stem, top))
    return any(map(os.path.isfile, (f"{stem}.py", *packages)))
