"""The language in which the rules and `dialects` give an op's custom IR syntax.

A form spells the text between the op's name and its attributes or types:

    %role       an operand            %role...    a list of operands
    $name       an attribute's word   $name...    a list of numbers
    "$name"     the word in quotes    <$name>     the word in any spelling, printed in brackets
    {...}       an optional part      {...}*      a part that repeats

A form that ends in `if $name` is chosen over one that reads alike when the op has that attribute.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

_PIECE = r'[%$]\w+\.\.\.|%\w+|"\$\w+"|<\$\w+>|\$\w+|\{|\}\*?|\w+|\s+|.'

#: The operand types of a custom form: in the order of its text or of the generic form, one type
#: for all operands and the result, or `A to R`.
TypeList = Literal["text", "generic", "same", "cast"]


class Group(NamedTuple):
    """A part of a form that is optional, or that repeats."""

    pieces: "Sequence[str | Group]"
    repeats: bool


@cache
def pieces_of(text: str) -> Sequence[str | Group]:
    """Raises `ValueError` if the braces do not pair up."""
    open_groups: list[list[str | Group]] = [[]]
    for piece in re.findall(_PIECE, text):
        if piece == "{":
            open_groups.append([])
        elif piece[0] != "}":
            open_groups[-1].append(piece)
        elif len(open_groups) > 1 and open_groups[-1]:
            group = Group(open_groups.pop(), piece == "}*")
            open_groups[-1].append(group)
        else:
            raise ValueError("a `}` closes nothing")
    if len(open_groups) > 1:
        raise ValueError("a `{` is not closed")
    return open_groups[0]


class Form(NamedTuple):
    """One way to write an op's operands in custom syntax."""

    text: str
    #: The attribute whose presence tells this form from one that reads alike.
    selector: str | None = None

    @classmethod
    def parse(cls, written: str) -> "Form":
        text, _, selector = written.partition(" if $")
        return cls(text, selector or None)

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(re.findall(r"%(\w+)", self.text))

    @property
    def attributes(self) -> tuple[str, ...]:
        """The attributes that the form spells among the operands."""
        return tuple(re.findall(r"\$(\w+)", self.text))

    def __str__(self) -> str:
        """The form as messages show it: `source[offset], stride {group}`."""
        plain = re.sub(r"[%${}*]", "", self.text)
        return f"{plain} {{{self.selector}}}" if self.selector else plain


class Parameter(NamedTuple):
    """An operand of an op."""

    role: str
    #: "" for one operand, `?` for at most one, `*` for any number.
    arity: str = ""
    is_mask: bool = False
    #: Whether a custom form lists the operand's type.
    typed: Literal["always", "optionally", "never"] = "always"
    #: The operand's scalar type where none is listed.
    implied: str | None = None
    #: A word that stands before the operand's type.
    keyword: str = ""


class Assembly(NamedTuple):
    """How an op is written, in custom and in generic form."""

    #: The operands, in the order of the generic form.
    parameters: tuple[Parameter, ...]
    #: An op without forms has only the generic one.
    forms: tuple[Form, ...]
    type_list: TypeList = "text"
    #: The scalar types of results that a custom form does not list.
    implied_results: tuple[str, ...] = ()
    #: The ways in which `operandSegmentSizes` may group the roles, if not one to a segment.
    segmentations: tuple[tuple[tuple[str, ...], ...], ...] = ()
    #: Whether the op has further forms, so that text which fits none of `forms` is no fault.
    is_open: bool = False

    def parameter(self, role: str) -> Parameter:
        return next(parameter for parameter in self.parameters if parameter.role == role)

    def roles_for(self, count: int) -> tuple[str, ...] | None:
        """The roles of `count` operands in generic order, or `None` if that is too many."""
        spare = count - sum(not parameter.arity for parameter in self.parameters)
        roles: list[str] = []
        for role, arity, *_ in self.parameters:
            size = 1 if not arity else max(0, spare if arity == "*" else min(spare, 1))
            spare -= size * bool(arity)
            roles += [role] * size
        return tuple(roles[:count]) if count <= len(roles) else None

    def typed_operands(self, roles: Sequence[str], in_full: bool = False) -> list[int]:
        """The positions of the operands whose types a custom form lists, in the list's order.

        `in_full` includes those whose type is optional.
        """
        listed = ("always", "optionally") if in_full else ("always",)
        typed = [at for at, role in enumerate(roles) if self.parameter(role).typed in listed]
        if self.type_list == "generic":
            typed.sort(key=lambda at: self.parameters.index(self.parameter(roles[at])))
        return typed
