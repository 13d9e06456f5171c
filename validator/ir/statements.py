"""Spells one op that has no regions, with its attributes and types."""

import math
import re
import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ptoas_check.rules.syntax import Assembly
from ptoas_check.validator.ir.assembly import quoted, write
from ptoas_check.validator.ir.core import Attribute, Dense, FunctionType, Operation, Value, Verbatim
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.types import I1, Type, scalar

_Namer = Callable[[Value], str]
_SEGMENTS = "operandSegmentSizes"
#: How `struct` packs a float whose leading bytes are this type's, and how many those are.
_PACKED = {"f64": (">d", 8), "f32": (">f", 4), "f16": (">e", 2), "bf16": (">f", 2)}


def statement(
    assembly: Assembly | None, op: Operation, name_of: _Namer, in_full: bool = False
) -> str:
    """The op in the first of its forms that fits, and in the usual syntax if it has no definition.

    `in_full` also lists the types that are optional.
    """
    if op.name == "arith.constant":
        return f"{op.name} {constant(op.attributes['value'], op.results[0].type)}"
    operands = ", ".join(map(name_of, op.operands))
    if assembly is None:
        head = f"{op.name} {operands}".rstrip()
        return head + dictionary(op) + _signature(types(op.operands), op.results)
    for form in assembly.forms:
        if writing := write(form, op, lambda at: name_of(op.operands[at])):
            text = f"{op.name}{' ' * (writing.text[:1] not in '[(')}{writing.text}"
            text += dictionary(op, [_SEGMENTS, *form.attributes])
            if "ins(" in form.text:
                return _with_grouped_types(text, op, name_of)
            return text + _type_list(assembly, op, writing.order, in_full)
    made = results([value.type for value in op.results])
    return f'"{op.name}"({operands}){dictionary(op)} : ({types(op.operands)}) -> {made}'


def _type_list(assembly: Assembly, op: Operation, order: Sequence[int], in_full: bool) -> str:
    roles = [op.roles[at] for at in order]
    operands = [(assembly.parameter(op.roles[at]), op.operands[at]) for at in order]
    # A type that is not the implied one can only be listed.
    in_full |= any(role.implied and value.type != scalar(role.implied) for role, value in operands)
    typed = [operands[at] for at in assembly.typed_operands(roles, in_full)]
    if assembly.type_list == "same":
        return f" : {typed[-1][1].type}"
    if assembly.type_list == "cast":
        return f" : {types(op.operands)} to {types(op.results)}"
    listed = ", ".join(f"{parameter.keyword} {value.type}".strip() for parameter, value in typed)
    return _signature(listed, () if assembly.implied_results else op.results)


def _with_grouped_types(text: str, op: Operation, name_of: _Namer) -> str:
    by_name = {name_of(value): value for value in op.operands}

    def typed(group: re.Match[str]) -> str:
        return f"({group[1]} : {types(by_name[name] for name in group[1].split(', '))})"

    return re.sub(r"\((%[^()]*)\)", typed, text)


def _signature(listed: str, made: Sequence[Value]) -> str:
    text = " -> ".join(filter(None, (listed, types(made))))
    return text and f" : {text}"


def types(values: Iterable[Value]) -> str:
    return ", ".join(str(value.type) for value in values)


def results(made: Sequence[Type | None]) -> str:
    return str(made[0]) if len(made) == 1 else f"({', '.join(map(str, made))})"


def symbol(name: str) -> str:
    return f"@{name}" if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else f"@{quoted(name)}"


def dictionary(op: Operation, inline: Collection[str] = ()) -> str:
    """The attributes that are not spelt elsewhere, after a space; nothing if there are none."""
    attributes = {name: value for name, value in op.attributes.items() if name not in inline}
    return entries(attributes, op.written_entries() if isinstance(op, ParsedOperation) else {})


def entries(attributes: Mapping[str, Attribute], written: Mapping[str, str]) -> str:
    listed = [written.get(name) or _entry(name, value) for name, value in attributes.items()]
    return f" {{{', '.join(listed)}}}" if listed else ""


def _entry(name: str, value: Attribute) -> str:
    return name if value is True else f"{name} = {attribute(value)}"


def attribute(value: Attribute) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float():
            return _float(value, "f64")
        case str():
            return quoted(value)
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
    """A constant with its type. An `int` gives the bits of a float type."""
    element = str(type)
    if type == I1:
        return str(bool(value)).lower()
    if isinstance(value, float):
        return f"{_float(value, element)} : {type}"
    if isinstance(value, int) and re.match(r"b?f\d", element):
        return f"0x{value:X} : {type}"
    return f"{int(value) if isinstance(value, int) else attribute(value)} : {type}"


def _float(value: float, element: str) -> str:
    """A float as MLIR reads it: with a point, and as bits if it is infinite or NaN."""
    if not math.isfinite(value):
        layout, size = _PACKED[element]
        return f"0x{struct.pack(layout, value)[:size].hex().upper()}"
    digits, mark, exponent = repr(value).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{mark}{exponent}"
