"""Splits the text of one statement into its head, attributes and types, and reads them."""

import contextlib
import re
from collections.abc import Sequence
from functools import lru_cache

from ptoas_check.rules.syntax import Assembly
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.parser import control, forms, terms
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.scanner import STRING
from ptoas_check.validator.ir.parser.syntax import Syntax

_VMI_TYPE = rf"{STRING}|!pto\.vmi\.\w+(?:\s*<(?:[^<>]|<[^<>]*>)*>)?"
_TYPED_GROUP = re.compile(r"\b(?:ins|outs)\s*\(([^():]*):([^()]*)\)")
# A word that introduces a later region also ends the types before the first.
_LATER_REGION = re.compile(r"(?<=[\s)>])(?:else|do|case|default)\b")
_TYPE_KEYWORD = re.compile(r"(?<=,)\s*(?:loop\d?|pad)\s+(?=[\w!])")
_CLAUSE = r"\b([a-z_]\w*)\s*[(=]"


# Files repeat each other's statements, and the checker keeps its verdicts by their `Syntax`.
@lru_cache(maxsize=1 << 14)
def read_statement(
    name: str, generic: bool, text: str, operands: int, results: int, rules: Rules
) -> Syntax:
    """Reads the text after an op's name, which has `%` for each value and lacks its regions.

    `operands` and `results` count the values that the statement names. Results need no names.
    """
    syntax = None if generic else _read_alias(name, text, rules)
    syntax = syntax or _read(Syntax(name, generic, text), rules)
    roles, types = syntax.roles, syntax.result_types
    if roles is not None and operands != len(roles):
        syntax.refuse("syntax", f"the number of its operands must be {len(roles)}, not {operands}")
    elif roles is not None and types is not None and results not in (0, len(types)):
        syntax.refuse("syntax", f"it names {results} results and types {len(types)}")
    return syntax


def _read_alias(name: str, text: str, rules: Rules) -> Syntax | None:
    """Reads a scalar op of later PTOAS, such as `pto.addi`, as its equal in `arith` or `math`."""
    if not (names := rules.aliases.get(name)):
        return None
    syntax = Syntax(name, False, text)
    syntax.name, syntax.head = _unaliased(names, syntax.head)
    syntax.is_alias = True
    _read(syntax, rules)
    types = (*syntax.listed_types, *(syntax.result_types or ()))
    return syntax if not syntax.fault and all(type.kind == "scalar" for type in types) else None


def _unaliased(names: Sequence[str], head: str) -> tuple[str, str]:
    """The name and head as MLIR spells them. `names` has one op, or a signed and an unsigned."""
    is_unsigned = bool(re.search(r"\sunsigned\b", head))
    name, head = names[-1 if is_unsigned else 0], re.sub(r"\s(un)?signed\b", "", head)
    if name.startswith("arith.cmp") and (compared := re.fullmatch(r"(\w+),? (%.*)", head)):
        predicate = compared[1]
        if name == "arith.cmpf":
            predicate = f"o{predicate}" if len(predicate) == 2 else predicate
        elif predicate not in ("eq", "ne"):
            predicate = ("u" if is_unsigned else "s") + predicate
        head = f"{predicate}, {compared[2]}"
    return name, head


def _read(syntax: Syntax, rules: Rules) -> Syntax:
    is_logical = syntax.name.startswith(VMI_PREFIX)
    try:
        if syntax.signature is None and (syntax.generic or is_logical):
            raise TermError("its types are missing")
        syntax.written = terms.entries_of(syntax.dictionaries)
        (_read_logical if is_logical else _read_other)(syntax, rules)
    except TermError as error:
        is_count = is_logical and isinstance(error, forms.OperandCountError)
        syntax.refuse("operand-count" if is_count else "syntax", str(error))
    return syntax


def _read_logical(syntax: Syntax, rules: Rules) -> None:
    for name, entry in syntax.written.items():
        syntax.attributes[name] = terms.parse_entry(entry, rules)
    syntax.listed_types, syntax.result_types = terms.parse_signature(syntax.signature or "", rules)
    if not (rule := rules.op(syntax.name)):
        # The checker reports an op that the rules lack.
        syntax.roles = ("",) * syntax.head.count("%")
        return
    for name, entry in syntax.written.items():
        is_known = any(name in case.attributes for case in rule.signatures)
        if is_known and (narrow := re.fullmatch(r".*=\s*-?\d+\s*:\s*(?!i64)(\w+)", entry)):
            raise TermError(f"`{name}` is an i64 attribute, not {narrow[1]}")
    forms.bind(rule.assembly, syntax)


def _read_other(syntax: Syntax, rules: Rules) -> None:
    if "!pto.vmi." in syntax.text:
        spelt = re.findall(_VMI_TYPE, syntax.text)
        syntax.vmi_types = tuple(terms.parse_type(text, rules) for text in spelt if text[0] == "!")
    for name, entry in syntax.written.items():
        syntax.attributes[name] = None  # it is present even if its value cannot be read
        with contextlib.suppress(TermError):
            syntax.attributes[name] = terms.parse_entry(entry, rules)
    assembly = dialects.assembly_of(syntax.name, rules)
    if syntax.vmi_types and rules.op(VMI_PREFIX + syntax.name.removeprefix("pto.")):
        assembly = None  # the checker suggests the VMI op of that name
    is_control = assembly and syntax.name in dialects.OPS and not assembly.forms
    if assembly is None:
        with contextlib.suppress(TermError):
            _read_types(syntax, rules)
        if syntax.result_types is None and "%" not in syntax.head:
            syntax.result_types = syntax.listed_types[-1:] or None
    elif is_control and not syntax.generic:
        control.read_custom(syntax, rules)
    else:
        _bind(assembly, syntax, rules)
        if is_control:
            control.read_generic(syntax)


def _bind(assembly: Assembly, syntax: Syntax, rules: Rules) -> None:
    """Binds the operands. Text that fits no form is opaque if the op may have further forms."""
    try:
        _read_types(syntax, rules)
        forms.bind(assembly, syntax)
    except TermError as error:
        known = {clause for form in assembly.forms for clause in re.findall(_CLAUSE, form.text)}
        has_new_clause = not known.issuperset(re.findall(_CLAUSE, syntax.head))
        if not (assembly.is_open or (has_new_clause and syntax.name.startswith("pto."))):
            raise
        syntax.roles, syntax.is_opaque = None, True
        syntax.misfit = None if assembly.is_open else f"`{syntax.name}`: {error}"


def _read_types(syntax: Syntax, rules: Rules) -> None:
    """Reads the listed types. Operands get them only where the syntax says whose they are."""
    values = syntax.head.count("%")
    if groups := _TYPED_GROUP.findall(syntax.head):
        listed, _ = terms.parse_signature(",".join(types for _, types in groups), rules)
        syntax.listed_types = syntax.operand_types = listed if len(listed) == values else ()
        syntax.head = _TYPED_GROUP.sub(lambda group: group[0].split(":")[0] + ")", syntax.head)
    elif syntax.signature is not None:
        text = _TYPE_KEYWORD.sub(" ", _LATER_REGION.split(syntax.signature)[0])
        text = re.sub(r"\sto\s", " -> ", text)
        syntax.listed_types, syntax.result_types = terms.parse_signature(text, rules)
        if syntax.generic and len(syntax.listed_types) == values:
            syntax.operand_types = syntax.listed_types
