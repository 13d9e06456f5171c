"""What is known of single lanes: which a mask turns on, and what an index vector holds.

A set of lanes is an integer, with bit `i` for lane `i`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from functools import reduce
from typing import NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings
from ptoas_check.rules.table import OpRule, Rules
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import Operation, Value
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
}


class Lanes(NamedTuple):
    """The lanes of a mask that are on, out of `total`."""

    on: int
    total: int

    @classmethod
    def first(cls, active: int, count: int) -> Lanes:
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
    first, size = (rules.evaluators.build(tree)(bindings) for tree in rule.effects.active)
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
    name, _ = rules.synonyms.get(op.name, (op.name, None))
    return name.rpartition(".")[2] if rules.op(op.name) else ""


def _lane_count(mask: Value, rules: Rules) -> int | None:
    if mask.type is None or mask.type.kind != "physical_mask":
        return mask.type.lanes if mask.type else None
    granularity = rules.granularities.get(mask.type.granularity or "")
    return rules.constants["REGISTER_BITS"] // granularity["bits"] if granularity else None


def _bindings(op: Operation, rule: OpRule, lanes: int, count: Operand) -> Bindings:
    left_out = dict.fromkeys(rule.common.attributes, ABSENT)
    return {**left_out, **op.attributes, **dict.fromkeys(op.roles[:1], count), "N": lanes}


def lane_values(vector: Value, scalars: Scalars, depth: int = 0) -> list[int] | None:
    """The lanes of an index vector, if `vci` and lane-wise arithmetic on constants make it."""
    op, lanes = vector.producer, vector.type and vector.type.lanes
    if not (op and op.operands and lanes) or lanes > MOST_LANES or depth > _MOST_DEPTH:
        return None
    mask = op.operand("mask")
    if mask and not ((active := active_lanes(mask, scalars)) and active.are_all_on):
        return None
    inputs = []
    for operand in op.operands:
        if operand is not mask:
            number = scalars.constant(operand)
            known = [number] * lanes if isinstance(number, int) else None
            if len(known := known or lane_values(operand, scalars, depth + 1) or []) != lanes:
                return None
            inputs.append(known)
    name = operation_name(op, scalars.rules)
    if op.attributes.get("group", 1) != 1 or op.attributes.get("order", "ASC") != "ASC":
        return None
    if name == "vci":
        name, inputs = "vadd", [*inputs, list(range(lanes))]
    # A physical `vcvt` moves lanes, and a physical `vdup` of a register repeats one of them.
    is_splat = name in ("vbrc", "vbr", "vdup") and scalars.constant(op.operands[0]) is not None
    is_cast = name in ("vinterpret_cast", "vbitcast", "vcvt") and "part" not in op.attributes
    if (is_splat or is_cast) and len(inputs) == 1:
        values = inputs[0]
    elif (compute := _LANE_ARITHMETIC.get(name.removesuffix("s"))) and len(inputs) == 2:
        values = list(map(compute, *inputs))
    else:
        return None
    element = scalars.rules.elements.get(vector.type.element or "") if vector.type else None
    # Within this range no lane has wrapped around, whatever its sign.
    limit = 1 << element["bits"] - 1 if element and element["kind"] == "int" else 0
    return values if 0 <= min(values) <= max(values) < limit else None
