"""The ops on vectors and masks that only VMI has, or that it defines in its own way."""

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import as_vector, constant_bits
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.lanes import deinterleaved, interleaved, permuted, repeated
from ptoas_check.backend.interpreter.memory import index_fault
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, per_row
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import Cause, Influence, Undefined

OPS = OpTable("pto.vmi.")


@OPS.runs("vbrc")
def _broadcast(step: Step, source: Scalar) -> Array:
    return repeated(as_vector(source, step.element), step.lanes)


def _lane_in_group(step: Step) -> Array:
    return np.arange(step.lanes)[None] % (step.lanes // step.groups)


@OPS.of("constant")
def _constant(step: Step) -> Execute:
    vector = np.array([[constant_bits(x, step.element) for x in step.dense_values]], step.lane)
    return lambda: vector


@OPS.runs("constant_mask")
def _constant_mask(step: Step) -> Array:
    return np.array([step.dense_values], bool)


@OPS.of("create_mask", "create_group_mask")
def _create_mask(step: Step) -> Execute:
    lanes = _lane_in_group(step)
    return lambda count: lanes < per_row(step.signed(0, count))


@OPS.runs("pge")
def _pattern_mask(step: Step) -> Array:
    return step.pattern_lanes > _lane_in_group(step)


@OPS.runs("plt")
def _tail_mask(step: Step, rest: Scalar) -> list[Any]:
    count = np.atleast_2d(per_row(step.signed(0, rest)))
    return [_lane_in_group(step) < count, as_scalar(np.maximum(count - step.lanes, 0))]


@OPS.runs("vselr")
def _permute(step: Step, source: Array, indices: Array) -> Array | Undefined:
    """A lane whose index is out of range is undefined, which is a fault only if it is used."""
    if not any_of(beyond := indices >= source.shape[1]):
        return permuted(source, indices.astype(np.intp))
    fault = index_fault(indices, source.shape[1], beyond, "elements in the source")
    shadow, fault.op = beyond * ~np.zeros(1, source.dtype), step.op
    bits = permuted(source, (indices * ~beyond).astype(np.intp)) | shadow
    return Undefined(bits, shadow, Cause(fault, Influence.DECISIVE))


@OPS.of("shuffle")
def _shuffle(step: Step) -> Execute:
    indices = np.array(step.attributes["indices"])
    return lambda source: source.take(indices, axis=1)


@OPS.runs("channel_merge", "vzip")
def _merge(step: Step, *channels: Array) -> Array:
    """`vzip` makes one wide lane of each pair."""
    return interleaved(*channels).view(step.lane)


@OPS.runs("channel_split", "vunzip")
def _split(step: Step, source: Array) -> list[Array]:
    return deinterleaved(source.view(step.lane), len(step.op.results))
