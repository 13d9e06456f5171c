"""The ops on registers that only VPTO has, or that it defines in its own way."""

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import Array, decoder
from ptoas_check.backend.interpreter.lanes import halves, in_half, permuted
from ptoas_check.backend.interpreter.masks import active_lanes, zeroed_outside
from ptoas_check.backend.interpreter.rows import Scalar
from ptoas_check.backend.interpreter.steps import OpTable, Step

OPS = OpTable("pto.")

HALVES = {"LOWER": 0, "HIGHER": 1}


@OPS.runs("vbr", "vdup")
def _broadcast(step: Step, source: Scalar, mask: Array | None = None) -> Array:
    chosen = slice(-1, None) if step.text("position") == "HIGHEST" else slice(1)
    result = as_vector(source, step.element)[:, chosen].repeat(step.lanes, axis=1)
    return result if mask is None else zeroed_outside(result, active_lanes(mask, result))


@OPS.runs("vselr")
def _permute(step: Step, source: Array, indices: Array) -> Array:
    """There is no mask, so spare lanes hold any index at all, and that cannot be a fault."""
    return permuted(source, indices.astype(np.intp) % source.shape[1])


@OPS.runs("vpack")
def _pack(step: Step, source: Array) -> Array:
    return in_half(source.astype(step.lane), step.choice("part", HALVES))


@OPS.runs("vzunpack", "vsunpack", using=Step.uniform)
def _unpack(step: Step, register: Array, half: int) -> Array:
    step.require(half < 2, "the half 0 or 1")
    source = step.input_element().with_sign("si" if step.mnemonic == "vsunpack" else "ui")
    return step.encode(decoder(source)(halves(register)[half]))
