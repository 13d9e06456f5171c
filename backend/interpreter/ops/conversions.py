"""Conversions between element types, in VMI and in VPTO."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, rounding
from ptoas_check.backend.interpreter.codecs import Array, all_of, decoder, storage
from ptoas_check.backend.interpreter.lanes import deinterleaved, masking, zeroed_outside
from ptoas_check.backend.interpreter.ops.cores import CONTROL
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import Element, default_rounding

OPS = OpTable("pto.")

PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
PARTS |= {f"PART_{name}": part for name, part in PARTS.items()}
_SATURATION = {"RS_ENABLE": "SAT", "RS_DISABLE": "NOSAT"}
#: With this bit of the control register, a mode of the whole core overrides each op's saturation.
_GLOBAL_SATURATION = 1 << 60


def _saturating(step: Step, saturation: str, build: Callable[[str], Execute]) -> Execute:
    """Where the core's mode overrides `SAT`, the floats that would be clamped are left open.

    TileLang's kernels start in that mode, and whether it saturates depends on the process.
    """
    result = step.instruction.element
    if saturation != "SAT" or result.format is None:
        return build(saturation)
    clamping, plain, control = build("SAT"), build("NOSAT"), step.getter(CONTROL)
    decode, largest = decoder(step.input_element(), widens=False), result.format.largest
    is_global = step.machine.kernel.surface == "tilelang"
    reason = (
        f"a lane is NaN or out of the range of {result.name}, "
        "and the core's saturation mode, not this op's, decides whether it is clamped"
    )

    def convert(source: Array, *mask: Array) -> Any:
        if all_of(np.abs(decode(source)) <= largest):
            return plain(source, *mask)
        clamped = clamping(source, *mask)
        if not (is_global or np.any(control() & _GLOBAL_SATURATION)):
            return clamped
        help = "clamp the lanes before converting them"
        return step.left_open(clamped, clamped ^ plain(source, *mask), reason, help)

    return convert


def _logical(step: Step, saturation: str) -> Execute:
    instruction, result = step.instruction, step.instruction.element
    mode = instruction.text("rounding", default_rounding(result))
    target = instruction.reading(result, "result_sign")
    convert = rounding.converter(step.input_element(), target, mode, saturation)
    return lambda x, mask=None: convert(x) if mask is None else zeroed_outside(convert(x), mask)


@OPS.of("vmi.vcvt")
def _convert_vector(step: Step) -> Execute:
    return _saturating(step, step.instruction.text("saturate"), lambda mode: _logical(step, mode))


@OPS.of("vmi.deinterleave_extf")
def _widen_channels(step: Step) -> Execute:
    convert = _logical(step, "")
    return lambda source: deinterleaved(convert(source), 2)


def _physical(step: Step, source: Element, saturation: str) -> Execute:
    """A word holds one lane of the wider side, and `part` picks the narrower lane within it."""
    result = target = step.instruction.reading(step.instruction.element)
    if source.is_packed != result.is_packed:  # FP4 converts to and from pairs of bf16 lanes
        pairs = step.hardware.element("!pto.bf16x2")
        source, target = (source, pairs) if source.is_packed else (pairs, target)
    mode = step.instruction.text("rnd", "R").removeprefix("ROUND_")
    convert = rounding.converter(source, target, mode, saturation)
    narrow, wide = sorted((source.bits, target.bits))
    word, widens = storage(wide), source.bits < target.bits
    shift = step.choice("part", PARTS, "EVEN") * narrow % wide
    masked = masking(slice(shift // 8 if widens else 0, None, word.itemsize))
    lane = storage(result.bits)

    def run(register: Array, mask: Array) -> Array:
        bits = register.view(word)
        if widens:
            bits = (bits >> shift if shift else bits).astype(storage(narrow))
        words = masked(convert(bits), mask).astype(word, copy=False)
        return (words << shift if shift and not widens else words).view(lane)

    return run


@OPS.of("vcvt")
def _convert_register(step: Step) -> Execute:
    written, source = step.instruction.text("sat"), step.input_element()
    saturation = _SATURATION.get(written, written)
    return _saturating(step, saturation, lambda mode: _physical(step, source, mode))


@OPS.of("vmulscvt")
def _scale_and_convert(step: Step) -> Execute:
    multiply = arithmetic.lane_wise("vmuls", step.input_element())
    convert = _physical(step, step.input_element(), "")
    return lambda source, scalar, mask: convert(multiply(source, scalar), mask)


@OPS.of("vtrc")
def _round(step: Step) -> Execute:
    read, write = arithmetic.reader(step.input_element()), rounding.rounder(step.input_element())
    rounded = rounding.to_integer(step.instruction.text("round_mode").removeprefix("ROUND_"))
    return lambda x, mask: zeroed_outside(write(rounded(read(x))), mask[:, :: x.itemsize])
