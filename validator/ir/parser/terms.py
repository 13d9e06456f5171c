"""Reads the types and attributes of IR text. Each distinct text is read once.

The few spellings that fill most files are matched here, and the grammar takes all others. Loading
it takes a third as long as the whole check of a small file, which most files are thus spared.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import types
from ptoas_check.validator.ir.core import Attribute, FunctionType, Verbatim
from ptoas_check.validator.ir.parser.brackets import comma_separated, outside_brackets
from ptoas_check.validator.ir.parser.literals import TermError, named_type, number
from ptoas_check.validator.ir.types import Type

_ELEMENT = r"index|[bsu]?[fi]\d\w*"
_USUAL_TYPE = re.compile(
    rf"({_ELEMENT})|!pto\.vmi\.vreg<(\d{{1,9}})x({_ELEMENT})>|!pto\.vmi\.mask<(\d{{1,9}})xpred>"
    rf"|!pto\.ptr<({_ELEMENT}), ([a-z]+)>",
    re.ASCII,
)
_USUAL_VALUE = re.compile(
    r'(-?\d{1,40}(?:\.\d+(?:e[-+]?\d+)?)?)(?: : [a-z]\w*)?|"([^"\\\n]*)"'
    r"|array<i32: (\d(?:, \d)*)>|(#pto\.\w+<\w+>)",
    re.ASCII,
)
_ENTRY = re.compile(r"([A-Za-z_][\w.]*)(?: = (.+))?", re.DOTALL)


class TypeSignature(NamedTuple):
    """`a, b -> c`. Without an arrow, `results` is `None`."""

    operands: tuple[Type, ...]
    results: tuple[Type, ...] | None


@lru_cache(maxsize=1 << 12)
def parse_type(text: str) -> Type:
    found: Type = _usual_type(text) or _by_grammar(text, "type")
    if found.kind == "other":
        _refuse_bare_name(text)
    return found


def _usual_type(text: str) -> Type | None:
    if not (usual := _USUAL_TYPE.fullmatch(text)):
        return None
    name, lanes, element, mask_lanes, pointee, space = usual.groups()
    if name:
        return named_type(name)
    if lanes:
        return types.vreg(int(lanes), element)
    return types.mask(int(mask_lanes)) if mask_lanes else types.ptr(pointee, space)


def _refuse_bare_name(text: str) -> None:
    """For text that names no scalar. Only MLIR's own types go without a `!`."""
    if text.isidentifier() and text != "none":
        raise TermError(f"`{text[:40]}` is not a type")


@lru_cache(maxsize=1 << 12)
def parse_signature(text: str) -> TypeSignature:
    """Signatures are many and their types few, so the parser is given one type at a time."""
    arrow = next((end for mark, _, end in outside_brackets(text) if mark == "->"), None)
    if arrow is None:
        return TypeSignature(_type_list(text), None)
    return TypeSignature(_type_list(text[: arrow - 2]), _type_list(text[arrow:]))


@lru_cache(maxsize=1 << 12)
def _type_list(text: str) -> tuple[Type, ...]:
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
    return tuple(map(parse_type, comma_separated(text)))


def type_in(text: str, rules: Rules) -> Type:
    """The type that `text` spells. One of another dialect that cannot be read is kept as text."""
    try:
        return canonical(parse_type(text), rules)
    except TermError:
        _refuse_bare_name(text)
        return Type("other", text=text)


def signature_in(text: str, rules: Rules) -> TypeSignature:
    operands, results = parse_signature(text)
    return TypeSignature(
        tuple([canonical(type, rules) for type in operands]),
        results and tuple([canonical(type, rules) for type in results]),
    )


@lru_cache(maxsize=1 << 12)
def canonical(type: Type, rules: Rules) -> Type:
    """The type with the usual name of its space. Equal types become one object."""
    return type if type.space is None else type._replace(space=rules.space(type.space))


def parse_entry(text: str) -> tuple[str, Attribute]:
    """One `name = value` of an attribute dictionary. A name alone is a flag."""
    entry = _ENTRY.fullmatch(text)
    if entry and (value := entry[2] is None or _usual_value(entry[2])) is not None:
        return entry[1], value
    found: tuple[str, Attribute] = _by_grammar(text, "entry")
    return found


def parse_attribute(text: str) -> Attribute:
    usual = _usual_value(text)
    found: Attribute = _by_grammar(text, "value") if usual is None else usual
    return found


def _usual_value(text: str) -> Attribute:
    if text.startswith("(") and "->" in text:
        inputs, results = parse_signature(text)
        return FunctionType(inputs, results or ())
    if not (usual := _USUAL_VALUE.fullmatch(text)):
        return None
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
