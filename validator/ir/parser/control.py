"""Reads the ops whose syntax no table can spell: functions, control flow and constants."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.core import NO_ATTRIBUTES, Attribute, FunctionType, Verbatim
from ptoas_check.validator.ir.parser import terms
from ptoas_check.validator.ir.parser.brackets import comma_separated, first_group, outside_brackets
from ptoas_check.validator.ir.parser.literals import TermError, dictionary
from ptoas_check.validator.ir.parser.scanner import STRING
from ptoas_check.validator.ir.parser.syntax import Syntax
from ptoas_check.validator.ir.types import I1, I64, INDEX, Type, scalar

_SYMBOL = rf"@({STRING}|[\w$.\-]+)"
_FUNCTION = re.compile(rf"(?:(public|private|nested) ?)?{_SYMBOL} ?")
_CALL = re.compile(rf"{_SYMBOL} ?\( ?((?:% ?,? ?)*)\)")
_BINDINGS = r"\(((?: ?% ?= ?% ?,?)*) ?\)"
_FOR = re.compile(rf"(unsigned )?% ?= ?% to % step % ?(?:iter_args ?{_BINDINGS} ?->(.*))?")
_IF = re.compile(r"% ?(?:->(.*?))?(?:\belse)?")
_SWITCH = re.compile(r"% ?(?:->(.*?))?((?:\bcase -?\d{1,18} ?)*)\bdefault")
_LABEL = re.compile(r"\^([\w$.\-]+) ?")
_DECLARATION = re.compile(r"(?:%\s*:)?([^{]*?)(\{.*\})?\s*(?:\bloc\(.*)?", re.DOTALL)


class Declaration(NamedTuple):
    type: Type
    attributes: Mapping[str, Attribute]


@lru_cache(maxsize=1 << 10)
def declarations(text: str, rules: Rules) -> list[Declaration]:
    """Reads `%: type {attributes} loc(...), ...`."""
    return [_declaration(item, rules) for item in comma_separated(text)]


def _declared_parts(text: str) -> re.Match[str]:
    if found := _DECLARATION.fullmatch(text):
        return found
    raise TermError(f"`{text[:40]}` does not declare a value")


def _declaration(text: str, rules: Rules) -> Declaration:
    found, attributes = _declared_parts(text), NO_ATTRIBUTES
    if found[2]:
        attributes = dictionary(map(terms.parse_entry, comma_separated(found[2][1:-1])))
    return Declaration(terms.type_in(found[1].strip(), rules), attributes)


def read_custom(syntax: Syntax, signature: str | None, rules: Rules) -> None:
    """`signature` is what follows the statement's colon."""
    syntax.result_types = ()
    syntax.operand_types = _READERS[syntax.name](syntax, signature, rules)
    syntax.roles = dialects.OPS[syntax.name].assembly.roles_for(len(syntax.operand_types))


def read_generic(syntax: Syntax, rules: Rules) -> None:
    """Gives the attributes the values that they have in the custom form."""
    attributes = syntax.attributes
    if isinstance(callee := attributes.get("callee"), Verbatim):
        _set(syntax, callee=callee.text[1:].strip('"'))
    if isinstance(signature := attributes.get("function_type"), FunctionType):
        inputs, results = (tuple(terms.canonical(t, rules) for t in each) for each in signature)
        _set(syntax, function_type=FunctionType(inputs, results))
    if labels := _LABEL.findall(syntax.head):
        sizes = attributes.get("operandSegmentSizes", (0, len(syntax.listed_types)))
        cases = attributes.get("case_operand_segments", ())
        if type(sizes) is not tuple or type(cases) is not tuple:
            raise TermError("its segment sizes must be lists")
        counts = [size for size in (*sizes[:2], *(cases or sizes[2:])) if isinstance(size, int)]
        _set_successors(syntax, counts[0] if counts else 0, zip(labels, counts[1:], strict=False))


def _set(syntax: Syntax, **attributes: Attribute) -> None:
    syntax.attributes = {**syntax.attributes, **attributes}


def _set_successors(syntax: Syntax, at: int, targets: Iterator[tuple[str, int]]) -> None:
    syntax.successors = [(label, slice(at, at := at + count)) for label, count in targets]


def _matched(pattern: re.Pattern[str], syntax: Syntax, form: str) -> re.Match[str]:
    if found := pattern.fullmatch(syntax.head):
        return found
    raise TermError(f"it is written `{form}`")


def _types(text: str | None, rules: Rules) -> tuple[Type, ...]:
    return terms.signature_in(text.strip(), rules).operands if text else ()


def _counted(types: tuple[Type, ...], count: int) -> tuple[Type, ...]:
    if len(types) != count:
        raise TermError(f"it has {count} values, and lists {len(types)} types for them")
    return types


def _module(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    if name := _matched(re.compile(f"(?:{_SYMBOL})?"), syntax, "module @name attributes {...}")[1]:
        _set(syntax, sym_name=name.strip('"'))
    return ()


def _function(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    named = _FUNCTION.match(syntax.head)
    if not named or not (group := first_group(syntax.head, named.end())):
        raise TermError("it is written `func.func @name(...) -> ...`")
    rest = syntax.head[group[1] :].strip()
    if signature is not None or not (rest.startswith("->") or not rest):
        raise TermError(f"`{(rest or ':').split()[0][:40]}` is unexpected")
    returned = rest[2:].strip()
    lists = group[0], (first_group(returned) or (returned,))[0]
    inputs, results = (tuple(each.type for each in declarations(text, rules)) for text in lists)
    _set(syntax, sym_name=named[2].strip('"'), function_type=FunctionType(inputs, results))
    if named[1]:
        _set(syntax, sym_visibility=named[1])
    # An argument that has a name keeps its own attributes.
    for name, text in zip(("arg_attrs", "res_attrs"), lists, strict=True):
        if "{" in text and not text.lstrip().startswith("%"):
            each = (_declared_parts(item)[2] or "{}" for item in comma_separated(text))
            _set(syntax, **{name: Verbatim(f"[{', '.join(each)}]")})
    return ()


def _call(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    found = _matched(_CALL, syntax, "call @name(...) : (...) -> ...")
    operands, syntax.result_types = terms.signature_in(signature or "", rules)
    if syntax.result_types is None:
        raise TermError("its type must be `(...) -> ...`")
    _set(syntax, callee=found[1].strip('"'))
    return _counted(operands, found[2].count("%"))


def _for(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    found = _matched(_FOR, syntax, "scf.for %i = %start to %stop step %step")
    if found[1]:
        _set(syntax, unsignedCmp=True)
    syntax.result_types = _counted(_types(found[3], rules), (found[2] or "").count("="))
    return (*_counted(_types(signature, rules) or (INDEX,), 1) * 3, *syntax.result_types)


def _while(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    found = _matched(re.compile(f"(?:{_BINDINGS})?"), syntax, "scf.while (%a = %init) : ...")
    text = re.split(r"\bdo\b", signature or "")[0]
    operands, syntax.result_types = terms.signature_in(text, rules)
    return _counted(operands, (found[1] or "").count("="))


def _if(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    syntax.result_types = _types(_matched(_IF, syntax, "scf.if %condition -> (...)")[1], rules)
    return (I1,)


def _index_switch(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    found = _matched(_SWITCH, syntax, "scf.index_switch %i case 0 {...} default {...}")
    _set(syntax, cases=tuple(map(int, found[2].split()[1::2])))
    syntax.result_types = _types(found[1], rules)
    return (INDEX,)


def _execute_region(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    syntax.result_types = _types(syntax.head.partition("->")[2], rules)
    return ()


def _branch(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    text = syntax.head
    leading: tuple[Type, ...] = (I1,) if syntax.name == "cf.cond_br" else ()
    if syntax.name == "cf.switch":
        selector, _, text = (signature or "").partition(",")
        leading = _counted(_types(selector, rules), 1)
        _set(syntax, case_values=tuple(map(int, re.findall(r"(-?\d{1,18})\s*:\s*\^", text))))
    targets = []
    for label in _LABEL.finditer(text):
        inside = (first_group(text, label.end()) or ("",))[0]
        colon = next((end for mark, _, end in outside_brackets(inside) if mark == ":"), len(inside))
        targets.append((label[1], _counted(_types(inside[colon:], rules), inside.count("%"))))
    _set_successors(syntax, len(leading), ((label, len(types)) for label, types in targets))
    passed = (type for _, types in targets for type in types)
    return _counted((*leading, *passed), (syntax.head + (signature or "")).count("%"))


def _constant(syntax: Syntax, signature: str | None, rules: Rules) -> tuple[Type, ...]:
    text = syntax.head
    implied = I1 if text in ("true", "false") else scalar("f64") if "." in text else I64
    (type,) = syntax.result_types = _counted(_types(signature, rules) or (implied,), 1)
    value = terms.parse_attribute(text) if type.kind == "scalar" else Verbatim(text)
    is_float = type.kind == "scalar" and not integer_bits(type)
    # Only hexadecimal digits may give the bits of a float.
    if type.kind == "scalar" and is_float != isinstance(value, float) and "0x" not in text:
        raise TermError(f"`{text[:40]}` is not a constant of type {type}")
    _set(syntax, value=value)
    return ()


_READERS: dict[str, Callable[[Syntax, str | None, Rules], tuple[Type, ...]]] = {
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
