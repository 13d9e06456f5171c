"""A call of a frontend's function, as every adapter hands it to the translator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptoas_check.frontends.common.surface import Surface, SurfaceFunction
from ptoas_check.validator.diagnostics.model import Label, Span
from ptoas_check.validator.ir import Type, Value, scalar


class Unknown:
    """A Python value that is not known. It may be anything, even `None`."""

    __slots__ = ()


UNKNOWN = Unknown()


class NamedElement(NamedTuple):
    """A dtype, in the spelling of IR."""

    name: str


class BufferPlace(NamedTuple):
    """A place in a buffer. An op takes it as a pointer and an offset, or as the scalar there.

    The offset is an index, and counts the pointer's elements.
    """

    pointer: Value
    offset: Value

    @property
    def held(self) -> Type:
        return scalar(self.pointer.type and self.pointer.type.element)


class Argument(NamedTuple):
    #: A `Value`, `BufferPlace`, `NamedElement`, `Unknown`, number, text or `None`, or a tuple.
    value: object
    #: What the author wrote, in short.
    text: str | None = None
    #: The expression that chose a number or a dtype.
    origin: Label | None = None


class Site(NamedTuple):
    """Where a call is."""

    span: Span
    #: The variables that the call's results are assigned to.
    names: tuple[str | None, ...] = ()
    #: The calls that led to this one, innermost first.
    callers: tuple[Label, ...] = ()
    target: str | None = None

    @property
    def name(self) -> str | None:
        return self.names[0] if self.names else None


class Call(NamedTuple):
    function: str
    positional: Sequence[Argument]
    keywords: Mapping[str, Argument]
    site: Site
    #: False if a `*` or `**` may add arguments that are not known.
    complete: bool = True


class BindError(Exception):
    """Python would refuse a call. The `args` are a rule code, and the argument at fault."""


def bound_arguments(surface: Surface, function: SurfaceFunction, call: Call) -> dict[str, Argument]:
    """A call's arguments by their parameters' names, without those that are `None`."""
    names = [parameter.name for parameter in function.parameters]
    in_order = [parameter.name for parameter in function.parameters if parameter.positional]
    positional = call.positional
    if in_order and in_order[0].startswith("*"):
        values = tuple(argument.value for argument in positional)
        positional = [Argument(values if call.complete else UNKNOWN)]
    arguments = dict(zip(in_order, positional, strict=False))
    for extra in positional[len(in_order) :]:
        if _may_be_given(extra):
            raise BindError("argument-conflict", extra.text or "a further argument")
    for name, argument in call.keywords.items():
        if name in names and name not in arguments:
            arguments[name] = argument
        elif name not in surface.ignored and _may_be_given(argument):
            raise BindError("argument-conflict", name)
    if not call.complete:
        arguments = {name: arguments.get(name, Argument(UNKNOWN)) for name in names}
    arguments = {name: given for name, given in arguments.items() if given.value is not None}
    for parameter in function.parameters:
        if parameter.default is not None:
            arguments.setdefault(parameter.name, Argument(parameter.default))
        elif not parameter.optional and parameter.name not in arguments:
            raise BindError("missing-argument", parameter.name)
    return arguments


def _may_be_given(argument: Argument) -> bool:
    """`None` and unknown values pass, since a frontend may accept `None` for any extra keyword."""
    return argument.value is not None and not isinstance(argument.value, Unknown)
