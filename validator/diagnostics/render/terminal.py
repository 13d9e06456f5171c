"""Prints lines of text: in colour with rich on a terminal, and otherwise plainly."""

import os
from collections.abc import Iterable
from typing import TextIO

from ptoas_check.validator.diagnostics.render.text import Line, plain_line


def wants_color(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    forced = bool(os.environ.get("FORCE_COLOR"))
    return forced or (stream.isatty() and os.environ.get("TERM") != "dumb")


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    spell = _colored_line if wants_color(stream) else plain_line
    stream.write("".join(f"{spell(line)}\n" for line in lines))


def _colored_line(line: Line) -> str:
    from rich.style import Style  # rich's console is too slow for thousands of lines

    return "".join(Style.parse(style).render(text) for text, style in line)
