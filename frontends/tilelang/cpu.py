"""Makes TileLang's `compile` and `jit` give kernels that run on the CPU, for the target `pto`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tilelang
import torch
from tilelang.ascend import target as targets
from tilelang.autotuner import tuner
from tilelang.backend.target import _TARGET_DETECTORS, register_target_detector
from tilelang.jit.adapter.base import BaseKernelAdapter
from tilelang.profiler import bench

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.tilelang.compiled import Lowered
from ptoas_check.frontends.tilelang.tir.nodes import is_pto, tirx
from ptoas_check.frontends.tilelang.tir.signature import (
    Signature,
    evaluate,
    numbers_per_byte,
    wrong_dtype,
)

#: Checks a kernel, and returns what runs it on all its arguments, in place.
Loader = Callable[[Lowered], Callable[..., object]]
#: Every byte of an output starts as this, which is NaN in most floats, so that a gap shows.
_UNWRITTEN = 0xFF
_CACHES = ("_call_form_cache", "_kernel_cache", "_tuner_cache")
_Adapter: Any = BaseKernelAdapter
# The package's attribute of this name is the decorator.
_JIT: Any = importlib.import_module("tilelang.jit")


class _CpuAdapter(_Adapter):  # type: ignore[misc]
    def __init__(self, lowered: Lowered, out_idx: Any, run: Callable[..., object]) -> None:
        self.prim_func, self._artifact, self._run = lowered.function, lowered.artifact, run
        self._signature = Signature(lowered.function)
        super().__init__(None, lowered.artifact.params, out_idx)

    def _convert_torch_func(self) -> Callable[..., Any]:
        return self._call

    def _call(self, *inputs: Any, stream: int = -1, skip_tensor_validation: bool = False) -> Any:
        __tracebackhide__ = True
        if len(inputs) != (count := len(self.params) - len(self.result_idx)):
            counts = f"{count} input{'s' * (count != 1)}, not {len(inputs)}"
            raise ValueError(f"`{self._signature.name}` takes {counts}")
        given = iter(inputs)
        arguments = [
            None if at in self.result_idx else next(given) for at in range(len(self.params))
        ]
        if not skip_tensor_validation:
            self._check_dtypes(arguments)
        sizes = self._signature.sizes(arguments)
        for at in self.result_idx:
            buffer = self._signature.parameters[at]
            shape = [evaluate(size, sizes) for size in buffer.shape]
            arguments[at] = _output(buffer, shape, self.params[at].torch_dtype())
        self._run(*arguments)
        outputs = [arguments[at] for at in self.result_idx]
        return outputs[0] if len(outputs) == 1 else outputs

    def _check_dtypes(self, arguments: Sequence[Any]) -> None:
        """`run` takes a tensor for its bits, but a launch on a device does not."""
        for buffer, param, given in zip(
            self._signature.parameters, self.params, arguments, strict=True
        ):
            if isinstance(buffer, tirx.Buffer) and isinstance(given, torch.Tensor):
                is_packed = given.dtype is torch.int8 and numbers_per_byte(buffer) > 1
                if given.dtype is not param.torch_dtype() and not is_packed:
                    raise wrong_dtype(buffer, given)

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        return str(self._artifact.kernel_source)

    def get_host_source(self) -> str:
        return str(self._artifact.host_mod)


def _output(buffer: Any, shape: Sequence[int | None], dtype: torch.dtype) -> torch.Tensor:
    sizes = [size for size in shape if size is not None]
    if len(sizes) < len(shape):
        raise ValueError(f"the inputs do not settle the shape of `{buffer.name}`")
    if sizes:
        sizes[-1] //= numbers_per_byte(buffer)
    tensor = torch.empty(sizes, dtype=dtype)
    tensor.view(-1).view(torch.uint8).fill_(0 if dtype == torch.bool else _UNWRITTEN)
    return tensor


def _compile(load: Loader, real: partial[Any]) -> Any:
    __tracebackhide__ = True
    kernel, function, out_idx = real.args
    if not is_pto(kernel.target):
        return real()
    lowered = Lowered(function, kernel.pass_configs)
    kernel.artifact = lowered.artifact
    return _CpuAdapter(lowered, out_idx, load(lowered))


def _with_own_caches(patches: Patches, seen: set[int], real: partial[Any]) -> Any:
    """A jit or tuned function keeps its kernels, so it has empty caches while this lasts."""
    __tracebackhide__ = True
    if id(function := real.args[0]) not in seen:
        seen.add(id(function))
        for name in vars(function).keys() & _CACHES:
            patches.replace(function, name, type(getattr(function, name))())
    return real()


def _timed_once(real: partial[Any]) -> Any:
    """There are no device events, so a benchmark is the wall time of one run of the model."""
    summary = {name: real.keywords[name] for name in ("quantiles", "return_mode")}
    return bench.bench_with_wall(*real.args, n_repeat=1, **summary)


def _in_threads(real: partial[Any]) -> Any:
    """Other processes would hand their kernels over through the cache."""
    return tilelang.par_compile(*real.args, **real.keywords)


def run_on_cpu(patches: Patches, load: Loader) -> None:
    patches.wrap(tilelang.JITKernel, "_compile_and_create_adapter", partial(_compile, load))
    patches.wrap(type(tilelang.env), "is_cache_enabled", lambda real: False)
    for decorated in (_JIT.JITImpl, tuner.AutoTuneImpl):
        patches.wrap(decorated, "__call__", partial(_with_own_caches, patches, set()))
    patches.replace(tuner.AutoTuner, "_memory_cache", {})
    patches.wrap(bench, "_do_bench_impl", _timed_once)
    patches.wrap(_JIT, "_par_compile_process", _in_threads)
    # With an NPU in sight, a kernel that names no target would be compiled as Ascend C.
    detect = _TARGET_DETECTORS["ascend"].detect
    register_target_detector("ascend", partial(targets.normalize_pto_target, "pto"), override=True)
    patches.on_undo(partial(register_target_detector, "ascend", detect, override=True))
