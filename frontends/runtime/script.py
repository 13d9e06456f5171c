"""Runs a user's Python file."""

import ast
import contextlib
import importlib
import linecache
import os
import runpy
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from ptoas_check.frontends.runtime.call_sites import FRONTEND_PACKAGES, indexed_file


def run_script(path: str) -> None:
    """Runs a file as `__main__`, and leaves the process ready for the next file."""
    linecache.checkcache()
    importlib.invalidate_caches()
    with _restoring_process(_root(path)):
        run_file(path, as_main=True)


def run_file(path: str, *, as_main: bool) -> dict[str, Any]:
    """Runs a file as `python path` would, or as `python -m` if it has a relative import."""
    file, root = Path(os.path.abspath(path)), _root(path)
    sys.argv = [path]
    if _import_level(path) and root != file.parent:
        sys.path[:0] = [str(root), os.getcwd()]
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        if not as_main:
            return vars(importlib.import_module(module))
        return runpy.run_module(module, run_name="__main__", alter_sys=True)
    # The root lets a script in a package import that package by name.
    sys.path[:] = [str(file.parent), *sys.path, str(root)]
    return runpy.run_path(path, run_name="__main__" if as_main else None)


def _root(path: str) -> Path:
    """The folder that holds the file's package."""
    file = Path(os.path.abspath(path))
    folders = file.parents[_import_level(path) :]
    return next((path for path in folders if not (path / "__init__.py").exists()), file.parent)


def _import_level(path: str) -> int:
    """The most leading dots of any import in the file."""
    nodes = ast.walk(file.tree) if (file := indexed_file(path)) else ()
    return max((node.level for node in nodes if isinstance(node, ast.ImportFrom)), default=0)


@contextlib.contextmanager
def _restoring_process(root: Path) -> Iterator[None]:
    """On leaving, forgets the user's modules. Installed packages stay loaded."""
    search_path, modules, environment = [*sys.path], set(sys.modules), dict(os.environ)
    streams = sys.stdout, sys.stderr
    libraries = [os.path.dirname(os.__file__), *(path for path in sys.path if "-packages" in path)]
    installed = tuple(os.path.join(path, "") for path in libraries)
    try:
        yield
    finally:
        if hook := sys.modules.get("ptoas_check.frontends.runtime.install"):
            hook.uninstall()
        added = tuple(os.path.join(path, "") for path in {str(root), *sys.path} - {*search_path})
        homes = {name: _home_of(sys.modules[name]) for name in sys.modules.keys() - modules}
        for name, home in homes.items():
            is_ours = name.partition(".")[0] in (*FRONTEND_PACKAGES, "ptoas_check")
            is_users = home.startswith(added) and not (is_ours or home.startswith(installed))
            if is_users or name == "ptoas_check.auto":
                del sys.modules[name]
        # A frontend extends the path when it is imported, and may need that again.
        sys.path[:] = search_path + [
            path for path in sys.path if path.startswith(installed) and path not in search_path
        ]
        sys.stdout, sys.stderr = streams
        os.environ.clear()
        os.environ.update(environment)


def _home_of(module: object) -> str:
    """A module's file, or the first folder of a namespace package."""
    names = getattr(module, "__dict__", {})
    is_namespace = isinstance(names.get("__spec__"), ModuleSpec) and "__path__" in names
    return str(names.get("__file__") or next(iter(names["__path__"] if is_namespace else ()), ""))
