"""The VPTO ops on masks. A lane that is `w` bytes wide is governed by every `w`-th bit."""

from __future__ import annotations

import re

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.arithmetic import ON_BITS
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import Array
from ptoas_check.backend.interpreter.values import Mask, predicate
from ptoas_check.backend.interpreter.vpto import HALVES
from ptoas_check.backend.statements import token
from ptoas_check.backend.target.instructions import Handlers

HANDLERS = Handlers("pto.")


def _in_each_width(*names: str) -> list[str]:
    return [f"{name}_b{bits}" for name in names for bits in (8, 16, 32)]


def _lane_bytes(step: Step) -> int:
    return int(step.mnemonic.rpartition("_b")[2]) // 8


def _lane_numbers(step: Step) -> Array:
    return np.arange(step.hardware.register_bytes // _lane_bytes(step))


@HANDLERS.of(*_in_each_width("pset", "pge"))
def _pattern(step: Step) -> Mask:
    lanes, pattern = _lane_numbers(step), token(step.op, "pattern")
    if counted := re.fullmatch(r"PAT_VL(\d+)", pattern):
        return predicate(lanes < int(counted[1]), _lane_bytes(step))
    if pattern not in ("PAT_ALL", "PAT_ALLF"):
        raise not_implemented(f"the mask pattern `{pattern}`")
    return predicate(np.full(len(lanes), pattern == "PAT_ALL"), _lane_bytes(step))


@HANDLERS.of(*_in_each_width("plt"))
def _tail(step: Step, remaining: int) -> list[Mask | int]:
    lanes = _lane_numbers(step)
    return [predicate(lanes < remaining, _lane_bytes(step)), max(remaining - len(lanes), 0)]


@HANDLERS.of(*_in_each_width("pltm"))
def _tail_of_iteration(step: Step, iteration: int, bound: int) -> Mask:
    lanes = _lane_numbers(step)
    return predicate(lanes + iteration * len(lanes) < bound, _lane_bytes(step))


@HANDLERS.of("pand", "por", "pxor", "pnot")
def _logic(step: Step, *masks: Mask) -> Mask:
    *operands, governing = masks
    result: Mask = ON_BITS[f"v{step.mnemonic[1:]}"](*operands) & governing
    return result


@HANDLERS.of("psel")
def _select(step: Step, if_true: Mask, if_false: Mask, selector: Mask) -> Mask:
    return np.where(selector, if_true, if_false)


@HANDLERS.of("pbitcast")
def _reinterpret(step: Step, mask: Mask) -> Mask:
    return mask


@HANDLERS.of("ppack")
def _pack(step: Step, mask: Mask) -> Mask:
    result = np.zeros_like(mask)
    result.reshape(2, -1)[HALVES[token(step.op, "part")]] = mask[::2]
    return result


@HANDLERS.of("punpack")
def _unpack(step: Step, mask: Mask) -> Mask:
    return predicate(mask.reshape(2, -1)[HALVES[token(step.op, "part")]], 2)


@HANDLERS.of(*_in_each_width("pintlv"))
def _interleave(step: Step, *masks: Mask) -> list[Mask]:
    lanes = [mask.reshape(-1, _lane_bytes(step)) for mask in masks]
    return np.split(np.stack(lanes, axis=1).ravel(), 2)


@HANDLERS.of(*_in_each_width("pdintlv"))
def _deinterleave(step: Step, *masks: Mask) -> list[Mask]:
    lanes = np.concatenate(masks).reshape(-1, _lane_bytes(step))
    return [lanes[0::2].ravel(), lanes[1::2].ravel()]
