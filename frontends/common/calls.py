"""A call of a frontend's function, as every adapter hands it to the translator."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptoas_check.frontends.common.surface import Function, Surface
from ptoas_check.validator.diagnostics.model import Label, Span
from ptoas_check.validator.ir.core import Value


class Unknown:
    """A Python value that is not known. It may be anything, even `None`."""

    __slots__ = ()


UNKNOWN = Unknown()


class Element(NamedTuple):
    """A dtype, in the spelling of IR."""

    name: str


class Address(NamedTuple):
    """A place in a buffer. It is a pointer and an offset, or else the scalar that lies there.

    The offset is an index, and counts the pointer's elements.
    """

    pointer: Value
    offset: Value


class Argument(NamedTuple):
    #: A `Value`, `Address`, `Element` or `Unknown`; a number, text or `None`; or a tuple of them.
    value: object
    #: What the author wrote, in short.
    text: str | None = None
    #: The expression that chose a number or a dtype.
    origin: Label | None = None


class Site(NamedTuple):
    """Where a call is."""

    span: Span
    #: The variables that its results are assigned to.
    names: tuple[str | None, ...] = ()
    #: The calls that led to it, innermost first.
    callers: tuple[Label, ...] = ()
    target: str | None = None


class Call(NamedTuple):
    function: str
    positional: Sequence[Argument]
    keywords: Mapping[str, Argument]
    site: Site
    #: False if a `*` or `**` may add arguments that are not known.
    complete: bool = True


class BindError(NamedTuple):
    """Why Python would refuse a call: a rule code, and the argument at fault."""

    code: str
    argument: str


class Bound(NamedTuple):
    """A call's arguments, by their parameters' names. Those that are `None` are left out."""

    function: Function
    arguments: dict[str, Argument]


def bind(surface: Surface, call: Call, versions: Sequence[str]) -> Bound | BindError | None:
    """Fits a call to the first of its function's entries that takes it.

    `None` means that the rules say nothing of this form of the function.
    """
    error = None
    for function in surface.functions.get(call.function, ()):
        if set(versions).isdisjoint(function.versions):
            continue
        if (
            function.only_with
            and call.complete
            and _is_absent(call.keywords.get(function.only_with))
        ):
            continue
        fitted = _fit(surface, function, call)
        if isinstance(fitted, Bound):
            return fitted
        error = error or fitted
    return error


def _is_absent(argument: Argument | None) -> bool:
    return argument is None or argument.value is None


def _fit(surface: Surface, function: Function, call: Call) -> Bound | BindError:
    names = [parameter.name for parameter in function.parameters]
    in_order = [parameter.name for parameter in function.parameters if parameter.positional]
    positional = call.positional
    if in_order and in_order[0].startswith("*"):
        values = tuple(argument.value for argument in positional)
        positional = [Argument(values if call.complete else UNKNOWN)]
    arguments = dict(zip(in_order, positional, strict=False))
    for extra in positional[len(in_order) :]:
        if _may_be_given(extra):
            return BindError("argument-conflict", extra.text or "a further argument")
    for name, argument in call.keywords.items():
        if name in names and name not in arguments:
            arguments[name] = argument
        elif name not in surface.ignored and _may_be_given(argument):
            return BindError("argument-conflict", name)
    if not call.complete:
        arguments = {name: arguments.get(name, Argument(UNKNOWN)) for name in names}
    arguments = {name: each for name, each in arguments.items() if not _is_absent(each)}
    for parameter in function.parameters:
        if not parameter.optional and parameter.name not in arguments:
            return BindError("missing-argument", parameter.name)
    return Bound(function, arguments)


def _may_be_given(argument: Argument) -> bool:
    """`None` and unknown values pass, since a frontend may accept `None` for any extra keyword."""
    return argument.value is not None and not isinstance(argument.value, Unknown)
