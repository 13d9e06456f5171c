"""The file patterns of `exclude` and `per-file-ignores`, which match as Ruff's do."""

from __future__ import annotations

import os
import posixpath
import re

_TOKEN = r"(?<![^/{,])\*\*/|\*+|\[[!^]?.[^]]*\]|\\.|."


class Glob:
    """`*` and `?` also match `/`; `**/`, `[a-z]` and `{a,b}` are as in a shell."""

    def __init__(self, pattern: str, root: str) -> None:
        """Raises `ValueError` for a malformed pattern. A relative one starts at `root`."""
        escaped_root = re.sub(r"[][{}*?\\]", r"\\\g<0>", _with_slashes(root))
        whole = pattern if os.path.isabs(pattern) else f"{escaped_root}/{pattern}"
        self._name = _compiled(pattern)
        self._path = _compiled(posixpath.normpath(whole))

    def matches(self, path: str) -> bool:
        """Whether it matches the whole path, or its last part."""
        whole = _with_slashes(os.path.abspath(path))
        return bool(self._path.fullmatch(whole) or self._name.fullmatch(whole.rpartition("/")[2]))


def _with_slashes(path: str) -> str:
    return path.replace(os.sep, "/")


def _compiled(pattern: str) -> re.Pattern[str]:
    pieces, depth = [], 0
    for token in re.findall(_TOKEN, pattern, re.DOTALL):
        if token in ("[", "\\") or (token == "}" and not depth):
            raise ValueError(f"`{token}` is unmatched")
        if token in ("{", "}") or (token == "," and depth):
            depth += (token == "{") - (token == "}")
            pieces.append({"{": "(?:", ",": "|", "}": ")"}[token])
        elif token[0] == "[":
            members = re.sub(r"[][\\&~|]", r"\\\g<0>", token[1:-1])
            pieces.append(f"[{re.sub('^!', '^', members)}]")
        elif token[0] == "*":
            pieces.append("(?:.*/)?" if token == "**/" else ".*")
        else:
            pieces.append("." if token == "?" else re.escape(token[-1]))
    if depth:
        raise ValueError("`{` is unmatched")
    try:
        return re.compile("".join(pieces), re.DOTALL)
    except re.error as error:
        raise ValueError(error.msg) from None
