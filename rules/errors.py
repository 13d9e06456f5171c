"""What is wrong with a rules file, and where."""

from collections.abc import Iterable

#: Keys and list indices from the top of the file.
Path = tuple[str | int, ...]


class RulesError(Exception):
    """A faulty rules file. `problems` pairs each JSON path with what is wrong there."""

    def __init__(self, problems: Iterable[tuple[str, str]], file: str | None = None) -> None:
        self.problems = tuple(problems)
        self.file = file
        super().__init__(self.problems, file)

    def __str__(self) -> str:
        place = f"{self.file}: " if self.file else ""
        return "\n".join(f"{place}{path}: {problem}" for path, problem in self.problems)


def json_path(path: Path) -> str:
    def step(key: str | int) -> str:
        if isinstance(key, int):
            return f"[{key}]"
        return f".{key}" if key.replace("-", "_").isidentifier() else f'["{key}"]'

    return "$" + "".join(map(step, path))


def fault(path: Path, problem: str) -> RulesError:
    return RulesError([(json_path(path), problem)])


def cause(error: OSError | ValueError) -> str:
    """Why a file could not be opened or written, without its number and its name."""
    return (getattr(error, "strerror", None) or str(error)).lower()


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    close = closest(name, known)
    return f"; did you mean `{close}`?" if close else ""


def closest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    from difflib import SequenceMatcher, get_close_matches

    def rank(match: str) -> tuple[float, bool]:
        # Of two equally close names, the one that starts alike: `vadd` for `vad`, not `vand`.
        return SequenceMatcher(None, match, name).ratio(), match.startswith(name)

    name = name[:100]
    return max(get_close_matches(name, list(known), 5, likeness), key=rank, default=None)
