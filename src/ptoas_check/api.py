"""Checks a file, a text, a type or an op."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from ptoas_check.rules.table import OpRule, full_name
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.ir import NO_LAYOUT, Operation, Type, Value
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import (
    Source,
    UnreadableError,
    is_python,
    normalised,
    read_text,
    refuse_unreadable,
)

Language = Literal["ir", "python"]

_NOWHERE = Span("<api>", 1)


class OpResult(NamedTuple):
    diagnostics: tuple[Diagnostic, ...]
    #: The result types in IR syntax, with `?` for what is open; `None` after a fault.
    results: tuple[str | None, ...]


def check_file(path: str | os.PathLike[str], *, settings: Settings | None = None) -> Report:
    """Checks a Python or IR file without running it. One that cannot be read is a diagnostic."""
    path, settings = os.fspath(path), settings or resolve_settings(path)
    try:
        text = read_text(path)
    except UnreadableError as error:
        return unreadable(path, error, settings)
    return check_text(text, path=path, settings=settings)


def check_text(
    text: str,
    *,
    path: str = "<text>",
    language: Language | None = None,
    settings: Settings | None = None,
) -> Report:
    """Checks source text. By default it is Python if `path` ends in `.py`, and otherwise IR."""
    if language not in (None, "ir", "python"):
        raise ValueError(f"language cannot be {language!r}; choose from 'ir', 'python'")
    source, settings = Source(path, normalised(text)), settings or resolve_settings(path)
    try:
        refuse_unreadable(text)
        if (language or language_of(path)) == "python":
            from ptoas_check.frontends.static.check import check_python

            return check_python(source, settings)
        from ptoas_check.validator.text import check_source

        return check_source(source, settings)[1]
    except UnreadableError as error:
        return unreadable(path, error, settings)


def check_type(type: str, *, settings: Settings | None = None) -> tuple[Diagnostic, ...]:
    """The faults of one type, such as `vreg<64xf32>`. Raises `ValueError` if it is no type."""
    checker = Checker(settings or resolve_settings())
    checker.report(checker.declare(Value(_parsed(type, checker)), _NOWHERE))
    return checker.finish()


def check_op(
    op: str,
    operands: Sequence[str | None] | Mapping[str, str | None],
    *,
    attributes: Mapping[str, bool | int | str] | None = None,
    results: Sequence[str | None] = (),
    settings: Settings | None = None,
) -> OpResult:
    """Checks one op and infers its results. `None`, or `?` within a type, is unknown.

    Operands are given in order, or by the roles that `ptoas-check rules show` lists.
    """
    checker = Checker(settings or resolve_settings())
    name = full_name(op)
    flags = {key: value for key, value in (attributes or {}).items() if value is not False}
    if isinstance(operands, Mapping):
        roles, texts = tuple(operands), tuple(operands.values())
    else:
        texts = tuple(operands)
        roles = _roles(checker.rules.op(name), len(texts), flags)
    if len(roles) != len(texts):
        reason = f"`{op}`: it takes at most {len(roles)} operands, not {len(texts)}"
        return OpResult((diagnostic(checker.rules, "operand-count", _NOWHERE, reason=reason),), ())
    values, made = ([Value(_parsed(text, checker)) for text in side] for side in (texts, results))
    builder = Builder()
    operation = builder.insert(Operation(name, values, roles, flags, made, _NOWHERE))
    checker.report(checker.verify(operation))
    builder.opaque(operation.results)  # an unused op has milder faults
    faults = checker.finish(builder.top)
    return OpResult(faults, tuple(value.type and str(value.type) for value in operation.results))


def language_of(path: str) -> Language:
    return "python" if is_python(path) else "ir"


def unreadable(path: str, error: Exception, settings: Settings) -> Report:
    fault = diagnostic(settings.load_rules(), "unreadable", Span(path, 1), reason=str(error))
    return Report(path, (fault,))


def _roles(rule: OpRule | None, count: int, attributes: Collection[str]) -> tuple[str, ...]:
    """The roles of `count` operands that are given in order, or fewer if the op has no more."""
    if rule is None:
        return ("",) * count
    if forms := [form for form in rule.assembly.forms if len(form.roles) == count]:
        selected = [form for form in forms if form.selector in (None, *attributes)]
        return (selected or forms)[0].roles
    roles = rule.assembly.roles_for(count)
    return rule.operands if roles is None else roles


def _parsed(text: str | None, checker: Checker) -> Type | None:
    """Parses a type. The IR grammar has no `?`, so a stand-in is parsed and then made unknown."""
    from ptoas_check.validator.ir.parser.literals import TermError
    from ptoas_check.validator.ir.parser.terms import parse_type
    from ptoas_check.validator.ir.shorthand import spelt_out

    if text is None:
        return None
    open_lanes = re.search(r"(?:vreg|mask)<\s*\?", text) is not None
    closed = re.sub(r"(vreg|mask)<\s*\?", r"\1<1", text)
    closed = re.sub(r"((?:vreg|mask)<\s*\d+\s*x\s*|ptr<\s*|,\s*)\?", r"\1unknown", closed)
    try:
        type = parse_type(spelt_out(closed), checker.rules)
    except TermError as error:
        raise ValueError(f"`{text}` is not a type: {error}") from None
    known = Type._make(None if part == "unknown" else part for part in type)
    if "?" in text and known.layout == NO_LAYOUT:  # an open type leaves its layout open too
        known = known._replace(layout=None)
    return known._replace(lanes=None) if open_lanes else known
