"""Finds what git ignores: by asking it in a repository, and from `.gitignore` files elsewhere."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.validator.source import UnreadableError, read_text

if TYPE_CHECKING:
    from pathspec import PathSpec, Pattern

# `core.fsmonitor` would let the checked repository run a program of its choice.
_LIST_IGNORED = "git -c core.fsmonitor=false ls-files -z -oi --exclude-standard --directory"
# A git hook sets these for the repository that it runs in.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class Ignores(NamedTuple):
    """What is ignored in one folder."""

    #: The paths that git says it ignores, if it could be asked. A tracked file is never among them.
    listed: frozenset[str] | None = None
    #: Otherwise the ignore files that hold here, outermost first, each with its own folder.
    files: "tuple[tuple[str, PathSpec[Pattern]], ...]" = ()

    def entering(self, folder: str, name: str = ".gitignore") -> "Ignores":
        if self.listed is None:
            with contextlib.suppress(UnreadableError):
                spec = _parsed(read_text(os.path.join(folder, name)))
                return Ignores(None, (*self.files, (folder, spec)))
        return self

    def match(self, path: str, is_folder: bool) -> bool:
        """The innermost file that has a line for `path` decides."""
        for folder, spec in reversed(self.files):
            name = os.path.relpath(path, folder) + ("/" if is_folder else "")
            if (is_ignored := spec.check_file(name).include) is not None:
                return is_ignored
        return bool(self.listed and os.path.abspath(path) in self.listed)


def ignores_in(folder: str) -> Ignores:
    """Returns what is ignored below `folder`. In an ignored folder, no outer pattern counts."""
    whole = Path(os.path.abspath(folder))
    root = next((path for path in (whole, *whole.parents) if (path / ".git").exists()), None)
    if root is None:
        return Ignores()
    if (listed := _ask_git(whole)) is not None and str(whole) not in listed:
        return Ignores(listed)
    patterns = Ignores().entering(str(root), ".git/info/exclude")
    for part in whole.relative_to(root).parts:
        patterns = patterns.entering(str(root))
        if patterns.match(str(root := root / part), True):
            return Ignores()
    return patterns


def _ask_git(folder: Path) -> frozenset[str] | None:
    """Returns `None` if git is missing, or refuses as it does for another user's repository."""
    environment = {name: text for name, text in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        listing = subprocess.check_output(
            _LIST_IGNORED.split(), cwd=folder, env=environment, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    names = os.fsdecode(listing).split("\0")[:-1]
    return frozenset(str(folder / name) for name in names)


def _parsed(text: str) -> "PathSpec[Pattern]":
    from pathspec import GitIgnoreSpec, PathSpec

    patterns: list[Pattern] = []
    for line in text.split("\n"):
        with contextlib.suppress(ValueError, re.error):  # git too passes over a malformed line
            # pathspec would match `a/**` with the folder `a` itself.
            patterns += GitIgnoreSpec.from_lines([re.sub(r"/\*\*$", "/**/*", line)]).patterns
    return PathSpec(patterns)
