"""Makes TileLang's `compile` and `jit` give kernels that run on the CPU, for the target `pto`."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tilelang
import torch
from tilelang.ascend import target as targets
from tilelang.backend.target import register_target_detector
from tilelang.jit.adapter.base import BaseKernelAdapter

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.tilelang.compiled import Lowered
from ptoas_check.frontends.tilelang.signature import Signature, evaluate, numbers_per_byte
from ptoas_check.frontends.tilelang.tir import is_pto

#: Checks a kernel, and returns what runs it on all its arguments, in place.
Loader = Callable[[Lowered], Callable[..., object]]
#: Every byte of an output starts as this, which is NaN in most floats, so that a gap shows.
_UNWRITTEN = 0xFF
_Adapter: Any = BaseKernelAdapter
# The package's attribute of this name is the decorator.
_JIT: Any = importlib.import_module("tilelang.jit")


class _CpuAdapter(_Adapter):  # type: ignore[misc]
    def __init__(self, lowered: Lowered, out_idx: Any, run: Callable[..., object]) -> None:
        self._signature, self._artifact, self._run = (
            Signature(lowered.function),
            lowered.artifact,
            run,
        )
        self.prim_func = lowered.function
        super().__init__(None, lowered.artifact.params, out_idx)

    def _convert_torch_func(self) -> Callable[..., Any]:
        return self._call

    def _call(self, *inputs: Any) -> Any:
        __tracebackhide__ = True
        if len(inputs) != (count := len(self.params) - len(self.result_idx)):
            raise ValueError(f"`{self._signature.name}` takes {count} inputs, not {len(inputs)}")
        given = iter(inputs)
        arguments = [
            None if at in self.result_idx else next(given) for at in range(len(self.params))
        ]
        sizes = self._signature.sizes(arguments)
        for at in self.result_idx:
            buffer = self._signature.parameters[at]
            shape = [evaluate(size, sizes) for size in buffer.shape]
            arguments[at] = _output(buffer, shape, self.params[at].torch_dtype())
        self._run(*arguments)
        outputs = [arguments[at] for at in self.result_idx]
        return outputs[0] if len(outputs) == 1 else outputs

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


def _compile(
    load: Loader, real: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    __tracebackhide__ = True
    kernel, function, out_idx = arguments
    if not is_pto(kernel.target):
        return real(*arguments, **keywords)
    lowered = Lowered(function, kernel.pass_configs)
    kernel.artifact = lowered.artifact
    return _CpuAdapter(lowered, out_idx, load(lowered))


def _call_jit(
    patches: Patches,
    seen: set[int],
    real: Callable[..., Any],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    """A jit function keeps its kernels, so it has other caches for as long as this lasts."""
    __tracebackhide__ = True
    if id(function := arguments[0]) not in seen:
        seen.add(id(function))
        for name in ("_kernel_cache", "_call_form_cache", "_tuner_cache"):
            cache = getattr(function, name)
            patches.on_undo(partial(setattr, function, name, cache))
            setattr(function, name, type(cache)())
    return real(*arguments, **keywords)


def _in_threads(real: object, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Other processes would hand their kernels over through the cache."""
    return tilelang.par_compile(*arguments, **keywords)


def run_on_cpu(patches: Patches, load: Loader) -> None:
    patches.wrap(tilelang.JITKernel, "_compile_and_create_adapter", partial(_compile, load))
    patches.wrap(type(tilelang.env), "is_cache_enabled", lambda *_: False)
    patches.wrap(_JIT.JITImpl, "__call__", partial(_call_jit, patches, set()))
    patches.wrap(_JIT, "_par_compile_process", _in_threads)
    # With an NPU in sight, a kernel that names no target would be compiled as Ascend C.
    register_target_detector("ascend", partial(targets.normalize_pto_target, "pto"), override=True)
    detect = targets._detect_ascend_target
    patches.on_undo(partial(register_target_detector, "ascend", detect, override=True))
