"""Splits the text of one statement into its head, attributes and types."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir.core import Attribute
from ptoas_check.validator.ir.parser import forms, terms
from ptoas_check.validator.ir.parser.scanner import ALIAS, STRING, refuse_nesting
from ptoas_check.validator.ir.parser.syntax import Syntax
from ptoas_check.validator.ir.parser.terms import Signature, TermError
from ptoas_check.validator.ir.types import Type, scalar

MAX_ALIAS_CHARACTERS = 1 << 16

_PUNCTUATION = re.compile(rf"{STRING}|->|>=|<=|::|[(\[{{<]|[)\]}}>]|:|,")
_ALIAS = re.compile(rf"{STRING}|{ALIAS}")
_VMI_TYPE = re.compile(rf"{STRING}|!pto\.vmi\.\w+(?:\s*<(?:[^<>]|<[^<>]*>)*>)?")
_TYPED_GROUP = re.compile(r"\b(?:ins|outs)\s*\(([^():]*):([^()]*)\)")
# These words introduce a later region, and end the types before the first.
_LATER_REGION = re.compile(r"(?<=[\s)>])(?:else|do|case|default)\b")
_CAST = re.compile(r"\sto\s")
_FUNCTIONS = ("func.func", "llvm.func", "gpu.func")


class _Parts(NamedTuple):
    head: str
    dictionaries: list[str]
    signature: str | None


def outside_brackets(text: str) -> Iterator[tuple[str, int, int]]:
    """Each `:`, `,` and `->` of `text` that no bracket holds, and each outermost bracket."""
    depth = opened = 0
    for token in _PUNCTUATION.finditer(text):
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


def comma_separated(text: str) -> list[str]:
    commas = [start for mark, start, _ in outside_brackets(text) if mark == ","]
    bounds = zip([-1, *commas], [*commas, len(text)], strict=True)
    return [item for first, last in bounds if (item := text[first + 1 : last].strip())]


def _split(text: str) -> _Parts:
    head, dictionaries, done, colon = [], [], 0, None
    for mark, start, end in outside_brackets(text):
        if mark == "{" or text.startswith("<{", start):
            dictionaries.append(text[start:end].removeprefix("<").removesuffix(">"))
            head.append(re.sub(r"\battributes\s*$", "", text[done:start]))
            done = end
        elif mark == ":" and colon is None:
            head.append(text[done:start])
            done, colon = end, len(head)
    head.append(text[done:])
    signature = None if colon is None else "".join(head[colon:]).strip()
    return _Parts(" ".join("".join(head[:colon]).split()), dictionaries, signature)


class Statements:
    """Reads the statements of one section, whose aliases it knows."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._aliases: dict[str, str] = {}

    def define_alias(self, name: str, text: str) -> None:
        expanded = self._expanded(text)
        # A larger one can only be data, or an alias that doubles another again and again.
        if len(expanded) <= MAX_ALIAS_CHARACTERS:
            self._aliases[name] = expanded

    def type(self, text: str) -> Type:
        """The type that `text` spells; one that cannot be read is kept as text."""
        try:
            return _canonical(terms.parse_type(self._expanded(text)), self._rules)
        except TermError:
            return Type("other", text=text)

    def read(self, name: str, generic: bool, text: str) -> Syntax:
        """`text` follows the op's name. It has `%` for each value, and lacks its regions."""
        return _read(name, generic, self._expanded(text), self._rules)

    def _expanded(self, text: str) -> str:
        if not self._aliases:
            return text
        return _ALIAS.sub(lambda found: self._aliases.get(found[0], found[0]), text)


# Files repeat each other's statements, and the engine keeps its verdicts by their `Syntax`.
@lru_cache(maxsize=1 << 14)
def _read(name: str, generic: bool, text: str, rules: Rules) -> Syntax:
    parts = _split(text)
    syntax = Syntax(parts.head, generic)
    try:
        if name.startswith(VMI_PREFIX):
            _read_vmi(name, syntax, parts, rules)
        else:
            _read_other(name, syntax, parts, text, rules)
    except TermError as error:
        syntax.fault = ("syntax", str(error))
    return syntax


def _read_vmi(name: str, syntax: Syntax, parts: _Parts, rules: Rules) -> None:
    syntax.attributes = _attributes(parts.dictionaries)
    if parts.signature is None:
        raise TermError("its types are missing")
    syntax.listed_types, syntax.result_types = _signature(parts.signature, rules)
    if rule := rules.op(name):
        forms.bind(rule, syntax)
    else:
        # The engine reports an op that the rules lack.
        syntax.roles = ("",) * parts.head.count("%")


def _read_other(name: str, syntax: Syntax, parts: _Parts, text: str, rules: Rules) -> None:
    if syntax.generic and parts.signature is None:
        raise TermError("its types are missing")
    syntax.vmi_types = tuple(
        terms.parse_type(found) for found in _VMI_TYPE.findall(text) if found[0] == "!"
    )
    with contextlib.suppress(TermError):
        syntax.attributes = _attributes(parts.dictionaries)
    with contextlib.suppress(TermError):
        _other_types(name, syntax, parts, rules)
    if (rule := rules.op(name)) is not None:
        forms.bind_if_listed(rule, syntax)


def _other_types(name: str, syntax: Syntax, parts: _Parts, rules: Rules) -> None:
    """Types are trusted only where the syntax leaves no doubt about whose they are."""
    values = parts.head.count("%")
    if name in _FUNCTIONS and not syntax.generic:
        syntax.result_types = ()
        return
    if groups := _TYPED_GROUP.findall(parts.head):
        listed = _signature(",".join(types for _, types in groups), rules).operands
        syntax.listed_types = syntax.operand_types = listed if len(listed) == values else ()
        syntax.head = _TYPED_GROUP.sub(lambda m: m[0].split(":")[0].rstrip() + ")", parts.head)
        return
    if parts.signature is not None:
        text = _LATER_REGION.split(parts.signature)[0]
        syntax.listed_types, syntax.result_types = _signature(_CAST.sub(" -> ", text), rules)
    arrows = [end for mark, _, end in outside_brackets(parts.head) if mark == "->"]
    if arrows and name.startswith("scf."):
        text = _LATER_REGION.split(parts.head[arrows[0] :])[0]
        syntax.result_types = _signature(text, rules).operands
    elif name == "arith.constant":
        _constant(syntax)
    elif name.startswith("arith.cmp") and not syntax.generic:
        scalars = all(listed.kind == "scalar" for listed in syntax.listed_types)
        syntax.result_types = (scalar("i1"),) if scalars else None
    elif syntax.result_types is None and _lists_its_result(name, values):
        syntax.result_types = syntax.listed_types[-1:] or None
    lists_operands = syntax.generic or name in ("func.return", "func.call", "scf.yield")
    if lists_operands and len(syntax.listed_types) == values:
        syntax.operand_types = syntax.listed_types


def _constant(syntax: Syntax) -> None:
    if not syntax.generic:
        syntax.result_types = syntax.listed_types or (scalar("i1"),)
        syntax.attributes = {**syntax.attributes, "value": terms.parse_attribute(syntax.head)}


def _signature(text: str, rules: Rules) -> Signature:
    operands, results = terms.parse_signature(text)
    return Signature(
        tuple([_canonical(type, rules) for type in operands]),
        results and tuple([_canonical(type, rules) for type in results]),
    )


@lru_cache(maxsize=1 << 12)
def _canonical(type: Type, rules: Rules) -> Type:
    """The memo also makes equal types one object, which compares at once."""
    return type if type.space is None else type._replace(space=rules.space(type.space))


def _lists_its_result(name: str, values: int) -> bool:
    return not values or name.startswith(("arith.", "math.")) or name == "pto.alloc_tile"


def _attributes(dictionaries: list[str]) -> Mapping[str, Attribute]:
    found: dict[str, Attribute] = {}
    for text in dictionaries:
        found |= terms.dictionary(map(terms.parse_entry, comma_separated(text[1:-1])))
    return found
