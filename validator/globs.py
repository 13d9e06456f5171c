"""The file patterns of `exclude` and `per-file-ignores`, which are written as Ruff's are."""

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
        self._as_written = _compiled(pattern)
        self._from_root = _compiled(posixpath.normpath(whole))

    def matches(self, path: str) -> bool:
        """Whether the pattern matches the path from the root, or the path's last name."""
        whole = _with_slashes(os.path.abspath(path))
        name = posixpath.basename(whole)
        return bool(self._from_root.fullmatch(whole) or self._as_written.fullmatch(name))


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
