"""Compiles `surfaces` to plain tables."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.surfaces import (
    DefaultModel,
    FunctionModel,
    SuppliedModel,
    SurfaceModel,
)
from ptoas_check.rules.table import full_name

_DEFAULT = r"0|[1-9]\d{0,8}|True|False|'\w*'"
_PARAMETER = (
    rf"(?P<name>\*?\w+)(?::(?P<roles>\w+(?:\+\w+)*))?(?P<optional>\?|=(?P<default>{_DEFAULT}))?"
)
# The lanes and element of the result, how many results, and an argument that changes no verdict.
_SPECIAL_ROLES = ("lanes", "element", "results", "_")
_RESULT = {"T": sorts.ELEMENT, "U": sorts.ELEMENT, "N": sorts.INT}
_CALL = {
    "T": sorts.ELEMENT,
    "U": sorts.ELEMENT,
    "G": sorts.GRANULARITY,
    "compiler": sorts.one_of(("pto", "ascend", "any")),
}
_AS_WRITTEN = {
    *("declares", "only_with", "commutes", "skippable", "retypes", "words", "closed"),
    *("folds_case", "converts_scalars", "returns", "updates"),
}
_EXPRESSIONS = {
    **dict.fromkeys(("when", "fits_uncast"), sorts.BOOL),
    **dict.fromkeys(("all_lanes", "merged_lanes"), sorts.INT),
}
_Parameter = tuple[str, tuple[str, ...], bool, bool, int | str | None]


def compile_surfaces(context: CompileContext, table: dict[str, Any]) -> dict[str, Any]:
    compiled = {}
    for language, surface in context.file.surfaces.items():
        functions: dict[str, list[dict[str, Any]]] = {}
        for name, entry, at in _entries(context, surface, ("surfaces", language, "functions")):
            step = partial(_function, context, table, surface, name, entry, at)
            if function := context.problems.attempt(step):
                functions.setdefault(name, []).append(function)
        path: Path = ("surfaces", language, "vectorised")
        context.require(surface.vectorised.values(), surface.functions, "function", path)
        expansions = {}
        for index, expansion in enumerate(surface.expansions):
            steps = [(full_name(op), to) for step in expansion.steps for op, to in step.items()]
            path = ("surfaces", language, "expansions", index)
            context.require([op for op, _ in steps], table["ops"], "op", path)
            elements = [expansion.source, expansion.to, *(to for _, to in steps)]
            context.require(elements, context.file.elements, "element type", path)
            expansions[expansion.source, expansion.to] = tuple(steps)
        path = ("surfaces", language, "tolerated_lanes")
        compiled[language] = {
            **surface.model_dump(),
            "functions": functions,
            "words": _words(context, surface, ("surfaces", language, "words")),
            "expansions": expansions,
            "tolerated_lanes": context.expressions.condition(
                surface.tolerated_lanes, _RESULT, path
            ),
        }
    return compiled


def _entries(
    context: CompileContext, surface: SurfaceModel, path: Path
) -> Iterator[tuple[str, FunctionModel, Path]]:
    """Each entry of each function, with the keys that it takes from the function it is `like`."""
    for name, written in surface.functions.items():
        listed = written if isinstance(written, list) else [written]
        for index, entry in enumerate(listed):
            at = (*path, name, index) if listed is written else (*path, name)
            if whole := context.problems.attempt(partial(_completed, surface, entry, at)):
                yield name, whole, at


def _completed(
    surface: SurfaceModel, entry: FunctionModel, path: Path, seen: Sequence[str] = ()
) -> FunctionModel:
    if entry.like is None:
        return entry
    if entry.like in seen or not (written := surface.functions.get(entry.like)):
        raise fault(path, f"`like` names `{entry.like}`, which is no function or leads in a circle")
    first = written[0] if isinstance(written, list) else written
    own = {key: getattr(entry, key) for key in (*entry.model_fields_set, "op")}
    return _completed(surface, first, path, (*seen, entry.like)).model_copy(update=own)


def _words(
    context: CompileContext, surface: SurfaceModel, path: Path
) -> dict[str, dict[object, object]]:
    """Inverts each table of words, so that it maps a spelling to the IR's word."""
    template = context.expressions.template
    return {
        name: {
            spelling: int(word) if word.isdecimal() else template(word, _CALL, (), (*path, name))
            for word, spellings in table.items()
            for spelling in spellings
        }
        for name, table in surface.words.items()
    }


def _function(
    context: CompileContext,
    table: dict[str, Any],
    surface: SurfaceModel,
    name: str,
    entry: FunctionModel,
    path: Path,
) -> dict[str, Any]:
    namespace, _, bare = name.rpartition(".")
    op = None if entry.declares else full_name(entry.op or (f"pto.{bare}" if namespace else name))
    scalar_op = entry.with_scalar and full_name(entry.with_scalar)
    if not context.require(filter(None, (op, scalar_op)), table["ops"], "op", path):
        return {}
    if entry.takes is None:
        raise fault(path, "give `takes`, or a function that this one is `like`")
    parameters = tuple(_parameters(entry.takes, (*path, "takes")))
    rule = table["ops"].get(op)
    signatures = (rule["common"], *rule["cases"]) if rule else ()
    attributes = [key for signature in signatures for key in signature["attributes"]]
    operands, results = (rule["operands"], rule["common"]["results"]) if rule else ((), ())
    options = [parameter[0] for parameter in parameters if parameter[1] == ("_",)]
    names, roles = [*(parameter[0] for parameter in parameters)], [*attributes, *operands]
    named = filter(None, (entry.only_with, entry.skippable, entry.updates))
    used_roles = [role for parameter in parameters for role in parameter[1]]
    for key, used, known, what in (
        ("takes", named, names, "parameter"),
        ("takes", used_roles, [*_SPECIAL_ROLES, *roles], f"operand or attribute of `{name}`"),
        ("defaults", entry.defaults, attributes, f"attribute of `{name}`"),
        ("words", entry.words, [*roles, *options], "role or `_` parameter"),
        ("words", entry.words.values(), surface.words, "table of words"),
        ("closed", entry.closed, entry.words, "key of `words`"),
        ("sets", entry.sets, [*roles, "element"], f"operand or attribute of `{name}`"),
        ("casts", entry.casts, operands, f"operand of `{name}`"),
        ("returns", entry.returns or (), results, f"result of `{name}`"),
    ):
        context.require(used, known, what, (*path, key))
    readable = {
        **dict.fromkeys(operands, sorts.OPERAND),
        **dict.fromkeys((*attributes, *options), sorts.ANY),
    }
    return {
        **entry.model_dump(include=_AS_WRITTEN),
        **_expressions(context, entry, {**readable, **_CALL}, path),
        "defaults": _pairs(
            context,
            entry.defaults,
            {**dict.fromkeys(attributes, sorts.ANY), **_RESULT},
            (*path, "defaults"),
        ),
        "name": name,
        "op": op,
        "scalar_op": scalar_op,
        "parameters": parameters,
        "versions": context.versions(entry, path),
    }


def _expressions(
    context: CompileContext, entry: FunctionModel, names: Mapping[str, sorts.Sort], path: Path
) -> dict[str, Any]:
    """The keys whose expressions are evaluated on a call."""
    compile = context.expressions.compile
    compiled: dict[str, Any] = {
        key: (text := getattr(entry, key)) and compile(text, names, (*path, key), wanted)
        for key, wanted in _EXPRESSIONS.items()
    }
    casts = {role: compile(it, names, (*path, "casts", role)) for role, it in entry.casts.items()}
    literals = {
        kind: compile(it, names, (*path, "literals", kind)) for kind, it in entry.literals.items()
    }
    sets = _pairs(context, entry.sets, names, (*path, "sets"))
    return {**compiled, "casts": casts, "literals": literals, "sets": sets}


def _pairs(
    context: CompileContext,
    entries: Mapping[str, DefaultModel | SuppliedModel],
    names: Mapping[str, sorts.Sort],
    path: Path,
) -> dict[str, tuple[Tree, Tree]]:
    """The value and the condition of each entry."""
    return {
        key: (
            context.expressions.compile(entry.value, names, (*path, key)),
            context.expressions.condition(entry.when, names, (*path, key)),
        )
        for key, entry in entries.items()
    }


def _parameters(takes: str, path: Path) -> Iterator[_Parameter]:
    """Each parameter as the fields of `frontends.common.surface.Parameter`."""
    positional = True
    for text in map(str.strip, takes.split(",")) if takes else ():
        if text == "*":
            positional = False
        elif parts := re.fullmatch(_PARAMETER, text):
            roles = tuple((parts["roles"] or parts["name"].lstrip("*")).split("+"))
            default = ast.literal_eval(parts["default"]) if parts["default"] else None
            yield parts["name"], roles, positional, bool(parts["optional"]), default
        else:
            forms = "`name`, `name:role` or `*`, with or without `?` or a default"
            raise fault(path, f"`{text}` is not {forms}")
