"""Draws the README's pictures from real runs. Run it from the top of the checkout."""

from html import escape
from pathlib import Path
from textwrap import wrap

from ptoas_check import Settings, check_file
from ptoas_check.backend.profile.render import profile_lines
from ptoas_check.kernel_files import checked_entry
from ptoas_check.profiling import Profiler
from ptoas_check.validator.diagnostics.render.text import Line, plain_line, report_lines
from ptoas_check.validator.source import Sources

KERNEL = "examples/mistakes/decay.py"
PICTURE = Path("docs/diagnostic.svg")
PROFILE_PICTURE = Path("docs/profile.svg")
_COLOURS = {
    "cyan": "#76e3ea",
    "red": "#ff7b72",
    "blue": "#79c0ff",
    "yellow": "#e3b341",
    "green": "#7ee787",
}
_CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 8, 19, 16
_COLUMNS = 104


def picture() -> str:
    lines = filter(None, report_lines(check_file(KERNEL, settings=Settings())))
    return _drawn([row for line in lines for row in _wrapped(line)])


def _wrapped(line: Line) -> list[Line]:
    """Breaks the last piece of a long line, as a help line is too wide for a page."""
    *head, (text, style) = line
    indent = len(plain_line(head))
    first, *rest = wrap(text, _COLUMNS - indent) if indent + len(text) > _COLUMNS else [text]
    return [[*head, (first, style)], *([(" " * indent + row, style)] for row in rest)]


def profile_picture() -> str:
    profiler = Profiler(checked_entry("examples/tutorial/silu.py", "silu(8)", Settings()))
    lines = profile_lines(profiler.run_made_up({}, ""), Sources())
    return _drawn(
        [[(text.replace(f"{Path.cwd()}/", ""), style) for text, style in line] for line in lines]
    )


def _drawn(lines: list[Line]) -> str:
    width = max(len(plain_line(line)) for line in lines) * _CELL_WIDTH + 2 * _MARGIN
    height = len(lines) * _CELL_HEIGHT + 2 * _MARGIN
    rows = []
    for number, line in enumerate(lines, 1):
        pieces = "".join(_piece(text, style) for text, style in line)
        y = _MARGIN + number * _CELL_HEIGHT - 5
        rows.append(f'<text x="{_MARGIN}" y="{y}" xml:space="preserve">{pieces}</text>\n')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" fill="#e6edf3"'
        ' font-family="monospace" font-size="13">\n'
        f'<rect width="100%" height="100%" rx="6" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
    )


def _piece(text: str, style: str) -> str:
    words = style.split()
    fill = "".join(f' fill="{_COLOURS[word]}"' for word in words if word in _COLOURS)
    weight = ' font-weight="bold"' if "bold" in words else ""
    return f"<tspan{fill}{weight}>{escape(text)}</tspan>"


if __name__ == "__main__":
    PICTURE.write_text(picture(), encoding="utf-8")
    PROFILE_PICTURE.write_text(profile_picture(), encoding="utf-8")
