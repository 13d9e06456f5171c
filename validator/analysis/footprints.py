"""What each op reads and writes, and the alignment that it needs, by its effects."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings, Tree
from ptoas_check.rules.table import Rules, short_name
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.lanes import is_full_mask
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.short_vectors import ShortVectors
from ptoas_check.validator.ir.core import Attribute, Operation

if TYPE_CHECKING:
    from ptoas_check.rules.entries import AccessEntry

_MOST_SHARED_FOOTPRINTS = 20_000
_VECTORS = ("vreg", "physical_vreg")
INDEX_ROLES = ("offsets", "indices")


class Alignment(NamedTuple):
    #: What the address must be a multiple of.
    bytes: int
    #: The bytes between the instructions that the op becomes, each of which must be aligned.
    #: 0 if there is one, and `None` if a stride is not known.
    step: int | None = 0
    #: Whether the compiler refuses the op unless it can prove the alignment.
    provable: bool = False
    #: Whether that proof may use the conditions around the op.
    contextual: bool = False
    help: str | None = None


class Extent(NamedTuple):
    """Rows of adjoining bytes. The lanes of the op share them evenly, in order."""

    row: int
    #: The count and the pitch of each repetition, from the inside out.
    levels: tuple[tuple[int, int], ...] = ()
    #: Where the rows start before they are repeated.
    starts: tuple[int, ...] = (0,)

    @property
    def rows(self) -> int:
        return len(self.starts) * math.prod(count for count, _ in self.levels)

    @property
    def hull(self) -> tuple[int, int]:
        """The first byte, and the one after the last."""
        first, end = min(self.starts), max(self.starts) + self.row
        for count, pitch in self.levels:
            first, end = first + min((count - 1) * pitch, 0), end + max((count - 1) * pitch, 0)
        return first, end

    def lane_bytes(self, lanes: int) -> Iterator[tuple[int, int]]:
        """The first byte of each lane, and the one after its last."""
        rows = list(self.starts)
        for count, pitch in self.levels:
            rows = [start + at * pitch for at in range(count) for start in rows]
        total = len(rows) * self.row
        for lane in range(lanes):
            row, column = divmod(lane * total // lanes, self.row or 1)
            yield rows[row] + column, rows[row] + column + -(-total // lanes)


class _Applies(NamedTuple):
    """The rule sets, targets and languages that an alignment is for. None listed means all."""

    versions: tuple[str, ...]
    unknown_in: tuple[str, ...]
    targets: tuple[str, ...]
    surfaces: tuple[str, ...]


class Footprint(NamedTuple):
    """The use that an op makes of one of its pointers."""

    #: The role of the pointer.
    pointer: str
    #: The memory that the pointer is in, such as `ub` or `gm`.
    space: str
    writes: bool
    #: `vector`, `scalar` or `dma`.
    unit: str
    #: The bytes of an element in memory, and the lanes of the op's vector if it has one.
    size: int
    lanes: int | None
    #: What one unit of the op's `offset` counts, and further bytes that are added to the address.
    offset_bytes: int
    start: int | None
    #: A post-update op adds its offsets only afterwards, to the pointer that it returns.
    is_post_update: bool
    #: `None` if the extent depends on an index vector, or on what is not known.
    extent: Extent | None
    indexed: bool
    ignores_mask: bool
    #: Whether the rules say how many bytes are touched.
    is_sized: bool
    #: The first that applies decides. `None` stands for one that may or may not apply.
    alignments: tuple[tuple[_Applies, Alignment | None], ...]

    def alignment(self, version: str, target: str | None, surface: str = "ir") -> Alignment | None:
        """What a rule set demands; `None` if that is not known."""
        for applies, alignment in self.alignments:
            is_for_target = not applies.targets or target in applies.targets
            if is_for_target and (not applies.surfaces or surface in applies.surfaces):
                if version in applies.versions:
                    return alignment
                if version in applies.unknown_in:
                    return None
        return Alignment(self.size)


def distribution(op: Operation) -> tuple[Attribute, int | None]:
    """The family and the lane bits of an access's mode: `UNPK` and 16 for `UNPK_B16`."""
    mode = op.attributes.get("dist_mode", op.attributes.get("dist", ""))
    sized = re.fullmatch(r"(\w+)_B(8|16|32|64)", str(mode))
    return (sized[1], int(sized[2])) if sized else (mode, None)


def ub_bytes(rules: Rules, target: str | None) -> int | None:
    """The size of UB. Without a target, that of the largest."""
    return _table(rules).ub_bytes.get(target)


def usable_bytes(rules: Rules, target: str | None) -> int | None:
    """The size of UB without its top, which the device compiler keeps for its stack."""
    return _table(rules).usable_bytes.get(target)


class Footprints:
    def __init__(self, rules: Rules, scalars: Scalars) -> None:
        self._table = _table(rules)
        self._scalars = scalars
        self._short = ShortVectors(rules, scalars)

    def of(self, op: Operation, scalars: Scalars | None = None) -> tuple[Footprint, ...]:
        """With `scalars`, strides and lengths are those of one iteration of a loop."""
        table, short = self._table, self._short
        effects = effects_of(op, self._scalars.rules)
        if not (effects and effects.accesses) or len(op.roles) != len(op.operands):
            return ()
        types = tuple([value.type for value in (*op.operands, *op.results)])
        integers = [
            (name, (scalars or self._scalars).constant(value))
            for role, value in zip(op.roles, op.operands, strict=True)
            if (name := table.integers.get(role))
        ]
        mask, vector = op.operand("mask"), op.results[0] if op.results else op.operand("value")
        is_short = vector is not None and len(op.results) < 2 and short.is_short(op, vector)
        facts = _Facts(
            tuple(integers),
            mask is None or is_full_mask(mask, self._scalars),
            short.fused_lanes(op) if is_short and op.results else None,
            bool(vector and is_short and not op.results and short.is_packed(vector)),
        )
        key = (op.name, op.roles, types, tuple(op.attributes.items()), facts)
        if (cached := table.footprints.get(key)) is None:
            if len(table.footprints) > _MOST_SHARED_FOOTPRINTS:
                table.footprints.clear()
            cached = table.footprints[key] = tuple(self._footprints(op, effects.accesses, facts))
        return cached

    def alignment(self, op: Operation, version: str, pointer: str | None = None) -> Alignment:
        """What is known to be needed of the op's first pointer, or the one in role `pointer`."""
        for footprint in self.of(op):
            if footprint.space == "ub" and pointer in (None, footprint.pointer):
                return footprint.alignment(version, op.target) or Alignment(footprint.size)
        return Alignment(1)

    def _footprints(
        self, op: Operation, entries: tuple[AccessEntry, ...], facts: _Facts
    ) -> Iterator[Footprint]:
        decided = set()
        for entry in entries:
            pointer = None if entry["pointer"] in decided else op.operand(entry["pointer"])
            size = pointer and self._scalars.element_bytes(pointer.type)
            if not (pointer and size and pointer.type and pointer.type.space):
                continue
            bindings = self._bindings(op, facts, size, entry["effect"] == "write")
            holds = self._table.evaluate(entry["when"], bindings)
            if holds is not False:
                decided.add(entry["pointer"])
            if holds:
                is_post_update = any(result.type == pointer.type for result in op.results)
                yield self._table.footprint(entry, bindings, pointer.type.space, is_post_update)

    def _bindings(self, op: Operation, facts: _Facts, size: int, writes: bool) -> Bindings:
        stored = (v for r, v in zip(op.roles, op.operands, strict=True) if r not in INDEX_ROLES)
        values = stored if writes else op.results
        vectors = [value.type for value in values if value.type and value.type.kind in _VECTORS]
        mode, bits = distribution(op)
        names = self._table.integers
        given = {names[name]: value for name, value in op.attributes.items() if name in names}
        bindings: dict[str, Any] = {
            **dict.fromkeys(names.values(), ABSENT),
            **{name: value if isinstance(value, int) else None for name, value in given.items()},
            **dict(reversed(facts.integers)),
            "further": _further(facts.integers),
            "op": short_name(op.name),
            "mode": mode,
            "N": vectors[0].lanes if vectors else None,
            "size": size,
            "width": bits // 8 if bits else size,
            "vectors": len(vectors) or None,
            "mask": True if "mask" in op.roles else ABSENT,
            "all_active": facts.all_active,
            "packed": facts.packed,
        }
        if facts.fused_lanes:
            bindings.update(mode="brc", group=bindings["N"], N=facts.fused_lanes)
        return bindings


def _further(integers: Iterable[tuple[str, object]]) -> list[dict[str, object]]:
    """The second operands of the roles that have several, then the third, and so on."""
    by_name: dict[str, list[object]] = {}
    for name, value in integers:
        by_name.setdefault(name, []).append(value)
    rest = {name: values[1:] for name, values in by_name.items() if values[1:]}
    return [dict(zip(rest, values, strict=True)) for values in zip(*rest.values(), strict=False)]


class _Facts(NamedTuple):
    """What a footprint depends on besides the op's name, types and attributes."""

    integers: tuple[tuple[str, int | float | None], ...]
    all_active: bool | None
    fused_lanes: int | None
    packed: bool


class _Table:
    """The `memory` table of one rules file, and the footprints worked out from it so far."""

    def __init__(self, rules: Rules) -> None:
        memory = rules.memory
        self._evaluators = rules.evaluators
        self.integers = {each: name for name, given in memory["integers"].items() for each in given}
        self.ub_bytes: dict[str | None, int | None] = {
            target: self._integer(size, {}) for target, size in memory["ub_bytes"].items()
        }
        self.usable_bytes = dict(self.ub_bytes)
        self.usable_bytes.update(memory["usable_bytes"].items())
        for sizes in (self.ub_bytes, self.usable_bytes):
            sizes[None] = max(filter(None, sizes.values()), default=None)
        self.footprints: dict[Hashable, tuple[Footprint, ...]] = {}

    def evaluate(self, tree: Tree, bindings: Bindings) -> Any:
        return self._evaluators.build(tree)(bindings)

    def _integer(self, tree: Tree, bindings: Bindings) -> int | None:
        value = self.evaluate(tree, bindings)
        return value if isinstance(value, int) else None

    def footprint(
        self, entry: AccessEntry, bindings: Bindings, space: str, is_post_update: bool
    ) -> Footprint:
        alignments = []
        for rule in entry["alignment"]:
            if (holds := self.evaluate(rule["when"], bindings)) is not False:
                size, step = (self._integer(it, bindings) for it in (rule["bytes"], rule["step"]))
                known = holds and size and size > 0
                alignment = Alignment(
                    size or 1, step, rule["provable"], rule["contextual"], rule["help"]
                )
                targets, surfaces = tuple(rule["targets"] or ()), tuple(rule["surfaces"] or ())
                applies = _Applies(rule["versions"], rule["unknown_in"], targets, surfaces)
                alignments.append((applies, alignment if known else None))
        return Footprint(
            entry["pointer"],
            space,
            entry["effect"] == "write",
            entry["unit"],
            bindings["size"],
            bindings["N"],
            self._integer(entry["offset_bytes"], bindings) or bindings["size"],
            0 if is_post_update else self._integer(entry["start"], bindings),
            is_post_update,
            self._extent(entry, bindings),
            entry["indexed"],
            entry["ignores_mask"],
            bool(entry["row"]) or entry["indexed"],
            tuple(alignments),
        )

    def _levels(self, entry: AccessEntry, bindings: Bindings) -> Iterator[list[int | None]]:
        """The last level repeats for each further operand of its roles, as for nested loops."""
        for trees in entry["levels"]:
            yield [self._integer(tree, bindings) for tree in trees]
        for further in bindings["further"] if entry["levels"] else ():
            yield [self._integer(tree, {**bindings, **further}) for tree in entry["levels"][-1]]

    def _extent(self, entry: AccessEntry, bindings: Bindings) -> Extent | None:
        row = self._integer(entry["row"], bindings) if entry["row"] else None
        levels = []
        for count, pitch in self._levels(entry, bindings):
            if 0 in (row, count):
                return Extent(0)
            if count != 1:
                if count is None or pitch is None or count < 1:
                    return None
                levels.append((count, pitch))
        return Extent(row, tuple(levels)) if row is not None and row >= 0 else None


@lru_cache(maxsize=8)
def _table(rules: Rules) -> _Table:
    return _Table(rules)
