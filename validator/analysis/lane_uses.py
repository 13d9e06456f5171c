"""Follows some lanes of a loaded vector to an op that stores or reduces them."""

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.footprints import INDEX_ROLES
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.lanes import Lanes, active_lanes
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.ir.core import Operation, Value

_MOST_STEPS = 256


class LaneUses:
    def __init__(self, users: Users, rules: Rules) -> None:
        self._users = users
        self._rules = rules

    def consumer(self, load: Operation, lanes: Lanes, iteration: Iteration) -> Operation | None:
        """An op that surely stores or reduces one of the lanes that are loaded in `iteration`."""
        pending = [(value, lanes.on) for value in load.results]
        seen, steps = set(pending), 0
        outer = {op.block for op in (load, *load.ancestors())}
        while pending:
            value, on = pending.pop()
            for user, at in self._users.of(value):
                if (steps := steps + 1) > _MOST_STEPS:
                    return None
                blocks = [op.block for op in (user, *user.ancestors()) if op.block not in outer]
                inner: Iteration | None = iteration
                for block in reversed(blocks):
                    inner = inner.entering(block) if inner and block else None
                if inner is None or inner.guards != iteration.guards:
                    continue
                if not (kept := on & self._passed(user, at, lanes.total, inner)):
                    continue
                if self._consumes(user, at):
                    return user
                for result in self._results(user, at, inner):
                    is_same_length = result.type and result.type.lanes == lanes.total
                    if is_same_length and (result, kept) not in seen:
                        seen.add((result, kept))
                        pending.append((result, kept))
        return None

    def _consumes(self, op: Operation, at: int) -> bool:
        effects, type = effects_of(op, self._rules), op.operands[at].type
        if not (effects and type and type.kind.endswith("vreg") and at < len(op.roles)):
            return False
        is_store = any(access["effect"] == "write" for access in effects.accesses)
        return effects.lanes == "reduction" or (is_store and op.roles[at] not in INDEX_ROLES)

    def _passed(self, op: Operation, at: int, total: int, iteration: Iteration) -> int:
        """The lanes of operand `at` that the op's mask surely lets through."""
        if (mask := op.operand("mask")) is None:
            return -1
        lanes = active_lanes(mask, iteration.scalars)
        if lanes is None or lanes.total != total:
            return 0
        effects = effects_of(op, self._rules)
        last_choice = len(op.roles) - 1 - (op.roles[-1] == "mask")
        return (
            ~lanes.on if effects and effects.lanes == "select" and at == last_choice else lanes.on
        )

    def _results(self, op: Operation, at: int, iteration: Iteration) -> list[Value]:
        """The values that take their lanes from operand `at`."""
        if (effects := effects_of(op, self._rules)) and effects.lanes in ("lanewise", "select"):
            return op.results
        owner = op.parent
        if op.name != "scf.yield" or owner is None:
            return []
        number = dict(iteration.loops).get(owner)
        is_last = number is not None and number + 1 == iteration.scalars.trip_count(owner)
        return owner.results[at : at + 1] if is_last or owner.name == "scf.if" else []
