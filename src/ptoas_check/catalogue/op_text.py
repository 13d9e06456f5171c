"""Writes one op as a statement in shorthand IR."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptoas_check.rules.table import Form, OpRule, short_name
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir.core import Attribute, Dense
from ptoas_check.validator.ir.types import Type, scalar

_ANY_INDEX, _ACTIVE_LANES = 64, 4


class Instance(NamedTuple):
    """An op with all its types and attributes."""

    rule: OpRule
    #: `None` for an op that has only the generic form.
    form: Form | None
    operands: Sequence[tuple[str, Type]]
    attributes: Mapping[str, Attribute]
    results: Sequence[tuple[str, Type]]


def statement(op: Instance) -> str:
    """The values are named after their roles, as `programs.whole_program` can define them."""
    operands, results = _names(op.operands), _names(op.results)
    for at, (role, type) in enumerate(op.operands):
        if (value := constant(op, role, type)) is not None:
            operands[at] = f"%c{value}"
    results = [f"{name}_new" if name in operands else name for name in results]
    text = _custom(op, op.form, operands) if op.form else _generic(op, operands)
    return f"{', '.join(results)} = {text}" if results else text


def constant(op: Instance, role: str, type: Type) -> int | None:
    """The value that `statement` gives to an operand, if it is an index."""
    if type != scalar("index"):
        return None
    if op.form and f"[{role}]" in op.form.text:
        return 0
    return _ACTIVE_LANES if any(made.kind == "mask" for _, made in op.results) else _ANY_INDEX


def _names(values: Sequence[tuple[str, Type]]) -> list[str]:
    roles = [role for role, _ in values]
    return [f"%{role}{at if roles.count(role) > 1 else ''}" for at, role in enumerate(roles)]


def _custom(op: Instance, form: Form, names: list[str]) -> str:
    attributes, types = dict(op.attributes), dict(op.operands)
    named = dict(zip(form.roles, names, strict=True))

    def with_types(group: re.Match[str]) -> str:
        return (
            f"({group[1]} : {_types([(role, types.pop(role)) for role in group[1].split(', ')])})"
        )

    def spelt(word: re.Match[str]) -> str:
        return _attribute(attributes.pop(word[1])) if word[1] else named[word[0]]

    # `ins(a, b)` lists its types inside the brackets, so the names go in first.
    head = re.sub(r"\[?'(\w+)'\]?|\w+\b(?!\()", spelt, form.text.partition(" {")[0])
    types = {named[role]: type for role, type in types.items() if role in form.typed}
    head = re.sub(r"\(([^()]+)\)", with_types, head)
    signature = " -> ".join(filter(None, map(_types, (list(types.items()), op.results))))
    words = (
        short_name(op.rule.name),
        head,
        _dictionary(attributes),
        signature and f": {signature}",
    )
    return " ".join(filter(None, words))


def _generic(op: Instance, names: list[str]) -> str:
    results = _types(op.results) if len(op.results) == 1 else f"({_types(op.results)})"
    head = f'"{op.rule.name}"({", ".join(names)}) {_dictionary(op.attributes)}'
    return f"{head.rstrip()} : ({_types(op.operands)}) -> {results}"


def _types(values: Sequence[tuple[str, Type]]) -> str:
    # The shorthand has no name for a physical type.
    return ", ".join(str(t) if t.kind.startswith("physical") else _short(t) for _, t in values)


def _short(type: Type) -> str:
    return str(type) if type.kind == "scalar" else IR.type(type)


def _dictionary(attributes: Mapping[str, Attribute]) -> str:
    entries = [key if v is True else f"{key} = {_attribute(v)}" for key, v in attributes.items()]
    return f"{{{', '.join(entries)}}}" if entries else ""


def _attribute(value: Attribute) -> str:
    if isinstance(value, Dense):
        return f"dense<{value.values[0]}> : tensor<{value.size}x{value.element}>"
    return IR.attribute(value)
