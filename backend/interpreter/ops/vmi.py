"""The ops on vectors and masks that only VMI has, or that it defines in its own way."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, reductions
from ptoas_check.backend.interpreter.codecs import Array, any_of, storage
from ptoas_check.backend.interpreter.lanes import (
    deinterleaved,
    interleaved,
    permuted,
)
from ptoas_check.backend.interpreter.memory import index_fault
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, per_row
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import Cause, Influence, Undefined
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.arith import wrapped

OPS = OpTable(VMI_PREFIX)


def _result_lane(step: Step) -> np.dtype[Any]:
    return storage(step.instruction.element.bits)


@OPS.of("ensure_layout")
def _same_lanes(step: Step) -> Execute:
    return lambda source: source


@OPS.of("vcadd", "vcmax", "vcmin")
def _reduce(step: Step) -> Execute:
    element, kind = step.input_element(), step.mnemonic.removeprefix("vc")
    sizes = step.input_lanes(), step.instruction.groups, step.hardware.lanes(element.bits)
    return reductions.reduction(kind, element, *sizes)


@OPS.of("vchist", "vdhist")
def _histogram(step: Step) -> Execute:
    cumulative = step.mnemonic == "vchist"
    return lambda totals, source, mask: reductions.histogram(totals, source, mask, cumulative)


@OPS.of("vbrc")
def _broadcast(step: Step) -> Execute:
    lanes, element = step.instruction.lanes, step.instruction.element
    if sources := step.input_lanes():
        return lambda source: source.repeat(lanes // sources, axis=1)
    return lambda scalar: arithmetic.as_vector(scalar, element).repeat(lanes, axis=1)


def _lane_in_group(step: Step) -> Array:
    lanes = step.instruction.lanes
    return np.arange(lanes)[None] % (lanes // step.instruction.groups)


@OPS.of("vci")
def _ramp(step: Step) -> Execute:
    direction = -1 if step.instruction.text("order") == "DESC" else 1
    return arithmetic.ramp(direction * _lane_in_group(step), step.instruction.element)


@OPS.of("constant")
def _constant(step: Step) -> Execute:
    element = step.instruction.element
    bits = [
        wrapped(number, element.bits)
        if isinstance(number, int)
        else arithmetic.scalar_bits(number, element)
        for number in step.instruction.dense_values
    ]
    vector = np.array([bits], _result_lane(step))
    return lambda: vector


@OPS.of("create_mask", "create_group_mask")
def _create_mask(step: Step) -> Execute:
    lanes, as_signed = _lane_in_group(step), step.as_signed(step.op.operands[0])
    return lambda count: lanes < per_row(as_signed(count))


@OPS.of("pge")
def _pattern_mask(step: Step) -> Execute:
    count = step.instruction.pattern_lanes
    mask = _lane_in_group(step) < count
    return lambda: mask


@OPS.of("plt")
def _tail_mask(step: Step) -> Execute:
    lanes, as_signed = _lane_in_group(step), step.as_signed(step.op.operands[0])

    def run(rest: Scalar) -> list[Any]:
        count = per_row(as_signed(rest))
        return [lanes < count, as_scalar(np.maximum(np.atleast_1d(count) - lanes.size, 0))]

    return run


@OPS.of("constant_mask")
def _constant_mask(step: Step) -> Execute:
    mask = np.array([step.instruction.dense_values], bool)
    return lambda: mask


@OPS.of("vselr")
def _permute(step: Step) -> Execute:
    """A lane whose index is out of range is undefined, which is a fault only if it is used."""
    count = step.input_lanes()

    def permute(source: Array, indices: Array) -> Array | Undefined:
        if not any_of(beyond := indices >= count):
            return permuted(source, indices.astype(np.intp))
        fault = index_fault(indices, count, beyond, "elements in the source")
        shadow, fault.op = beyond * ~np.zeros(1, source.dtype), step.op
        bits = permuted(source, (indices * ~beyond).astype(np.intp)) | shadow
        return Undefined(bits, shadow, Cause(fault, Influence.DECISIVE))

    return permute


@OPS.of("shuffle")
def _shuffle(step: Step) -> Execute:
    indices = np.array(step.op.attributes["indices"])
    return lambda source: source.take(indices, axis=1)


@OPS.of("channel_merge", "vzip")
def _merge(step: Step) -> Execute:
    """`vzip` makes one wide lane of each pair."""
    lane = _result_lane(step)
    return lambda *channels: interleaved(*channels).view(lane)


@OPS.of("channel_split", "vunzip")
def _split(step: Step) -> Execute:
    lane, channels = _result_lane(step), len(step.op.results)
    return lambda source: deinterleaved(source.view(lane), channels)
