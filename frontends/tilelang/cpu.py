"""Makes TileLang's `compile`, `jit`, autotuner and benchmarks use kernels that run on the CPU."""

import importlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import tilelang
from tilelang.ascend.target import normalize_ascend_target, target_is_ascend
from tilelang.autotuner import tuner
from tilelang.backend.target import _TARGET_DETECTORS, register_target_detector
from tilelang.language.eager.builder import Builder
from tilelang.profiler import bench
from tilelang.utils import device

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.tilelang.compiled import keep_assertions, not_implemented
from ptoas_check.frontends.tilelang.launcher import CpuLauncher, Launch
from ptoas_check.frontends.tilelang.lowered import Lowered
from ptoas_check.frontends.tilelang.torch_device import Event, stands_in
from ptoas_check.validator.diagnostics.error import CannotRunError, IllegalKernelError
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.settings import resolve_settings

#: Checks a kernel, and returns its launch.
Loader = Callable[[Lowered], Launch]
_PACKAGE = os.path.join(os.path.dirname(tilelang.__file__), "")
_CACHES = ("_call_form_cache", "_kernel_cache", "_tuner_cache")
# The package's attribute of this name is the decorator.
_JIT: Any = importlib.import_module("tilelang.jit")


def _compile(load: Loader, real: partial[Any]) -> Any:
    __tracebackhide__ = True
    kernel, function, out_idx = real.args
    if not target_is_ascend(kernel.target):
        return real()
    lowered = Lowered(function, kernel.target, kernel.pass_configs)
    try:
        kernel.artifact = lowered.artifact
    except Exception as refusal:  # a test may expect this very error, so ours is only its cause
        try:
            load(lowered)
        except IllegalKernelError as cause:
            raise refusal from cause
        raise
    return CpuLauncher(lowered, out_idx, kernel.execution_backend, load(lowered))


def _with_own_caches(patches: Patches, seen: set[int], real: partial[Any]) -> Any:
    """A jit or tuned function keeps its kernels, so it has empty caches during a simulation."""
    __tracebackhide__ = True
    if id(function := real.args[0]) not in seen:
        seen.add(id(function))
        for name in vars(function).keys() & _CACHES:
            patches.replace(function, name, type(getattr(function, name))())
    return real()


def _tune(real: partial[Any]) -> Any:
    """The tuner drops each configuration that raises. If none is left, this raises the cause."""
    __tracebackhide__ = True
    refusals: list[IllegalKernelError] = []

    def record(step: partial[Any]) -> Any:
        try:
            return step()
        except IllegalKernelError as error:
            refusals.append(error)
            raise

    with Patches() as patches:
        patches.wrap(real.args[0], "_benchmark_target", record)
        patches.wrap(tilelang.JITKernel, "_compile_and_create_adapter", record)
        try:
            return real()
        except RuntimeError:
            if not refusals:
                raise
    # One legal configuration is enough for a device.
    legal = (error for error in refusals if isinstance(error, CannotRunError))
    raise next(legal, refusals[0]).with_traceback(None)


def _bench(real: partial[Any]) -> Any:
    """The device's clock gives the same time for every run, so one is enough."""
    __tracebackhide__ = True
    start = Event(enable_timing=True)
    start.record()
    real.args[0]()
    if real.keywords["backend"] == "msprof_detail":
        raise not_implemented(resolve_settings(), Span(bench.__file__, 1), "a profile of the pipes")
    (end := Event()).record()
    time, quantiles = start.elapsed_time(end), real.keywords["quantiles"] or ()
    return [time] * len(quantiles) if len(quantiles) > 1 else time


def _at_authors_line(real: partial[Any]) -> None:
    """A statement of TileLang's own macros, such as `T.print`, keeps the line that called it."""
    if not real.args[1].startswith(_PACKAGE):
        real()


def _in_threads(real: partial[Any]) -> Any:
    """Other processes would hand their kernels over through TileLang's cache."""
    return tilelang.par_compile(*real.args, **real.keywords)


def run_on_cpu(patches: Patches, load: Loader) -> None:
    patches.wrap(tilelang.JITKernel, "_compile_and_create_adapter", partial(_compile, load))
    patches.wrap(type(tilelang.env), "is_cache_enabled", lambda real: False)
    for decorated in (_JIT.JITImpl, tuner.AutoTuneImpl):
        patches.wrap(decorated, "__call__", partial(_with_own_caches, patches, set()))
    patches.replace(tuner.AutoTuner, "_memory_cache", {})
    patches.wrap(tuner.AutoTuner, "run", _tune)
    patches.wrap(bench, "_do_bench_impl", _bench)
    patches.wrap(_JIT, "_par_compile_process", _in_threads)
    patches.wrap(Builder, "set_fileline", _at_authors_line)
    keep_assertions(patches)
    patches.replace(device, "IS_NPU", stands_in())
    # A kernel that names no target gets `ascend`, also beside a `torch_npu` that has no device.
    detect = _TARGET_DETECTORS["ascend"].detect
    register_target_detector("ascend", partial(normalize_ascend_target, "ascend"), override=True)
    patches.callback(partial(register_target_detector, "ascend", detect, override=True))
