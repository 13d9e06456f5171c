"""What is wrong with a rules file, and where."""

from __future__ import annotations

from collections.abc import Iterable
from os.path import commonprefix

#: Keys and list indices from the top of the file.
Path = tuple[str | int, ...]


class RulesError(Exception):
    """A faulty rules file. `problems` pairs each JSON path with what is wrong there."""

    def __init__(self, problems: Iterable[tuple[str, str]]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(f"{path}: {problem}" for path, problem in self.problems)


def json_path(path: Path) -> str:
    def step(key: str | int) -> str:
        if isinstance(key, int):
            return f"[{key}]"
        return f".{key}" if key.replace("-", "_").isidentifier() else f'["{key}"]'

    return "$" + "".join(map(step, path))


def fault(path: Path, problem: str) -> RulesError:
    return RulesError([(json_path(path), problem)])


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    close = closest(name, known)
    return f"; did you mean `{close}`?" if close else ""


def closest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    from difflib import SequenceMatcher, get_close_matches

    def rank(match: str) -> tuple[float, int]:
        # Of two equally close names, the one that starts alike: `vadd` for `vad`, not `vand`.
        return SequenceMatcher(None, match, name).ratio(), len(commonprefix([match, name]))

    name = name[:100]
    return max(get_close_matches(name, list(known), 5, likeness), key=rank, default=None)
