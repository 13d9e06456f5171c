"""Joins old text and new statements, leaving out the statements that nothing uses."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ptoas_check.backend.builder import Ssa, Statement
from ptoas_check.validator.ir.parser.scanner import NAME
from ptoas_check.validator.ir.parser.syntax import ParsedOperation


class Insertion(NamedTuple):
    """New statements at the place where `op` starts."""

    op: ParsedOperation
    indent: str
    statements: list[Statement]


Piece = str | Ssa | Insertion


class Output:
    """The text of `pieces`, and the op of the input that each part of it comes from."""

    def __init__(self, pieces: Sequence[Piece], source: str) -> None:
        self._live = _live_statements(pieces)
        self._taken = set(re.findall(NAME, source))
        self._uses_of_stem: Counter[str] = Counter()
        self._parts: list[str] = []
        self._line = 1
        self._lines: list[int] = []
        self._origins: list[ParsedOperation] = []
        for piece in pieces:
            if isinstance(piece, Insertion):
                self._write_statements(piece.statements, piece.indent)
                self._mark(piece.op)
            else:
                self._write(piece if isinstance(piece, str) else self._name(piece))
        self.text = "".join(self._parts)

    def origin(self, line: int) -> ParsedOperation:
        return self._origins[max(bisect_right(self._lines, line) - 1, 0)]

    def _mark(self, op: ParsedOperation | None) -> None:
        if op:
            self._lines.append(self._line)
            self._origins.append(op)

    def _write(self, text: str) -> None:
        if text.lstrip(" \t").startswith("\n") and self._drop_indent():
            text = text.lstrip(" \t")[1:]  # the line held an op that has been replaced
        self._parts.append(text)
        self._line += text.count("\n")

    def _drop_indent(self) -> bool:
        """Removes the unfinished last line if it is blank."""
        last = len(self._parts) - 1
        while last > 0 and not self._parts[last].strip(" \t"):
            last -= 1
        if last < 0 or not (kept := self._parts[last].rstrip(" \t")).endswith("\n"):
            return False
        self._parts[last:] = [kept]
        return True

    def _write_statements(self, statements: Iterable[Statement], indent: str) -> None:
        for statement in filter(self._live.__contains__, statements):
            self._mark(statement.origin)
            results = ", ".join(map(self._name, statement.results))
            first, *rest = statement.text.split("%")
            uses = zip(statement.operands, rest, strict=True)
            text = first + "".join(self._name(operand) + after for operand, after in uses)
            self._write(f"{results} = {text}" if results else text)
            if statement.body is not None:
                self._parts.append(f" {{\n{indent}  ")
                self._line += 1
                self._write_statements(statement.body, f"{indent}  ")
                self._drop_indent()
                self._write(f"{indent}}}")
            self._write(f"\n{indent}")

    def _name(self, value: Ssa) -> str:
        stem = re.sub(r"^%?\d*|#.*", "", value.stem) or "v"
        while value.name is None:
            count = self._uses_of_stem[stem]
            self._uses_of_stem[stem] += 1
            if (name := f"%{stem}_{count}" if count else f"%{stem}") not in self._taken:
                self._taken.add(name)
                value.name = name
        return value.name


def _live_statements(pieces: Sequence[Piece]) -> set[Statement]:
    pending: list[Statement | None] = []
    for piece in pieces:
        if isinstance(piece, Ssa):
            pending.append(piece.definition)
        elif isinstance(piece, Insertion):
            pending += [statement for statement in piece.statements if statement.effect == "write"]
    live: set[Statement] = set()
    while pending:
        if (statement := pending.pop()) and statement not in live:
            live.add(statement)
            pending += [operand.definition for operand in statement.operands]
            pending += [inner for inner in statement.body or () if inner.effect == "write"]
    return live
