"""Reads the types and attributes of IR text.

The few spellings that fill most files are matched here, and the grammar takes all others. Loading
it takes a third as long as the whole check of a small file, which most files are thus spared.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import types
from ptoas_check.validator.ir.core import Attribute, FunctionType, Verbatim
from ptoas_check.validator.ir.parser.brackets import comma_separated, split_at
from ptoas_check.validator.ir.parser.literals import BUILTIN_SCALAR, TermError, number, unexpected
from ptoas_check.validator.ir.parser.scanner import STRING
from ptoas_check.validator.ir.types import Type

_USUAL_TYPE = re.compile(
    rf"({BUILTIN_SCALAR})|!pto\.vmi\.vreg<(\d{{1,9}})x({BUILTIN_SCALAR})>"
    rf"|!pto\.vmi\.mask<(\d{{1,9}})xpred>|!pto\.ptr<({BUILTIN_SCALAR}), ([a-z]+)>",
    re.ASCII,
)
_USUAL_VALUE = re.compile(
    r'(-?\d{1,40}(?:\.\d+(?:e[-+]?\d+)?)?)(?: : [a-z]\w*)?|"([^"\\\n]*)"'
    r"|array<i32: (\d(?:, \d)*)>|(#pto\.\w+<\w+>)",
    re.ASCII,
)
_KEY = re.compile(rf"([A-Za-z_][\w$.]*|{STRING})\s*")


@lru_cache(maxsize=1 << 12)
def parse_type(text: str, rules: Rules) -> Type:
    """The type that `text` spells, with the usual name of its memory space."""
    type: Type = _usual_type(text) or _by_grammar(text, "type")
    # Only MLIR's own types go without a `!`.
    if type.kind == "other" and text.isidentifier() and text != "none":
        raise TermError(f"`{text[:40]}` is not a type")
    return type if type.space is None else type._replace(space=rules.space(type.space))


def _usual_type(text: str) -> Type | None:
    if not (usual := _USUAL_TYPE.fullmatch(text)):
        return None
    name, lanes, element, mask_lanes, pointee, space = usual.groups()
    if name:
        return types.scalar(name)
    if lanes:
        return types.vreg(int(lanes), element)
    return types.mask(int(mask_lanes)) if mask_lanes else types.ptr(pointee, space)


def parse_signature(text: str, rules: Rules) -> tuple[tuple[Type, ...], tuple[Type, ...] | None]:
    """The types before and after the arrow of `a, b -> c`. The latter are `None` without one."""
    operands, results = split_at("->", text)
    return _type_list(operands, rules), None if results is None else _type_list(results, rules)


@lru_cache(maxsize=1 << 12)
def _type_list(text: str, rules: Rules) -> tuple[Type, ...]:
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    return tuple(parse_type(item, rules) for item in comma_separated(text))


def entries_of(dictionaries: Iterable[str]) -> dict[str, str]:
    """The text of each `name = value` in these `{...}`, by name."""
    entries = {}
    for entry in (item for text in dictionaries for item in comma_separated(text[1:-1])):
        name = key[1].strip('"') if (key := _KEY.match(entry)) else entry
        if name in entries:
            raise TermError(f"`{name}` is given twice")
        entries[name] = entry
    return entries


def parse_entry(entry: str, rules: Rules) -> Attribute:
    """The value of `name = value`. A name alone is a flag."""
    key = _KEY.match(entry)
    rest = entry[key.end() :] if key else entry
    if not key or rest[:1] not in ("", "="):
        raise unexpected(rest)
    return parse_attribute(rest[1:].strip(), rules) if rest else True


def parse_attribute(text: str, rules: Rules) -> Attribute:
    if text.startswith("(") and "->" in text:
        inputs, results = parse_signature(text, rules)
        return FunctionType(inputs, results or ())
    if not (usual := _USUAL_VALUE.fullmatch(text)):
        value: Attribute = _by_grammar(text, "value")
        return value
    digits, string, sizes, dialect_attribute = usual.groups()
    if digits:
        return number(digits)
    if sizes:
        return tuple(map(int, sizes.split(",")))
    return Verbatim(text) if dialect_attribute else string


@lru_cache(maxsize=1 << 14)
def _by_grammar(text: str, start: str) -> Any:
    from ptoas_check.validator.ir.parser.grammar import parse

    return parse(text, start)
