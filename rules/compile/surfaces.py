"""Compiles `surfaces` to plain tables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.context import Context
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema.surfaces import Function
from ptoas_check.rules.table import full_name

_PARAMETER = r"(?P<name>\*?\w+)(?::(?P<roles>\w+(?:\+\w+)?))?(?P<optional>\?)?"
# The lanes and element of the result, how many results, and an argument that changes no verdict.
_SPECIAL_ROLES = ("lanes", "element", "results", "_")
_RESULT = {"T": sorts.ELEMENT, "U": sorts.ELEMENT, "N": sorts.INT}


def compile_surfaces(context: Context, table: dict[str, Any]) -> dict[str, Any]:
    compiled = {}
    for language, surface in context.file.surfaces.items():
        functions: dict[str, list[dict[str, Any]]] = {}
        for name, written in surface.functions.items():
            path: Path = ("surfaces", language, "functions", name)
            listed = written if isinstance(written, list) else [written]
            for index, entry in enumerate(listed):
                at = (*path, index) if listed is written else path
                step = partial(_function, context, table, name, entry, at)
                if function := context.problems.attempt(step):
                    functions.setdefault(name, []).append(function)
        path = ("surfaces", language, "vectorised")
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
            "expansions": expansions,
            "tolerated_lanes": context.expressions.condition(
                surface.tolerated_lanes, _RESULT, path
            ),
        }
    return compiled


def _function(
    context: Context, table: dict[str, Any], name: str, entry: Function, path: Path
) -> dict[str, Any]:
    op = None if entry.declares else full_name(entry.op or name)
    scalar_op = entry.with_scalar and full_name(entry.with_scalar)
    if not context.require(filter(None, (op, scalar_op)), table["ops"], "op", path):
        return {}
    parameters = tuple(_parameters(entry.takes, (*path, "takes")))
    names = [parameter[0] for parameter in parameters]
    context.require(filter(None, (entry.only_with, entry.skippable)), names, "parameter", path)
    rule = table["ops"].get(op)
    signatures = (rule["common"], *rule["cases"]) if rule else ()
    attributes = [key for signature in signatures for key in signature["attributes"]]
    known = [*_SPECIAL_ROLES, *attributes, *(rule["operands"] if rule else ())]
    roles = [role for parameter in parameters for role in parameter[1]]
    context.require(roles, known, f"operand or attribute of `{name}`", (*path, "takes"))
    context.require(entry.defaults, attributes, f"attribute of `{name}`", (*path, "defaults"))
    readable = {**dict.fromkeys(attributes, sorts.ANY), **_RESULT}
    defaults = {
        key: (
            context.expressions.compile(default.value, readable, (*path, "defaults", key)),
            context.expressions.condition(default.when, readable, (*path, "defaults", key)),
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
        "versions": context.versions(entry, path),
    }


def _parameters(takes: str, path: Path) -> Iterator[tuple[str, tuple[str, ...], bool, bool]]:
    """Each parameter's name and roles, whether it can be positional, and whether it is optional."""
    positional = True
    for text in map(str.strip, takes.split(",")):
        if text == "*":
            positional = False
        elif parts := re.fullmatch(_PARAMETER, text):
            roles = tuple((parts["roles"] or parts["name"].lstrip("*")).split("+"))
            yield parts["name"], roles, positional, bool(parts["optional"])
        else:
            raise fault(path, f"`{text}` is not `name`, `name:role` or `*`, with or without `?`")
