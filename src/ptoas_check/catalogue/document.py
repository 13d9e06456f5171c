"""A page as a list of blocks, laid out for a terminal or as Markdown."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ptoas_check.validator.diagnostics.render.text import Line, printable

_TEXT_WIDTH = 100


class Heading(NamedTuple):
    text: str
    level: int = 3


class Listing(NamedTuple):
    lines: Sequence[str]
    language: str = "mlir"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __bool__(self) -> bool:
        return bool(self.rows)


#: A string is a paragraph. An empty one is left out, and so is a table without rows.
Block = Heading | str | Listing | Table


def quoted(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def terminal_lines(blocks: Iterable[Block]) -> Iterator[Line]:
    for index, block in enumerate(filter(None, blocks)):
        if index:
            yield []
        match block:
            case Heading(text):
                yield [(printable(text.replace("`", "")), "bold underline")]
            case str(text):
                wrapped = textwrap.wrap(text, _TEXT_WIDTH, break_on_hyphens=False)
                yield from ([(printable(line), "")] for line in wrapped)
            case Listing(lines):
                yield from ([(f"    {printable(line)}", "cyan")] for line in lines)
            case Table():
                yield from _aligned(block)


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_markdown_block, filter(None, blocks))) + "\n"


def _filled_columns(table: Table) -> list[list[str]]:
    """The header and the rows, without the columns that hold nothing."""
    columns = [column for column in zip(table.header, *table.rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def _aligned(table: Table) -> Iterator[Line]:
    rows = [[printable(cell.replace("`", "")) for cell in row] for row in _filled_columns(table)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, row in enumerate(rows):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield [(f"  {'  '.join(cells)}".rstrip(), "" if index else "bold")]


def _markdown_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_inline(text)}"
        case str(text):
            return _inline(text)
        case Listing(lines, language):
            indented = (re.sub(r"^(?=\s*```)", "    ", printable(line)) for line in lines)
            return "\n".join([f"```{language}", *indented, "```"])
    header, *rows = ([_inline(c).replace("|", "\\|") for c in r] for r in _filled_columns(block))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _inline(text: str) -> str:
    """Keeps code spans, and makes sure that nothing outside them is markup."""
    pieces = re.split(r"(`[^`]+`)", printable(text))
    pieces[::2] = [re.sub(r"[\\<\[*`]", r"\\\g<0>", piece) for piece in pieces[::2]]
    return "".join(pieces)
