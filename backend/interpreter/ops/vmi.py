"""The VMI ops that touch no memory. An inactive lane of a result is zero."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, reductions, rounding
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import (
    active_before,
    deinterleaved,
    deinterleaved_pair,
    interleaved,
    interleaved_pair,
    padded,
    zeroed_outside,
)
from ptoas_check.backend.interpreter.memory import check_indices
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import default_rounding
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.arith import wrapped

OPS = OpTable(VMI_PREFIX)


def _masked(step: Step, compute: Execute) -> Execute:
    """`compute` with the op's mask applied to its results, if it has one."""
    if "mask" not in step.instruction.keywords:
        return compute
    if len(step.op.results) > 1:
        return lambda *operands, mask: [result * mask for result in compute(*operands)]
    return lambda *operands, mask: zeroed_outside(compute(*operands), mask)


def _result_lane(step: Step) -> np.dtype[Any]:
    return storage(step.instruction.element.bits)


@OPS.of(*set(arithmetic.LANE_WISE) - {"vlrelu", "vprelu"})
def _lane_wise(step: Step) -> Execute:
    if step.instruction.type.kind == "mask":
        return _masked(step, arithmetic.ON_BITS[step.mnemonic])
    return _masked(step, arithmetic.lane_wise(step.mnemonic, step.input_element()))


@OPS.of("vlrelu", "vprelu")
def _leaky(step: Step) -> Execute:
    """`max(x, 0) + slope * min(x, 0)`, which is not quite what the instructions compute."""
    add, multiply, maximum, minimum = (
        arithmetic.lane_wise(name, step.input_element())
        for name in ("vadd", "vmul", "vmax", "vmin")
    )
    return _masked(step, lambda x, slope: add(maximum(x, 0), multiply(slope, minimum(x, 0))))


@OPS.of("vexpdif")
def _exp_of_difference(step: Step) -> Execute:
    return _masked(
        step, arithmetic.exp_of_difference(step.input_element(), step.instruction.element)
    )


@OPS.of("vmull")
def _wide_product(step: Step) -> Execute:
    return _masked(step, arithmetic.wide_product(step.instruction.element))


@OPS.of("vaddc", "vaddcs", "vsubc", "vsubcs")
def _with_carry(step: Step) -> Execute:
    return _masked(step, partial(arithmetic.with_carry, step.mnemonic))


@OPS.of("vcmp", "vcmps")
def _compare(step: Step) -> Execute:
    relation = arithmetic.RELATIONS[step.instruction.relation]
    return _masked(step, arithmetic.comparison(relation, step.input_element()))


@OPS.of("vsel")
def _select(step: Step) -> Execute:
    return lambda if_true, if_false, mask: np.where(mask, if_true, if_false)


def _converter(step: Step) -> Execute:
    instruction, result = step.instruction, step.instruction.element
    return rounding.converter(
        step.input_element(),
        instruction.reading(result, "result_sign"),
        instruction.text("rounding", default_rounding(result)),
        instruction.text("saturate"),
    )


@OPS.of("vcvt")
def _convert(step: Step) -> Execute:
    return _masked(step, _converter(step))


@OPS.of("deinterleave_extf")
def _widen_channels(step: Step) -> Execute:
    convert = _converter(step)
    return lambda source: deinterleaved(convert(source), 2)


@OPS.of("vinterpret_cast")
def _reinterpret(step: Step) -> Execute:
    lane = _result_lane(step)
    return lambda source: source.view(lane)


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
    return lambda totals, source, mask: reductions.histogram(totals, source[mask], cumulative)


@OPS.of("vbrc")
def _broadcast(step: Step) -> Execute:
    lanes, element = step.instruction.lanes, step.instruction.element
    if sources := step.input_lanes():
        return lambda source: source.repeat(lanes // sources)
    lane = _result_lane(step)
    return lambda scalar: np.array([wrapped(scalar, element.bits)], lane).repeat(lanes)


def _lane_in_group(step: Step) -> Array:
    lanes = step.instruction.lanes
    return np.arange(lanes) % (lanes // step.instruction.groups)


@OPS.of("vci")
def _ramp(step: Step) -> Execute:
    instruction = step.instruction
    return arithmetic.ramp(_lane_in_group(step), instruction.text("order"), instruction.element)


@OPS.of("constant")
def _constant(step: Step) -> Execute:
    element = step.instruction.element
    bits = [
        wrapped(each, element.bits)
        if isinstance(each, int)
        else arithmetic.scalar_bits(each, element)
        for each in step.instruction.dense_values
    ]
    vector = np.array(bits, _result_lane(step))
    return lambda: vector


@OPS.of("create_mask", "create_group_mask")
def _create_mask(step: Step) -> Execute:
    lanes, as_signed = _lane_in_group(step), step.as_signed(step.op.operands[0])
    return lambda count: lanes < as_signed(count)


@OPS.of("pge")
def _pattern_mask(step: Step) -> Execute:
    count = step.instruction.pattern_lanes
    mask = _lane_in_group(step) < count
    return lambda: mask


@OPS.of("plt")
def _tail_mask(step: Step) -> Execute:
    lanes, as_signed = _lane_in_group(step), step.as_signed(step.op.operands[0])
    return lambda rest: [lanes < as_signed(rest), max(as_signed(rest) - len(lanes), 0)]


@OPS.of("constant_mask")
def _constant_mask(step: Step) -> Execute:
    mask = np.array(step.instruction.dense_values, bool)
    return lambda: mask


@OPS.of("vselr")
def _permute(step: Step) -> Execute:
    def permute(source: Array, indices: Array) -> Array:
        check_indices(indices, len(source), None, "in the source")
        return source.take(indices)

    return permute


@OPS.of("shuffle")
def _shuffle(step: Step) -> Execute:
    indices = np.array(step.op.attributes["indices"])
    return lambda source: source.take(indices)


@OPS.of("compress")
def _compress(step: Step) -> Execute:
    return lambda source, mask: padded(source[mask], len(source))


@OPS.of("active_prefix_index")
def _count_before(step: Step) -> Execute:
    lane = _result_lane(step)
    return lambda mask: active_before(mask).astype(lane)


@OPS.of("vintlv", "vdintlv")
def _interleave(step: Step) -> Execute:
    return _masked(step, interleaved_pair if step.mnemonic == "vintlv" else deinterleaved_pair)


@OPS.of("channel_merge", "vzip")
def _merge(step: Step) -> Execute:
    """`vzip` makes one wide lane of each pair."""
    lane = _result_lane(step)
    return lambda *channels: interleaved(*channels).view(lane)


@OPS.of("channel_split", "vunzip")
def _split(step: Step) -> Execute:
    lane, channels = _result_lane(step), len(step.op.results)
    return lambda source: deinterleaved(source.view(lane), channels)
