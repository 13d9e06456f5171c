"""Finds the values that a function's, loop's or block's header defines."""

from __future__ import annotations

import re
from functools import lru_cache

from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.scanner import NAME
from ptoas_check.validator.ir.parser.scopes import Scopes
from ptoas_check.validator.ir.parser.statement import Statements, comma_separated, outside_brackets

_DECLARATION = re.compile(rf"\s*({NAME})\s*:([^{{]*?)(?:\{{.*|\bloc\(.*)?", re.DOTALL)
_NAME_AND_ROLE = re.compile(rf"({NAME})(#\d+)?(\s*=)?")


def declared_arguments(text: str, statements: Statements) -> list[Value]:
    """The values of the first `(%a: type, ...)` in `text`."""
    return [Value(statements.type(type), name) for name, type in _declarations(text)]


@lru_cache(maxsize=1 << 10)
def _declarations(text: str) -> tuple[tuple[str, str], ...]:
    lists = (text[a + 1 : b - 1] for mark, a, b in outside_brackets(text) if mark == "(")
    matches = map(_DECLARATION.fullmatch, comma_separated(next(lists, "")))
    return tuple((found[1], found[2].strip()) for found in matches if found)


def header_values(
    op: str, header: str, scopes: Scopes, statements: Statements
) -> tuple[list[Value], set[str]]:
    """The arguments of the op's first region, and their names."""
    if op.endswith(".func"):
        arguments = declared_arguments(header, statements)
    else:
        # `%i = %start` defines `%i`. So does a new name in the header of an op of unknown syntax.
        known_syntax = op in ("scf.for", "scf.if", "scf.while", "scf.index_switch")
        names = (
            name
            for name, index, assigned in _NAME_AND_ROLE.findall(header)
            if assigned or not (known_syntax or index or name in scopes.visible)
        )
        arguments = [Value(name=name) for name in dict.fromkeys(names)]
    return arguments, {argument.name or "" for argument in arguments}
