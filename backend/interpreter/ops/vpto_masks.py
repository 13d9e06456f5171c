"""The VPTO ops on masks. A lane that is `w` bytes wide is governed by every `w`-th bit."""

import re
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import ON_BITS
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.lanes import halves, in_half, shuffled_pair
from ptoas_check.backend.interpreter.masks import predicate
from ptoas_check.backend.interpreter.ops.vpto import HALVES
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")


def _in_each_width(*names: str) -> list[str]:
    return [f"{name}_b{bits}" for name in names for bits in (8, 16, 32)]


def _lane_bytes(step: Step) -> int:
    return int(step.mnemonic.rpartition("_b")[2]) // 8


def _lane_numbers(step: Step) -> Array:
    return np.arange(step.hardware.register_bytes // _lane_bytes(step))[None]


@OPS.of(*_in_each_width("pset", "pge"))
def _pattern(step: Step) -> Execute:
    lanes, pattern = _lane_numbers(step), step.text("pattern")
    # `H` and `Q` are the lowest half and quarter, as the vendor's reference has them.
    counts = {"ALL": lanes.size, "ALLF": 0, "H": lanes.size // 2, "Q": lanes.size // 4}
    if counted := re.fullmatch(r"PAT_VL(\d{1,3})", pattern):
        active = lanes < int(counted[1])
    elif pattern in ("PAT_M3", "PAT_M4"):
        active = lanes % int(pattern[-1]) == 0
    else:
        active = lanes < step.choice("pattern", {f"PAT_{name}": n for name, n in counts.items()})
    mask = predicate(active, _lane_bytes(step))
    return lambda: mask


@OPS.runs(*_in_each_width("plt"))
def _tail(step: Step, rest: Scalar) -> list[Any]:
    lanes, count = _lane_numbers(step), column(rest).astype(np.int64)
    left = as_scalar(np.maximum(count - lanes.size, 0))
    return [predicate(lanes < count, _lane_bytes(step)), left]


@OPS.runs(*_in_each_width("pltm"))
def _tail_of_iteration(step: Step, iteration: Scalar, bound: Scalar) -> Array:
    lanes = _lane_numbers(step)
    return predicate(lanes + column(iteration) * lanes.size < column(bound), _lane_bytes(step))


@OPS.runs("pand", "por", "pxor", "pnot")
def _logic(step: Step, *masks: Array) -> Any:
    return ON_BITS[f"v{step.mnemonic[1:]}"](*masks[:-1]) & masks[-1]


@OPS.runs("ppack")
def _pack(step: Step, mask: Array) -> Array:
    return in_half(mask[:, ::2], step.choice("part", HALVES))


@OPS.runs("punpack")
def _unpack(step: Step, mask: Array) -> Array:
    return predicate(halves(mask)[step.choice("part", HALVES)], 2)


@OPS.runs(*_in_each_width("pintlv", "pdintlv"))
def _interleave(step: Step, lhs: Array, rhs: Array) -> list[Array]:
    """The bits of a lane stay together."""
    lanes = (mask.view(f"u{_lane_bytes(step)}") for mask in (lhs, rhs))
    return [half.view(bool) for half in shuffled_pair(step.mnemonic, *lanes)]
