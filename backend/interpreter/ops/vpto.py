"""The ops on registers that only VPTO has, or that it defines in its own way."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, reductions
from ptoas_check.backend.interpreter.codecs import Array, decoder, encoder, storage
from ptoas_check.backend.interpreter.lanes import (
    active_lanes,
    halves,
    in_half,
    padded,
    permuted,
    zeroed_outside,
)
from ptoas_check.backend.interpreter.rows import Scalar
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")

HALVES = {"LOWER": 0, "HIGHER": 1}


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


@OPS.of("vcgadd", "vcgmax", "vcgmin", "vcpadd")
def _reduce_groups(step: Step) -> Execute:
    """A group is a block, or for `vcpadd` a pair of lanes."""
    groups = step.input_lanes() // 2 if step.mnemonic == "vcpadd" else step.hardware.blocks
    reduce = _reduction(step, step.mnemonic[-3:], groups)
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
