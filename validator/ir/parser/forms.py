"""Gives each operand of a statement its role and type, by the op's `Assembly`."""

import re
from collections.abc import Sequence

from ptoas_check.rules.syntax import Assembly
from ptoas_check.validator.ir import assembly as forms
from ptoas_check.validator.ir.arith import PREDICATES
from ptoas_check.validator.ir.core import Verbatim
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.syntax import Syntax
from ptoas_check.validator.ir.types import Type, scalar

_PROMISES = re.compile(r"\b(?:overflow|fastmath)\s*<[^<>]*>")
_NUMBERED_LOOP = re.compile(r"\bloop\d(?=\s*\()")
#: The operands, any blocks that a branch may go to, and what is left of any regions.
_GENERIC_OPERANDS = r"\((?:%(?:,%)*)?\)(?:\[\^.*\])?(?:\(.*\))?"


class OperandCountError(TermError):
    """The op has no form with these operands."""


def bind(assembly: Assembly, syntax: Syntax) -> None:
    """Sets the roles and types of `syntax`. Raises `TermError` if its text does not fit."""
    if syntax.generic:
        _bind_generic(assembly, syntax)
    else:
        _bind_custom(assembly, syntax)
    _name_predicate(syntax)


def _bind_custom(assembly: Assembly, syntax: Syntax) -> None:
    if not assembly.forms:
        raise TermError(f'it has only the generic form, `"{syntax.name}"(...) : (...) -> ...`')
    head = _NUMBERED_LOOP.sub("loop", _PROMISES.sub("", syntax.head))
    readings = [reading for form in assembly.forms if (reading := forms.read(form, head))]
    if not readings:
        written = " or ".join(f"`{form}`" for form in assembly.forms if form.text)
        raise OperandCountError(f"its operands are {written}" if written else "it has no operands")
    _, roles, attributes = min(readings, key=lambda reading: _misfit(assembly, reading, syntax))
    syntax.attributes |= attributes
    syntax.operand_types = _operand_types(assembly, syntax, roles)
    if syntax.result_types is None:
        syntax.result_types = _result_types(assembly, syntax, roles)
    syntax.roles = roles


def _misfit(assembly: Assembly, reading: forms.Reading, syntax: Syntax) -> tuple[bool, ...]:
    """Ranks forms that read alike: by their selecting attribute, and then by the listed types."""
    selector, listed = reading.form.selector, syntax.listed_types
    typed = _typed(assembly, reading.roles, listed)
    masks = sum(assembly.parameter(reading.roles[at]).is_mask for at in typed)
    miscounts = len(typed) != len(listed), masks != sum(type.kind == "mask" for type in listed)
    is_unselected = selector is not None and selector not in syntax.attributes
    return is_unselected, any(miscounts), selector is None, *miscounts


def _typed(assembly: Assembly, roles: Sequence[str], listed: Sequence[Type]) -> list[int]:
    in_full = assembly.typed_operands(roles, in_full=True)
    return in_full if len(in_full) == len(listed) else assembly.typed_operands(roles)


def _operand_types(
    assembly: Assembly, syntax: Syntax, roles: tuple[str, ...]
) -> tuple[Type | None, ...]:
    listed = syntax.listed_types
    typed = assembly.typed_operands(roles)
    if assembly.type_list == "same":
        lists_condition = len(typed) < len(roles) and len(listed) > 1  # as `select` may
        listed = (listed[1:] if lists_condition else listed) * len(typed)
    elif not typed and syntax.result_types is None:
        listed = ()  # the list is that of the results
    else:
        typed = _typed(assembly, roles, listed)
    if len(listed) != len(typed):
        names = ", ".join(f"`{roles[at]}`" for at in typed) or "no operand"
        raise TermError(f"it must list a type for {names}, and lists {len(listed)}")
    types = dict(zip(typed, listed, strict=True))
    # What selects between vectors is a vector too.
    is_scalar = assembly.type_list != "same" or listed[-1].kind != "other"
    implied = (assembly.parameter(role).implied if is_scalar else None for role in roles)
    return tuple(
        types.get(at) or (scalar(element) if element else None)
        for at, element in enumerate(implied)
    )


def _result_types(
    assembly: Assembly, syntax: Syntax, roles: Sequence[str]
) -> tuple[Type, ...] | None:
    """The results of a statement that has no arrow."""
    listed, implied = syntax.listed_types, tuple(map(scalar, assembly.implied_results))
    if assembly.type_list != "same":
        return implied or (() if assembly.typed_operands(roles) else listed)
    if not implied:
        return listed[-1:]
    return implied if listed[-1].kind == "scalar" else None


def _bind_generic(assembly: Assembly, syntax: Syntax) -> None:
    if not re.fullmatch(_GENERIC_OPERANDS, "".join(syntax.head.split())):
        raise TermError("its operands must be a list of values in brackets")
    count = syntax.head.count("%")
    if syntax.result_types is None or len(syntax.listed_types) != count:
        raise TermError(f"its type must list {count} operand types, an arrow and the result types")
    syntax.operand_types = syntax.listed_types
    roles = _generic_roles(assembly, syntax, count)
    if roles is None:
        most = len(assembly.parameters)
        raise OperandCountError(f"it takes at most {most} operands, not {count}")
    for role, arity, *_ in assembly.parameters:
        if not arity and role not in roles:
            raise OperandCountError(f"it needs the operand `{role}`")
    syntax.roles = roles
    for form in assembly.forms:  # `#pto.pipe<PIPE_V>` is the word that the custom form has
        for name in re.findall(r'(?<!")\$(\w+)', form.text):
            if isinstance(value := syntax.attributes.get(name), Verbatim):
                syntax.attributes[name] = forms.literal(value.text)


def _generic_roles(assembly: Assembly, syntax: Syntax, count: int) -> tuple[str, ...] | None:
    written = syntax.attributes.get("operandSegmentSizes")
    sizes = [size for size in written if isinstance(size, int)] if type(written) is tuple else []
    if not assembly.segmentations and (not sizes or syntax.name.startswith("cf.")):
        return assembly.roles_for(count)
    choices = assembly.segmentations or [
        [(role,) * (count if arity == "*" else 1) for role, arity, *_ in assembly.parameters]
    ]
    segments = next((choice for choice in choices if len(choice) == len(sizes)), None)
    if segments is None or sum(sizes) != count:
        lengths = " or ".join(str(len(choice)) for choice in choices)
        raise TermError(f"it needs `operandSegmentSizes`: {lengths} sizes, sum {count}")
    roles: list[str] = []
    for size, segment in zip(sizes, segments, strict=True):
        if not 0 <= size <= len(segment):
            raise OperandCountError(f"one of its segments cannot hold {size} operands")
        roles += segment[:size]
    return tuple(roles)


def _name_predicate(syntax: Syntax) -> None:
    if names := PREDICATES.get(syntax.name):
        given = syntax.attributes.get("predicate")
        name = names[given] if isinstance(given, int) and 0 <= given < len(names) else given
        if name not in names:
            raise TermError(f"`{given}` is not a predicate")
        syntax.attributes["predicate"] = name
