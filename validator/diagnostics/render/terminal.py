"""Prints lines of text: in colour with rich on a terminal, and otherwise plainly."""

import os
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import TextIO

from ptoas_check.validator.diagnostics.render.text import Line, plain_line

# A terminal flushes after each write that has a line end, so lines are written in bulk.
_LINES_IN_WRITE = 256


def wants_color(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    forced = bool(os.environ.get("FORCE_COLOR"))
    return forced or (stream.isatty() and os.environ.get("TERM") != "dumb")


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    texts = map(_colored_line if wants_color(stream) else plain_line, lines)
    while chunk := list(islice(texts, _LINES_IN_WRITE)):
        stream.write("\n".join(chunk) + "\n")


def _colored_line(line: Line) -> str:
    return "".join([_template(style) % text for text, style in line])


@cache
def _template(style: str) -> str:
    """`%s` between a style's escape codes. rich's console is too slow for thousands of lines."""
    from rich.style import Style

    return Style.parse(style).render("%s")
