"""Finds the call of a frontend's function that builds a given op."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from ptoas_check.frontends.common.calls import Argument, Call, Element, Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import (
    ELEMENT,
    IGNORED,
    LANES,
    Function,
    Parameter,
    Surface,
)
from ptoas_check.frontends.common.translate import translate
from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.settings import Settings


def arguments_for(op: Operation, function: Function, surface: Surface) -> dict[Parameter, object]:
    given = ((parameter, _argument(op, parameter, surface)) for parameter in function.parameters)
    return {parameter: value for parameter, value in given if value is not None}


def _argument(op: Operation, parameter: Parameter, surface: Surface) -> object:
    role = parameter.roles[0]
    type = op.results[0].type if op.results else None
    if role == LANES and type and type.lanes is not None:
        return type.lanes * surface.numbers_in_lane(type.element)
    if role == ELEMENT and type and type.element:
        source = op.operands[0].type
        is_implied = parameter.optional and source and source.element == type.element
        return None if is_implied else Element(type.element)
    if role in op.roles:
        values = tuple(filter(None, map(op.operand, parameter.roles)))
        return values if len(values) > 1 else values[0]
    return None if role == IGNORED else op.attributes.get(role)


def is_expressible(op: Operation, surface: Surface, settings: Settings) -> bool:
    """Whether a call in the language builds exactly `op`. Programs share most ops: it is cached."""
    scalars = Scalars(settings.load_rules())
    values = [(value.type, scalars.constant(value)) for value in (*op.operands, *op.results)]
    key = surface.language, op.name, op.roles, op.target, *op.attributes.items(), *values
    answers = _expressible_cache(settings, settings.load_rules())
    if key not in answers:
        answers[key] = _is_expressible(op, surface, settings)
    return answers[key]


@lru_cache(maxsize=4)
def _expressible_cache(settings: Settings, rules: Rules) -> dict[Hashable, bool]:
    return {}


def _is_expressible(op: Operation, surface: Surface, settings: Settings) -> bool:
    """Translates the call, and compares the op that it builds and its faults with `op`'s.

    They differ if the language infers another result type, or adds an attribute of its own.
    """
    function = surface.function_for(op.name)
    if function is None or len(op.roles) != len(op.operands):
        return False
    elements = (value.type.element for value in (*op.operands, *op.results) if value.type)
    if any(f"{function.name}({element})" in surface.differences for element in elements):
        return False
    session, arguments = Session(settings, surface.language), arguments_for(op, function, surface)
    keywords = {
        parameter.name: Argument(_detached(argument)) for parameter, argument in arguments.items()
    }
    with session.intercepting() as faults:
        translate(session, Call(function.name, (), keywords, Site(op.span, target=op.target)))
    built = [
        candidate
        for candidate in session.builder.top.operations
        if session.rules.op(candidate.name)
    ]
    if len(built) != 1 or _summary(built[0]) != _summary(op):
        return False
    made = built[0].results
    if len(made) != len(op.results) or not all(map(_agrees, op.results, made)):
        return False
    operands, results = (
        list(map(_detached, op.operands)),
        [Value(result.type) for result in op.results],
    )
    wanted = Operation(
        op.name, operands, op.roles, op.attributes, results, op.span, target=op.target
    )
    checker = Checker(settings, session.spelling)
    return {fault.code for fault in faults} == {fault.code for fault in checker.verify(wanted)}


def _summary(op: Operation) -> tuple[object, ...]:
    types = {role: value.type for role, value in zip(op.roles, op.operands, strict=True)}
    attributes = {
        key: attribute for key, attribute in op.attributes.items() if key != "operandSegmentSizes"
    }
    return op.name, types, attributes


def _detached(value: Any) -> Any:
    """A copy of a value without its producer. A scalar is kept, as its value may matter."""
    if isinstance(value, Value):
        return value if value.type and value.type.kind == "scalar" else Value(value.type)
    return tuple(map(_detached, value)) if type(value) is tuple else value


def _agrees(wanted: Value, made: Value) -> bool:
    if wanted.type is None or made.type is None:
        return made.type is None
    return all(ours in (None, theirs) for ours, theirs in zip(made.type, wanted.type, strict=True))
