"""The state of `simulate`, and the launch of a kernel under it. This imports TileLang and torch."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from ptoas_check import running
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.tilelang import cpu, torch_device, torch_tensors
from ptoas_check.profiling import Profiler
from ptoas_check.validator.diagnostics.error import CannotRunError
from ptoas_check.validator.settings import Settings

#: At a nominal clock of 1 GHz.
_CYCLES_PER_MILLISECOND = 1e6


class _Block(NamedTuple):
    """One open `with simulate(...)` block."""

    thread: int
    settings: Settings | None
    #: The keywords of each run.
    options: dict[str, Any]


class _Launch:
    """Runs one kernel in place, and advances the device's clock while someone reads it."""

    def __init__(self, kernel: Any, block: _Block) -> None:
        self._check = partial(running.checked, kernel, block.settings)
        self._options = {"in_place": True, **block.options}
        self._executable = running.load(kernel, settings=block.settings)

    def __call__(self, *arguments: Any) -> None:
        __tracebackhide__ = True
        if torch_device.Clock.readers:
            torch_device.Clock.now += self._cycles(arguments) / _CYCLES_PER_MILLISECOND
        self._executable.run(*arguments, reach=torch_tensors.bytes_around, **self._options)

    @cached_property
    def _profiler(self) -> Profiler:
        _explain_times()
        return Profiler(self._check(), warn=lambda report: None)

    def _cycles(self, arguments: tuple[Any, ...]) -> int:
        """Profiles a launch, and then restores the tensors, so that the checked run starts anew."""
        saved: list[tuple[Any, Any]] = []

        def kept(tensor: Any) -> Any:
            if hasattr(tensor, "untyped_storage"):
                saved.append((tensor.untyped_storage(), tensor.untyped_storage().clone()))
            return tensor

        profile = self._profiler.run(
            *map(kept, arguments),
            reach=lambda address: kept(torch_tensors.bytes_around(address)),
            **self._options,
        )
        for storage, content in reversed(saved):
            storage.copy_(content)
        return max(profile.vector_cycles, 1)


@cache
def _explain_times() -> None:
    what = "estimates of vector cycles at 1 GHz, which leave out copies, scalar and SIMT code"
    print(f"ptoas-check: the times of kernels are {what}", file=sys.stderr)


class _Simulation:
    """The open blocks of all threads. They share one set of patches, since those are global."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._patches = Patches()
        self._lock = threading.Lock()

    @contextmanager
    def block(self, settings: Settings | None, **options: Any) -> Iterator[None]:
        block = _Block(threading.get_ident(), settings, options)
        try:
            with self._lock:
                self._blocks.append(block)
                if len(self._blocks) == 1:
                    self._patches = Patches()
                    torch_device.provide_device(self._patches)
                    cpu.run_on_cpu(self._patches, self._load)
            with torch_device.in_this_thread():
                yield
        finally:
            with self._lock:
                self._blocks = [other for other in self._blocks if other is not block]
                if not self._blocks:
                    self._patches.close()

    def _load(self, kernel: Any) -> Callable[..., object]:
        """Returns a kernel's launcher. TileLang's workers use the latest block of any thread."""
        __tracebackhide__ = True
        own = [block for block in self._blocks if block.thread == threading.get_ident()]
        try:
            return _Launch(kernel, (own or self._blocks)[-1])
        except CannotRunError as error:
            return partial(_refuse, error)  # a test may only want to read the generated source


def _refuse(error: CannotRunError, *arguments: object) -> None:
    __tracebackhide__ = True
    raise error.with_traceback(None)


SIMULATION = _Simulation()
