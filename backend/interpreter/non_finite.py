"""Finds the lanes in which an op makes a NaN or an infinity from finite values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import Array, decoder
from ptoas_check.backend.interpreter.masks import active_lanes
from ptoas_check.backend.interpreter.steps import Step
from ptoas_check.validator.ir import Value


def holds_floats(step: Step, value: Value) -> bool:
    return value.kind in ("scalar", "vreg", "physical_vreg") and step.element_of(value).is_float


def floats_in(step: Step, value: Value, bits: Any) -> Array:
    element = step.element_of(value)
    return decoder(element, widens=False)(as_vector(bits, element))


def newly_non_finite(step: Step, operands: Sequence[Any], made: Array) -> tuple[Array, list[Array]]:
    """Marks the lanes of an op's result, `made`, that are not finite although their sources are.

    Also returns the sources in each float operand, as `[rows, lanes of the result, sources]`.
    """
    is_new, sources = ~np.isfinite(made), []
    flow, lanes = step.effects and step.effects.lanes, np.arange(made.shape[1])
    for value, bits in zip(step.operands, operands, strict=True):
        if not holds_floats(step, value):
            continue
        numbers = floats_in(step, value, bits)
        if flow == "reduction":
            active, groups = active_lanes(operands[-1], numbers), step.groups
            source = _in_groups(np.where(active, numbers, 0), groups)[:, lanes % groups]
            # A group with no active lane gives the identity, which may be an infinity.
            is_new &= _in_groups(active, groups)[:, lanes % groups].any(axis=2)
        else:
            # An op that is not lane-wise and converts nothing may take a lane from anywhere.
            converts = step.text("part") or step.element_of(value) != step.element
            groups = min(numbers.shape[1], len(lanes)) if flow == "lanewise" or converts else 1
            source = _in_groups(numbers, groups)[:, lanes * groups // len(lanes)]
        is_new &= np.isfinite(source).all(axis=2)
        sources.append(np.broadcast_to(source, (*made.shape, source.shape[2])))
    return is_new, sources


def _in_groups(lanes: Array, groups: int) -> Array:
    return lanes.reshape(len(lanes), groups, -1)
