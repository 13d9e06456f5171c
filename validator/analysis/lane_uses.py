"""Follows some lanes of a loaded vector to an op that stores or reduces them."""

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of, lane_flow
from ptoas_check.validator.analysis.footprints import INDEX_ROLES, VECTORS
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.lanes import Lanes, active_lanes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.ir import Operation, Value

_MOST_STEPS = 256


def consumer(load: Operation, lanes: Lanes, iteration: Iteration, users: Users) -> Operation | None:
    """An op that surely stores or reduces one of the lanes that are loaded in `iteration`."""
    pending = [(value, lanes.on) for value in load.results]
    seen, steps = set(pending), 0
    outer = {op.block for op in load.lineage()}
    while pending:
        value, on = pending.pop()
        for user, at in users.of(value):
            if (steps := steps + 1) > _MOST_STEPS:
                return None
            inner: Iteration | None = iteration
            for block in reversed([op.block for op in user.lineage() if op.block not in outer]):
                inner = inner.entering(block) if inner and block else None
            if inner is None or inner.guards != iteration.guards:
                continue
            kept = on & _unmasked(user, at, lanes.total, inner.scalars)
            if kept and _consumes(user, at, inner.scalars.rules):
                return user
            for result in _dependents(user, at, inner) if kept else ():
                if result.type and result.type.lanes == lanes.total and (result, kept) not in seen:
                    seen.add((result, kept))
                    pending.append((result, kept))
    return None


def _consumes(op: Operation, at: int, rules: Rules) -> bool:
    effects = effects_of(op, rules)
    if not (effects and op.operands[at].kind in VECTORS and at < len(op.roles)):
        return False
    return effects.lanes == "reduction" or (effects.is_store and op.roles[at] not in INDEX_ROLES)


def _unmasked(op: Operation, at: int, total: int, scalars: Scalars) -> int:
    """The lanes of operand `at` that the op's mask surely lets through."""
    if (mask := op.operand("mask")) is None:
        return -1
    lanes = active_lanes(mask, scalars)
    if lanes is None or lanes.total != total:
        return 0
    is_last_choice = at == len(op.roles) - 1 - (op.roles[-1] == "mask")
    return ~lanes.on if is_last_choice and lane_flow(op, scalars.rules) == "select" else lanes.on


def _dependents(op: Operation, at: int, iteration: Iteration) -> list[Value]:
    """The values that take their lanes from operand `at`."""
    if lane_flow(op, iteration.scalars.rules) in ("lanewise", "select"):
        return op.results
    owner = op.parent
    if op.name != "scf.yield" or owner is None:
        return []
    number = dict(iteration.loops).get(owner)
    is_last = number is not None and number + 1 == iteration.scalars.trip_count(owner)
    return owner.results[at : at + 1] if is_last or owner.name == "scf.if" else []
