"""Converts between our places, which count characters from 1, and the editor's."""

import re

from lsprotocol import types as lsp

from ptoas_check.validator.diagnostics.model import Span

# The codec of each position encoding, and the bytes in one of its units.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class EditorPositions:
    def __init__(self, text: str, encoding: str) -> None:
        # Not `splitlines`: a form feed or U+2028 ends no line in an editor.
        self._lines = re.split(r"\r\n|\r|\n", text)
        self._codec, self._unit = _CODECS[encoding]
        self._mark = int(text.startswith("\ufeff"))  # a check does not count it

    def range(self, span: Span) -> lsp.Range:
        """Converts a span. One without an end runs to the end of its line."""
        line = self._lines[self._index(span.line)]
        if span.end_line:
            end = self._position(span.end_line, span.end_column)
            return lsp.Range(self._position(span.line, span.column), end)
        start = max(span.column, len(line) - len(line.lstrip()) + 1)
        return lsp.Range(self._position(span.line, start), self._position(span.line, len(line) + 1))

    def line_and_column(self, at: lsp.Position) -> tuple[str, int]:
        """The line of a position, and the number of characters before it there."""
        line = self._lines[index := self._index(at.line + 1)]
        before = line.encode(self._codec, "surrogatepass")[: at.character * self._unit]
        mark = 0 if index else self._mark
        return line[mark:], len(before.decode(self._codec, "ignore")) - mark

    def _index(self, line: int) -> int:
        return min(max(line, 1), len(self._lines)) - 1

    def _position(self, line: int, column: int) -> lsp.Position:
        index = self._index(line)
        before = self._lines[index][: max(column - 1, 0) + (0 if index else self._mark)]
        return lsp.Position(index, len(before.encode(self._codec, "surrogatepass")) // self._unit)


def touches(first: lsp.Range, second: lsp.Range) -> bool:
    return first.start <= second.end and second.start <= first.end
