"""Compiles `memory` to plain tables."""

from __future__ import annotations

from typing import Any

from ptoas_check.rules.compile.sorts import BOOL, ELEMENT, INT, TEXT, TILE
from ptoas_check.rules.compile.vocabulary import Vocabulary
from ptoas_check.rules.errors import Path
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.entry import Names
from ptoas_check.rules.schema.memory import Access, Memory
from ptoas_check.rules.table import VMI_PREFIX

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


def compile_memory(words: Vocabulary, table: dict[str, Any]) -> dict[str, Any]:
    memory, path = words.file.memory, ("memory",)
    for key in ("ub_bytes", "usable_bytes"):
        words.require(getattr(memory, key), words.file.targets, "target", (*path, key))
    words.require(memory.tile_alignment, words.file.spaces, "space", (*path, "tile_alignment"))
    if memory != Memory():
        words.require(_CODES, words.file.rules, "rule code, and `memory` reports it", ("rules",))
    by_op: dict[str, list[dict[str, Any]]] = {}
    for index, access in enumerate(memory.accesses):
        compiled = _access(words, access, (*path, "accesses", index))
        for op in _ops(words, access.ops, (*path, "accesses", index)):
            by_op.setdefault(op, []).append(compiled)
    compile = words.expressions.compile
    return {
        **memory.model_dump(
            include={"usable_bytes", "tile_alignment", "registers", "spill_bytes", "integers"}
        ),
        "ub_bytes": {
            target: compile(size, (), (*path, "ub_bytes", target), INT)
            for target, size in memory.ub_bytes.items()
        },
        "tile_writes": {
            op: (compile(write.bytes, _TILE_NAMES, (*path, "tile_writes", op), INT), write.targets)
            for op, write in memory.tile_writes.items()
        },
        "barriers": {
            "versions": words.versions(memory.barriers, (*path, "barriers")),
            **memory.barriers.model_dump(include={"store_to_load", "between_loops"}),
        },
        "lanewise": frozenset(_ops(words, memory.lanewise, (*path, "lanewise"))),
        "reductions": frozenset(_ops(words, memory.reductions, (*path, "reductions"))),
        "accesses": by_op,
    }


def _ops(words: Vocabulary, names: Names, path: Path) -> list[str]:
    """They need not be in `ops`, which lacks VPTO and DMA."""
    return [name if "." in name else VMI_PREFIX + name for name in words.members(names, path)]


def _access(words: Vocabulary, access: Access, path: Path) -> dict[str, Any]:
    names = {**_NAMES, **dict.fromkeys(words.file.memory.integers, INT)}

    def tree(text: str, *keys: str | int) -> Tree:
        wanted = BOOL if keys[-1] == "when" else INT
        return words.expressions.compile(text, names, (*path, *keys), wanted)

    alignments = []
    for index, entry in enumerate(access.alignment):
        at = (*path, "alignment", index)
        words.require(entry.targets or (), words.file.targets, "target", at)
        alignments.append(
            {
                **entry.model_dump(
                    include={"provable", "contextual", "help", "targets", "surfaces"}
                ),
                **{
                    key: tree(getattr(entry, key), "alignment", index, key)
                    for key in ("when", "bytes", "step")
                },
                "versions": words.versions(entry, at),
                "unknown_in": words.unknown_in(entry, at),
            }
        )
    return {
        **access.model_dump(include={"pointer", "effect", "unit", "indexed"}),
        "when": tree(access.when, "when"),
        "start": tree(access.start, "start"),
        "row": access.row and tree(access.row, "row"),
        "levels": tuple(
            (tree(level.count, "levels", index), tree(level.pitch, "levels", index))
            for index, level in enumerate(access.levels)
        ),
        "alignment": tuple(alignments),
    }
