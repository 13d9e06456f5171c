"""The VPTO ops on registers. An inactive lane of a result is zero."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, reductions
from ptoas_check.backend.interpreter.codecs import Array, decoder, encoder, storage
from ptoas_check.backend.interpreter.lanes import (
    active_before,
    active_lanes,
    compressed,
    deinterleaved_pair,
    halves,
    in_half,
    interleaved_pair,
    masking,
    padded,
    permuted,
    predicate,
    zeroed_outside,
)
from ptoas_check.backend.interpreter.ops.conversions import PARTS
from ptoas_check.backend.interpreter.ops.lanewise import lane_wise
from ptoas_check.backend.interpreter.rows import Scalar
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")

HALVES = {"LOWER": 0, "HIGHER": 1}


def _masked(step: Step, compute: Execute) -> Execute:
    """`compute` of all operands but the last, which is the mask of its result."""
    masked = masking(slice(None, None, step.input_element().bytes))
    return lambda *operands: masked(compute(*operands[:-1]), operands[-1])


@OPS.of(*arithmetic.LANE_WISE)
def _lane_wise(step: Step) -> Execute:
    return lane_wise(step, _masked)


@OPS.of("vexpdif")
def _exp_of_difference(step: Step) -> Execute:
    ratio, result = step.input_lanes() // step.instruction.lanes, step.instruction.element
    compute = _masked(step, arithmetic.exp_of_difference(step.input_element(), result))
    part = step.choice("part", PARTS) % ratio
    return lambda *operands: compute(*operands)[:, part::ratio].copy()


@OPS.of("vmull")
def _wide_product(step: Step) -> Execute:
    multiply = arithmetic.wide_product(step.input_element())
    return lambda lhs, rhs, mask: [half * active_lanes(mask, lhs) for half in multiply(lhs, rhs)]


@OPS.of("vaddc", "vsubc", "vaddcs", "vsubcs")
def _with_carry(step: Step) -> Execute:
    def run(lhs: Array, rhs: Array, *masks: Array) -> list[Array]:
        *carry_in, active = (active_lanes(mask, lhs) for mask in masks)
        total, carry = arithmetic.with_carry(step.mnemonic, lhs, rhs, *carry_in)
        return [total * active, predicate(carry & active, lhs.itemsize)]

    return run


@OPS.of("vcmp", "vcmps")
def _compare(step: Step) -> Execute:
    element, relation = step.input_element(), step.choice("cmp_mode", arithmetic.RELATIONS)
    compare = _masked(step, arithmetic.comparison(relation, element))
    return lambda *operands: predicate(compare(*operands), element.bytes)


@OPS.of("vsel")
def _select(step: Step) -> Execute:
    return lambda first, second, mask: np.where(active_lanes(mask, first), first, second)


@OPS.of("vbitcast")
def _reinterpret(step: Step) -> Execute:
    lane = storage(step.instruction.element.bits)
    return lambda source: source.view(lane)


def _reduction(step: Step, kind: str, groups: int) -> Execute:
    """From a register and a physical mask to one lane for each group."""
    element, lanes = step.input_element(), step.input_lanes()
    reduce = reductions.reduction(kind, element, lanes, groups, lanes)
    return lambda source, mask: reduce(source, active_lanes(mask, source))


@OPS.of("vcadd")
def _sum(step: Step) -> Execute:
    """Narrow integers are summed in lanes of twice their width."""
    element, result, lanes = step.input_element(), step.instruction.element, step.instruction.lanes
    if result.bits == element.bits:
        reduce = _reduction(step, "add", 1)
        return lambda source, mask: padded(reduce(source, mask), lanes)
    read, write = decoder(element), encoder(result)
    return lambda source, mask: padded(
        write((read(source) * active_lanes(mask, source)).sum(axis=1, keepdims=True)), lanes
    )


@OPS.of("vcmax", "vcmin")
def _extreme(step: Step) -> Execute:
    """Lane 1 gets the number of the first lane that holds the result."""
    reduce = _reduction(step, step.mnemonic.removeprefix("vc"), 1)

    def run(source: Array, mask: Array) -> Array:
        result = padded(reduce(source, mask), source.shape[1])
        result[:, 1] = (active_lanes(mask, source) & (source == result[:, :1])).argmax(axis=1)
        return result

    return run


@OPS.of("vcgadd", "vcgmax", "vcgmin")
def _reduce_blocks(step: Step) -> Execute:
    reduce = _reduction(step, step.mnemonic.removeprefix("vcg"), step.hardware.blocks)
    return lambda source, mask: padded(reduce(source, mask), source.shape[1])


@OPS.of("vcpadd")
def _add_pairs(step: Step) -> Execute:
    reduce = _reduction(step, "add", step.input_lanes() // 2)
    return lambda source, mask: padded(reduce(source, mask), source.shape[1])


@OPS.of("chistv2", "dhistv2")
def _histogram(step: Step) -> Execute:
    cumulative = step.mnemonic == "chistv2"

    def run(totals: Array, source: Array, mask: Array, half: int) -> Array:
        bins = in_half(totals, half & 1)
        return halves(reductions.histogram(bins, source, mask, cumulative))[half & 1]

    return step.uniform(run)


@OPS.of("vbr", "vdup")
def _broadcast(step: Step) -> Execute:
    lanes, element = step.instruction.lanes, step.instruction.element
    chosen = slice(-1, None) if step.instruction.text("position") == "HIGHEST" else slice(1)

    def run(source: Scalar, mask: Array | None = None) -> Array:
        result = arithmetic.as_vector(source, element)[:, chosen].repeat(lanes, axis=1)
        return result if mask is None else zeroed_outside(result, active_lanes(mask, result))

    return run


@OPS.of("vci")
def _ramp(step: Step) -> Execute:
    """A descending ramp ends at its base."""
    direction = -1 if step.instruction.text("order") == "DESC" else 1
    return arithmetic.ramp(np.arange(step.instruction.lanes)[::direction], step.instruction.element)


@OPS.of("vselr")
def _permute(step: Step) -> Execute:
    """There is no mask, so spare lanes hold any index at all, and that cannot be a fault."""
    return lambda source, indices: permuted(source, indices.astype(np.intp) % source.shape[1])


@OPS.of("vintlv", "vdintlv")
def _interleave(step: Step) -> Execute:
    return interleaved_pair if step.mnemonic == "vintlv" else deinterleaved_pair


@OPS.of("vpack")
def _pack(step: Step) -> Execute:
    half, lane = step.choice("part", HALVES), storage(step.instruction.element.bits)
    return lambda source: in_half(source.astype(lane), half)


@OPS.of("vzunpack", "vsunpack")
def _unpack(step: Step) -> Execute:
    source, result = step.input_element(), step.instruction.element
    read = decoder(source.with_sign("si" if step.mnemonic == "vsunpack" else "ui"))
    write = encoder(result)

    def run(register: Array, half: int) -> Array:
        step.require(half < 2, "the half 0 or 1")
        return write(read(halves(register)[half]))

    return step.uniform(run)


@OPS.of("vsqz")
def _squeeze(step: Step) -> Execute:
    return lambda source, mask: compressed(source, active_lanes(mask, source))


@OPS.of("vusqz")
def _count_before(step: Step) -> Execute:
    return lambda source, mask: active_before(active_lanes(mask, source)).astype(source.dtype)
