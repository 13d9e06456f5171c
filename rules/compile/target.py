"""Compiles the tables that the backend reads."""

from __future__ import annotations

from typing import Any

from ptoas_check.rules.compile.vocabulary import Vocabulary
from ptoas_check.rules.errors import Path
from ptoas_check.rules.schema.entry import Names
from ptoas_check.rules.table import full_name


def compile_target(words: Vocabulary) -> dict[str, Any]:
    file = words.file
    words.require(file.tile_targets, file.targets, "target", ("tile_targets",))
    return {
        "tile_targets": tuple(file.tile_targets),
        "synonyms": _synonyms(words),
        "vpto": _vpto(words),
        **file.model_dump(include={"config_fields"}),
    }


def _synonyms(words: Vocabulary) -> dict[str, tuple[str, dict[str, str | int]]]:
    """By full name: the op that stands for it, and the attributes that this op is given."""
    synonyms = {}
    for index, row in enumerate(words.file.synonyms):
        names = words.members(row.ops, ("synonyms", index))
        words.require([row.of, *names], words.file.ops, "op", ("synonyms", index))
        synonyms.update({full_name(name): (full_name(row.of), row.attrs) for name in names})
    return synonyms


def _ignored_masks(words: Vocabulary) -> dict[str, tuple[str, ...]]:
    """By full name, the rule sets in which the op's mask has no effect."""
    ignored = {}
    for index, row in enumerate(words.file.vpto.ignored_masks):
        path = ("vpto", "ignored_masks", index)
        names = words.members(row.ops, path)
        words.require(names, words.file.ops, "op", path)
        ignored.update(dict.fromkeys(map(full_name, names), words.versions(row, path)))
    return ignored


def _vpto(words: Vocabulary) -> dict[str, Any]:
    def elements(names: Names, *path: str | int) -> tuple[str, ...]:
        where: Path = ("vpto", *path)
        members = words.members(names, where)
        words.require(members, words.file.elements, "element type", where)
        return members

    vpto, conversions = words.file.vpto, {}
    for index, row in enumerate(vpto.conversions):
        form = words.members(row.rounding, ("vpto", "conversions", index)), row.saturates
        sources, results = (elements(it, "conversions", index) for it in (row.source, row.to))
        conversions.update({(source, result): form for source in sources for result in results})
    return {
        "elements": elements(vpto.elements, "elements"),
        "instructions": {
            name: elements(types, "instructions", name) for name, types in vpto.instructions.items()
        },
        "pattern_lanes": tuple(vpto.pattern_lanes),
        "conversions": conversions,
        "ignored_masks": _ignored_masks(words),
    }
