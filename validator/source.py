"""Reads source files as people really save them, and maps offsets to lines."""

from __future__ import annotations

import codecs
import os
import re
import stat
from bisect import bisect_right
from functools import cached_property
from typing import TypeGuard

from ptoas_check.rules.errors import cause
from ptoas_check.validator.diagnostics.model import Span

MAX_FILE_BYTES = 64 * 1024 * 1024

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DECLARED_ENCODING = rb"(?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*([-\w.]+)"


class UnreadableError(Exception):
    """Input that cannot be checked at all. The message names the cause."""


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            refuse_oversize(status.st_size)
        with open(path, "rb") as file:
            # A pipe has no size to ask for, so it is read to just past the limit.
            return decode(file.read((status.st_size or MAX_FILE_BYTES) + 1))
    except (OSError, ValueError) as error:
        raise UnreadableError(cause(error)) from None


def refuse_oversize(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")


def refuse_unreadable(text: str) -> None:
    """For text that did not come through `decode`."""
    refuse_oversize(len(text))
    if "\0" in text:
        raise UnreadableError("it is binary data, not text")


def decode(data: bytes) -> str:
    """The text of a file, whatever its encoding and line ends."""
    refuse_oversize(len(data))
    if data.startswith(b"ML\xefR"):
        raise UnreadableError("it is MLIR bytecode; print it as text first")
    text = _decoded(data)
    if "\0" in text:
        raise UnreadableError("it is a binary file, not text")
    return normalised(text)


def normalised(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _decoded(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    # UTF-16 without a mark: source text is mostly ASCII, so every other byte is zero.
    even, odd = data[:4096:2], data[1:4096:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) * 2 > len(zeros) and others.count(0) * 8 < len(others):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        declared = re.match(_DECLARED_ENCODING, data[:1024])
    for encoding in (*([declared[1].decode()] if declared else []), "gb18030"):
        try:
            return data.decode(encoding)
        except (UnicodeError, LookupError):
            continue
    # Only comments and strings can be other than ASCII, so a wrong guess changes no verdict.
    return data.decode("latin-1")


class Source:
    """A file's text, with its lines found on demand."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def span(self, start: int, end: int) -> Span:
        starts = self._line_starts
        first, last = bisect_right(starts, start), bisect_right(starts, end)
        return Span(
            self.path, first, start - starts[first - 1] + 1, last, end - starts[last - 1] + 1
        )

    def offset(self, line: int, column: int) -> int:
        starts = self._line_starts
        return starts[line - 1] + column - 1 if line <= len(starts) else len(self.text)

    def line(self, number: int) -> str | None:
        starts = self._line_starts
        if not 1 <= number <= len(starts):
            return None
        end = starts[number] - 1 if number < len(starts) else len(self.text)
        return self.text[starts[number - 1] : end]


def is_text(given: str | os.PathLike[str]) -> TypeGuard[str]:
    """No function can be written without a brace, and hardly a path has one."""
    return isinstance(given, str) and ("{" in given or "\n" in given)


def source_of(given: str | os.PathLike[str], name: str) -> Source:
    """IR text, which diagnostics call `name`, or else the file at a path."""
    if is_text(given):
        refuse_unreadable(given)
        return Source(name, normalised(given))
    path = os.fspath(given)
    try:
        return Source(path, read_text(path))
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
                found = Source(path, read_text(path)) if os.path.isfile(path) else None
            except UnreadableError:
                found = None
            self._known[path] = found
        source = self._known[path]
        return source.line(number) if source else None
