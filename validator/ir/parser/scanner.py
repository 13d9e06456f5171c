"""Finds where statements end and regions begin, without knowing any op's own syntax."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from ptoas_check.validator.source import UnreadableError

MAX_NESTING = 200

NAME = r"%[\w$.\-]+"
USE = rf"{NAME}(?:#\d+)?"
ALIAS = r"[!#][\w$.\-]+"
STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
RESULTS = rf"{NAME}(?::\d+)?(?:\s*,\s*{NAME}(?::\d+)?)*"
#: Ops that may be written without their dialect.
BARE_OPS = {
    "call": "func.call",
    "call_indirect": "func.call_indirect",
    "constant": "func.constant",
    "module": "builtin.module",
    "return": "func.return",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
}
_OP_NAME = r"[A-Za-z_][\w$]*(?:\.[\w$]+)+"
_BARE_OP = rf"(?:{'|'.join(BARE_OPS)})\b(?![.<]|\s*=)"
#: How an op, a block or the definition of an alias starts.
OPENING = re.compile(
    rf"(?:(?P<results>{RESULTS})\s*=\s*)?"
    rf'(?:"(?P<generic>{_OP_NAME})"|(?P<custom>{_OP_NAME}|{_BARE_OP}))'
    rf"|\^(?P<label>[\w$.\-]+)\s*(?=[(:])|(?P<alias>{ALIAS})\s*="
)

_SPLIT = re.compile(r"// -----(?:[ \t]*|(// IR Dump .*))$", re.MULTILINE)
_COMMENT_OR_STRING = re.compile(rf"{STRING}?|//.*")
# `scan` passes over a token that has no group, such as a pair of brackets with none inside.
_FLAT = r'[^()\[\]{}"]*'
_BRACKET = re.compile(
    rf'{STRING}|\({_FLAT}\)|<\{{{_FLAT}\}}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<quote>")'
)
_TOKEN = re.compile(
    r"(?![\s,:=>-])"  # no token starts with these, which is quicker to test than each alternative
    rf'(?:(?P<logical>pto\.vmi\.|"pto\.vmi\.\w*")|{OPENING.pattern}|{_BRACKET.pattern}'
    rf"|{RESULTS}|@{STRING}|[!#@^][\w$.\-]*|\w[\w$.]*)"
)
_DICTIONARY = re.compile(rf"\{{\s*(?:\}}|(?P<key>[A-Za-z_][\w$.]*|{STRING})\s*(?P<then>[=,}}]))")
_OPERANDS = re.compile(r"\s*\(")
_CLOSES = {"(": ")", "[": "]", "{": "}"}


class StructureError(Exception):
    """Text whose statements cannot be told apart."""

    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.offset = offset


class Section(NamedTuple):
    start: int
    limit: int
    #: Whether a pass printed the section, and so may have left out functions that it calls.
    is_dump: bool


def sections(text: str, code: str) -> Iterator[Section]:
    """The parts between lines of `// -----`. `code` is the text without its comments."""
    splits = [
        split
        for split in _SPLIT.finditer(text)
        if not text[text.rfind("\n", 0, split.start()) + 1 : split.start()].strip()
    ]
    bounds = [0, *(split.start() for split in splits), len(text)]
    parts = (re.sub(STRING, "", code[start:limit]) for start, limit in pairwise(bounds))
    depths = [0, *accumulate(part.count("{") - part.count("}") for part in parts)]
    last_at_depth = {depth: at for at, depth in enumerate(depths)}
    first = 0
    while first < len(bounds) - 1:
        # Dashes inside a region that is closed later are only a comment.
        is_closed = depths[first + 1] > depths[first] and last_at_depth[depths[first]] > first
        last = depths.index(depths[first], first + 1) if is_closed else first + 1
        yield Section(bounds[first], bounds[last], bool(first and splits[first - 1][1]))
        first = last


def comments(text: str) -> Iterator[re.Match[str]]:
    return (token for token in _COMMENT_OR_STRING.finditer(text) if token[0][0] == "/")


def without_comments(text: str) -> str:
    """`text` with spaces in place of its comments, so that every offset still holds."""
    return _COMMENT_OR_STRING.sub(_blank, text)


def _blank(token: re.Match[str]) -> str:
    return token[0] if token[0][0] == '"' else " " * len(token[0])


def refuse_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise UnreadableError(f"it nests deeper than the limit of {MAX_NESTING} levels")


def scan(
    text: str, start: int, limit: int, brackets: list[int], holds_regions: bool
) -> tuple[int, bool]:
    """Returns the offset of the statement's end or next region, and whether it is a region.

    `brackets` holds the offsets of the open brackets, since one may enclose a region.
    """
    passed = start
    while token := (_BRACKET if brackets else _TOKEN).search(text, passed, limit):
        (at, passed), kind = token.span(), token.lastgroup
        if kind == "open":
            if text.startswith("{-#", at) and not brackets:
                return _trimmed(text, start, at), False
            if token[0] == "{" and _opens_region(text, start, at, brackets, holds_regions):
                return at, True
            brackets.append(at)
            refuse_nesting(len(brackets))
        elif kind == "close":
            if not brackets and token[0] == "}":
                return _trimmed(text, start, at), False
            if not brackets:
                raise StructureError(f"`{token[0]}` closes nothing", at)
            if _CLOSES[text[opened := brackets.pop()]] != token[0]:
                raise StructureError(f"this `{text[opened]}` is never closed", opened)
        elif kind == "quote":
            raise StructureError("this string is never closed", at)
        elif kind:
            end = _trimmed(text, start, at)
            if kind == "logical" or token["results"] or not _continues(text, start, end, token):
                return end, False
    if brackets:
        raise StructureError(f"this `{text[brackets[-1]]}` is never closed", brackets[-1])
    return _trimmed(text, start, limit), False


def _trimmed(text: str, start: int, at: int) -> int:
    """The end of `text[start:at]` without its trailing white space."""
    while at > start and text[at - 1].isspace():
        at -= 1
    return at


def _continues(text: str, start: int, end: int, opening: re.Match[str]) -> bool:
    """Whether `text[start:end]` takes what follows it as an operand, an attribute or a type."""
    if opening["generic"] and not _OPERANDS.match(text, opening.end()):
        return True  # it is only a string
    if end > start:
        return text.endswith((",", ":", "=", "<", "->"), 0, end)
    if opening["label"] or opening["alias"]:  # as the target in `cf.br ^next(...)` is
        return "\n" not in text[start : opening.start()]
    return text[start - 1] == "="


def _opens_region(text: str, start: int, at: int, brackets: list[int], holds: bool) -> bool:
    """Whether the `{` at `at` opens a region, and not a dictionary of attributes."""
    before = _trimmed(text, start, at)
    if text.endswith(("attributes", "<"), 0, before) or (brackets and text[brackets[-1]] != "("):
        return False
    entry = _DICTIONARY.match(text, at)
    if not entry:
        return holds or not text.endswith("=", 0, before)
    if entry["key"] is None:  # `{}`
        return holds
    # `{name}` is a flag, unless the name is that of an op with no operands.
    terminator = entry["key"] == "return" or entry["key"].endswith((".yield", ".return"))
    return entry["then"] == "}" and holds and (terminator or "\n" in entry[0])
