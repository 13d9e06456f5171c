"""Splits the text of one statement into its head, attributes and types, and reads them."""

import contextlib
import re
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.syntax import Assembly
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.assembly import assembly_of
from ptoas_check.validator.ir.core import Attribute
from ptoas_check.validator.ir.parser import control, forms, terms
from ptoas_check.validator.ir.parser.brackets import comma_separated, outside_brackets
from ptoas_check.validator.ir.parser.literals import TermError, dictionary
from ptoas_check.validator.ir.parser.scalar_aliases import unaliased
from ptoas_check.validator.ir.parser.scanner import STRING
from ptoas_check.validator.ir.parser.syntax import Syntax

_VMI_TYPE = re.compile(rf"{STRING}|!pto\.vmi\.\w+(?:\s*<(?:[^<>]|<[^<>]*>)*>)?")
_TYPED_GROUP = re.compile(r"\b(?:ins|outs)\s*\(([^():]*):([^()]*)\)")
# These words introduce a later region, and end the types before the first.
_LATER_REGION = re.compile(r"(?<=[\s)>])(?:else|do|case|default)\b")
_CAST = re.compile(r"\sto\s")
_TYPE_KEYWORD = re.compile(r"(?<=,)\s*(?:loop\d?|pad)\s+(?=[\w!])")
_NARROW_NUMBER = re.compile(r".*=\s*-?\d+\s*:\s*(?!i64)(\w+)")
_CLAUSE = re.compile(r"\b([a-z_]\w*)\s*[(=]")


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
    if not generic and (equal := unaliased(name, parts.head, rules)):
        syntax = _read(equal.name, generic, parts._replace(head=equal.head), text, rules)
        types = (*syntax.listed_types, *(syntax.result_types or ()))
        if not syntax.fault and all(type.kind == "scalar" for type in types):
            syntax.is_alias = True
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
        is_count = isinstance(error, forms.OperandCountError) and name.startswith(VMI_PREFIX)
        syntax.fault = ("operand-count" if is_count else "syntax", str(error))
    if syntax.fault:
        syntax.roles, syntax.operand_types = None, ()
    return syntax


def _read_vmi(syntax: Syntax, parts: _Parts, rules: Rules) -> None:
    _read_attributes(syntax, parts, strict=True)
    syntax.listed_types, syntax.result_types = terms.signature_in(parts.signature or "", rules)
    if not (rule := rules.op(syntax.name)):
        # The checker reports an op that the rules lack.
        syntax.roles = ("",) * parts.head.count("%")
        return
    for name, entry in syntax.written.items():
        is_known = any(name in case.attributes for case in rule.signatures)
        if is_known and (narrow := _NARROW_NUMBER.fullmatch(entry)):
            raise TermError(f"`{name}` is an i64 attribute, not {narrow[1]}")
    forms.bind(rule.assembly, syntax)


def _read_other(syntax: Syntax, parts: _Parts, text: str, rules: Rules) -> None:
    if "!pto.vmi." in text:
        found = (each for each in _VMI_TYPE.findall(text) if each[0] == "!")
        syntax.vmi_types = tuple(map(terms.parse_type, found))
    _read_attributes(syntax, parts, strict=False)
    assembly = assembly_of(syntax.name, rules)
    if syntax.vmi_types and syntax.name.startswith("pto.") and rules.op(_namesake(syntax.name)):
        assembly = None  # the checker suggests that op
    if assembly is None:
        with contextlib.suppress(TermError):
            _read_types(syntax, parts, rules)
        if syntax.result_types is None and "%" not in parts.head:
            syntax.result_types = syntax.listed_types[-1:] or None
        return
    is_structured = syntax.name in dialects.OPS and not assembly.forms
    if is_structured and not syntax.generic:
        control.read_custom(syntax, parts.signature, rules)
        return
    try:
        _read_types(syntax, parts, rules)
        forms.bind(assembly, syntax)
    except TermError:
        if not assembly.is_open and not _has_new_clause(assembly, syntax):
            raise
        syntax.roles, syntax.is_opaque = None, True
    if is_structured:
        control.read_generic(syntax, rules)


def _namesake(name: str) -> str:
    """The VMI op that has the same name as a physical one."""
    return VMI_PREFIX + name.removeprefix("pto.")


def _has_new_clause(assembly: Assembly, syntax: Syntax) -> bool:
    """Whether the text has a clause that no form has, which a later PTOAS may well have added."""
    known = {clause for form in assembly.forms for clause in _CLAUSE.findall(form.text)}
    return syntax.name.startswith("pto.") and not known.issuperset(_CLAUSE.findall(syntax.head))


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
