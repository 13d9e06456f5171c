"""Prints lines of text: in colour with rich on a terminal, and otherwise plainly."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TextIO

from ptoas_check.validator.output.text import Line, plain_line


def wants_color(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    forced = bool(os.environ.get("FORCE_COLOR"))
    return forced or (stream.isatty() and os.environ.get("TERM") != "dumb")


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    if not wants_color(stream):
        stream.writelines(plain_line(line) + "\n" for line in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, force_terminal=True, soft_wrap=True)
    for line in lines:
        console.print(Text.assemble(*line))
