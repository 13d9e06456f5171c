"""Runs the kernels that TileLang compiles on the CPU. docs/simulate.md describes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ptoas_check import running
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.settings import Settings

#: For each core. Real tests are longer than the kernels that `run` has its limit for.
MAX_STEPS = 100_000_000


@contextmanager
def simulate(*, max_steps: int = MAX_STEPS, settings: Settings | None = None) -> Iterator[None]:
    """Meanwhile, a kernel that TileLang compiles for `pto` is checked, and runs on the CPU.

    Where `torch_npu` is not installed, torch's device `npu` stands for the CPU.
    """
    from ptoas_check.frontends.tilelang.cpu import run_on_cpu
    from ptoas_check.frontends.tilelang.torch_device import npu_on_cpu

    with Patches() as patches:
        npu_on_cpu(patches)
        run_on_cpu(patches, partial(_load, max_steps, settings))
        yield


def _load(max_steps: int, settings: Settings | None, kernel: Any) -> Callable[..., object]:
    __tracebackhide__ = True
    try:
        loaded = running.load(kernel, settings=settings)
    except IllegalKernelError as error:
        if any(found.code != "not-implemented" for found in error.diagnostics):
            raise
        return partial(_refuse, error)  # a test may only want to read the generated source
    return partial(loaded.run, poison=True, in_place=True, max_steps=max_steps)


def _refuse(error: IllegalKernelError, *arguments: object) -> None:
    __tracebackhide__ = True
    raise error.with_traceback(None)
