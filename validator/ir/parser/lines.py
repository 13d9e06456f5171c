"""Splits a whole text into the shapes of its lines and the names that fill them, in a few passes.

Most statements fill one line, and differ from an earlier one only in their names. With this the
reader finds such a statement by one look-up.
"""

import re
from bisect import bisect_right
from itertools import accumulate

from ptoas_check.validator.ir.parser.scanner import NAME, RESULTS, without_comments
from ptoas_check.validator.source import Source

#: Stands for a name in a shape. No text that is read holds it.
HOLE = "\0"

_USE = re.compile(rf"({NAME}(?:#\d+)?)")
_HOLES = RESULTS.replace(NAME, HOLE)
#: A line that surely starts another statement, or closes the region.
_STARTS_STATEMENT = re.compile(rf'\s*(?:(?:{_HOLES} = )?"?[a-z]+\.[a-z]|\}}|return\b)')


class Lines:
    """Lines count from 0 here."""

    def __init__(self, source: Source) -> None:
        #: The text, with spaces in place of its comments.
        self.text = text = without_comments(source.text)
        pieces = _USE.split(text)
        self.names = pieces[1::2]
        distinct: dict[str, str] = {}
        lines = HOLE.join(pieces[::2]).split("\n")
        self.shapes = list(map(distinct.setdefault, lines, lines))
        self.starts = source.line_starts
        holes = {shape: shape.count(HOLE) for shape in distinct}
        #: For each line, the position in `names` of its first name.
        self.first_names = [0, *accumulate(map(holes.__getitem__, self.shapes))]
        #: For each line, whether the next one that is not blank cannot continue it.
        self.is_complete: list[bool] = []
        begins = {each: bool(_STARTS_STATEMENT.match(each)) for each in distinct if each.strip()}
        follows = False
        for shape in reversed(self.shapes):
            self.is_complete.append(follows)
            follows = begins.get(shape, follows)
        self.is_complete.reverse()

    def number(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def after(self, offset: int) -> int | None:
        """The next line, if `offset` is at the end of one."""
        return bisect_right(self.starts, offset) if self.text.startswith("\n", offset) else None
