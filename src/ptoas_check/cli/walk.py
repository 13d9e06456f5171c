"""Finds the files to check in folders, leaving out virtual environments and what git ignores."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.validator.source import UnreadableError, read_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SUFFIXES = (".pto", ".mlir", ".py")
_SKIPPED = {".git", ".hg", ".svn", "__pycache__", "node_modules"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


class _Ignores(NamedTuple):
    folder: str
    patterns: GitIgnoreSpec


def files_in(paths: Iterable[str]) -> list[str]:
    """In a stable order, each file once. What is named outright is never left out."""
    found: dict[str, str] = {}
    for path in paths:
        for file in _walk(path) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def _walk(top: str) -> Iterator[str]:
    pending: list[tuple[str, list[_Ignores] | None]] = [(top, _inherited(os.path.abspath(top)))]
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
        if ".gitignore" in names:
            ignores = [*ignores, *_read(os.path.abspath(path), ".gitignore")]
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            wanted = entry.name not in _SKIPPED if is_folder else _is_source(entry)
            if wanted and not _is_ignored(entry.path, is_folder, ignores):
                pending.append((entry.path, ignores if is_folder else None))


def _is_source(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(_SUFFIXES) and os.path.isfile(entry.path)


def _inherited(folder: str) -> list[_Ignores]:
    """The patterns that the repository around `folder` has above it."""
    chain = [folder]
    while not os.path.exists(os.path.join(chain[-1], ".git")):
        if (parent := os.path.dirname(chain[-1])) == chain[-1]:
            return []
        chain.append(parent)
    ignores = _read(chain[-1], os.path.join(".git", "info", "exclude"))
    ignores += [each for above in reversed(chain[1:]) for each in _read(above, ".gitignore")]
    # An ignored folder that is named outright is wanted after all.
    return [] if any(_is_ignored(each, True, ignores) for each in chain[:-1]) else ignores


def _read(folder: str, name: str) -> list[_Ignores]:
    try:
        lines = read_text(os.path.join(folder, name)).split("\n")
    except UnreadableError:
        return []
    patterns = [line for line in lines if line.strip() and not line.startswith("#")]
    if not patterns:
        return []
    from pathspec import GitIgnoreSpec

    return [_Ignores(folder, GitIgnoreSpec.from_lines(filter(_is_pattern, patterns)))]


def _is_pattern(line: str) -> bool:
    """git passes over a line that it cannot read."""
    import re

    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True


def _is_ignored(path: str, is_folder: bool, ignores: list[_Ignores]) -> bool:
    for folder, patterns in reversed(ignores):
        relative = os.path.relpath(path, folder)
        if not relative.startswith(f"..{os.sep}") and relative != ".":
            verdict = patterns.check_file(relative + "/" * is_folder).include
            if verdict is not None:
                return verdict
    return False
