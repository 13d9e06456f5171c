"""The types of the compiled tables that the analyses and the backend read.

The models in `rules.schema` describe the fields. Only type checkers import this module.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ptoas_check.rules.evaluate import Tree

Versions = tuple[str, ...]


class VersionRange(TypedDict):
    versions: Versions
    unknown_in: Versions


class AlignmentEntry(VersionRange):
    when: Tree
    bytes: Tree
    step: Tree
    provable: bool
    contextual: bool
    help: str | None
    targets: list[str] | None
    surfaces: list[str] | None


class AccessEntry(TypedDict):
    when: Tree
    pointer: str
    effect: str
    unit: str
    offset_bytes: Tree
    start: Tree
    row: Tree | None
    levels: tuple[tuple[Tree, Tree], ...]
    indexed: bool
    ignores_mask: bool
    alignment: tuple[AlignmentEntry, ...]


class BarrierTable(TypedDict):
    versions: Versions
    store_to_load: list[str]


class MemoryTable(TypedDict):
    ub_bytes: Mapping[str, Tree]
    usable_bytes: Mapping[str, int]
    tile_alignment: Mapping[str | None, int]
    tile_writes: Mapping[str, tuple[Tree, Sequence[str]]]
    registers: int | None
    spill_bytes: int
    barriers: BarrierTable
    claims: VersionRange | None
    integers: Mapping[str, list[str]]


#: The versions that an entry holds in, its condition, and its fields.
Guarded = tuple[tuple[Versions, Tree, tuple[Any, ...]], ...]


class BehaviourEntry(TypedDict):
    name: str
    versions: Versions
    arguments: tuple[str, ...]
    when: Tree
    rows: Guarded
    seeds: Guarded
    limits: Guarded
    mended: tuple[tuple[Versions, Tree, str | None], ...]
    casts: bool
    transfers: bool
    fallback: str | None
    rewritten_by: Mapping[str, Tree]
    combines: Mapping[str, str]
    replaced: bool
    pure: bool
    ignores: list[str]
    never_reads: list[str]
    ties_masks: bool
    all_lanes_mask: Tree
    own_mask: Tree
    chained: Tree
    lanes: str


class LayoutTable(VersionRange):
    when: Tree
    #: The name of each layout, the fields of its `Layout`, and its summary.
    layouts: tuple[tuple[str, Mapping[str, Any], str], ...]
    widening: Mapping[int, tuple[tuple[str, str], ...]]
    behaviours: Mapping[str, BehaviourEntry]
    by_op: Mapping[str, tuple[str, ...]]
    #: The ops whose behaviour depends on whether their mask has every lane on.
    reading_masks: tuple[str, ...]
    legacy_names: Mapping[str, str]
    inserted: Mapping[str, str]


class VptoTable(TypedDict):
    elements: Sequence[str]
    instructions: Mapping[str, Sequence[str]]
    pattern_lanes: tuple[int, ...]
    conversions: Mapping[tuple[str, str], tuple[tuple[str, ...], bool]]
    ignored_masks: Mapping[str, Versions]
