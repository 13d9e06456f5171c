"""Finds the files to check in folders, less environments and what is ignored or excluded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from ptoas_check.validator.settings import find_project

_SUFFIXES = (".pto", ".mlir", ".py")
_SKIPPED = {".git", ".hg", ".svn", "__pycache__", "node_modules"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def files_in(paths: Iterable[str]) -> list[str]:
    """In a stable order, each file once. A path that is named is never left out."""
    found: dict[str, str] = {}
    for path in paths:
        for file in _walk(path) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def _walk(top: str) -> Iterator[str]:
    from ptoas_check.cli.gitignore import Ignores, ignores_in

    # A file has `None` for its ignores.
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
            is_folder = entry.is_dir(follow_symlinks=False)
            wanted = entry.name not in _SKIPPED if is_folder else _is_source(entry)
            if wanted and not (
                ignores.match(entry.path, is_folder) or project.excludes(entry.path)
            ):
                pending.append((entry.path, ignores if is_folder else None))


def _is_source(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES) and os.path.isfile(entry.path)
