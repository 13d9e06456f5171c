"""Finds what git ignores: by asking it in a repository, and from `.gitignore` files elsewhere."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.validator.source import UnreadableError, read_text

if TYPE_CHECKING:
    from pathspec import PathSpec, Pattern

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


class _Patterns(NamedTuple):
    """The ignore files that hold in a folder, outermost first, each with its own folder."""

    files: tuple[tuple[str, PathSpec[Pattern]], ...] = ()

    def entering(self, folder: str, name: str = ".gitignore") -> _Patterns:
        try:
            lines = read_text(os.path.join(folder, name)).split("\n")
        except UnreadableError:
            return self
        from pathspec import PathSpec

        spec = PathSpec([pattern for line in lines for pattern in _patterns(line)])
        return _Patterns((*self.files, (folder, spec)))

    def match(self, path: str, is_folder: bool) -> bool:
        """The innermost file that has a line for `path` decides."""
        for folder, spec in reversed(self.files):
            name = os.path.relpath(path, folder) + ("/" if is_folder else "")
            if (is_ignored := spec.check_file(name).include) is not None:
                return is_ignored
        return False


Ignores = _Listed | _Patterns


def ignores_in(folder: str) -> Ignores:
    """Returns what is ignored below `folder`. In an ignored folder, no outer pattern counts."""
    whole = Path(os.path.abspath(folder))
    root = next((path for path in (whole, *whole.parents) if (path / ".git").exists()), None)
    if root is None:
        return _Patterns()
    if (listed := _ask_git(whole)) and str(whole) not in listed.paths:
        return listed
    patterns = _Patterns().entering(str(root), ".git/info/exclude")
    for part in whole.relative_to(root).parts:
        patterns = patterns.entering(str(root))
        if patterns.match(str(root := root / part), True):
            return _Patterns()
    return patterns


def _ask_git(folder: Path) -> _Listed | None:
    """Returns `None` if git is missing, or refuses as it does for another user's repository."""
    environment = {name: text for name, text in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        listing = subprocess.check_output(
            _LIST_IGNORED.split(), cwd=folder, env=environment, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    names = os.fsdecode(listing).split("\0")[:-1]
    return _Listed(frozenset(os.path.normpath(os.path.join(folder, name)) for name in names))


def _patterns(line: str) -> Iterable[Pattern]:
    from pathspec import GitIgnoreSpec

    try:  # pathspec would match `a/**` with the folder `a` itself
        return GitIgnoreSpec.from_lines([re.sub(r"/\*\*$", "/**/*", line)]).patterns
    except (ValueError, re.error):  # git too passes over a malformed line
        return ()
