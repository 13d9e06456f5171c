"""Short vectors, with one lane for each group. The compiler loads and stores them differently."""

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.lanes import operation_name
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.ir.core import Operation, Value

_MOST_DEPTH = 12


class ShortVectors:
    def __init__(self, rules: Rules, scalars: Scalars) -> None:
        self._rules = rules
        self._scalars = scalars
        self._short_lanes = rules.sets.get("short_lanes", ())
        self._users: dict[Operation, Users] = {}
        self._packed: dict[Value, bool] = {}

    def is_short(self, op: Operation, vector: Value) -> bool:
        """Whether `op` loads or stores `vector` as several groups of one lane."""
        lanes = vector.type.lanes if vector.type and vector.type.kind == "vreg" else None
        if lanes is None or lanes == 1 or op.attributes.get("dist_mode") == "brc":
            return False
        groups = _groups(op)
        return lanes in self._short_lanes if groups is None else lanes == groups

    def fused_lanes(self, load: Operation) -> int | None:
        """The lanes of the grouped `vbrc` that alone uses a short load, and so is fused with it."""
        scope = next((op for op in load.ancestors() if op.name == "func.func"), load.parent)
        if scope and scope not in self._users:
            self._users[scope] = Users(scope.walk())
        users = self._users[scope].of_results(load) if scope else []
        if len(users) != 1 or operation_name(users[0], self._rules) != "vbrc":
            return None
        made = users[0].results[0].type if users[0].results and _groups(users[0]) else None
        return made.lanes if made else None

    def is_packed(self, vector: Value, depth: int = 0) -> bool:
        """Whether the lanes surely lie side by side in one register, and not in one each."""
        if vector not in self._packed:
            op = vector.producer
            self._packed[vector] = bool(op and depth < _MOST_DEPTH and self._packs(op, depth))
        return self._packed[vector]

    def _packs(self, op: Operation, depth: int) -> bool:
        if (effects := effects_of(op, self._rules)) is None:
            return False
        vectors = [value for value in op.operands if value.type and value.type.kind == "vreg"]
        if effects.lanes == "lanewise":
            made = [vector for vector in vectors if not self._is_splat(vector)]
            return bool(made) and all(self.is_packed(vector, depth + 1) for vector in made)
        if effects.lanes == "reduction" and vectors and (source := vectors[0].type):
            size = (source.lanes or 0) * (self._scalars.element_bytes(source) or 0)
            groups = _groups(op) or 1
            return groups > 1 and 0 < size < groups * self._rules.constants["REGISTER_BYTES"]
        if operation_name(op, self._rules) == "vload" and self.is_short(op, op.results[0]):
            stride = op.operand("stride")
            return stride is None or self._scalars.constant(stride) == 1
        return False

    def _is_splat(self, vector: Value) -> bool:
        """A repeated scalar is made in whatever layout its user has."""
        op = vector.producer
        if op is None or operation_name(op, self._rules) != "vbrc":
            return False
        return all(value.type and value.type.kind == "scalar" for value in op.operands)


def _groups(op: Operation) -> int | None:
    groups = op.attributes.get("group", op.attributes.get("num_groups"))
    return groups if isinstance(groups, int) else None
