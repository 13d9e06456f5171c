"""Runs a user's Python file."""

import ast
import importlib
import linecache
import os
import runpy
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from ptoas_check.frontends.runtime.call_sites import FRONTEND_PACKAGES, indexed_file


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
    """Returns the folder that holds the file's package."""
    file = Path(os.path.abspath(path))
    folders = file.parents[_import_level(path) :]
    return next((path for path in folders if not (path / "__init__.py").exists()), file.parent)


def _import_level(path: str) -> int:
    """Returns the most leading dots of any import in the file."""
    imports = file.index.of(ast.ImportFrom) if (file := indexed_file(path)) else []
    return max((node.level for node in imports), default=0)


def run_script(path: str) -> None:
    """Runs a file as `__main__`, then forgets the user's modules. Installed packages stay."""
    linecache.checkcache()
    importlib.invalidate_caches()
    root = str(_root(path))
    search_path, modules, streams = [*sys.path], set(sys.modules), (sys.stdout, sys.stderr)
    packages = (folder for folder in sys.path if "-packages" in folder)
    installed = _prefixes([os.path.dirname(os.__file__), *packages])
    try:
        run_file(path, as_main=True)
    finally:
        if hook := sys.modules.get("ptoas_check.frontends.runtime.install"):
            hook.uninstall()
        added = _prefixes({root, *sys.path} - {*search_path})
        homes = {name: _home_of(sys.modules[name]) for name in sys.modules.keys() - modules}
        for name, home in homes.items():
            is_ours = name.partition(".")[0] in (*FRONTEND_PACKAGES, "ptoas_check")
            is_users = home.startswith(added) and not (is_ours or home.startswith(installed))
            if is_users or name == "ptoas_check.auto":
                del sys.modules[name]
        # A frontend extends the path when it is imported, and may need that again.
        kept = (folder for folder in sys.path if folder.startswith(installed))
        sys.path[:] = dict.fromkeys([*search_path, *kept])
        sys.stdout, sys.stderr = streams


def _prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.join(folder, "") for folder in folders)


def _home_of(module: object) -> str:
    """Returns a module's file, or the first folder of a namespace package."""
    names = getattr(module, "__dict__", {})
    is_namespace = isinstance(names.get("__spec__"), ModuleSpec) and "__path__" in names
    return str(names.get("__file__") or next(iter(names["__path__"] if is_namespace else ()), ""))
