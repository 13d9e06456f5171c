"""Prints lines of text: in colour with rich on a terminal, and otherwise plainly."""

from __future__ import annotations

import io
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
    if not wants_color(stream):
        stream.writelines(plain_line(line) + "\n" for line in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=io.StringIO(), force_terminal=True, soft_wrap=True)
    for line in lines:
        # Writing is left to us, because rich answers a closed pipe by exiting with status 1.
        with console.capture() as rendered:
            console.print(Text.assemble(*line))
        stream.write(rendered.get())
