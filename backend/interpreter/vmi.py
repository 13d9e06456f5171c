"""The VMI ops that touch no memory. An inactive lane of a result is zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptoas_check.backend.integers import signed, wrapped
from ptoas_check.backend.interpreter import arithmetic, reductions, rounding
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.memory import check_indices
from ptoas_check.backend.interpreter.scalars import scalar_bits
from ptoas_check.backend.interpreter.values import (
    Mask,
    Vector,
    active_before,
    deinterleaved_pair,
    interleaved,
    interleaved_pair,
)
from ptoas_check.backend.target.encodings import INDEX_BITS, default_rounding
from ptoas_check.backend.target.instructions import Handlers
from ptoas_check.rules.table import VMI_PREFIX

HANDLERS = Handlers(VMI_PREFIX)


@HANDLERS.of(*set(arithmetic.LANE_WISE) - {"vlrelu", "vprelu"})
def _lane_wise(step: Step, first: Any, *rest: Any, mask: Mask | None = None) -> Vector | Mask:
    if not isinstance(first, Vector):
        return arithmetic.ON_BITS[step.mnemonic](first, *rest)
    element = step.instruction.reading(first.element)
    bits = arithmetic.lane_wise(step.mnemonic, element, [first, *rest])
    return first.with_bits(bits).zeroed_outside(mask)


@HANDLERS.of("vlrelu", "vprelu")
def _leaky(step: Step, x: Vector, slope: Vector | int, mask: Mask) -> Vector:
    """`max(x, 0) + slope * min(x, 0)`, which is not quite what the instructions compute."""

    def apply(name: str, *operands: Vector | int) -> Vector:
        return x.with_bits(arithmetic.lane_wise(name, x.element, operands))

    scaled = apply("vmul", slope, apply("vmin", x, 0))
    return apply("vadd", apply("vmax", x, 0), scaled).zeroed_outside(mask)


@HANDLERS.of("vexpdif")
def _exp_of_difference(step: Step, x: Vector, offset: Vector, mask: Mask) -> Vector:
    return arithmetic.exp_of_difference(x, offset).zeroed_outside(mask)


@HANDLERS.of("vmull")
def _wide_product(step: Step, lhs: Vector, rhs: Vector, mask: Mask) -> list[Vector]:
    return [half.zeroed_outside(mask) for half in arithmetic.wide_product(lhs, rhs)]


@HANDLERS.of("vaddc", "vaddcs", "vsubc", "vsubcs")
def _with_carry(
    step: Step, lhs: Vector, rhs: Vector, carry: Mask | None = None, *, mask: Mask
) -> list[Vector | Mask]:
    total, carry = arithmetic.with_carry(step.mnemonic, lhs, rhs, carry)
    return [total.zeroed_outside(mask), carry & mask]


@HANDLERS.of("vcmp", "vcmps")
def _compare(step: Step, lhs: Vector, rhs: Vector | int, mask: Mask | None = None) -> Mask:
    element = step.instruction.reading(lhs.element)
    holds = arithmetic.compare(step.instruction.relation, element, lhs, rhs)
    return holds if mask is None else holds & mask


@HANDLERS.of("vsel")
def _select(step: Step, if_true: Vector, if_false: Vector, mask: Mask) -> Vector:
    return if_true.with_bits(np.where(mask, if_true.bits, if_false.bits))


@HANDLERS.of("vcvt")
def _convert(step: Step, source: Vector, mask: Mask | None = None) -> Vector:
    instruction, result = step.instruction, step.instruction.element
    bits = rounding.convert(
        source.bits,
        instruction.reading(source.element),
        instruction.reading(result, "result_sign"),
        instruction.text("rounding", default_rounding(result)),
        instruction.text("saturate"),
    )
    return Vector(bits, result).zeroed_outside(mask)


@HANDLERS.of("vinterpret_cast")
def _reinterpret(step: Step, source: Vector) -> Vector:
    return source.viewed_as(step.instruction.element)


@HANDLERS.of("ensure_layout")
def _same_lanes(step: Step, source: Vector | Mask) -> Vector | Mask:
    return source


@HANDLERS.of("vcadd", "vcmax", "vcmin")
def _reduce(step: Step, source: Vector, mask: Mask) -> Vector:
    element = step.instruction.reading(source.element)
    kind, groups = step.mnemonic.removeprefix("vc"), step.instruction.groups
    register_lanes = step.hardware.lanes(element.bits)
    return source.with_bits(reductions.reduce(kind, source, mask, element, groups, register_lanes))


@HANDLERS.of("vchist", "vdhist")
def _histogram(step: Step, totals: Vector, source: Vector, mask: Mask) -> Vector:
    return reductions.histogram(totals, source.bits[mask], step.mnemonic == "vchist")


@HANDLERS.of("vbrc")
def _broadcast(step: Step, source: Vector | int) -> Vector:
    lanes = step.instruction.lanes
    if isinstance(source, int):
        return Vector.filled(lanes, source, step.instruction.element)
    return source.with_bits(np.repeat(source.bits, lanes // source.lanes))


@HANDLERS.of("vci")
def _ramp(step: Step, base: int) -> Vector:
    instruction = step.instruction
    steps = np.arange(instruction.lanes) % (instruction.lanes // instruction.groups)
    return arithmetic.ramp(base, steps, instruction.text("order"), instruction.element)


@HANDLERS.of("constant")
def _constant(step: Step) -> Vector:
    element = step.instruction.element
    bits = [
        wrapped(value, element.bits) if isinstance(value, int) else scalar_bits(value, element)
        for value in step.instruction.dense_values
    ]
    zeros = Vector.filled(len(bits), 0, element)
    return zeros.with_bits(np.array(bits, zeros.bits.dtype))


def _leading_lanes(step: Step, count: int) -> Mask:
    lanes = step.instruction.lanes
    return np.arange(lanes) % (lanes // step.instruction.groups) < count


@HANDLERS.of("create_mask", "create_group_mask")
def _create_mask(step: Step, count: int) -> Mask:
    return _leading_lanes(step, signed(count, INDEX_BITS))


@HANDLERS.of("pset", "pge")
def _pattern_mask(step: Step) -> Mask:
    return _leading_lanes(step, step.instruction.pattern_lanes)


@HANDLERS.of("plt")
def _tail_mask(step: Step, remaining: int) -> list[Mask | int]:
    count = signed(remaining, 32)
    return [_leading_lanes(step, count), max(count - step.instruction.lanes, 0)]


@HANDLERS.of("constant_mask")
def _constant_mask(step: Step) -> Mask:
    return np.array(step.instruction.dense_values, bool)


@HANDLERS.of("vselr")
def _permute(step: Step, source: Vector, indices: Vector) -> Vector:
    check_indices(indices.bits, source.lanes, None, "in the source")
    return source.with_bits(source.bits[indices.bits])


@HANDLERS.of("shuffle")
def _shuffle(step: Step, source: Vector) -> Vector:
    return source.with_bits(source.bits[np.array(step.op.attributes["indices"])])


@HANDLERS.of("compress")
def _compress(step: Step, source: Vector, mask: Mask) -> Vector:
    return source.with_bits(np.pad(source.bits[mask], (0, int(np.count_nonzero(~mask)))))


@HANDLERS.of("active_prefix_index")
def _count_before(step: Step, mask: Mask) -> Vector:
    return Vector.filled(0, 0, step.instruction.element).with_bits(active_before(mask))


@HANDLERS.of("vintlv")
def _interleave(step: Step, lhs: Vector, rhs: Vector, mask: Mask) -> list[Vector]:
    """The specification gives the mask of `vintlv` and `vdintlv` no effect."""
    return interleaved_pair(lhs, rhs)


@HANDLERS.of("vdintlv")
def _deinterleave(step: Step, lhs: Vector, rhs: Vector, mask: Mask) -> list[Vector]:
    return deinterleaved_pair(lhs, rhs)


@HANDLERS.of("channel_merge", "vzip")
def _merge(step: Step, *channels: Vector) -> Vector:
    """`vzip` makes one wide lane of each pair."""
    bits = interleaved(*(channel.bits for channel in channels))
    return channels[0].with_bits(bits).viewed_as(step.instruction.element)


@HANDLERS.of("channel_split", "vunzip")
def _split(step: Step, source: Vector) -> list[Vector]:
    lanes, count = source.viewed_as(step.instruction.element), len(step.op.results)
    return [lanes.with_bits(lanes.bits[channel::count]) for channel in range(count)]
