"""The shape of `surfaces`: how each Python frontend spells VMI."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, Expression, Versioned


class Default(Entry):
    """An attribute that the frontend adds when the author leaves it out.

    Expressions may use the op's attributes, the first operand's element `T`, and the result's
    element `U` and lanes `N`.
    """

    value: Expression
    when: Expression = "True"


class Function(Versioned):
    """How one function of a language is called, and the op that it builds."""

    takes: str = Field(
        description="The parameters, as in Python. `name?` is optional. `name:role` gives the "
        "op's name for it, or `lanes` or `element` of the result, or `_` to pass over it. "
        "`name:a+b` is one value or a pair, `name:results` the number of results, and `*name` "
        "any number of values."
    )
    op: str | None = Field(None, description="The op that it builds, if not that of its name.")
    declares: Literal["vreg", "mask"] | None = Field(
        None, description="It builds no op, but names a type of this kind."
    )
    only_with: str | None = Field(None, description="The entry needs this argument to be given.")
    with_scalar: str | None = Field(None, description="The op built when `rhs` is a scalar.")
    commutes: bool = Field(False, description="Whether the scalar may also come first.")
    skippable: str | None = Field(None, description="A parameter that a mask may stand in for.")
    retypes: dict[str, str] = Field({}, description="Scalar types that it converts first.")
    defaults: dict[str, Default] = {}


class Expansion(Entry):
    """A conversion that the frontend builds from several ops."""

    source: str = Field(alias="from")
    to: str
    steps: list[dict[str, str]] = Field(description="Each is an op and its result's element.")


class Surface(Entry):
    """One language."""

    title: str = ""
    tested: list[str] = Field([], description="The frontend's releases that this was run with.")
    dtypes: dict[str, str] = Field({}, description="Name to element. Diagnostics use the first.")
    memory_dtypes: dict[str, str] = Field({}, description="Dtypes that differ in a buffer.")
    literals: dict[Literal["int", "float"], str] = Field(
        {}, description="The type of a bare number, if the language gives it one."
    )
    counts_packed_numbers: bool = Field(
        False, description="Whether its lane counts are of numbers, where a lane packs several."
    )
    spaces: dict[str, str] = Field({}, description="Name to space. Diagnostics use the first.")
    tokens: dict[str, dict[str, str]] = Field({}, description="Classes of named attribute values.")
    ignored: list[str] = Field([], description="Keywords of any function that change no verdict.")
    upper_cased: list[str] = Field([], description="Attributes that may be written in any case.")
    set_if_named: list[str] = Field([], description="Flags that even `False` sets.")
    masks_in_lists: bool = Field(False, description="Whether a mask may be given in a list of one.")
    scope_lanes: list[int] = Field([], description="The lane counts that a vector scope may have.")
    tolerated_lanes: Expression = Field(
        "False", description="When an illegal size that the author wrote, `N` x `T`, only warns."
    )
    functions: dict[str, Function | list[Function]] = Field(
        {}, description="Of a function's several entries, the first that fits a call applies."
    )
    expansions: list[Expansion] = []
    vectorised: dict[str, str] = Field(
        {}, description="The function that each operator in a parallel loop becomes."
    )
    differences: dict[str, str] = Field(
        {}, description="What the frontend has and the rules leave out, with the reason."
    )
