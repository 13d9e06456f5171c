"""Reads the ops whose syntax no table can spell: functions, control flow and constants."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.core import Attribute, FunctionType, Value, Verbatim
from ptoas_check.validator.ir.parser import terms
from ptoas_check.validator.ir.parser.aliases import without_location
from ptoas_check.validator.ir.parser.brackets import comma_separated, first_bracket, first_group
from ptoas_check.validator.ir.parser.literals import TermError, unexpected
from ptoas_check.validator.ir.parser.scanner import NAME, STRING
from ptoas_check.validator.ir.parser.syntax import Syntax
from ptoas_check.validator.ir.types import I1, I64, INDEX, Type, scalar

_SYMBOL = rf"@({STRING}|[\w$.\-]+)"
_BINDINGS = r"\(((?: ?% ?= ?% ?,?)*) ?\)"
_LABEL = r"\^([\w$.\-]+) ?"
_DECLARED_NAME = re.compile(rf"({NAME}|%)\s*:")
_Types = tuple[Type, ...]


def declarations(text: str, rules: Rules) -> list[Value]:
    """Reads `%name: type {attributes} loc(...), ...`. Only the types are required."""
    values = []
    for item in comma_separated(text):
        named = _DECLARED_NAME.match(item)
        rest, _ = without_location(item[named.end() :] if named else item)
        type, attributes = _type_and_attributes(rest, rules)
        values.append(value := Value(type, named[1] if named else None))
        value.attributes = attributes
    if len({value.name is None for value in values}) > 1:
        raise TermError("either every argument has a name, or none has")
    return values


@lru_cache(maxsize=1 << 10)
def _type_and_attributes(text: str, rules: Rules) -> tuple[Type, Mapping[str, Attribute]]:
    brace = first_bracket("{", text)
    type, dictionary = text[:brace].strip(), text[brace:].strip()
    if dictionary and not dictionary.endswith("}"):
        raise TermError("an argument is written `%name: type {attributes}`")
    entries = terms.entries_of([dictionary])
    attributes = {name: terms.parse_entry(entry, rules) for name, entry in entries.items()}
    try:
        return terms.parse_type(type, rules), attributes
    except TermError:
        if not re.fullmatch(r"(?:[!(]|\w+\s*<)[^%]*", type):
            raise
        return Type("other", text=type), attributes  # another dialect's type may have any syntax


def read_custom(syntax: Syntax, rules: Rules) -> None:
    syntax.result_types = ()
    syntax.operand_types = _READERS[syntax.name](syntax, rules)
    syntax.roles = dialects.OPS[syntax.name].assembly.roles_for(len(syntax.operand_types))


def read_generic(syntax: Syntax) -> None:
    """Gives a call its callee, and a branch its successors, as the custom form does."""
    attributes = syntax.attributes
    if isinstance(callee := attributes.get("callee"), Verbatim):
        attributes["callee"] = callee.text[1:].strip('"')
    if labels := re.findall(_LABEL, syntax.head):
        sizes = attributes.get("operandSegmentSizes", (0, len(syntax.listed_types)))
        cases = attributes.get("case_operand_segments", ())
        if type(sizes) is not tuple or type(cases) is not tuple:
            raise TermError("its segment sizes must be lists")
        counts = [size for size in (*sizes[:2], *(cases or sizes[2:])) if isinstance(size, int)]
        _set_successors(syntax, counts[0] if counts else 0, zip(labels, counts[1:], strict=False))


def _set_successors(syntax: Syntax, at: int, targets: Iterable[tuple[str, int]]) -> None:
    """Gives each target, a label and a count, the next operands from position `at` on."""
    for label, count in targets:
        syntax.successors.append((label, slice(at, at + count)))
        at += count


def _matched(pattern: str, syntax: Syntax, form: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, syntax.head):
        return match
    raise TermError(f"it is written `{form}`")


def _types(text: str | None, rules: Rules) -> _Types:
    return terms.parse_signature(text or "", rules)[0]


def _counted(types: _Types, count: int) -> _Types:
    if len(types) != count:
        raise TermError(f"it has {count} values, and lists {len(types)} types for them")
    return types


def _module(syntax: Syntax, rules: Rules) -> _Types:
    if name := _matched(f"(?:{_SYMBOL})?", syntax, "module @name attributes {...}")[1]:
        syntax.attributes["sym_name"] = name.strip('"')
    return ()


def _function(syntax: Syntax, rules: Rules) -> _Types:
    named = re.match(rf"(?:(public|private|nested) ?)?{_SYMBOL} ?", syntax.head)
    if not named or not (group := first_group(syntax.head, named.end())):
        raise TermError("it is written `func.func @name(...) -> ...`")
    rest = syntax.head[group[1] :].strip()
    if syntax.signature is not None or (rest and not rest.startswith("->")):
        raise unexpected(rest or ":")
    returned = rest[2:].strip()
    lists = group[0], (first_group(returned) or (returned,))[0]
    inputs, results = (
        tuple(value.type for value in declarations(text, rules) if value.type) for text in lists
    )
    syntax.attributes["sym_name"] = named[2].strip('"')
    syntax.attributes["function_type"] = FunctionType(inputs, results)
    if named[1]:
        syntax.attributes["sym_visibility"] = named[1]
    # An argument that has a name keeps its own attributes.
    for name, text in zip(("arg_attrs", "res_attrs"), lists, strict=True):
        if "{" in text and not text.lstrip().startswith("%"):
            items = (without_location(item)[0] for item in comma_separated(text))
            dictionaries = (item[first_bracket("{", item) :] or "{}" for item in items)
            syntax.attributes[name] = Verbatim(f"[{', '.join(dictionaries)}]")
    return ()


def _call(syntax: Syntax, rules: Rules) -> _Types:
    call = _matched(rf"{_SYMBOL} ?\( ?((?:% ?,? ?)*)\)", syntax, "call @name(...) : (...) -> ...")
    operands, syntax.result_types = terms.parse_signature(syntax.signature or "", rules)
    if syntax.result_types is None:
        raise TermError("its type must be `(...) -> ...`")
    syntax.attributes["callee"] = call[1].strip('"')
    return _counted(operands, call[2].count("%"))


def _for(syntax: Syntax, rules: Rules) -> _Types:
    pattern = rf"(unsigned )?% ?= ?% to % step % ?(?:iter_args ?{_BINDINGS} ?->(.*))?"
    loop = _matched(pattern, syntax, "scf.for %i = %start to %stop step %step")
    if loop[1]:
        syntax.attributes["unsignedCmp"] = True
    syntax.result_types = _counted(_types(loop[3], rules), (loop[2] or "").count("="))
    return (*_counted(_types(syntax.signature, rules) or (INDEX,), 1) * 3, *syntax.result_types)


def _while(syntax: Syntax, rules: Rules) -> _Types:
    loop = _matched(f"(?:{_BINDINGS})?", syntax, "scf.while (%a = %init) : ...")
    text = re.split(r"\bdo\b", syntax.signature or "")[0]
    operands, syntax.result_types = terms.parse_signature(text, rules)
    return _counted(operands, (loop[1] or "").count("="))


def _if(syntax: Syntax, rules: Rules) -> _Types:
    branch = _matched(r"% ?(?:->(.*?))?(?:\belse)?", syntax, "scf.if %condition -> (...)")
    syntax.result_types = _types(branch[1], rules)
    return (I1,)


def _index_switch(syntax: Syntax, rules: Rules) -> _Types:
    pattern = r"% ?(?:->(.*?))?((?:\bcase -?\d{1,18} ?)*)\bdefault"
    switch = _matched(pattern, syntax, "scf.index_switch %i case 0 {...} default {...}")
    syntax.attributes["cases"] = tuple(map(int, switch[2].split()[1::2]))
    syntax.result_types = _types(switch[1], rules)
    return (INDEX,)


def _execute_region(syntax: Syntax, rules: Rules) -> _Types:
    syntax.result_types = _types(syntax.head.partition("->")[2], rules)
    return ()


def _branch(syntax: Syntax, rules: Rules) -> _Types:
    text, signature = syntax.head, syntax.signature or ""
    leading: _Types = (I1,) if syntax.name == "cf.cond_br" else ()
    if syntax.name == "cf.switch":
        selector, _, text = signature.partition(",")
        leading = _counted(_types(selector, rules), 1)
        keys = re.findall(r"(-?\d{1,18})\s*:\s*\^", text)
        syntax.attributes["case_values"] = tuple(map(int, keys))
    targets = []
    for label in re.finditer(_LABEL, text):
        values, _, types = (first_group(text, label.end()) or ("",))[0].partition(":")
        targets.append((label[1], _counted(_types(types, rules), values.count("%"))))
    _set_successors(syntax, len(leading), ((label, len(types)) for label, types in targets))
    passed = (type for _, types in targets for type in types)
    return _counted((*leading, *passed), (syntax.head + signature).count("%"))


def _constant(syntax: Syntax, rules: Rules) -> _Types:
    text = syntax.head
    implied = I1 if text in ("true", "false") else scalar("f64") if "." in text else I64
    (type,) = syntax.result_types = _counted(_types(syntax.signature, rules) or (implied,), 1)
    value = terms.parse_attribute(text, rules) if type.kind == "scalar" else Verbatim(text)
    is_float = not integer_bits(type)
    # Only hexadecimal digits may give the bits of a float.
    if type.kind == "scalar" and is_float != isinstance(value, float) and "0x" not in text:
        raise TermError(f"`{text[:40]}` is not a constant of type {type}")
    syntax.attributes["value"] = value
    return ()


_READERS: dict[str, Callable[[Syntax, Rules], _Types]] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.call": _call,
    "scf.for": _for,
    "scf.while": _while,
    "scf.if": _if,
    "scf.index_switch": _index_switch,
    "scf.execute_region": _execute_region,
    **dict.fromkeys(("cf.br", "cf.cond_br", "cf.switch"), _branch),
    "arith.constant": _constant,
}
