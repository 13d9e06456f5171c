"""What is known of single lanes: which a mask turns on, and what an index vector holds.

A set of lanes is an integer, with bit `i` for lane `i`.
"""

import operator
from collections.abc import Callable, Container
from functools import reduce
from typing import NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings
from ptoas_check.rules.table import OpRule, Rules
from ptoas_check.validator.analysis.effects import is_splat, unified_name
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.verify.match import Operand

#: Longer vectors, which only compiler-made IR can have, are not followed lane by lane.
MOST_LANES = 4096
_MOST_DEPTH = 6
_LANE_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "vadd": operator.add,
    "vsub": operator.sub,
    "vmul": operator.mul,
    "vand": operator.and_,
    "vor": operator.or_,
    "vxor": operator.xor,
    "vshl": lambda lhs, rhs: lhs << min(abs(rhs), 32),
    "vshr": lambda lhs, rhs: lhs >> abs(rhs),
    "vmin": min,
    "vmax": max,
    "vci": operator.add,
}
_CASTS = ("vinterpret_cast", "vbitcast", "vcvt")


class Lanes(NamedTuple):
    """The lanes of a mask that are on, out of `total`."""

    on: int
    total: int

    @classmethod
    def first(cls, active: int, count: int) -> "Lanes":
        return cls((1 << max(0, min(active, count))) - 1, count)

    @property
    def are_all_on(self) -> bool:
        return self.on + 1 == 1 << self.total


def counted_lanes(op: Operation, count: float | None, rules: Rules) -> Lanes | None:
    """The lanes that `op` turns on by its `active` effect, if its operand, if any, is `count`."""
    rule, total = rules.op(op.name), _lane_count(op.results[0], rules) if op.results else None
    if not (rule and rule.effects and rule.effects.active and total and 0 < total <= MOST_LANES):
        return None
    bindings = _bindings(op, rule, total, Operand(None, count))
    first, size = rule.effects.active.first(bindings), rule.effects.active.of_each(bindings)
    if not (isinstance(first, int) and isinstance(size, int) and size > 0):
        return None
    group = Lanes.first(first, min(size, total)).on
    return Lanes(sum(group << start for start in range(0, total, size)) % (1 << total), total)


def active_lanes(mask: Value, scalars: Scalars, depth: int = 0) -> Lanes | None:
    """The lanes that are on, if the mask is a constant."""
    op, rules = mask.producer, scalars.rules
    if op is None or depth > _MOST_DEPTH:
        return None
    name, total = operation_name(op, rules), _lane_count(mask, rules)
    if name not in ("pbitcast", "vand", "vor"):
        return counted_lanes(op, scalars.constant(op.operands[0]) if op.operands else None, rules)
    inputs = [lanes for side in op.operands if (lanes := active_lanes(side, scalars, depth + 1))]
    if not (total and inputs) or len(inputs) != len(op.operands):
        return None
    if name != "pbitcast":
        return Lanes(reduce(_LANE_ARITHMETIC[name], (lanes.on for lanes in inputs)), total)
    # A lane is on if the bit of its first byte is.
    on, before = inputs[0]
    places = (divmod(lane * before, total) for lane in range(total))
    return Lanes(sum((on >> at & (not rest)) << to for to, (at, rest) in enumerate(places)), total)


def is_full_mask(mask: Value, scalars: Scalars, inputs: Container[Value] = ()) -> bool | None:
    """Whether the compiler sees that every lane is on; `None` if we cannot tell.

    `inputs` are values that are known not to fold to constants.
    """
    op = mask.producer
    rule = scalars.rules.op(op.name) if op else None
    if not (op and rule and mask.type and mask.type.lanes):
        return None
    count = Operand(None)
    for first in op.operands[:1]:
        count = Operand(None, scalars.constant(first), scalars.is_runtime(first, inputs))
    is_full: bool | None = rule.all_active(_bindings(op, rule, mask.type.lanes, count))
    return is_full


def operation_name(op: Operation, rules: Rules) -> str:
    """What the op computes: one name for a VMI op, its legacy forms and its physical namesake."""
    return unified_name(op, rules).rpartition(".")[2] if rules.op(op.name) else ""


def _lane_count(mask: Value, rules: Rules) -> int | None:
    if mask.type is None or mask.type.kind != "physical_mask":
        return mask.type.lanes if mask.type else None
    granularity = rules.granularities.get(mask.type.granularity or "")
    return rules.constants["REGISTER_BITS"] // granularity.bits if granularity else None


def _bindings(op: Operation, rule: OpRule, lanes: int, count: Operand) -> Bindings:
    left_out = dict.fromkeys(rule.common.attributes, ABSENT)
    return {**left_out, **op.attributes, **dict.fromkeys(op.roles[:1], count), "N": lanes}


def lane_values(vector: Value, scalars: Scalars, depth: int = 0) -> list[int] | None:
    """The lanes of an index vector, if `vci` and lane-wise arithmetic on constants make it."""
    op, type, rules = vector.producer, vector.type, scalars.rules
    if not (op and type and type.lanes) or type.lanes > MOST_LANES or depth > _MOST_DEPTH:
        return None
    mask, name = op.operand("mask"), operation_name(op, rules)
    is_masked = mask and not ((active := active_lanes(mask, scalars)) and active.are_all_on)
    is_ascending = op.attributes.get("order", "ASC") == "ASC"
    if is_masked or op.attributes.get("group", 1) != 1 or not is_ascending:
        return None
    inputs = [list(range(type.lanes))] if name == "vci" else []
    for operand in op.operands:
        if isinstance(number := scalars.constant(operand), int):
            inputs.append([number] * type.lanes)
        elif operand is not mask:
            inputs.append(lane_values(operand, scalars, depth + 1) or [])
    if any(len(lanes) != type.lanes for lanes in inputs):
        return None
    is_cast = name in _CASTS and "part" not in op.attributes  # a `part` moves the lanes
    if (compute := _LANE_ARITHMETIC.get(name.removesuffix("s"))) and len(inputs) == 2:
        values = list(map(compute, *inputs))
    elif len(inputs) == 1 and (is_cast or is_splat(op, rules)):
        values = inputs[0]
    else:
        return None
    element = rules.elements.get(type.element or "")
    # Within this range no lane has wrapped around, whatever its sign.
    limit = 1 << (element.bits - 1) if element and element.kind == "int" else 0
    return values if 0 <= min(values) <= max(values) < limit else None
