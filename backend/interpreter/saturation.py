"""The saturation mode of a whole core, which overrides that of each op.

TileLang's kernels start in that mode. Whether it saturates is inherited from the process, so the
lanes that it would clamp are left open.
"""

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.codecs import all_of
from ptoas_check.backend.interpreter.non_finite import newly_non_finite
from ptoas_check.backend.interpreter.steps import Execute, Step

CONTROL = "CTRL"
#: The bits of the control register that turn the mode on, and that keep it from saturating.
_IS_GLOBAL, _NEVER_CLAMPS = 1 << 60, 1 << 48
_F16_EXPONENT = 0x7C00


def is_global(step: Step, unless: int = 0) -> bool:
    """Whether some running core is in the mode, and has none of the bits in `unless` set."""
    initial = _IS_GLOBAL if step.machine.kernel.surface == "tilelang" else 0
    control = step.machine.register(CONTROL) | initial
    return bool(np.any(control & (_IS_GLOBAL | unless) == _IS_GLOBAL))


def overflowing(step: Step, execute: Execute) -> Execute:
    """Leaves open each NaN or infinity in an f16 vector that arithmetic makes from finite lanes."""
    if step.element.name != "f16":
        return execute

    def run(*operands: Any) -> Any:
        result = execute(*operands)
        if all_of(result & _F16_EXPONENT != _F16_EXPONENT) or not is_global(step, _NEVER_CLAMPS):
            return result
        is_new, _ = newly_non_finite(step, operands, result.view(np.float16))
        reason = "a lane overflows f16 or is NaN, and the core's saturation mode may clamp it"
        return step.left_open(result, is_new * np.uint16(0xFFFF), reason, "compute it in f32")

    return run
