"""Finds the files to check in folders. Environments and ignored or excluded files are left out."""

import os
from collections.abc import Iterable, Iterator

from ptoas_check.cli.common import complain
from ptoas_check.validator.settings import find_project

_SUFFIXES = (".pto", ".mlir", ".py")
_SKIPPED = {".git", ".hg", ".svn", "__pycache__", "node_modules"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def files_in(paths: Iterable[str]) -> list[str]:
    """Returns each file once, in a stable order. A path that is named is never left out."""
    files: dict[str, str] = {}
    for path in paths:
        inside = list(_walk(path)) if os.path.isdir(path) else [path]
        if not inside:
            complain(f"{path} has no .py, .pto or .mlir file that is not ignored or excluded")
        for file in inside:
            files.setdefault(os.path.abspath(file), file)
    return list(files.values())


def _walk(top: str) -> Iterator[str]:
    from pathlib import Path

    from ptoas_check.cli.gitignore import Ignores, ignores_in

    # A folder comes with the ignores that hold in it, and a file with `None`.
    pending: list[tuple[str, Ignores | None]] = [(top, ignores_in(top))]
    while pending:
        path, ignores = pending.pop()
        if ignores is None:
            yield path.removeprefix(f".{os.sep}")
            continue
        try:
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name, reverse=True)
        except OSError:
            yield path  # so that it is reported as unreadable
            continue
        names = {entry.name for entry in entries}
        if path != top and names & _ENVIRONMENT_MARKS:
            continue
        if path != top and ".git" in names:  # a submodule, or another repository
            ignores = ignores_in(path)
        ignores, project = ignores.entering(path), find_project(path)
        for entry in entries:
            is_folder = os.path.isdir(entry.path)
            wanted = entry.name not in _SKIPPED if is_folder else _is_source(entry)
            if not wanted or ignores.match(entry.path, is_folder) or project.excludes(entry.path):
                continue
            if not (is_folder and entry.is_symlink()):
                pending.append((entry.path, ignores if is_folder else None))
            elif not Path(entry.path).resolve().is_relative_to(Path(top).resolve()):
                complain(
                    f"{entry.path} is a link to a folder, and is passed over unless it is named"
                )


def _is_source(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES) and os.path.isfile(entry.path)
