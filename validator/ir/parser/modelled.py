"""Gives each operand of a statement its role and type, by the op's definition in `dialects`."""

from __future__ import annotations

import re

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import assembly
from ptoas_check.validator.ir.arith import PREDICATES
from ptoas_check.validator.ir.core import Attribute, Verbatim
from ptoas_check.validator.ir.dialects import Definition
from ptoas_check.validator.ir.parser import control
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.syntax import Syntax
from ptoas_check.validator.ir.types import I1, Type, scalar

_PROMISES = re.compile(r"\b(?:overflow|fastmath)\s*<[^<>]*>")
_NUMBERED_LOOP = re.compile(r"\bloop\d(?=\s*\()")
_FLAG_NAMES = {"pipe": "PIPE_", "src_pipe": "PIPE_", "dst_pipe": "PIPE_", "event_id": "EVENT_ID"}
_CLAUSE = re.compile(r"\b([a-z_]\w*)\s*[(=]")


def bind(definition: Definition, syntax: Syntax, rules: Rules) -> None:
    """Text that does not fit is a fault if the op has no other form, and otherwise opaque."""
    try:
        if syntax.generic:
            _bind_generic(definition, syntax, rules)
        else:
            _bind_custom(definition, syntax)
        _name_predicate(syntax)
        _check_flag_names(syntax)
    except TermError:
        # A later PTOAS may well have added a clause to one of its own ops.
        clauses = set(_CLAUSE.findall(syntax.head)) - set(_CLAUSE.findall(definition.syntax or ""))
        if definition.is_closed and not (clauses and syntax.name.startswith("pto.")):
            raise
        syntax.roles, syntax.is_opaque = None, True


def _bind_generic(definition: Definition, syntax: Syntax, rules: Rules) -> None:
    count = syntax.head.count("%")
    if syntax.result_types is None or len(syntax.listed_types) != count:
        raise TermError(f"its type must list {count} operand types, an arrow and the result types")
    sizes = syntax.attributes.get("operandSegmentSizes")
    has_segments = type(sizes) is tuple and not syntax.name.startswith("cf.")
    syntax.roles = definition.roles(count, sizes if has_segments else ())  # type: ignore[arg-type]
    if syntax.roles is None:
        raise TermError(f"it cannot have {count} operands")
    attributes: dict[str, Attribute] = dict(syntax.attributes)
    for name in assembly.inline_attributes(definition.syntax):
        if isinstance(value := attributes.get(name), Verbatim):
            attributes[name] = assembly.literal(value.text)
    syntax.attributes = attributes
    if definition.syntax is None:
        control.read_generic(syntax, rules)


def _bind_custom(definition: Definition, syntax: Syntax) -> None:
    assert definition.syntax is not None
    head = _NUMBERED_LOOP.sub("loop", _PROMISES.sub("", syntax.head))
    if not (reading := assembly.read(definition.syntax, head)):
        written = re.sub(r"[{}*$]", "", definition.syntax)
        raise TermError(f"its operands are `{written}`" if written else "it takes no operands")
    syntax.attributes = {**syntax.attributes, **reading.attributes}
    syntax.operand_types = _operand_types(definition, syntax, reading.roles)
    syntax.result_types = _result_types(definition, syntax)
    syntax.roles = reading.roles


def _operand_types(
    definition: Definition, syntax: Syntax, roles: tuple[str, ...]
) -> tuple[Type | None, ...]:
    listed = syntax.listed_types if roles else ()
    typed = definition.typed_operands(roles)
    if definition.types == "same":  # `select` may list the type of its condition first
        listed = listed[bool(definition.untyped and listed[1:]) :] * len(typed)
    elif definition.types == "result":
        listed = ()
    elif len(listed) == len(roles):  # later PTOAS lists the type of an offset too
        typed = definition._replace(untyped=()).typed_operands(roles)
    if len(listed) != len(typed):
        raise TermError(f"it must list {len(typed)} operand types, and lists {len(listed)}")
    types = dict(zip(typed, listed, strict=True))
    implied = {each.role: each.constraint for each in definition.parameters}
    # What selects between vectors is a vector too.
    is_scalar = syntax.name != "arith.select" or listed[-1].kind != "other"
    return tuple(
        types.get(at)
        or (scalar(implied[role]) if is_scalar and implied[role] != "buffer" else None)
        for at, role in enumerate(roles)
    )


def _result_types(definition: Definition, syntax: Syntax) -> tuple[Type, ...] | None:
    last = syntax.listed_types[-1:]
    if syntax.result_types is not None or not definition.result:
        return syntax.result_types or ()
    if definition.types == "none":
        return (scalar(definition.result),)
    if definition.result == "i1":
        return (I1,) if last[0].kind == "scalar" else None
    if definition.types in ("same", "result") and last:
        return last
    if definition.result == "*":
        return ()
    if definition.is_closed:
        raise TermError("the type of its result is missing")
    return None


def _check_flag_names(syntax: Syntax) -> None:
    for name, prefix in _FLAG_NAMES.items():
        if prefix not in str(given := syntax.attributes.get(name, prefix)):
            raise TermError(f"`{name}` must be a name such as `{prefix}...`, not `{given}`")


def _name_predicate(syntax: Syntax) -> None:
    if names := PREDICATES.get(syntax.name):
        given = syntax.attributes.get("predicate")
        name = names[given] if isinstance(given, int) and 0 <= given < len(names) else given
        if name not in names:
            raise TermError(f"`{given}` is not a predicate")
        syntax.attributes = {**syntax.attributes, "predicate": name}
