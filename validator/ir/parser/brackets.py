"""Splits text at the marks that no bracket holds."""

import re
from collections.abc import Iterator

from ptoas_check.validator.ir.parser.scanner import STRING, refuse_nesting

_PUNCTUATION = re.compile(rf"{STRING}|->|>=|<=|::|[(\[{{<>}}\]):,]")


def outside_brackets(text: str, start: int = 0) -> Iterator[tuple[str, int, int]]:
    """Each `:`, `,` and `->` of `text` that no bracket holds, and each outermost bracket."""
    depth = opened = 0
    for token in _PUNCTUATION.finditer(text, start):
        mark = token[0]
        if mark in "([{<":
            opened = opened if depth else token.start()
            refuse_nesting(depth := depth + 1)
        elif mark in ")]}>" and depth:
            depth -= 1
            if not depth:
                yield text[opened], opened, token.end()
        elif not depth and mark in (":", ",", "->"):
            yield mark, token.start(), token.end()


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
