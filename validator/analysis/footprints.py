"""What each op reads and writes, and the alignment that it needs, by its effects."""

import math
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings, Expression
from ptoas_check.rules.table import Rules, short_name
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.lanes import is_full_mask
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.short_vectors import fused_lanes, is_packed, is_short
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.ir import Attribute, Operation

if TYPE_CHECKING:
    from ptoas_check.rules.schema.memory import AccessModel, AlignmentModel

VECTORS = ("vreg", "physical_vreg")
INDEX_ROLES = ("offsets", "indices")
_MOST_SHARED = 20_000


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


class Footprint:
    """The use that an op makes of one pointer; `AccessModel` explains the keys."""

    def __init__(self, entry: "AccessModel", bindings: Bindings) -> None:
        self.pointer, self.unit = entry.pointer, entry.unit
        self.indexed, self.ignores_mask = entry.indexed, entry.ignores_mask
        self.writes = entry.effect == "write"
        #: The memory that the pointer is in, such as `ub` or `gm`.
        self.space: str = bindings["space"]
        #: The bytes of an element in memory, and the lanes of the op's vector if it has one.
        self.size: int = bindings["size"]
        self.lanes: int | None = bindings["N"]
        #: A post-update op adds its offsets only afterwards, to the pointer that it returns.
        self.is_post_update: bool = bindings["is_post_update"]
        self.offset_bytes = _integer(entry.offset_bytes, bindings) or self.size
        self.start = 0 if self.is_post_update else _integer(entry.start, bindings)
        #: Whether the rules say how many bytes are touched.
        self.is_sized = bool(entry.row) or self.indexed
        #: `None` if the extent depends on an index vector, or on what is not known.
        self.extent = _extent(entry, bindings)
        #: The rules that may apply, each with its alignment, or with `None` if that is in doubt.
        self._alignments: list[tuple[AlignmentModel, Alignment | None]] = []
        for rule in entry.alignment:
            if (holds := rule.when(bindings)) is not False:
                size, step = _integer(rule.bytes, bindings) or 0, _integer(rule.step, bindings)
                alignment = Alignment(size, step, rule.provable, rule.contextual, rule.help)
                self._alignments.append((rule, alignment if holds and size > 0 else None))

    def alignment(self, version: str, target: str | None, surface: str = "ir") -> Alignment | None:
        """What a rule set demands; `None` if that is not known."""
        for rule, alignment in self._alignments:
            is_for_target = not rule.targets or target in rule.targets
            if is_for_target and (not rule.surfaces or surface in rule.surfaces):
                if version in rule.versions:
                    return alignment
                if version in rule.unknown_in:
                    return None
        return Alignment(self.size)


def _extent(entry: "AccessModel", bindings: Bindings) -> Extent | None:
    row, levels = _integer(entry.row, bindings), []
    repetitions = [(level, bindings) for level in entry.levels]
    # The last level repeats for each further operand of its roles, as for nested loops.
    further = {name: values[1:] for name, values in bindings["integers"] if values[1:]}
    for values in zip(*further.values(), strict=False) if entry.levels else ():
        more = {**bindings, **dict(zip(further, values, strict=True))}
        repetitions.append((entry.levels[-1], more))
    for level, names in repetitions:
        count, pitch = _integer(level.count, names), _integer(level.pitch, names)
        if 0 in (row, count):
            return Extent(0)
        if count != 1:
            if count is None or pitch is None or count < 1:
                return None
            levels.append((count, pitch))
    return Extent(row, tuple(levels)) if row is not None and row >= 0 else None


def _integer(expression: Expression | None, bindings: Bindings) -> int | None:
    value = expression(bindings) if expression else None
    return value if isinstance(value, int) else None


#: Files repeat each other's ops, so equal ops share their footprints.
_shared: dict[Hashable, tuple[Footprint, ...]] = {}


class Footprints:
    def __init__(self, rules: Rules, scalars: Scalars) -> None:
        self._rules, self._scalars = rules, scalars
        integers = rules.memory.integers
        #: What expressions call each attribute or operand that gives an integer.
        self._names = {spelling: name for name in integers for spelling in integers[name]}
        self._users_in = cache(lambda holder: Users(holder.walk() if holder else ()))

    def of(self, op: Operation, scalars: Scalars | None = None) -> tuple[Footprint, ...]:
        """The op's footprints. `scalars` may give the strides and lengths of one iteration."""
        effects = effects_of(op, self._rules)
        if not (effects and effects.accesses) or len(op.roles) != len(op.operands):
            return ()
        types = tuple([value.type for value in (*op.operands, *op.results)])
        facts = self._facts(op, scalars or self._scalars)
        key = (self._rules, op.name, op.roles, types, *op.attributes.items(), *facts.values())
        if (footprints := _shared.get(key)) is None:
            if len(_shared) > _MOST_SHARED:
                _shared.clear()
            footprints = _shared[key] = tuple(self._footprints(op, effects.accesses, facts))
        return footprints

    def alignments(self, op: Operation, pointer: str | None = None) -> dict[str, Alignment]:
        """What each rule set needs of the op's first UB pointer, or the one in role `pointer`."""
        versions = self._rules.timeline.rule_sets
        for footprint in self.of(op):
            if footprint.space == "ub" and pointer in (None, footprint.pointer):
                least = Alignment(footprint.size)
                return {name: footprint.alignment(name, op.target) or least for name in versions}
        return dict.fromkeys(versions, Alignment(1))

    def _facts(self, op: Operation, scalars: Scalars) -> Bindings:
        """What a footprint depends on besides the op's name, types and attributes."""
        integers = tuple(
            (self._names[role], tuple(map(scalars.constant, op.operands_in(role))))
            for role in dict.fromkeys(op.roles)
            if role in self._names
        )
        mask, stored, rules = op.operand("mask"), op.operand("value"), self._rules
        fused, packed = None, False
        if len(op.results) == 1 and is_short(op, op.results[0], rules):
            holder = next((op for op in op.ancestors() if op.name == "func.func"), op.parent)
            fused = fused_lanes(op, self._users_in(holder).of_results(op), rules)
        elif stored and not op.results and is_short(op, stored, rules):
            packed = is_packed(stored, self._scalars)
        is_full = mask is None or is_full_mask(mask, self._scalars)
        return {"integers": integers, "all_active": is_full, "fused": fused, "packed": packed}

    def _footprints(
        self, op: Operation, entries: "Iterable[AccessModel]", facts: Bindings
    ) -> Iterator[Footprint]:
        decided = set()
        for entry in entries:
            pointer = None if entry.pointer in decided else op.operand(entry.pointer)
            size = pointer and self._scalars.element_bytes(pointer.type)
            if not (pointer and size and pointer.type and pointer.type.space):
                continue
            bindings = self._bindings(op, facts, size, entry.effect == "write")
            bindings["space"] = pointer.type.space
            bindings["is_post_update"] = any(made.type == pointer.type for made in op.results)
            holds = entry.when(bindings)
            if holds is not False:
                decided.add(entry.pointer)
            if holds:
                yield Footprint(entry, bindings)

    def _bindings(self, op: Operation, facts: Bindings, size: int, writes: bool) -> dict[str, Any]:
        stored = (v for r, v in zip(op.roles, op.operands, strict=True) if r not in INDEX_ROLES)
        values = stored if writes else op.results
        vectors = [value.type for value in values if value.type and value.type.kind in VECTORS]
        mode, bits = distribution(op)
        names = self._names
        given = {names[name]: value for name, value in op.attributes.items() if name in names}
        bindings: dict[str, Any] = {
            **facts,
            **dict.fromkeys(names.values(), ABSENT),
            **{name: value if isinstance(value, int) else None for name, value in given.items()},
            **{name: values[0] for name, values in facts["integers"]},
            "op": short_name(op.name),
            "mode": mode,
            "N": vectors[0].lanes if vectors else None,
            "size": size,
            "width": bits // 8 if bits else size,
            "vectors": len(vectors) or None,
            "mask": True if "mask" in op.roles else ABSENT,
        }
        if facts["fused"]:
            bindings.update(mode="brc", group=bindings["N"], N=facts["fused"])
        return bindings


def distribution(op: Operation) -> tuple[Attribute, int | None]:
    """The family and the lane bits of an access's mode: `UNPK` and 16 for `UNPK_B16`."""
    mode = op.attributes.get("dist_mode", op.attributes.get("dist", ""))
    family, _, bits = str(mode).rpartition("_B")
    return (family, int(bits)) if family and bits in ("8", "16", "32", "64") else (mode, None)


def ub_bytes(rules: Rules, target: str | None) -> int | None:
    """The size of UB. Without a target, that of the largest."""
    sizes = (size({}) for name, size in rules.memory.ub_bytes.items() if target in (None, name))
    return max(filter(None, sizes), default=None)


def usable_bytes(rules: Rules, target: str | None) -> int | None:
    """The size of UB without its top, which the device compiler keeps for its stack."""
    targets = [target] if target else rules.targets
    sizes = (rules.memory.usable_bytes.get(name) or ub_bytes(rules, name) for name in targets)
    return max(filter(None, sizes), default=None)
