"""What the compiler makes of vectors with one lane for each group, as it changes their accesses."""

from __future__ import annotations

from collections import Counter

from ptoas_check.rules.table import Rules, short_name
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import Operation, Value

_MOST_DEPTH = 12


class ShortVectors:
    def __init__(self, rules: Rules, scalars: Scalars) -> None:
        self._rules = rules
        self._scalars = scalars
        self._short_lanes = rules.sets.get("short_lanes", ())
        self._broadcasts: dict[Operation, dict[Value, Operation]] = {}
        self._packed: dict[Value, bool] = {}

    def is_short(self, op: Operation, vector: Value) -> bool:
        """Whether `op` loads or stores it as several groups of one lane."""
        lanes = vector.type.lanes if vector.type and vector.type.kind == "vreg" else None
        if lanes is None or lanes == 1 or op.attributes.get("dist_mode") == "brc":
            return False
        groups = _groups(op)
        return lanes in self._short_lanes if groups is None else lanes == groups

    def fused_lanes(self, load: Operation) -> int | None:
        """The lanes of the grouped `vbrc` that alone uses a short load, and so is fused with it."""
        scope = next((op for op in load.ancestors() if op.name == "func.func"), load.parent)
        if scope and scope not in self._broadcasts:
            self._broadcasts[scope] = _sole_broadcasts(scope)
        user = self._broadcasts[scope].get(load.results[0]) if scope else None
        return user.results[0].type.lanes if user and user.results[0].type else None

    def is_packed(self, vector: Value, depth: int = 0) -> bool:
        """Whether its lanes surely lie side by side in one register, and not in one each."""
        if vector not in self._packed:
            op = vector.producer
            self._packed[vector] = bool(op and depth < _MOST_DEPTH and self._packs(op, depth))
        return self._packed[vector]

    def _packs(self, op: Operation, depth: int) -> bool:
        memory = self._rules.memory
        vectors = [value for value in op.operands if value.type and value.type.kind == "vreg"]
        if op.name in memory["lanewise"]:
            made = [each for each in vectors if not _is_splat(each)]
            return bool(made) and all(self.is_packed(each, depth + 1) for each in made)
        if op.name in memory["reductions"] and vectors and (source := vectors[0].type):
            size = (source.lanes or 0) * (self._scalars.element_bytes(source) or 0)
            groups = _groups(op) or 1
            return groups > 1 and 0 < size < groups * self._rules.constants["REGISTER_BYTES"]
        if short_name(op.name) == "vload" and self.is_short(op, op.results[0]):
            stride = op.operand("stride")
            return stride is None or self._scalars.constant(stride) == 1
        return False


def _groups(op: Operation) -> int | None:
    groups = op.attributes.get("group", op.attributes.get("num_groups"))
    return groups if isinstance(groups, int) else None


def _is_splat(vector: Value) -> bool:
    """Such a vector is made in whatever layout its user has."""
    op = vector.producer
    if op is None or short_name(op.name) != "vbrc":
        return False
    return all(value.type and value.type.kind == "scalar" for value in op.operands)


def _sole_broadcasts(scope: Operation) -> dict[Value, Operation]:
    """The values whose only use is a grouped broadcast, with that use."""
    ops = scope.walk()
    uses = Counter(value for op in ops for value in op.operands)
    return {
        value: op
        for op in ops
        if short_name(op.name) in ("vbrc", "group_broadcast") and op.results and _groups(op)
        for value in op.operands
        if uses[value] == 1
    }
