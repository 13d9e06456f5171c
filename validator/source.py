"""Reads source files, and maps offsets to lines."""

import os
import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import TypeGuard

from ptoas_check.rules.errors import cause
from ptoas_check.validator.diagnostics.model import Span

MAX_FILE_BYTES = 64 * 1024 * 1024
#: The error handler for IR that is printed again, whose comments may be in any encoding.
KEEP_BYTES = "surrogateescape"


class UnreadableError(Exception):
    """Input that cannot be checked at all. The message names the cause."""


def is_python(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".py")


def read_text(path: str | os.PathLike[str], errors: str = "replace") -> str:
    if os.fspath(path).lower().endswith(".ipynb"):
        raise UnreadableError(
            "it is a Jupyter notebook; export its code with `jupyter nbconvert --to script`, "
            "or import ptoas_check.auto in its first cell"
        )
    try:
        _refuse_oversize(size := os.stat(path).st_size)
        with open(path, "rb") as file:
            # A pipe has no size to ask for, so it is read to just past the limit.
            data = file.read((size or MAX_FILE_BYTES) + 1)
        return decode(data, is_python(path), errors)
    except (OSError, ValueError) as error:
        raise UnreadableError(cause(error)) from None


def _refuse_oversize(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")


def refuse_unreadable(text: str) -> None:
    _refuse_oversize(len(text))
    if "\0" in text:
        raise UnreadableError(
            "it is binary, or UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8"
        )


def decode(data: bytes, as_python: bool = False, errors: str = "replace") -> str:
    """Decodes Python as Python does, and other text as UTF-8 or by its byte-order mark.

    In IR only comments and strings can be other than ASCII, so bytes of another encoding change
    no verdict.
    """
    _refuse_oversize(len(data))
    if data.startswith(b"ML\xefR"):
        raise UnreadableError("it is MLIR bytecode; print it as text first")
    if as_python:
        from importlib.util import decode_source

        try:
            text = decode_source(data)
        except (SyntaxError, UnicodeError, LookupError) as error:
            advice = "save it as UTF-8, or name its encoding in a `# coding:` line"
            raise UnreadableError(f"Python cannot decode it ({error}); {advice}") from None
    else:
        import webencodings

        try:
            text = webencodings.decode(data, "utf-8", errors)[0]
        except UnicodeError:
            raise UnreadableError("it is UTF-16 that is damaged or cut short") from None
    refuse_unreadable(text)
    return normalised(text)


def with_bytes_escaped(text: str) -> str:
    """IR that a caller can print: each kept byte is spelt as in the strings of MLIR and LLVM."""
    return re.sub("[\udc80-\udcff]", lambda byte: f"\\{ord(byte[0]) & 0xFF:X}", text)


def normalised(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


class Source:
    """A file's text, with its lines found on demand."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines[:-1])]

    def span(self, start: int, end: int) -> Span:
        starts = self._line_starts
        first, last = bisect_right(starts, start), bisect_right(starts, end)
        columns = start - starts[first - 1] + 1, end - starts[last - 1] + 1
        return Span(self.path, first, columns[0], last, columns[1])

    def offset(self, line: int, column: int) -> int:
        starts = self._line_starts
        return starts[line - 1] + column - 1 if line <= len(starts) else len(self.text)

    def line(self, number: int) -> str | None:
        return self._lines[number - 1] if 1 <= number <= len(self._lines) else None


def is_text(given: str | os.PathLike[str]) -> TypeGuard[str]:
    """Whether this is IR text and not a path. Every function has a brace, and few paths do."""
    return isinstance(given, str) and ("{" in given or "\n" in given)


def source_of(given: str | os.PathLike[str], name: str) -> Source:
    """IR text, which diagnostics call `name`, or else the file at a path."""
    if is_text(given):
        refuse_unreadable(given)
        return Source(name, normalised(given))
    path = os.fspath(given)
    try:
        return Source(path, read_text(path, KEEP_BYTES))
    except UnreadableError as error:
        raise UnreadableError(f"cannot read {path}: {error}") from None


class Sources:
    """The files that diagnostics point into: those given, and others as they are on disk."""

    def __init__(self, *given: Source) -> None:
        self._known: dict[str, Source | None] = {source.path: source for source in given}

    def line(self, path: str, number: int) -> str | None:
        if path not in self._known:
            try:
                # A location may name anything, and reading a device or a pipe could block.
                opened = Source(path, read_text(path)) if os.path.isfile(path) else None
            except UnreadableError:
                opened = None
            self._known[path] = opened
        source = self._known[path]
        return source.line(number) if source else None
