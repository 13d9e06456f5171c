"""Conversions between element types, in VMI and in VPTO."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic, rounding
from ptoas_check.backend.interpreter.codecs import Array, all_of, decoder, storage
from ptoas_check.backend.interpreter.lanes import deinterleaved
from ptoas_check.backend.interpreter.masks import active_lanes, masking, zeroed_outside
from ptoas_check.backend.interpreter.saturation import is_global, overflowing
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import default_rounding

OPS = OpTable("pto.")

PARTS = {"EVEN": 0, "ODD": 1, "P0": 0, "P1": 1, "P2": 2, "P3": 3}
PARTS |= {f"PART_{name}": part for name, part in PARTS.items()}
_SATURATION = {"RS_ENABLE": "SAT", "RS_DISABLE": "NOSAT"}
#: Rounding `H` to hif8 takes ties away from zero between these magnitudes, and dithers elsewhere.
_UNDITHERED = 2.0**-3, 2.0**4


def _conversion(
    step: Step, build: Callable[[str, str], Execute], mode: str, saturation: str
) -> Execute:
    """Leaves open the floats that the core may or may not clamp, and those that it dithers.

    `build` makes the conversion from a rounding mode and a saturation.
    """
    convert, format = build(mode, saturation), step.element.format
    dithers = bool(format and format.is_tapered and mode == "H")
    if format is None or not (dithers or saturation == "SAT"):
        return convert
    decode, plain = decoder(step.input_element(), widens=False), build(mode, "NOSAT")

    def run(source: Array, *mask: Array) -> Any:
        magnitudes = np.abs(decode(source))
        fits = all_of(magnitudes <= format.largest)
        bits = result = (plain if fits else convert)(source, *mask)
        if not fits and is_global(step):
            reason = (
                f"a lane is NaN or out of the range of {step.element.name}, "
                "and the core's saturation mode, not this op's, decides whether it is clamped"
            )
            help = "clamp the lanes before converting them"
            result = step.left_open(bits, bits ^ plain(source, *mask), reason, help)
        if dithers:
            far = source * ((magnitudes < _UNDITHERED[0]) | (magnitudes >= _UNDITHERED[1]))
            down, up = (build(way, "SAT")(far, *mask) for way in "FC")
            reason = "rounding `H` may give either neighbour of a lane below 1/8, or from 16 on"
            result = step.left_open(result, down ^ up, reason, "round with `A`")
        return result

    return run


def _logical(step: Step, mode: str, saturation: str) -> Execute:
    target = step.reading(step.element, "result_sign")
    convert = rounding.converter(step.input_element(), target, mode, saturation)
    return lambda x, mask=None: convert(x) if mask is None else zeroed_outside(convert(x), mask)


@OPS.of("vmi.vcvt")
def _convert_vector(step: Step) -> Execute:
    mode = step.text("rounding", default_rounding(step.element))
    return _conversion(step, partial(_logical, step), mode, step.text("saturate"))


@OPS.of("vmi.deinterleave_extf")
def _widen_channels(step: Step) -> Execute:
    convert = _logical(step, "R", "")
    return lambda source: deinterleaved(convert(source), 2)


def _physical(step: Step, mode: str, saturation: str) -> Execute:
    """A word holds one lane of the wider side, and `part` picks the narrower lane within it."""
    source, target = step.input_element(), step.reading(step.element)
    if source.is_packed != target.is_packed:  # FP4 converts to and from pairs of bf16 lanes
        pairs = step.hardware.element("!pto.bf16x2")
        source, target = (source, pairs) if source.is_packed else (pairs, target)
    convert = rounding.converter(source, target, mode.removeprefix("ROUND_"), saturation)
    narrow, wide = sorted((source.bits, target.bits))
    word, widens = storage(wide), source.bits < target.bits
    shift = step.choice("part", PARTS, "EVEN") * narrow % wide
    masked = masking(slice(shift // 8 if widens else 0, None, word.itemsize))

    def run(register: Array, mask: Array) -> Array:
        bits = register.view(word)
        if widens:
            bits = (bits >> shift if shift else bits).astype(storage(narrow))
        words = masked(convert(bits), mask).astype(word, copy=False)
        return (words << shift if shift and not widens else words).view(step.lane)

    return run


@OPS.of("vcvt")
def _convert_register(step: Step) -> Execute:
    mode, written = step.text("rnd", "R").removeprefix("ROUND_"), step.text("sat")
    return _conversion(step, partial(_physical, step), mode, _SATURATION.get(written, written))


@OPS.of("vmulscvt")
def _scale_and_convert(step: Step) -> Execute:
    multiply = arithmetic.lane_wise("vmuls", step.input_element())
    convert = _physical(step, step.text("rnd", "R"), "")
    return overflowing(step, lambda source, scalar, mask: convert(multiply(source, scalar), mask))


@OPS.runs("vtrc")
def _round(step: Step, source: Array, mask: Array) -> Array:
    rounded = rounding.to_integer(step.text("round_mode").removeprefix("ROUND_"))
    return zeroed_outside(step.encode(rounded(step.decode(source))), active_lanes(mask, source))
