"""Splits text at the marks that no bracket holds."""

import re
from collections.abc import Iterator

from ptoas_check.validator.ir.parser.scanner import STRING, refuse_nesting

# A type's `<...>` that holds no further bracket is `flat`, and is passed in one step.
# The lookahead only saves time.
_PUNCTUATION = re.compile(
    rf"(?=[^\w\s])(?:{STRING}|>=|<=|::|(?P<mark>->|:|,)"
    r"|(?P<flat>(?<=\w)<[\w ,!.?]*>)|(?P<open>[(\[{<])|(?P<close>[)\]}>]))"
)


def outside_brackets(text: str, start: int = 0) -> Iterator[tuple[str, int, int]]:
    """Each `:`, `,` and `->` that no bracket holds, and each outermost bracket but a flat one."""
    depth = opened = 0
    for token in _PUNCTUATION.finditer(text, start):
        kind = token.lastgroup
        if kind == "flat":
            refuse_nesting(depth + 1)
        elif kind == "open":
            opened = opened if depth else token.start()
            refuse_nesting(depth := depth + 1)
        elif kind == "close" and depth:
            depth -= 1
            if not depth:
                yield text[opened], opened, token.end()
        elif kind == "mark" and not depth:
            yield token[0], token.start(), token.end()


def first_bracket(wanted: str, text: str) -> int:
    """The offset of the first outermost bracket of this kind, or else the text's length."""
    return next((start for mark, start, _ in outside_brackets(text) if mark == wanted), len(text))


def split_at(wanted: str, text: str) -> tuple[str, str | None]:
    """The text before the first such mark, and the text after it if there is one."""
    for mark, start, end in outside_brackets(text):
        if mark == wanted:
            return text[:start].strip(), text[end:].strip()
    return text.strip(), None


def comma_separated(text: str) -> list[str]:
    commas = [start for mark, start, _ in outside_brackets(text) if mark == ","]
    bounds = zip([-1, *commas], [*commas, len(text)], strict=True)
    return [text[first + 1 : last].strip() for first, last in bounds] if text.strip() else []


def first_group(text: str, start: int = 0) -> tuple[str, int] | None:
    """What the `(` at `start` holds, and the position after its `)`."""
    if not text.startswith("(", start):
        return None
    group = next(outside_brackets(text, start), None)
    return (text[start + 1 : group[2] - 1], group[2]) if group else None
