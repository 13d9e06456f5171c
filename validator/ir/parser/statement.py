"""Splits the text of one statement into its head, attributes and types, and reads them."""

from __future__ import annotations

import contextlib
import re
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.core import Attribute
from ptoas_check.validator.ir.parser import control, forms, modelled, terms, twins
from ptoas_check.validator.ir.parser.brackets import comma_separated, outside_brackets
from ptoas_check.validator.ir.parser.literals import TermError, dictionary
from ptoas_check.validator.ir.parser.scanner import STRING
from ptoas_check.validator.ir.parser.syntax import Syntax

_VMI_TYPE = re.compile(rf"{STRING}|!pto\.vmi\.\w+(?:\s*<(?:[^<>]|<[^<>]*>)*>)?")
_TYPED_GROUP = re.compile(r"\b(?:ins|outs)\s*\(([^():]*):([^()]*)\)")
# These words introduce a later region, and end the types before the first.
_LATER_REGION = re.compile(r"(?<=[\s)>])(?:else|do|case|default)\b")
_CAST = re.compile(r"\sto\s")
_TYPE_KEYWORD = re.compile(r"(?<=,)\s*(?:loop\d?|pad)\s+(?=[\w!])")


class _Parts(NamedTuple):
    head: str
    dictionaries: list[str]
    signature: str | None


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


# Files repeat each other's statements, and the checker keeps its verdicts by their `Syntax`.
@lru_cache(maxsize=1 << 14)
def read_statement(name: str, generic: bool, text: str, rules: Rules) -> Syntax:
    """`text` follows the op's name. It has `%` for each value, and lacks its regions."""
    parts = _split(text)
    if not generic and (twin := twins.twin_of(name, parts.head)):
        syntax = _read(twin.name, generic, parts._replace(head=twin.head), text, rules)
        types = (*syntax.listed_types, *(syntax.result_types or ()))
        if not syntax.fault and all(type.kind == "scalar" for type in types):
            return syntax
    return _read(name, generic, parts, text, rules)


def _read(name: str, generic: bool, parts: _Parts, text: str, rules: Rules) -> Syntax:
    syntax = Syntax(name, parts.head, generic)
    try:
        if parts.signature is None and (generic or name.startswith(VMI_PREFIX)):
            raise TermError("its types are missing")
        if name.startswith(VMI_PREFIX):
            _read_vmi(syntax, parts, rules)
        else:
            _read_other(syntax, parts, text, rules)
    except TermError as error:
        syntax.fault = ("syntax", str(error))
    if syntax.fault:
        syntax.roles, syntax.operand_types = None, ()
    return syntax


def _read_vmi(syntax: Syntax, parts: _Parts, rules: Rules) -> None:
    _read_attributes(syntax, parts, strict=True)
    syntax.listed_types, syntax.result_types = terms.signature_in(parts.signature or "", rules)
    if rule := rules.op(syntax.name):
        forms.bind(rule, syntax)
    else:
        # The checker reports an op that the rules lack.
        syntax.roles = ("",) * parts.head.count("%")


def _read_other(syntax: Syntax, parts: _Parts, text: str, rules: Rules) -> None:
    if "!pto.vmi." in text:
        found = (each for each in _VMI_TYPE.findall(text) if each[0] == "!")
        syntax.vmi_types = tuple(map(terms.parse_type, found))
    _read_attributes(syntax, parts, strict=False)
    definition = dialects.OPS.get(syntax.name)
    if definition and definition.syntax is None and not syntax.generic:
        control.read_custom(syntax, parts.signature, rules)
        return
    try:
        _read_types(syntax, parts, rules)
    except TermError:
        if definition and definition.is_closed:
            raise
    if definition:
        modelled.bind(definition, syntax, rules)
    elif rule := rules.op(syntax.name):
        forms.bind_if_listed(rule, syntax)


def _read_types(syntax: Syntax, parts: _Parts, rules: Rules) -> None:
    """Types are trusted only where the syntax leaves no doubt about whose they are."""
    values = parts.head.count("%")
    if groups := _TYPED_GROUP.findall(parts.head):
        listed = terms.signature_in(",".join(types for _, types in groups), rules).operands
        syntax.listed_types = syntax.operand_types = listed if len(listed) == values else ()
        syntax.head = _TYPED_GROUP.sub(lambda m: m[0].split(":")[0].rstrip() + ")", parts.head)
    elif parts.signature is not None:
        text = _LATER_REGION.split(parts.signature)[0]
        text = _CAST.sub(" -> ", _TYPE_KEYWORD.sub(" ", text))
        syntax.listed_types, syntax.result_types = terms.signature_in(text, rules)
        if syntax.generic and len(syntax.listed_types) == values:
            syntax.operand_types = syntax.listed_types
        elif syntax.result_types is None and not values:
            syntax.result_types = syntax.listed_types[-1:] or None


def _read_attributes(syntax: Syntax, parts: _Parts, strict: bool) -> None:
    """Unless `strict`, an entry that cannot be read is present with an unknown value."""
    entries: list[tuple[str, Attribute]] = []
    written = []
    for text in (each for found in parts.dictionaries for each in comma_separated(found[1:-1])):
        entries.append((text.partition("=")[0].strip(' "'), None))
        with contextlib.nullcontext() if strict else contextlib.suppress(TermError):
            entries[-1] = terms.parse_entry(text)
        written.append((entries[-1][0], text))
    if entries:
        syntax.attributes, syntax.written = dictionary(entries), dict(written)
