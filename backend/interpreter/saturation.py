"""The saturation mode of a whole core, which overrides that of each op.

TileLang's kernels start in that mode. Whether it saturates is inherited from the process, so the
lanes that it would clamp are left open.
"""

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import all_of
from ptoas_check.backend.interpreter.lanes import active_lanes, padded
from ptoas_check.backend.interpreter.steps import Execute, Step

CONTROL = "CTRL"
#: The bits of the control register that turn the mode on, and that keep it from saturating.
_IS_GLOBAL, _NEVER_CLAMPS = 1 << 60, 1 << 48


def is_global(step: Step, unless: int = 0) -> bool:
    """Whether some running core is in the mode, and has none of the bits in `unless` set."""
    initial = _IS_GLOBAL if step.machine.kernel.surface == "tilelang" else 0
    control = step.machine.register(CONTROL) | initial
    return bool(np.any(control & (_IS_GLOBAL | unless) == _IS_GLOBAL))


def overflowing(step: Step, execute: Execute, groups: int = 0) -> Execute:
    """Leaves open each NaN or infinity that f16 arithmetic makes from finite lanes.

    A reduction gives the number of its `groups`, whose results are the first lanes.
    """
    if step.element.name != "f16" or not step.element.format:
        return execute
    infinity = step.element.format.infinity or 0

    def is_finite(bits: Any) -> Any:
        return as_vector(bits, step.element) & infinity != infinity

    def run(*operands: Any) -> Any:
        result = execute(*operands)
        if all_of(is_finite(result)) or not is_global(step, unless=_NEVER_CLAMPS):
            return result
        is_new = ~is_finite(result)
        sources = (bits for role, bits in zip(step.roles, operands, strict=True) if role != "mask")
        for finite in map(is_finite, sources):
            if groups:
                finite = finite | ~active_lanes(operands[-1], finite)
                finite = padded(finite.reshape(len(finite), groups, -1).all(axis=2), step.lanes)
            is_new &= finite
        reason = "a lane overflows f16 or is NaN, and the core's saturation mode may clamp it"
        return step.left_open(result, is_new * np.uint16(0xFFFF), reason, "compute it in f32")

    return run
