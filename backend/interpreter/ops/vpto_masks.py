"""The VPTO ops on masks. A lane that is `w` bytes wide is governed by every `w`-th bit."""

from __future__ import annotations

import re

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.arithmetic import ON_BITS
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.lanes import predicate
from ptoas_check.backend.interpreter.ops.vpto import HALVES
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")


def _in_each_width(*names: str) -> list[str]:
    return [f"{name}_b{bits}" for name in names for bits in (8, 16, 32)]


def _lane_bytes(step: Step) -> int:
    return int(step.mnemonic.rpartition("_b")[2]) // 8


def _lane_numbers(step: Step) -> Array:
    return np.arange(step.hardware.register_bytes // _lane_bytes(step))


@OPS.of(*_in_each_width("pset", "pge"), signature="-> mask")
def _pattern(step: Step) -> Execute:
    lanes, pattern = _lane_numbers(step), step.instruction.text("pattern")
    if counted := re.fullmatch(r"PAT_VL(\d{1,3})", pattern):
        count = int(counted[1])
    elif pattern in ("PAT_ALL", "PAT_ALLF"):
        count = len(lanes) if pattern == "PAT_ALL" else 0
    else:
        raise not_implemented(f"the mask pattern `{pattern}`")
    mask = predicate(lanes < count, _lane_bytes(step))
    return lambda: mask


@OPS.of(*_in_each_width("plt"), signature="int -> mask, int")
def _tail(step: Step) -> Execute:
    lanes, size = _lane_numbers(step), _lane_bytes(step)
    return lambda rest: [predicate(lanes < rest, size), max(rest - len(lanes), 0)]


@OPS.of(*_in_each_width("pltm"), signature="int, int -> mask")
def _tail_of_iteration(step: Step) -> Execute:
    lanes, size = _lane_numbers(step), _lane_bytes(step)
    return lambda iteration, bound: predicate(lanes < bound - iteration * len(lanes), size)


@OPS.of("pand", "por", "pxor", signature="mask, mask, mask -> mask")
@OPS.of("pnot", signature="mask, mask -> mask")
def _logic(step: Step) -> Execute:
    compute = ON_BITS[f"v{step.mnemonic[1:]}"]
    return lambda *masks: compute(*masks[:-1]) & masks[-1]


@OPS.of("psel", signature="mask, mask, mask -> mask")
def _select(step: Step) -> Execute:
    return lambda if_true, if_false, selector: np.where(selector, if_true, if_false)


@OPS.of("pbitcast", signature="mask -> mask")
def _reinterpret(step: Step) -> Execute:
    return lambda mask: mask


@OPS.of("ppack", signature="mask -> mask")
def _pack(step: Step) -> Execute:
    half = step.choice("part", HALVES)

    def run(mask: Array) -> Array:
        result = np.zeros_like(mask)
        result.reshape(2, -1)[half] = mask[::2]
        return result

    return run


@OPS.of("punpack", signature="mask -> mask")
def _unpack(step: Step) -> Execute:
    half = step.choice("part", HALVES)
    return lambda mask: predicate(mask.reshape(2, -1)[half], 2)


@OPS.of(*_in_each_width("pintlv"), signature="mask, mask -> mask, mask")
def _interleave(step: Step) -> Execute:
    size = _lane_bytes(step)
    return lambda *masks: np.stack([mask.reshape(-1, size) for mask in masks], 1).reshape(2, -1)


@OPS.of(*_in_each_width("pdintlv"), signature="mask, mask -> mask, mask")
def _deinterleave(step: Step) -> Execute:
    size = _lane_bytes(step)
    return lambda *masks: np.concatenate(masks).reshape(-1, 2, size).swapaxes(0, 1).reshape(2, -1)
