"""Gathers the faults of a rules file, so that one run lists them all."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ptoas_check.rules.errors import Path, RulesError, did_you_mean, fault, json_path
from ptoas_check.rules.table import FORMAT

T = TypeVar("T")


class Problems:
    def __init__(self, validating: bool = False) -> None:
        """`validating` also reports the faults that do not stop an older file from loading."""
        self._validating = validating
        self._found: dict[tuple[str, str], None] = {}
        self._reports = 0
        #: The format that the file was written in.
        self.format = FORMAT
        #: The parts that a migration added. They may use names that the file has dropped, which
        #: is not its author's fault.
        self.migrated: set[Path] = set()

    def supply(self, own: dict[str, T], built_in: dict[str, T], path: Path) -> None:
        """Gives `own`, the object at `path` of an older file, the keys that it lacks."""
        self.migrated.update((*path, key) for key in built_in.keys() - own.keys())
        own.update({key: value for key, value in built_in.items() if key not in own})

    @contextmanager
    def migrating(self, path: Path) -> Iterator[None]:
        """A migration runs before pydantic, so it may stumble over a faulty shape at `path`."""
        try:
            yield
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise fault(path, f"this does not have the shape of format {self.format}") from None

    def add(self, problems: Iterable[tuple[str, str]]) -> None:
        self._found.update(dict.fromkeys(problems))

    def report(self, path: Path, problem: str) -> None:
        """Reports a fault, unless it lies in a part that a migration added."""
        self._reports += 1
        if not any(path[:length] in self.migrated for length in range(len(path) + 1)):
            self._found[json_path(path), problem] = None

    def lint(self, path: Path, problem: str) -> None:
        """Reports a fault that format 1 let through, such as an entry that never takes effect."""
        if self._validating or self.format > 1:
            self.report(path, problem)

    def advise_known(self, op: str, known: Collection[str], path: Path) -> bool:
        """Reports a name that is no op, which format 2 let through. Returns whether it is one."""
        if self._validating or self.format > 2:
            self.require([op], known, "op", path)
        return op in known

    def require(
        self, names: Iterable[object], known: Collection[str], what: str, path: Path
    ) -> bool:
        """Reports each of `names` that is given and not `known`. Returns whether none is."""
        missing = [name for name in names if name is not None and name not in known]
        for name in missing:
            self.report(path, f"`{name}` is not a defined {what}{did_you_mean(str(name), known)}")
        return not missing

    def attempt(self, step: Callable[[], T]) -> T | None:
        """Runs one step of the compiler. If a fault stops it, the other steps still run."""
        reports = self._reports
        try:
            return step()
        except RulesError as error:
            self.add(error.problems)
        except (LookupError, ValueError):
            # A look-up may fail only for a name that this step has reported as undefined.
            if self._reports == reports or not self._found:
                raise
        return None

    def raise_any(self) -> None:
        if self._found:
            raise RulesError(self._found)
