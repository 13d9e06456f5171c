"""Finds the call of a frontend's function that builds a given op."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from ptoas_check.frontends.common.calls import Argument, Call, NamedElement, Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import (
    ELEMENT,
    IGNORED,
    LANES,
    CallParameter,
    Surface,
    SurfaceFunction,
)
from ptoas_check.frontends.common.translate import translate
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.settings import Settings


class FoundCall(NamedTuple):
    function: SurfaceFunction
    #: For each parameter in order, its argument if that is no operand of the op.
    options: Sequence[object]

    def arguments(self, op: Operation) -> dict[str, object]:
        given = {
            parameter.name: _operands(op, parameter) or option
            for parameter, option in zip(self.function.parameters, self.options, strict=True)
        }
        return {name: value for name, value in given.items() if value is not None}


def call_for(op: Operation, surface: Surface, settings: Settings) -> FoundCall | None:
    """Returns a call that builds `op`. Programs share most ops, so the answers are cached."""
    scalars, known = Scalars(surface.rules), _known_calls(surface, settings)
    values = [(value.type, scalars.constant(value)) for value in (*op.operands, *op.results)]
    key = op.name, op.roles, op.target, *op.attributes.items(), *values
    if key not in known:
        calls = _candidates(op, surface)
        known[key] = next((call for call in calls if _builds(call, op, surface, settings)), None)
    return known[key]


def _candidates(op: Operation, surface: Surface) -> Iterator[FoundCall]:
    for function in surface.functions_for(op.name):
        choices = [_options(op, function, parameter, surface) for parameter in function.parameters]
        yield from (FoundCall(function, options) for options in product(*choices))


@lru_cache(maxsize=8)
def _known_calls(surface: Surface, settings: Settings) -> dict[Hashable, FoundCall | None]:
    return {}


def _operands(op: Operation, parameter: CallParameter) -> object:
    values = tuple(filter(None, map(op.operand, parameter.roles)))
    return values[0] if len(values) == 1 else values


def _options(
    op: Operation, function: SurfaceFunction, parameter: CallParameter, surface: Surface
) -> Sequence[object]:
    """The arguments that might give `op` its attribute or result type. `None` leaves one out."""
    role, type = parameter.roles[0], op.results[0].type if op.results else None
    if role == LANES and type and type.lanes is not None:
        return [type.lanes * surface.numbers_in_lane(type.element)]
    if role == ELEMENT and type and type.element:
        source = op.operands[0].type if op.operands else None
        if source and source.element == type.element and parameter.optional:
            return [None]
        # A function that asks for the dtype of a physical register that it is given wants a scalar.
        wants_scalar = source == type and type.kind == "physical_vreg"
        return [] if wants_scalar else [NamedElement(type.element)]
    if role == ELEMENT and type and type.kind == "physical_mask" and not parameter.optional:
        return [NamedElement(type.granularity or "")]
    if role == IGNORED:
        # Such a parameter may select the op, as a mask's width does.
        widths = [entry.bits for entry in surface.rules.granularities.values() if entry.bits]
        return [None, *widths] if function.when else [None]
    if (value := op.attributes.get(role)) is None:
        return [None]
    words = surface.words.get(function.words.get(role, ""), {})
    spellings = [spelling for spelling, word in words.items() if word in (value, (value,))]
    # Python takes any word for true, so a flag cannot be given an illegal one.
    return spellings if isinstance(parameter.default, bool) else [*spellings, value]


def _builds(call: FoundCall, op: Operation, surface: Surface, settings: Settings) -> bool:
    """Translates the call, and compares the op that it builds and its faults with `op`'s.

    They differ if the language casts an operand, or infers another result type.
    """
    name = call.function.name
    elements = (value.type.element for value in (*op.operands, *op.results) if value.type)
    if any(f"{name}({element})" in surface.differences for element in elements):
        return False
    session = Session(settings, surface.language)
    keywords = {key: Argument(_detached(value)) for key, value in call.arguments(op).items()}
    with session.intercepting() as faults:
        translate(session, Call(name, (), keywords, Site(op.span, target=op.target)))
    built = [made for made in session.builder.top.operations if surface.rules.op(made.name)]
    if len(built) != 1 or len(op.roles) != len(op.operands) or not _is_like(built[0], op, surface):
        return False
    operands, results = list(map(_detached, op.operands)), [Value(v.type) for v in op.results]
    wanted = Operation(
        op.name, operands, op.roles, op.attributes, results, op.span, target=op.target
    )
    checker = Checker(settings, session.spelling)
    return {fault.code for fault in faults} == {fault.code for fault in checker.verify(wanted)}


def _is_like(built: Operation, op: Operation, surface: Surface) -> bool:
    """Whether two ops match. A built physical op may also have its function's default values."""
    is_logical = surface.rules.ops[op.name].is_logical
    names = {*op.attributes, *(built.attributes if is_logical else ())} - {"operandSegmentSizes"}

    def outline(side: Operation) -> tuple[object, ...]:
        types = {role: value.type for role, value in zip(side.roles, side.operands, strict=True)}
        return side.name, types, [side.attributes.get(name) for name in names], len(side.results)

    return outline(built) == outline(op) and all(map(_agrees, op.results, built.results))


def _detached(value: Any) -> Any:
    """A copy of a value without its producer. A scalar is kept, as its value may matter."""
    if isinstance(value, Value):
        return value if value.kind == "scalar" else Value(value.type)
    return tuple(map(_detached, value)) if type(value) is tuple else value


def _agrees(wanted: Value, made: Value) -> bool:
    if wanted.type is None or made.type is None:
        return made.type is None
    return all(ours in (None, theirs) for ours, theirs in zip(made.type, wanted.type, strict=True))
