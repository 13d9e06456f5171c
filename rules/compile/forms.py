"""Compiles the ways in which custom IR syntax lists an op's operands."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ptoas_check.rules.compile.context import Context
from ptoas_check.rules.compile.signatures import Patterns
from ptoas_check.rules.errors import Path
from ptoas_check.rules.schema.file import Template


def compile_forms(
    context: Context,
    templates: Sequence[Template],
    signatures: Sequence[Mapping[str, Any]],
    operands: Patterns,
    arguments: Collection[str],
    path: Path,
) -> tuple[dict[str, Any], ...]:
    texts = next((each.syntax for each in reversed(templates) if each.syntax is not None), None)
    if texts is None:
        lists = (text for each in signatures for text in _plain_lists(each["operands"]))
        texts = list(dict.fromkeys(lists))
    untyped = {role for each in templates for role in each.untyped}
    # Text may still list the type of such an operand, if it can have several.
    always_untyped = {role for role in untyped if not operands[role]["alternatives"]}
    forms = []
    for text in texts:
        body, _, selector = text.removesuffix("}").partition(" {")
        literal = re.search(r"\[?'(\w+)'\]?", body)
        shape = re.sub(r"\[?'\w+'\]?", "#", body)
        roles = re.findall(r"\w+\b(?!\()", shape)
        context.require(roles, operands, "operand", (*path, "syntax"))
        attributes = filter(None, (selector, literal and literal[1]))
        context.require(attributes, arguments, "attribute", (*path, "syntax"))
        listings = (
            tuple(role for role in roles if role not in left_out)
            for left_out in (untyped, always_untyped)
        )
        forms += [
            {
                "text": text,
                "shape": "".join(re.sub(r"\w+\b(?!\()", "%", shape).split()),
                "roles": tuple(roles),
                "typed": typed,
                "masks": sum(
                    operands[role]["kind"] == "mask" for role in typed if role in operands
                ),
                "selector": selector or None,
                "literal": literal and literal[1],
            }
            for typed in dict.fromkeys(listings)
        ]
    return context.intern(tuple(forms))


def _plain_lists(operands: Patterns) -> Iterator[str]:
    roles = list(operands)
    required = sum(not pattern["optional"] for pattern in operands.values())
    return (", ".join(roles[:count]) for count in range(required, len(roles) + 1))
