"""Compiles `memory` to plain tables."""

from __future__ import annotations

from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.sorts import BOOL, ELEMENT, INT, TEXT, TILE
from ptoas_check.rules.errors import Path
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.memory import AccessModel, MemoryModel
from ptoas_check.rules.table import full_name

_NAMES = {
    **dict.fromkeys(("op", "mode"), TEXT),
    **dict.fromkeys(("N", "size", "width", "vectors"), INT),
    **dict.fromkeys(("mask", "all_active", "packed"), BOOL),
}
_CODES = (
    *("out-of-bounds", "unaligned-offset", "misaligned-access", "unproved-alignment"),
    *("ub-capacity", "missing-barrier", "register-pressure"),
)
_TILE_NAMES = {"dst": TILE, "U": ELEMENT}


def compile_memory(context: CompileContext, table: dict[str, Any]) -> dict[str, Any]:
    memory, path = context.file.memory, ("memory",)
    for key in ("ub_bytes", "usable_bytes"):
        context.require(getattr(memory, key), context.file.targets, "target", (*path, key))
    context.require(memory.tile_alignment, context.file.spaces, "space", (*path, "tile_alignment"))
    if memory != MemoryModel():
        context.require(
            _CODES, context.file.rules, "rule code, and `memory` reports it", ("rules",)
        )
    compile = context.expressions.compile
    return {
        **memory.model_dump(
            include={"usable_bytes", "tile_alignment", "registers", "spill_bytes", "integers"}
        ),
        "ub_bytes": {
            target: compile(size, (), (*path, "ub_bytes", target), INT)
            for target, size in memory.ub_bytes.items()
        },
        "tile_writes": {
            full_name(key): (
                compile(op.tile_write.bytes, _TILE_NAMES, ("ops", key, "tile_write"), INT),
                op.tile_write.targets,
            )
            for key, op in context.file.ops.items()
            if op.tile_write
        },
        "barriers": {
            "versions": context.versions(memory.barriers, (*path, "barriers")),
            "store_to_load": memory.barriers.store_to_load,
        },
        "claims": memory.claims and context.version_range(memory.claims, (*path, "claims")),
    }


def compile_access(context: CompileContext, access: AccessModel, path: Path) -> dict[str, Any]:
    names = {**_NAMES, **dict.fromkeys(context.file.memory.integers, INT)}

    def tree(text: str, *keys: str | int) -> Tree:
        wanted = BOOL if keys[-1] == "when" else INT
        return context.expressions.compile(text, names, (*path, *keys), wanted)

    alignments = []
    for index, entry in enumerate(access.alignment):
        at = (*path, "alignment", index)
        context.require(entry.targets or (), context.file.targets, "target", at)
        alignments.append(
            {
                **entry.model_dump(
                    include={"provable", "contextual", "help", "targets", "surfaces", "compilers"}
                ),
                **{
                    key: tree(getattr(entry, key), "alignment", index, key)
                    for key in ("when", "bytes", "step")
                },
                **context.version_range(entry, at),
            }
        )
    return {
        **access.model_dump(include={"pointer", "effect", "unit", "indexed", "ignores_mask"}),
        "when": tree(access.when, "when"),
        "offset_bytes": tree(access.offset_bytes, "offset_bytes"),
        "start": tree(access.start, "start"),
        "row": access.row and tree(access.row, "row"),
        "levels": tuple(
            (tree(level.count, "levels", index), tree(level.pitch, "levels", index))
            for index, level in enumerate(access.levels)
        ),
        "alignment": tuple(alignments),
    }
