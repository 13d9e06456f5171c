"""Runs the kernels that TileLang compiles on the CPU. docs/simulate.md describes it."""

from contextlib import AbstractContextManager

from ptoas_check.backend.interpreter.options import MAX_STEPS
from ptoas_check.validator.settings import Settings


def simulate(
    *, max_steps: int = MAX_STEPS, trap_nan: bool = False, settings: Settings | None = None
) -> AbstractContextManager[None]:
    """In this block, a kernel that TileLang compiles for an NPU is checked, and runs on the CPU.

    Where `torch_npu` is not installed, torch gets a device `npu` that is kept in host memory.
    """
    from ptoas_check.launches import SIMULATION

    return SIMULATION.block(settings, max_steps=max_steps, trap_nan=trap_nan)
