"""How each Python frontend spells VMI: the models of `surfaces`, and their compiled form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema.entry import Entry, Expression, Names, Versioned
from ptoas_check.rules.table import full_name

if TYPE_CHECKING:
    from ptoas_check.rules.compile.vocabulary import Vocabulary

_PARAMETER = r"(?P<name>\w+)(?::(?P<roles>\w+(?:\+\w+)?))?(?P<optional>\?)?"
# The lanes and element of the result, and an argument that has no bearing on legality.
_SPECIAL_ROLES = ("lanes", "element", "_")


class Default(Entry):
    """An attribute that the frontend adds when the author leaves it out.

    Expressions may use the op's attributes, the first operand's element `T`, and the result's
    element `U` and lanes `N`.
    """

    value: Expression
    when: Expression = "True"


class Function(Versioned):
    """Functions that are called alike. A name may have one entry for each range of versions."""

    names: Names
    takes: str = Field(
        description="The parameters, as in Python. `name?` is optional. `name:role` gives the "
        "op's name for it, or `lanes` or `element` of the result, or `_` to pass over it. "
        "`name:a+b` is one value or a pair."
    )
    op: str | None = Field(None, description="The op that it builds, if not that of its name.")
    declares: Literal["vreg", "mask"] | None = Field(
        None, description="It builds no op, but names a type of this kind."
    )
    only_with: str | None = Field(None, description="The entry needs this argument to be given.")
    with_scalar: dict[str, str] = Field({}, description="The op built when `rhs` is a scalar.")
    commutes: bool = Field(False, description="Whether the scalar may also come first.")
    skippable: str | None = Field(None, description="A parameter that a mask may stand in for.")
    retypes: dict[str, str] = Field({}, description="Scalar types that it converts first.")
    defaults: dict[str, Default] = {}


class Detour(Entry):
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
    functions: list[Function] = []
    detours: list[Detour] = []
    vectorised: dict[str, str] = Field(
        {}, description="The function that each operator in a parallel loop becomes."
    )
    differences: dict[str, str] = Field(
        {}, description="What the frontend has and the rules leave out, with the reason."
    )


def compile_surfaces(words: Vocabulary, table: dict[str, Any]) -> dict[str, Any]:
    compiled = {}
    for language, surface in words.file.surfaces.items():
        functions: dict[str, list[dict[str, Any]]] = {}
        for index, entry in enumerate(surface.functions):
            path: Path = ("surfaces", language, "functions", index)
            for name in words.members(entry.names, path):
                functions.setdefault(name, []).append(_function(words, table, name, entry, path))
        path = ("surfaces", language, "vectorised")
        words.require(surface.vectorised.values(), functions, "function", path)
        detours = {}
        for index, detour in enumerate(surface.detours):
            steps = [(full_name(op), to) for step in detour.steps for op, to in step.items()]
            path = ("surfaces", language, "detours", index)
            words.require([op for op, _ in steps], table["ops"], "op", path)
            detours[detour.source, detour.to] = tuple(steps)
        compiled[language] = {**surface.model_dump(), "functions": functions, "detours": detours}
    return compiled


def _function(
    words: Vocabulary, table: dict[str, Any], name: str, entry: Function, path: Path
) -> dict[str, Any]:
    op = None if entry.declares else full_name(entry.op or name)
    scalar_op = full_name(entry.with_scalar[name]) if name in entry.with_scalar else None
    words.require(filter(None, (op, scalar_op)), table["ops"], "op", path)
    parameters = tuple(_parameters(entry.takes, (*path, "takes")))
    names = [parameter[0] for parameter in parameters]
    words.require(filter(None, (entry.only_with, entry.skippable)), names, "parameter", path)
    rule = table["ops"].get(op)
    signatures = (rule["common"], *rule["cases"]) if rule else ()
    attributes = [key for signature in signatures for key in signature["attributes"]]
    known = [*_SPECIAL_ROLES, *attributes, *(rule["operands"] if rule else ())]
    roles = [role for parameter in parameters for role in parameter[1]]
    words.require(roles, known, f"operand or attribute of `{name}`", (*path, "takes"))
    words.require(entry.defaults, attributes, f"attribute of `{name}`", (*path, "defaults"))
    defaults = {
        key: tuple(
            words.expressions.compile(text, [*"TUN", *attributes], (*path, "defaults", key))
            for text in (default.value, default.when)
        )
        for key, default in entry.defaults.items()
    }
    return {
        **entry.model_dump(include={"declares", "only_with", "commutes", "skippable", "retypes"}),
        "name": name,
        "op": op,
        "scalar_op": scalar_op,
        "parameters": parameters,
        "defaults": defaults,
        "versions": words.versions(entry, path),
    }


def _parameters(takes: str, path: Path) -> Iterator[tuple[str, tuple[str, ...], bool, bool]]:
    """Each parameter's name and roles, whether it can be positional, and whether it is optional."""
    positional = True
    for text in map(str.strip, takes.split(",")):
        if text == "*":
            positional = False
        elif parts := re.fullmatch(_PARAMETER, text):
            roles = tuple((parts["roles"] or parts["name"]).split("+"))
            yield parts["name"], roles, positional, bool(parts["optional"])
        else:
            raise fault(path, f"`{text}` is not `name`, `name:role` or `*`, with or without `?`")
