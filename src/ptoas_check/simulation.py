"""Runs the kernels that TileLang compiles on the CPU. docs/simulate.md describes it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ptoas_check import running
from ptoas_check.backend.api import MAX_STEPS
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.validator.diagnostics.error import CannotRunError
from ptoas_check.validator.settings import Settings


class _Block(NamedTuple):
    """One open `with simulate(...)` block."""

    thread: int
    settings: Settings | None
    #: The keywords of each run.
    options: dict[str, Any]


class _Simulation:
    """The open blocks of all threads. They share one set of patches, since those are global."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._patches = Patches()
        self._lock = threading.Lock()

    def enter(self, block: _Block) -> None:
        from ptoas_check.frontends.tilelang.cpu import run_on_cpu
        from ptoas_check.frontends.tilelang.torch_device import provide_device

        with self._lock:
            self._blocks.append(block)
            if len(self._blocks) == 1:
                self._patches = Patches()
                provide_device(self._patches)
                run_on_cpu(self._patches, self._load)

    def leave(self, block: _Block) -> None:
        with self._lock:
            self._blocks = [other for other in self._blocks if other is not block]
            if not self._blocks:
                self._patches.undo()

    def _load(self, kernel: Any) -> Callable[..., object]:
        """A worker of TileLang has no block of its own, and gets the latest of any thread."""
        __tracebackhide__ = True
        from ptoas_check.frontends.tilelang.torch_tensors import bytes_around

        own = [block for block in self._blocks if block.thread == threading.get_ident()]
        block = (own or self._blocks)[-1]
        try:
            loaded = running.load(kernel, settings=block.settings)
        except CannotRunError as error:
            return partial(_refuse, error)  # a test may only want to read the generated source
        return partial(loaded.run, in_place=True, reach=bytes_around, **block.options)


_SIMULATION = _Simulation()


@contextmanager
def simulate(
    *, max_steps: int = MAX_STEPS, trap_nan: bool = False, settings: Settings | None = None
) -> Iterator[None]:
    """Meanwhile, a kernel that TileLang compiles for an NPU is checked, and runs on the CPU.

    Where `torch_npu` is not installed, torch gets a device `npu` that is kept in host memory.
    """
    from ptoas_check.frontends.tilelang.torch_device import in_this_thread

    block = _Block(threading.get_ident(), settings, {"max_steps": max_steps, "trap_nan": trap_nan})
    try:
        _SIMULATION.enter(block)
        with in_this_thread():
            yield
    finally:
        _SIMULATION.leave(block)


def _refuse(error: CannotRunError, *arguments: object) -> None:
    __tracebackhide__ = True
    raise error.with_traceback(None)
