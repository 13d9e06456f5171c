"""Gives each operand of a statement its role, by the forms that the rules file lists for the op."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

from ptoas_check.rules.table import Form, OpRule
from ptoas_check.validator.ir.parser import terms
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.scanner import STRING
from ptoas_check.validator.ir.parser.syntax import Syntax
from ptoas_check.validator.ir.types import Type, scalar

_LITERAL = re.compile(rf"{STRING}|\[\s*(?:-?\d[-\d,\s]*)?\]")
_NARROW_NUMBER = re.compile(r".*=\s*-?\d+\s*:\s*(?!i64)(\w+)")
_GENERIC_OPERANDS = re.compile(r"\((?:%(?:,%)*)?\)")


def bind(rule: OpRule, syntax: Syntax) -> None:
    """Sets the roles and operand types of `syntax`, or its fault."""
    for name, entry in syntax.written.items():
        is_known = any(name in case.attributes for case in rule.signatures)
        if is_known and (narrow := _NARROW_NUMBER.fullmatch(entry)):
            raise TermError(f"`{name}` is an i64 attribute, not {narrow[1]}")
    if syntax.generic:
        _bind_generic(rule, syntax)
    elif form := _matching_form(rule, syntax):
        _bind_custom(rule, form, syntax)
    elif not rule.forms:
        raise TermError(f'it has only the generic form, `"{rule.name}"(...) : (...) -> ...`')
    else:
        written = " or ".join(dict.fromkeys(f"`{form.text}`" for form in rule.forms))
        syntax.fault = ("operand-count", f"its operands are {written}")


def bind_if_listed(rule: OpRule, syntax: Syntax) -> None:
    """For an op outside VMI, the rules cover only some forms. The others pass, like any op's."""
    if syntax.generic:
        with contextlib.suppress(TermError):
            _bind_generic(rule, syntax)
        roles = syntax.roles or ()
        if syntax.fault or not any(set(roles) == set(form.roles) for form in rule.forms):
            syntax.roles = syntax.fault = None
    elif (form := _matching_form(rule, syntax)) and len(syntax.listed_types) == len(form.roles):
        syntax.roles, syntax.operand_types = form.roles, syntax.listed_types
    syntax.is_opaque = syntax.roles is None


def _matching_form(rule: OpRule, syntax: Syntax) -> Form | None:
    shape = "".join(_LITERAL.sub("#", syntax.head).split()).replace(",[", "[")
    same_shape = [form for form in rule.forms if form.shape == shape]
    listed = syntax.listed_types
    masks = sum(type.kind == "mask" for type in listed)

    def misfit(form: Form) -> tuple[bool, ...]:
        """An attribute tells some forms of one shape apart, and the listed types tell the rest."""
        unselected = form.selector is not None and form.selector not in syntax.attributes
        miscounts = len(form.typed) != len(listed), form.masks != masks
        return unselected, any(miscounts), form.selector is None, *miscounts

    return min(same_shape, key=misfit, default=None)


def _bind_custom(rule: OpRule, form: Form, syntax: Syntax) -> None:
    if form.literal:
        literal = _LITERAL.search(syntax.head)
        assert literal is not None
        syntax.attributes = {**syntax.attributes, form.literal: terms.parse_attribute(literal[0])}
    listed: Sequence[Type] = syntax.listed_types
    if not form.roles and syntax.result_types is None:
        listed, syntax.result_types = (), syntax.listed_types
    typed = form.typed
    if len(listed) != len(typed):
        names = ", ".join(f"`{role}`" for role in typed) or "no operand"
        raise TermError(f"it must list a type for {names}, and lists {len(listed)}")
    types = dict(zip(typed, listed, strict=True))
    syntax.roles = form.roles
    syntax.operand_types = tuple(
        types.get(role) or scalar(rule.untyped[role]) for role in form.roles
    )
    syntax.result_types = syntax.result_types or ()


def _bind_generic(rule: OpRule, syntax: Syntax) -> None:
    if not _GENERIC_OPERANDS.fullmatch("".join(syntax.head.split())):
        raise TermError("its operands must be a list of values in brackets")
    count = syntax.head.count("%")
    if syntax.result_types is None or len(syntax.listed_types) != count:
        raise TermError(f"its type must list {count} operand types, an arrow and the result types")
    syntax.operand_types = syntax.listed_types
    syntax.roles = (
        _segment_roles(rule, syntax, count) if rule.segmentations else rule.roles_for(count)
    )
    if syntax.roles is None:
        most = len(rule.operands)
        syntax.fault = ("operand-count", f"it takes at most {most} operands, not {count}")


def _segment_roles(rule: OpRule, syntax: Syntax, count: int) -> tuple[str, ...]:
    written = syntax.attributes.get("operandSegmentSizes")
    sizes = [size for size in written if isinstance(size, int)] if type(written) is tuple else []
    segments = next((each for each in rule.segmentations if len(each) == len(sizes)), None)
    if segments is None or sum(sizes) != count:
        lengths = " or ".join(str(len(each)) for each in rule.segmentations)
        raise TermError(f"it needs `operandSegmentSizes`: {lengths} sizes, sum {count}")
    roles: list[str] = []
    for size, segment in zip(sizes, segments, strict=True):
        if not 0 <= size <= len(segment):
            syntax.fault = ("operand-count", f"one of its segments cannot hold {size} operands")
        roles += segment[:size]
    return tuple(roles)
