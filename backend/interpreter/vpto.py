"""The VPTO ops on registers. An inactive lane of a result is zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, reductions, rounding
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.encoding import decode, encode
from ptoas_check.backend.interpreter.values import (
    Mask,
    Vector,
    active_before,
    deinterleaved_pair,
    interleaved_pair,
    predicate,
)
from ptoas_check.backend.statements import token
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.backend.target.instructions import Handlers

HANDLERS = Handlers("pto.")

_PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
HALVES = {"LOWER": 0, "HIGHER": 1}


def _part(name: str) -> int:
    return _PARTS[name.removeprefix("PART_")]


def _in_low_lanes(step: Step, *lanes: int) -> Vector:
    result = Vector.filled(step.instruction.lanes, 0, step.instruction.element)
    result.bits[: len(lanes)] = lanes
    return result


@HANDLERS.of(*arithmetic.LANE_WISE)
def _lane_wise(step: Step, first: Vector, *rest: Any) -> Vector:
    *operands, mask = rest
    element = step.instruction.reading(first.element)
    bits = arithmetic.lane_wise(step.mnemonic, element, [first, *operands])
    return first.with_bits(bits).zeroed_outside(first.active(mask))


@HANDLERS.of("vexpdif")
def _exp_of_difference(step: Step, x: Vector, offset: Vector, mask: Mask) -> Vector:
    result = arithmetic.exp_of_difference(x, offset).zeroed_outside(x.active(mask))
    ratio = x.lanes // step.instruction.lanes
    return result.with_bits(result.bits[_part(token(step.op, "part")) % ratio :: ratio])


@HANDLERS.of("vmull")
def _wide_product(step: Step, lhs: Vector, rhs: Vector, mask: Mask) -> list[Vector]:
    return [half.zeroed_outside(lhs.active(mask)) for half in arithmetic.wide_product(lhs, rhs)]


@HANDLERS.of("vaddc", "vaddcs", "vsubc", "vsubcs")
def _with_carry(step: Step, lhs: Vector, rhs: Vector, *masks: Mask) -> list[Vector | Mask]:
    *carry_in, active = map(lhs.active, masks)
    total, carry = arithmetic.with_carry(step.mnemonic, lhs, rhs, next(iter(carry_in), None))
    return [total.zeroed_outside(active), predicate(carry & active, lhs.element.bytes)]


@HANDLERS.of("vcmp", "vcmps")
def _compare(step: Step, lhs: Vector, rhs: Vector | int, mask: Mask) -> Mask:
    element = step.instruction.reading(lhs.element)
    holds = arithmetic.compare(token(step.op, "cmp_mode"), element, lhs, rhs)
    return predicate(holds & lhs.active(mask), element.bytes)


@HANDLERS.of("vsel")
def _select(step: Step, if_true: Vector, if_false: Vector, mask: Mask) -> Vector:
    return if_true.with_bits(np.where(if_true.active(mask), if_true.bits, if_false.bits))


@HANDLERS.of("vcvt")
def _convert(step: Step, source: Vector, mask: Mask) -> Vector:
    """The narrower side has more lanes, and `part` picks every second or fourth of them."""
    instruction, result = step.instruction, step.instruction.element
    # FP4 converts to and from pairs of bf16 lanes.
    pairs = element_named("!pto.bf16x2")
    target = pairs if source.element.is_packed and not result.is_packed else result
    if result.is_packed and not source.element.is_packed:
        source = source.viewed_as(pairs)
    part = _part(instruction.text("part", "EVEN"))
    converted = Vector.filled(step.hardware.lanes(target.bits), 0, target)
    read, written = (
        slice(part, None, ratio) if ratio > 1 else slice(None)
        for ratio in (source.lanes // converted.lanes, converted.lanes // source.lanes)
    )
    bits = rounding.convert(
        np.ascontiguousarray(source.bits[read]),
        instruction.reading(source.element),
        instruction.reading(target),
        instruction.text("rnd", "R").removeprefix("ROUND_"),
        {"RS_ENABLE": "SAT", "RS_DISABLE": "NOSAT"}.get(sat := instruction.text("sat"), sat),
    )
    converted.bits[written] = bits * source.active(mask)[read]
    return converted.viewed_as(result)


@HANDLERS.of("vtrc")
def _round(step: Step, source: Vector, mask: Mask) -> Vector:
    mode = token(step.op, "round_mode").removeprefix("ROUND_")
    rounded = rounding.to_integer(decode(source.bits, source.element), mode)
    return source.with_bits(encode(rounded, source.element)).zeroed_outside(source.active(mask))


@HANDLERS.of("vbitcast")
def _reinterpret(step: Step, source: Vector) -> Vector:
    return source.viewed_as(step.instruction.element)


@HANDLERS.of("vcadd")
def _sum(step: Step, source: Vector, mask: Mask) -> Vector:
    """Narrow integers are summed in lanes of twice their width."""
    element, active = step.instruction.reading(source.element), source.active(mask)
    if step.instruction.element.bits > element.bits:
        element, numbers = step.instruction.element, decode(source.bits, element)
        source = Vector(encode(numbers, element), element)
    return _in_low_lanes(step, *reductions.reduce("add", source, active, element, 1, source.lanes))


@HANDLERS.of("vcmax", "vcmin")
def _extreme(step: Step, source: Vector, mask: Mask) -> Vector:
    """Lane 1 gets the number of the first lane that holds the result."""
    element, active = step.instruction.reading(source.element), source.active(mask)
    kind = step.mnemonic.removeprefix("vc")
    (bits,) = reductions.reduce(kind, source, active, element, 1, source.lanes)
    return _in_low_lanes(step, bits, int(np.argmax(active & (source.bits == bits))))


@HANDLERS.of("vcgadd", "vcgmax", "vcgmin")
def _reduce_blocks(step: Step, source: Vector, mask: Mask) -> Vector:
    element, active = step.instruction.reading(source.element), source.active(mask)
    kind, blocks = step.mnemonic.removeprefix("vcg"), step.hardware.blocks
    bits = reductions.reduce(kind, source, active, element, blocks, source.lanes)
    return _in_low_lanes(step, *bits)


@HANDLERS.of("chistv2", "dhistv2")
def _histogram(step: Step, totals: Vector, source: Vector, mask: Mask, half: int) -> Vector:
    cumulative = step.mnemonic == "chistv2"
    return reductions.histogram(totals, source.bits[mask], cumulative, (half & 1) * totals.lanes)


@HANDLERS.of("vbr", "vdup")
def _broadcast(step: Step, source: Vector | int, mask: Mask | None = None) -> Vector:
    instruction = step.instruction
    if isinstance(source, Vector):
        source = int(source.bits[-1 if instruction.text("position") == "HIGHEST" else 0])
    result = Vector.filled(instruction.lanes, source, instruction.element)
    return result if mask is None else result.zeroed_outside(result.active(mask))


@HANDLERS.of("vci")
def _ramp(step: Step, base: int) -> Vector:
    instruction = step.instruction
    steps = np.arange(instruction.lanes)
    return arithmetic.ramp(base, steps, instruction.text("order"), instruction.element)


@HANDLERS.of("vselr")
def _permute(step: Step, source: Vector, indices: Vector) -> Vector:
    """There is no mask, so spare lanes hold any index at all, and that cannot be a fault."""
    return source.with_bits(source.bits[indices.bits.astype(np.int64) % source.lanes])


@HANDLERS.of("vintlv")
def _interleave(step: Step, lhs: Vector, rhs: Vector) -> list[Vector]:
    return interleaved_pair(lhs, rhs)


@HANDLERS.of("vdintlv")
def _deinterleave(step: Step, lhs: Vector, rhs: Vector) -> list[Vector]:
    return deinterleaved_pair(lhs, rhs)


@HANDLERS.of("vpack")
def _pack(step: Step, source: Vector) -> Vector:
    result = _in_low_lanes(step)
    result.bits.reshape(2, -1)[HALVES[token(step.op, "part")]] = source.bits
    return result


@HANDLERS.of("vzunpack", "vsunpack")
def _unpack(step: Step, source: Vector, half: int) -> Vector:
    element = source.element.with_sign("si" if step.mnemonic == "vsunpack" else "ui")
    numbers = decode(source.bits.reshape(2, -1)[half], element)
    return Vector(encode(numbers, step.instruction.element), step.instruction.element)


@HANDLERS.of("vsqz")
def _squeeze(step: Step, source: Vector, mask: Mask) -> Vector:
    return _in_low_lanes(step, *source.bits[source.active(mask)])


@HANDLERS.of("vusqz")
def _count_before(step: Step, source: Vector, mask: Mask) -> Vector:
    return source.with_bits(active_before(source.active(mask)))
