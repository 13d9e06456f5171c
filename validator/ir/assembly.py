"""Reads and writes an op's operands by the `syntax` of its definition in `dialects`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ptoas_check.validator.ir.core import Attribute, Operation, Value

_PIECE = re.compile(r'%\w+(?:\.\.\.)?|["<]?\$\w+[">]?|\{|\}\*?|\w+|\s+|.')
_LITERAL = re.compile(r'"([^"]*)"|(?:#[\w.]+)?<\s*"?(\w+)"?\s*>|(-?\w+)')
_TOKEN = re.compile(rf"{_LITERAL.pattern}|\S")


class _Group(NamedTuple):
    pieces: Sequence[str | _Group]
    repeats: bool


@cache
def _parsed(syntax: str) -> Sequence[str | _Group]:
    open_groups: list[list[str | _Group]] = [[]]
    for piece in _PIECE.findall(syntax):
        if piece == "{":
            open_groups.append([])
        elif piece[0] == "}":
            group = _Group(open_groups.pop(), piece == "}*")
            open_groups[-1].append(group)
        else:
            open_groups[-1].append(piece)
    return open_groups[0]


def inline_attributes(syntax: str | None) -> list[str]:
    """The attributes that the custom form spells among its operands."""
    return re.findall(r"\$(\w+)", syntax or "")


def literal(text: str) -> int | str | None:
    """The word in `"PIPE_V"`, `<PIPE_V>` or `#pto.pipe<PIPE_V>`, or a number."""
    if not (found := _LITERAL.fullmatch(text)):
        return None
    word = found[found.lastindex or 0]
    return int(word) if re.fullmatch(r"-?\d{1,18}", found[3] or "") else word


class Reading(NamedTuple):
    roles: tuple[str, ...]
    attributes: Mapping[str, Attribute]


def read(syntax: str, head: str) -> Reading | None:
    """`head` has `%` for each operand."""
    tokens = [token[0] for token in _TOKEN.finditer(head)]
    found: list[tuple[str, Attribute]] = []
    if _match(_parsed(syntax), tokens, 0, found) != len(tokens):
        return None
    roles = tuple(name for name, value in found if value is None)
    return Reading(roles, {name: value for name, value in found if value is not None})


def _match(
    pieces: Sequence[str | _Group], tokens: list[str], at: int, found: list[tuple[str, Attribute]]
) -> int | None:
    """Returns the position after the pieces, and adds their operands and attributes to `found`."""
    for piece in pieces:
        token = tokens[at] if at < len(tokens) else ""
        if isinstance(piece, _Group):
            inner: list[tuple[str, Attribute]] = []
            while (end := _match(piece.pieces, tokens, at, inner)) is not None:
                found += inner
                at, inner = end, []
                if not piece.repeats:
                    break
        elif piece.endswith("..."):
            while tokens[at : at + 1] == ["%"]:
                found.append((piece[1:-3], None))
                at += 1 + (tokens[at + 1 : at + 3] == [",", "%"])
        elif "$" in piece:
            if (value := literal(token)) is None:
                return None
            found.append((piece.strip('"<$>'), value))
            at += 1
        elif not piece.isspace():
            if token != ("%" if piece[0] == "%" else piece):
                return None
            found += [(piece[1:], None)] * (token == "%")
            at += 1
    return at


def write(syntax: str, op: Operation, name_of: Callable[[Value], str]) -> tuple[str, list[int]]:
    """The text, and the position of each operand in it."""
    waiting: dict[str, list[int]] = {}
    for at, role in enumerate(op.roles):
        waiting.setdefault(role, []).append(at)
    order: list[int] = []

    def is_present(piece: str | _Group) -> bool:
        if isinstance(piece, _Group) or not (named := re.search(r"([%$])(\w+)", piece)):
            return False
        return bool(waiting.get(named[2])) if named[1] == "%" else named[2] in op.attributes

    def words(pieces: Sequence[str | _Group]) -> Iterator[str]:
        for piece in pieces:
            if isinstance(piece, _Group):
                while any(map(is_present, piece.pieces)):
                    yield from words(piece.pieces)
                    if not piece.repeats:
                        break
                    yield " "
            elif piece[0] == "%":
                queue = waiting.get(piece.strip("%."), [])
                taken = [queue.pop(0) for _ in range(len(queue) if piece[-1] == "." else 1)]
                order.extend(taken)
                yield ", ".join(name_of(op.operands[at]) for at in taken)
            else:
                yield re.sub(r"\$(\w+)", lambda name: str(op.attributes[name[1]]), piece)

    return " ".join("".join(words(_parsed(syntax))).split()), order
