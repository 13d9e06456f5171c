"""What VMI's and VPTO's lane-wise ops share, beyond their arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.steps import Execute, Step


def lane_wise(step: Step, masked: Callable[[Step, Execute], Execute]) -> Execute:
    """A shift by a negative count, or an integer division by zero, leaves its lane open."""
    element, precision = step.input_element(), step.instruction.text("precision")
    execute = masked(step, arithmetic.lane_wise(step.mnemonic, element, precision))
    divides = step.mnemonic == "vdiv" and not element.is_float
    if not divides and not step.mnemonic.startswith("vsh"):
        return execute
    read = arithmetic.reader(step.input_element(1))
    reason = "an integer lane is divided by zero" if divides else "a shift count is negative"

    def run(lhs: Array, rhs: Any, *masks: Array, **keywords: Array) -> Any:
        result = execute(lhs, rhs, *masks, **keywords)
        if not any_of(is_open := read(rhs) == 0 if divides else read(rhs) < 0):
            return result
        # Dividing by one, or shifting by zero, applies nothing but the mask.
        shadow = execute(is_open * ~(lhs ^ lhs), (rhs ^ rhs) + divides, *masks, **keywords)
        return step.left_open(result, shadow, reason, "mask such lanes off")

    return run
