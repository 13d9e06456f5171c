"""Reads and writes an op's operands by one of its forms. `rules.syntax` describes the language."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.syntax import Form, Group, pieces_of
from ptoas_check.validator.ir.core import Attribute, Operation

_LITERAL = re.compile(r'"((?:[^"\\]|\\.)*)"|(?:#[\w.]+)?<\s*"?(\w+)"?\s*>|(-?\w+)')
_TOKEN = re.compile(rf"{_LITERAL.pattern}|\S")
_NUMBER = re.compile(r"-?\d{1,18}")
_NAMED = re.compile(r"([%$])(\w+)")

#: An operand's role with `None`, or an attribute's name with its value.
_Read = list[tuple[str, Attribute]]


def literal(text: str) -> int | str | None:
    """The word in `"PIPE_V"`, `<PIPE_V>` or `#pto.pipe<PIPE_V>`, or a number."""
    if not (match := _LITERAL.fullmatch(text)):
        return None
    word = match[match.lastindex or 0]
    return int(word) if _NUMBER.fullmatch(match[3] or "") else word


class Reading(NamedTuple):
    form: Form
    roles: tuple[str, ...]
    attributes: Mapping[str, Attribute]


@lru_cache(maxsize=1 << 12)
def read(form: Form, head: str) -> Reading | None:
    """`head` is the text before the op's attributes and types, with `%` for each operand."""
    tokens = [token[0] for token in _TOKEN.finditer(head)]
    parts: _Read = []
    if _match(pieces_of(form.text), tokens, 0, parts) != len(tokens):
        return None
    roles = tuple(name for name, value in parts if value is None)
    return Reading(form, roles, {name: value for name, value in parts if value is not None})


def _match(pieces: Sequence[str | Group], tokens: list[str], at: int, parts: _Read) -> int | None:
    """Returns the position after the pieces, and adds their operands and attributes to `parts`."""
    for piece in pieces:
        token = tokens[at] if at < len(tokens) else ""
        if isinstance(piece, Group):
            inner: _Read = []
            while (end := _match(piece.pieces, tokens, at, inner)) is not None and end > at:
                parts += inner
                at, inner = end, []
                if not piece.repeats:
                    break
        elif piece.endswith("..."):
            at = _match_list(piece, tokens, at, parts)
        elif "$" in piece:
            if (value := literal(token)) is None or (piece[0] == '"' and token[0] != '"'):
                return None
            parts.append((piece.strip('"<$>'), value))
            at += 1
        elif not piece.isspace():
            if token != ("%" if piece[0] == "%" else piece):
                return None
            if token == "%":
                parts.append((piece[1:], None))
            at += 1
    return at


def _match_list(piece: str, tokens: list[str], at: int, parts: _Read) -> int:
    def is_item(position: int) -> bool:
        token = tokens[position] if position < len(tokens) else ""
        return token == "%" if piece[0] == "%" else bool(_NUMBER.fullmatch(token))

    name, items = piece[1:-3], []
    while is_item(at):
        items.append(tokens[at])
        at += 1 + (tokens[at + 1 : at + 2] == [","] and is_item(at + 2))
    parts += [(name, None)] * len(items) if piece[0] == "%" else [(name, tuple(map(int, items)))]
    return at


class Writing(NamedTuple):
    text: str
    #: The position in the op of each operand in the text.
    order: list[int]


def write(form: Form, op: Operation, name_at: Callable[[int], str]) -> Writing | None:
    """Spells the op's operands. `None` if the form has other operands or attributes."""
    waiting: dict[str, list[int]] = {}
    for at, role in enumerate(op.roles):
        waiting.setdefault(role, []).append(at)
    order: list[int] = []

    def is_present(piece: str | Group) -> bool:
        if isinstance(piece, Group) or not (named := _NAMED.search(piece)):
            return False
        return bool(waiting.get(named[2])) if named[1] == "%" else named[2] in op.attributes

    def words(pieces: Sequence[str | Group]) -> Iterator[str]:
        for piece in pieces:
            if isinstance(piece, Group):
                while any(map(is_present, piece.pieces)):
                    yield from words(piece.pieces)
                    if not piece.repeats:
                        break
                    yield " "
            elif piece[0] == "%":
                queue = waiting.get(piece.strip("%."), [])
                taken = [queue.pop(0) for _ in range(len(queue) if piece[-1] == "." else 1)]
                order.extend(taken)
                yield ", ".join(map(name_at, taken))
            elif named := _NAMED.search(piece):
                yield _attribute(piece, op.attributes[named[2]])
            else:
                yield piece

    try:
        text = " ".join("".join(words(pieces_of(form.text))).split())
    except LookupError:
        return None
    is_selected = form.selector is None or form.selector in op.attributes
    return Writing(text, order) if is_selected and len(order) == len(op.operands) else None


def _attribute(piece: str, value: Attribute) -> str:
    if isinstance(value, tuple) and piece.endswith("..."):
        return ", ".join(map(str, value))
    if piece[0] == '"':
        return quoted(str(value))
    return f"<{value}>" if piece[0] == "<" else str(value)


def quoted(text: str) -> str:
    """A string literal of `text`, whose existing escapes are kept."""
    escaped = re.sub(r'(\\.)|["\\\x00-\x1f]', lambda m: m[1] or f"\\{ord(m[0]):02X}", text)
    return f'"{escaped}"'
