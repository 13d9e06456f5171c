"""Compiles the tables that the backend reads."""

from __future__ import annotations

from typing import Any

from ptoas_check.rules.compile.context import Context
from ptoas_check.rules.table import full_name


def compile_target(context: Context) -> dict[str, Any]:
    file = context.file
    context.require(file.tile_targets, file.targets, "target", ("tile_targets",))
    return {
        "tile_targets": tuple(file.tile_targets),
        "synonyms": _synonyms(context),
        "vpto": _vpto(context),
        **file.model_dump(include={"config_fields"}),
    }


def _synonyms(context: Context) -> dict[str, tuple[str, dict[str, str | int]]]:
    """For each op's full name: the op that it is run and lowered as, and the implied attributes."""
    synonyms = {}
    for index, row in enumerate(context.file.synonyms):
        names = context.members(row.ops, ("synonyms", index))
        context.require([row.of, *names], context.file.ops, "op", ("synonyms", index))
        synonyms.update({full_name(name): (full_name(row.of), row.attrs) for name in names})
    return synonyms


def _ignored_masks(context: Context) -> dict[str, tuple[str, ...]]:
    """By full name, the rule sets in which the op's mask has no effect."""
    ignored = {}
    for index, row in enumerate(context.file.vpto.ignored_masks):
        path = ("vpto", "ignored_masks", index)
        names = context.members(row.ops, path)
        context.require(names, context.file.ops, "op", path)
        ignored.update(dict.fromkeys(map(full_name, names), context.versions(row, path)))
    return ignored


def _vpto(context: Context) -> dict[str, Any]:
    vpto, conversions = context.file.vpto, {}
    for index, row in enumerate(vpto.conversions):
        path = ("vpto", "conversions", index)
        form = context.members(row.rounding, path), row.saturates
        conversions.update(dict.fromkeys(context.element_pairs(row.source, row.to, path), form))
    return {
        "elements": context.elements(vpto.elements, ("vpto", "elements")),
        "instructions": {
            name: context.elements(types, ("vpto", "instructions", name))
            for name, types in vpto.instructions.items()
        },
        "pattern_lanes": tuple(vpto.pattern_lanes),
        "conversions": conversions,
        "ignored_masks": _ignored_masks(context),
    }
