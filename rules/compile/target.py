"""Compiles the tables that the backend reads."""

from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.schema.entry import Versioned
from ptoas_check.rules.table import CONFIG_FIELDS, full_name


def compile_target(context: CompileContext) -> dict[str, Any]:
    file = context.file
    context.require(file.tile_targets, file.targets, "target", ("tile_targets",))
    for name, fields in CONFIG_FIELDS.items() if file.tile_targets else ():
        if context.require([name], file.ops, "op, and `lower` emits it", ("ops",)):
            kind = "config field, and `lower` fills it"
            context.require(fields, file.ops[name].config, kind, ("ops", name, "config"))
    return {
        "tile_targets": tuple(file.tile_targets),
        "synonyms": {
            full_name(key): (full_name(op.same_as), op.implies)
            for key, op in file.ops.items()
            if op.same_as and context.require([op.same_as], file.ops, "op", ("ops", key, "same_as"))
        },
        "vpto": _vpto(context),
        "config_fields": {
            full_name(key): op.model_dump(include={"config"})["config"]
            for key, op in file.ops.items()
            if op.config
        },
    }


def _ignored_masks(context: CompileContext) -> dict[str, tuple[str, ...]]:
    """By full name, the rule sets in which the op's mask has no effect."""
    return {
        full_name(key): context.versions(
            Versioned(versions=op.ignores_mask), ("ops", key, "ignores_mask")
        )
        for key, op in context.file.ops.items()
        if op.ignores_mask
    }


def _vpto(context: CompileContext) -> dict[str, Any]:
    vpto, conversions = context.file.vpto, {}
    for index, row in enumerate(vpto.conversions):
        path = ("vpto", "conversions", index)
        form = context.members(row.rounding, path), row.saturates
        conversions.update(dict.fromkeys(context.element_pairs(row.source, row.to, path), form))
    for name in vpto.instructions:
        context.problems.advise_known(f"pto.{name}", context.file.ops, ("vpto", "instructions"))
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
