"""What is known of single lanes: which a mask turns on, and what an index vector holds.

A set of lanes is an integer, with bit `i` for lane `i`.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from ptoas_check.rules.table import short_name
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import Value

#: Longer vectors, which only compiler-made IR can have, are not followed lane by lane.
MOST_LANES = 4096
_MOST_DEPTH = 6
_PHYSICAL_MASK = re.compile(r"pto\.(pset|pge|plt)_b(8|16|32)")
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
    """The lanes of a mask that are surely on, out of `total`."""

    on: int
    total: int

    @classmethod
    def first(cls, active: int, count: int) -> Lanes:
        return cls((1 << max(0, min(active, count))) - 1, count)

    @property
    def are_all_on(self) -> bool:
        return self.on + 1 == 1 << self.total


def active_lanes(mask: Value, scalars: Scalars, depth: int = 0) -> Lanes | None:
    """`None` if no lane is known to be on."""
    op = mask.producer
    if op is None or mask.type is None or depth > _MOST_DEPTH:
        return None
    name, count = short_name(op.name), mask.type.lanes
    if physical := _PHYSICAL_MASK.fullmatch(name):
        name, count = physical[1], scalars.rules.constants["REGISTER_BITS"] // int(physical[2])
    if not count or not 0 < count <= MOST_LANES:
        return None
    if name in ("pset", "pge"):
        pattern = re.fullmatch(r"PAT_(?:ALL|VL(\d{1,4}))", str(op.attributes.get("pattern")))
        return pattern and Lanes.first(int(pattern[1] or count), count)
    if name in ("create_mask", "plt", "create_group_mask"):
        active = scalars.constant(op.operands[0]) if op.operands else None
        size = op.attributes.get("group_size", count)
        if not (isinstance(active, int) and isinstance(size, int) and size > 0):
            return None
        group = Lanes.first(active, min(size, count)).on
        return Lanes(sum(group << start for start in range(0, count - size + 1, size)), count)
    if name in ("mask_and", "vand", "mask_or", "vor") and len(op.operands) == 2:
        lhs, rhs = (active_lanes(each, scalars, depth + 1) for each in op.operands)
        if lhs and rhs:
            return Lanes(lhs.on & rhs.on if name.endswith("and") else lhs.on | rhs.on, count)
    return None


def is_full_mask(mask: Value, scalars: Scalars) -> bool | None:
    """Whether the compiler sees that every lane is on; `None` if we cannot tell."""
    op = mask.producer
    if op is None or op.is_opaque or op.regions or not (mask.type and mask.type.lanes):
        return None
    name = short_name(op.name)
    if name in ("create_mask", "plt", "create_group_mask") and op.operands:
        active = scalars.constant(op.operands[0])
        if active is None:
            return False if scalars.is_runtime(op.operands[0]) else None
        return active >= mask.type.lanes if name == "create_mask" else None
    return True if name == "pset" else False if name in ("vcmp", "vcmps") else None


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
    name = short_name(op.name)
    if op.attributes.get("group", 1) != 1 or op.attributes.get("order", "ASC") != "ASC":
        return None
    if name == "vci":
        name, inputs = "vadd", [*inputs, list(range(lanes))]
    if name in ("vbrc", "vinterpret_cast", "vcvt") and len(inputs) == 1:
        values = inputs[0]
    elif (compute := _LANE_ARITHMETIC.get(name.removesuffix("s"))) and len(inputs) == 2:
        values = list(map(compute, *inputs))
    else:
        return None
    element = scalars.rules.elements.get(vector.type.element or "") if vector.type else None
    # Within this range no lane has wrapped around, whatever its sign.
    limit = 1 << element["bits"] - 1 if element and element["kind"] == "int" else 0
    return values if 0 <= min(values) <= max(values) < limit else None
