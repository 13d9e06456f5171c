"""Spells one op that has no regions, with its attributes and types."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ptoas_check.rules.table import OpRule
from ptoas_check.validator.ir import assembly
from ptoas_check.validator.ir.core import Attribute, Dense, FunctionType, Operation, Value, Verbatim
from ptoas_check.validator.ir.dialects import Definition
from ptoas_check.validator.ir.types import I1, INDEX, Type, scalar

_Namer = Callable[[Value], str]
_SEGMENTS = "operandSegmentSizes"
#: How `struct` packs a float whose leading bytes are this type's, and how many those are.
_PACKED = {"f64": (">d", 8), "f32": (">f", 4), "f16": (">e", 2), "bf16": (">f", 2)}


def modelled_op(definition: Definition | None, op: Operation, name_of: _Namer) -> str:
    """An op of `dialects`, or one in the usual syntax if it has no definition."""
    if op.name == "arith.constant":
        return f"{op.name} {constant(op.attributes['value'], op.results[0].type)}"
    if definition is None or definition.syntax is None:
        head = ", ".join(map(name_of, op.operands))
        return f"{op.name} {head}".rstrip() + dictionary(op) + _signature(op.operands, op.results)
    head, order = assembly.write(definition.syntax, op, name_of)
    roles, operands = [op.roles[at] for at in order], [op.operands[at] for at in order]
    offset = op.operand("offset")
    if offset and offset.type != INDEX:  # as later PTOAS writes it
        definition = definition._replace(untyped=())
    typed = definition.typed_operands(roles)
    listed = [f"{definition.type_keywords.get(roles[at], '')} {operands[at].type}" for at in typed]
    text = f"{op.name}{' ' * (head[:1] not in '[(')}{head}"
    text += dictionary(op, [_SEGMENTS, *assembly.inline_attributes(definition.syntax)])
    match definition.types:
        case "same":
            return f"{text} : {operands[typed[-1]].type}"
        case "cast":
            return f"{text} : {types(operands)} to {types(op.results)}"
        case "grouped":
            return _with_grouped_types(text, op, name_of)
        case "none":
            return text
    return text + _signature([each.strip() for each in listed], op.results)


def ruled_op(rule: OpRule, op: Operation, name_of: _Namer) -> str:
    """An op of the rules file, in the first of its forms that has these operands."""
    forms = [form for form in rule.forms if sorted(form.roles) == sorted(op.roles)]
    form = next((each for each in forms if each.selector in (None, *op.attributes)), None)
    if form is None:
        operands, made = ", ".join(map(name_of, op.operands)), [each.type for each in op.results]
        return (
            f'"{op.name}"({operands}){dictionary(op)} : ({types(op.operands)}) -> {results(made)}'
        )
    by_role = {role: iter(op.operands_in(role)) for role in form.roles}
    values = [next(by_role[role]) for role in form.roles]
    names = map(name_of, values)

    def spelt(word: re.Match[str]) -> str:
        return attribute(op.attributes[word[1]]) if word[1] else next(names)

    head = re.sub(r"\[?'(\w+)'\]?|\w+\b(?!\()", spelt, form.text.partition(" {")[0])
    text = f"{op.name} {head}".rstrip() + dictionary(op, [_SEGMENTS, form.literal or ""])
    if "ins(" in head:
        return _with_grouped_types(text, op, name_of)
    typed = [
        value
        for role, value in zip(form.roles, values, strict=True)
        if role not in rule.untyped or value.type != scalar(rule.untyped[role])
    ]
    return text + _signature(typed, op.results)


def _with_grouped_types(text: str, op: Operation, name_of: _Namer) -> str:
    by_name = {name_of(value): value for value in op.operands}

    def typed(group: re.Match[str]) -> str:
        return f"({group[1]} : {types(by_name[name] for name in group[1].split(', '))})"

    return re.sub(r"\((%[^()]*)\)", typed, text)


def _signature(operands: Sequence[Value | str], made: Sequence[Value]) -> str:
    listed = ", ".join(each if isinstance(each, str) else str(each.type) for each in operands)
    text = " -> ".join(filter(None, (listed, types(made))))
    return text and f" : {text}"


def types(values: Iterable[Value]) -> str:
    return ", ".join(str(value.type) for value in values)


def results(made: Sequence[Type | None]) -> str:
    return str(made[0]) if len(made) == 1 else f"({', '.join(map(str, made))})"


def symbol(name: str) -> str:
    return f"@{name}" if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else f"@{_quoted(name)}"


def dictionary(op: Operation, inline: Collection[str] = ()) -> str:
    """The attributes that are not spelt elsewhere, after a space; nothing if there are none."""
    listed = [
        op.written_attribute(name) or _entry(name, value)
        for name, value in op.attributes.items()
        if name not in inline
    ]
    return f" {{{', '.join(listed)}}}" if listed else ""


def entries(attributes: Mapping[str, Attribute]) -> str:
    listed = ", ".join(_entry(name, value) for name, value in attributes.items())
    return listed and f" {{{listed}}}"


def _entry(name: str, value: Attribute) -> str:
    return name if value is True else f"{name} = {attribute(value)}"


def attribute(value: Attribute) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return _float(value, "f64")
        case str():
            return _quoted(value)
        case Verbatim():
            return value.text
        case FunctionType():
            return f"({', '.join(map(str, value.inputs))}) -> {results(value.results)}"
        case Dense():
            items = [_float(v, value.element) if type(v) is float else str(v) for v in value.values]
            listed = items[0] if len(items) == 1 else f"[{', '.join(items)}]"
            return f"dense<{listed}> : tensor<{value.size}x{value.element}>"
        case tuple():
            return str(list(value))
    return "unit" if value is None else str(value)


def numbers(value: Attribute, count: int) -> Sequence[object]:
    """The `count` items of a list, or of a `dense` attribute."""
    items = value.values if isinstance(value, Dense) else value if type(value) is tuple else ()
    return items * count if len(items) == 1 else items


def constant(value: Attribute, type: Type | None) -> str:
    """An `int` for a float type is its bits."""
    element = str(type)
    if type == I1:
        return str(bool(value)).lower()
    if isinstance(value, float):
        return f"{_float(value, element)} : {type}"
    if isinstance(value, int) and re.match(r"b?f\d", element):
        return f"0x{value:X} : {type}"
    return f"{int(value) if isinstance(value, int) else attribute(value)} : {type}"


def _float(value: float, element: str) -> str:
    """MLIR needs a point in the digits, and takes infinities and NaN only as bits."""
    if not math.isfinite(value):
        layout, size = _PACKED[element]
        return f"0x{struct.pack(layout, value)[:size].hex().upper()}"
    digits, mark, exponent = repr(value).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{mark}{exponent}"


def _quoted(text: str) -> str:
    """Escapes that were read are still in `text`, so only what would end the string is changed."""
    escaped = re.sub(r'(\\.)|["\\\x00-\x1f]', lambda m: m[1] or f"\\{ord(m[0]):02X}", text)
    return f'"{escaped}"'
