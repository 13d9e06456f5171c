"""Compiles `memory` to plain tables."""

from __future__ import annotations

import re
from typing import Any

from ptoas_check.rules.compile.vocabulary import Vocabulary
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.memory import Access
from ptoas_check.rules.table import VMI_PREFIX, full_name

_NAMES = ("op", "mode", "N", "M", "size", "vectors", "mask", "all_active")


def compile_memory(words: Vocabulary, table: dict[str, Any]) -> dict[str, Any]:
    memory, path = words.file.memory, ("memory",)
    words.require(memory.ub_bytes, words.file.targets, "target", (*path, "ub_bytes"))
    words.require(memory.tile_alignment, words.file.spaces, "space", (*path, "tile_alignment"))
    by_op: dict[str, list[dict[str, Any]]] = {}
    for index, access in enumerate(memory.accesses):
        at = (*path, "accesses", index)
        compiled = _access(words, access, at)
        for op in map(full_name, words.members(access.ops, at)):
            # A file that drops an op need not also drop its accesses.
            if op in table["ops"] or not op.startswith(VMI_PREFIX):
                by_op.setdefault(op, []).append(compiled)
    return {
        **memory.model_dump(include={"buffer_bytes", "tile_alignment", "registers", "spill_bytes"}),
        "ub_bytes": {
            target: words.expressions.compile(size, (), (*path, "ub_bytes", target))
            for target, size in memory.ub_bytes.items()
        },
        "barriers": {
            "versions": words.versions(memory.barriers, (*path, "barriers")),
            "store_to_load": tuple(memory.barriers.store_to_load),
        },
        "integers": {
            name: tuple(_source(text, (*path, "integers", name)) for text in sources)
            for name, sources in memory.integers.items()
        },
        "accesses": by_op,
    }


def _source(text: str, path: Path) -> tuple[str, int]:
    """An attribute's name or an operand's role, and the position among those of that role."""
    found = re.fullmatch(r"(\w+)(?:\[(\d{1,3})\])?", text, re.ASCII)
    if not found:
        raise fault(path, f"`{text}` is neither a name nor `role[position]`")
    return found[1], int(found[2] or 0)


def _access(words: Vocabulary, access: Access, path: Path) -> dict[str, Any]:
    names = (*_NAMES, *words.file.memory.integers)

    def tree(text: str, *keys: str | int) -> Tree:
        return words.expressions.compile(text, names, (*path, *keys))

    alignments = []
    for index, entry in enumerate(access.alignment):
        at = (*path, "alignment", index)
        words.require(entry.targets or (), words.file.targets, "target", at)
        alignments.append(
            {
                **entry.model_dump(include={"provable", "help", "targets", "surfaces"}),
                **{
                    key: tree(getattr(entry, key), "alignment", index, key)
                    for key in ("when", "bytes", "step")
                },
                "versions": words.versions(entry, at),
            }
        )
    return {
        **access.model_dump(include={"pointer", "effect", "unit", "lane_order"}),
        "when": tree(access.when, "when"),
        "start": tree(access.start, "start"),
        "row": access.row and tree(access.row, "row"),
        "levels": tuple(
            (tree(level.count, "levels", index), tree(level.pitch, "levels", index))
            for index, level in enumerate(access.levels)
        ),
        "alignment": tuple(alignments),
    }
