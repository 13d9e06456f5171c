"""Finds what git ignores: by asking it in a repository, and from `.gitignore` files elsewhere."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.validator.source import UnreadableError, read_text

if TYPE_CHECKING:
    from pathspec import Pattern

# `core.fsmonitor` would let the checked repository run a program of its choice.
_LIST_IGNORED = "git -c core.fsmonitor=false ls-files -z -oi --exclude-standard --directory"
# A git hook sets these for the repository that it runs in.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class _Listed(NamedTuple):
    """The paths that git says it ignores. A tracked file is never among them."""

    paths: frozenset[str]

    def entering(self, folder: str) -> _Listed:
        return self

    def match(self, path: str, is_folder: bool) -> bool:
        return bool(self.paths) and os.path.abspath(path) in self.paths


class _Line(NamedTuple):
    """One line of an ignore file in `folder`."""

    folder: str
    text: str
    pattern: Pattern

    def match(self, path: str, is_folder: bool) -> bool:
        """Whether it matches `path` itself. pathspec also matches all that lies below a match."""
        parent, name = os.path.split(os.path.relpath(path, self.folder))
        stem = self.text.removesuffix("/")
        if stem != self.text and not is_folder:
            return False
        if "/" in stem and parent:
            if self.pattern.match_file(Path(parent).as_posix()):
                return "**" in stem and fnmatchcase(name, stem.rpartition("/")[2])
            name = Path(parent, name).as_posix()
        return self.pattern.match_file(name) is not None


class _Patterns(NamedTuple):
    """The lines that hold in a folder. The last one that matches decides."""

    lines: tuple[_Line, ...] = ()

    def entering(self, folder: str) -> _Patterns:
        return _Patterns((*self.lines, *_read(folder, ".gitignore")))

    def match(self, path: str, is_folder: bool) -> bool:
        matching = (line for line in reversed(self.lines) if line.match(path, is_folder))
        return next((bool(line.pattern.include) for line in matching), False)


Ignores = _Listed | _Patterns


def ignores_in(folder: str) -> Ignores:
    """What is ignored below `folder`. If it is itself ignored, no pattern above it counts."""
    whole = Path(os.path.abspath(folder))
    root = next((each for each in (whole, *whole.parents) if (each / ".git").exists()), None)
    if root is None:
        return _Patterns()
    if (listed := _ask_git(whole)) and str(whole) not in listed.paths:
        return listed
    patterns = _Patterns(tuple(_read(str(root), ".git/info/exclude")))
    for part in whole.relative_to(root).parts:
        patterns = patterns.entering(str(root))
        if patterns.match(str(root := root / part), True):
            return _Patterns()
    return patterns


def _ask_git(folder: Path) -> _Listed | None:
    """`None` if git is missing or refuses, as it does for another user's repository."""
    environment = {name: text for name, text in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        listing = subprocess.check_output(
            _LIST_IGNORED.split(), cwd=folder, env=environment, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    names = os.fsdecode(listing).split("\0")[:-1]
    return _Listed(frozenset(os.path.normpath(os.path.join(folder, name)) for name in names))


def _read(folder: str, name: str) -> Iterator[_Line]:
    try:
        lines = read_text(os.path.join(folder, name)).split("\n")
    except UnreadableError:
        return
    from pathspec import GitIgnoreSpec

    for line in filter(None, map(str.rstrip, lines)):
        with contextlib.suppress(ValueError, re.error):  # git too passes over a malformed line
            for pattern in GitIgnoreSpec.from_lines([line.removesuffix("/")]).patterns:
                if pattern.include is not None:
                    yield _Line(folder, line, pattern)
