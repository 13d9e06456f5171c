"""The VPTO ops on registers. An inactive lane of a result is zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, reductions, rounding
from ptoas_check.backend.interpreter.codecs import Array, decoder, encoder, storage
from ptoas_check.backend.interpreter.lanes import (
    active_before,
    active_lanes,
    deinterleaved_pair,
    interleaved_pair,
    padded,
    predicate,
    zeroed_outside,
)
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.validator.ir.arith import wrapped

OPS = OpTable("pto.")

_PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
_PARTS |= {f"PART_{name}": part for name, part in _PARTS.items()}
_SATURATION = {"RS_ENABLE": "SAT", "RS_DISABLE": "NOSAT"}
HALVES = {"LOWER": 0, "HIGHER": 1}


def _masked(step: Step, compute: Execute) -> Execute:
    """`compute` of all operands but the last, which is the mask of its result."""
    size = step.input_element().bytes
    return lambda *operands: zeroed_outside(compute(*operands[:-1]), operands[-1][::size])


@OPS.of("vneg", "vabs", "vsqrt", "vexp", "vln", "vrelu", "vnot", signature="T, mask -> T")
@OPS.of(*arithmetic.WITH_SCALAR, "vlrelu", signature="T, scalar, mask -> T")
@OPS.of(*arithmetic.WITH_SCALAR.values(), "vsub", "vdiv", signature="T, T, mask -> T")
@OPS.of("vand", "vor", "vxor", "vprelu", signature="T, T, mask -> T")
@OPS.of("vmula", "vmadd", signature="T, T, T, mask -> T")
@OPS.of("vaxpy", signature="T, T, scalar, mask -> T")
def _lane_wise(step: Step) -> Execute:
    return _masked(step, arithmetic.lane_wise(step.mnemonic, step.input_element()))


@OPS.of("vexpdif", signature="T, T, mask -> T|U")
def _exp_of_difference(step: Step) -> Execute:
    ratio, result = step.input_lanes() // step.instruction.lanes, step.instruction.element
    step.require(ratio > 0 and result.is_float, "a float result at least as wide as its operands")
    compute = _masked(step, arithmetic.exp_of_difference(step.input_element(), result))
    part = step.choice("part", _PARTS) % ratio
    return lambda *operands: compute(*operands)[part::ratio].copy()


@OPS.of("vmull", signature="T, T, mask -> T, T")
def _wide_product(step: Step) -> Execute:
    multiply = arithmetic.wide_product(step.input_element())
    return lambda lhs, rhs, mask: [half * active_lanes(mask, lhs) for half in multiply(lhs, rhs)]


@OPS.of("vaddc", "vsubc", signature="T, T, mask -> T, mask")
@OPS.of("vaddcs", "vsubcs", signature="T, T, mask, mask -> T, mask")
def _with_carry(step: Step) -> Execute:
    def run(lhs: Array, rhs: Array, *masks: Array) -> list[Array]:
        *carry_in, active = (active_lanes(mask, lhs) for mask in masks)
        total, carry = arithmetic.with_carry(step.mnemonic, lhs, rhs, *carry_in)
        return [total * active, predicate(carry & active, lhs.itemsize)]

    return run


@OPS.of("vcmp", "vcmps", signature="T, T|scalar, mask -> mask")
def _compare(step: Step) -> Execute:
    element, relation = step.input_element(), step.choice("cmp_mode", arithmetic.RELATIONS)
    compare = _masked(step, arithmetic.comparison(relation, element))
    return lambda *operands: predicate(compare(*operands), element.bytes)


@OPS.of("vsel", signature="T, T, mask -> T")
def _select(step: Step) -> Execute:
    return lambda first, second, mask: np.where(active_lanes(mask, first), first, second)


@OPS.of("vcvt", signature="T, mask -> T|U")
def _convert(step: Step) -> Execute:
    """The narrower side has more lanes, and `part` picks every second or fourth of them."""
    instruction, source = step.instruction, step.input_element()
    result = target = instruction.reading(instruction.element)
    if source.is_packed != result.is_packed:  # FP4 converts to and from pairs of bf16 lanes
        pairs = step.hardware.element("!pto.bf16x2")
        source, target = (source, pairs) if source.is_packed else (pairs, target)
    part, lanes = step.choice("part", _PARTS, "EVEN"), step.hardware.lanes(target.bits)
    ratios = target.bits // source.bits, source.bits // target.bits
    step.require(max(ratios) == 1 or part < max(ratios), f"a part below {max(ratios)}")
    read, written = (slice(part, None, ratio) if ratio > 1 else slice(None) for ratio in ratios)
    mode, saturation = instruction.text("rnd", "R"), instruction.text("sat")
    convert = rounding.converter(
        source, target, mode.removeprefix("ROUND_"), _SATURATION.get(saturation, saturation)
    )

    def run(register: Array, mask: Array) -> Array:
        bits, converted = register.view(storage(source.bits)), np.zeros(lanes, storage(target.bits))
        converted[written] = convert(bits[read].copy()) * active_lanes(mask, bits)[read]
        return converted.view(storage(result.bits))

    return run


@OPS.of("vtrc", signature="T, mask -> T")
def _round(step: Step) -> Execute:
    element, mode = step.input_element(), step.instruction.text("round_mode")
    step.require(element.is_float, "floats")
    read, write = arithmetic.reader(element), rounding.rounder(element)
    rounded = rounding.to_integer(mode.removeprefix("ROUND_"))
    return _masked(step, lambda source: write(rounded(read(source))))


@OPS.of("vbitcast", signature="T -> T|U")
def _reinterpret(step: Step) -> Execute:
    lane = storage(step.instruction.element.bits)
    return lambda source: source.view(lane)


def _reduction(step: Step, kind: str, groups: int) -> Execute:
    """From a register and a physical mask to one lane for each group."""
    element, lanes = step.input_element(), step.input_lanes()
    reduce = reductions.reduction(kind, element, lanes, groups, lanes)
    return lambda source, mask: reduce(source, active_lanes(mask, source))


@OPS.of("vcadd", signature="T, mask -> T|U")
def _sum(step: Step) -> Execute:
    """Narrow integers are summed in lanes of twice their width."""
    element, result, lanes = step.input_element(), step.instruction.element, step.instruction.lanes
    if result.bits == element.bits:
        reduce = _reduction(step, "add", 1)
        return lambda source, mask: padded(reduce(source, mask), lanes)
    step.require(not element.is_float and not result.is_float, "integers, to widen them")
    read, write = decoder(element), encoder(result)
    return lambda source, mask: padded(
        write(read(source)[active_lanes(mask, source)].sum(keepdims=True)), lanes
    )


@OPS.of("vcmax", "vcmin", signature="T, mask -> T")
def _extreme(step: Step) -> Execute:
    """Lane 1 gets the number of the first lane that holds the result."""
    reduce = _reduction(step, step.mnemonic.removeprefix("vc"), 1)

    def run(source: Array, mask: Array) -> Array:
        result = padded(reduce(source, mask), len(source))
        result[1] = (active_lanes(mask, source) & (source == result[0])).argmax()
        return result

    return run


@OPS.of("vcgadd", "vcgmax", "vcgmin", signature="T, mask -> T")
def _reduce_blocks(step: Step) -> Execute:
    reduce = _reduction(step, step.mnemonic.removeprefix("vcg"), step.hardware.blocks)
    return lambda source, mask: padded(reduce(source, mask), len(source))


@OPS.of("vcpadd", signature="T, mask -> T")
def _add_pairs(step: Step) -> Execute:
    reduce = _reduction(step, "add", step.input_lanes() // 2)
    return lambda source, mask: padded(reduce(source, mask), len(source))


@OPS.of("chistv2", "dhistv2", signature="T, U, mask, int -> T")
def _histogram(step: Step) -> Execute:
    step.require(step.input_element(1).bits == 8, "samples of 8 bits")
    cumulative = step.mnemonic == "chistv2"
    return lambda totals, source, mask, half: reductions.histogram(
        totals, source[active_lanes(mask, source)], cumulative, (half & 1) * len(totals)
    )


@OPS.of("vbr", "vdup", signature="T|scalar, mask? -> T")
def _broadcast(step: Step) -> Execute:
    lanes, element = step.instruction.lanes, step.instruction.element
    position = -1 if step.instruction.text("position") == "HIGHEST" else 0

    def run(source: Any, mask: Array | None = None) -> Array:
        scalar = wrapped(source, element.bits) if isinstance(source, int) else source[position]
        result = np.array([scalar], storage(element.bits)).repeat(lanes)
        return result if mask is None else result * active_lanes(mask, result)

    return run


@OPS.of("vci", signature="scalar -> T")
def _ramp(step: Step) -> Execute:
    instruction = step.instruction
    return arithmetic.ramp(
        np.arange(instruction.lanes), instruction.text("order"), instruction.element
    )


@OPS.of("vselr", signature="T, T -> T")
def _permute(step: Step) -> Execute:
    """There is no mask, so spare lanes hold any index at all, and that cannot be a fault."""
    return lambda source, indices: source[indices.astype(np.int64) % len(source)]


@OPS.of("vintlv", "vdintlv", signature="T, T -> T, T")
def _interleave(step: Step) -> Execute:
    return interleaved_pair if step.mnemonic == "vintlv" else deinterleaved_pair


@OPS.of("vpack", signature="T -> U")
def _pack(step: Step) -> Execute:
    lanes, half = step.instruction.lanes, step.choice("part", HALVES)
    step.require(lanes == 2 * step.input_lanes(), "a result with lanes of half the width")
    lane = storage(step.instruction.element.bits)

    def run(source: Array) -> Array:
        result = np.zeros(lanes, lane)
        result.reshape(2, -1)[half] = source
        return result

    return run


@OPS.of("vzunpack", "vsunpack", signature="T, int -> U")
def _unpack(step: Step) -> Execute:
    source, result = step.input_element(), step.instruction.element
    step.require(result.bits == 2 * source.bits, "a result with lanes of twice the width")
    step.require(not source.is_float and not result.is_float, "integers")
    read = decoder(source.with_sign("si" if step.mnemonic == "vsunpack" else "ui"))
    write = encoder(result)

    def run(register: Array, half: int) -> Array:
        step.require(half < 2, "the half 0 or 1")
        return write(read(register.reshape(2, -1)[half]))

    return run


@OPS.of("vsqz", signature="T, mask -> T")
def _squeeze(step: Step) -> Execute:
    return lambda source, mask: padded(source[active_lanes(mask, source)], len(source))


@OPS.of("vusqz", signature="T, mask -> T")
def _count_before(step: Step) -> Execute:
    return lambda source, mask: active_before(active_lanes(mask, source)).astype(source.dtype)
