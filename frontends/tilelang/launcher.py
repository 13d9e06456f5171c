"""Stands in for TileLang's launchers: takes what they take, and refuses what they refuse."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from tilelang.engine.host_mapped import get_host_mapped_params
from tilelang.jit.adapter.base import BaseKernelAdapter

from ptoas_check.frontends.runtime.reporter import KernelWarning
from ptoas_check.frontends.tilelang.lowered import Lowered
from ptoas_check.frontends.tilelang.tir import signature
from ptoas_check.frontends.tilelang.tir.nodes import literal, tirx
from ptoas_check.frontends.tilelang.torch_device import Stream, stands_in
from ptoas_check.frontends.tilelang.torch_tensors import NPU, fill_unwritten, on_host

#: Runs a kernel on all its arguments, in place. The tensors are on the host.
Launch = Callable[..., object]
#: The default execution backend. The others pass their arguments through ctypes.
_FFI = "tvm_ffi"
_CTYPES_SCALARS = {
    *("handle", "bool", "float16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint64"),
}
_UNORDERED = "ptoas-check: launches end at once, so a missing wait between streams is not checked"
_Adapter: Any = BaseKernelAdapter


class CpuLauncher(_Adapter):  # type: ignore[misc]
    def __init__(self, lowered: Lowered, out_idx: Any, backend: str, launch: Launch) -> None:
        self.prim_func, self._artifact, self._launch = lowered.function, lowered.artifact, launch
        self._backend, self._signature = backend, signature.TirSignature(lowered.function)
        self._host_mapped = get_host_mapped_params(lowered.function)
        super().__init__(None, lowered.artifact.params, out_idx)

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        return str(self._artifact.kernel_source)

    def get_host_source(self) -> str:
        return str(self._artifact.host_mod)

    def _convert_torch_func(self) -> Callable[..., Any]:
        return self._call if self._backend == _FFI else self._call_through_ctypes

    def _call(self, *inputs: Any) -> Any:
        __tracebackhide__ = True
        return self._run(self._placed(inputs), checks_tensors=True)

    def _call_through_ctypes(
        self, *inputs: Any, stream: int = -1, skip_tensor_validation: bool = False
    ) -> Any:
        __tracebackhide__ = True
        if reason := self._ctypes_refusal(arguments := self._placed(inputs)):
            raise ValueError(f'execution_backend="{self._backend}" {reason}; the default one can')
        return self._run(arguments, checks_tensors=not skip_tensor_validation)

    def _run(self, arguments: list[Any], checks_tensors: bool) -> Any:
        __tracebackhide__ = True
        if checks_tensors:
            self._check_tensors(arguments)
        sizes = self._signature.sizes(arguments)
        for at in self.result_idx:
            arguments[at] = self._output(at, sizes)
        if stands_in() and Stream.current is not Stream.default:
            warnings.warn(_UNORDERED, KernelWarning, stacklevel=1)
        self._launch(*map(_in_host_memory, arguments))
        outputs = [arguments[at] for at in self.result_idx]
        return outputs[0] if len(outputs) == 1 else outputs

    def _placed(self, inputs: Sequence[Any]) -> list[Any]:
        """One argument for each parameter, with `None` for the outputs."""
        if len(inputs) != (count := len(self.params) - len(self.result_idx)):
            counts = f"{count} input{'s' * (count != 1)}, not {len(inputs)}"
            raise ValueError(f"`{self._signature.name}` takes {counts}")
        given = iter(inputs)
        return [None if at in self.result_idx else next(given) for at in range(len(self.params))]

    def _ctypes_refusal(self, arguments: Sequence[Any]) -> str | None:
        for at, parameter in enumerate(self._signature.parameters):
            given, name = arguments[at], parameter.name
            if at in self.result_idx:
                for size in parameter.shape:
                    if literal(size) is None and not isinstance(size, tirx.Var):
                        return f"cannot size the output `{name}` by the expression `{size}`"
            elif not isinstance(given, torch.Tensor | int | float | None):
                return f"cannot pass a `{type(given).__name__}` as `{name}`"
            elif isinstance(parameter, tirx.Var) and str(parameter.dtype) not in _CTYPES_SCALARS:
                return f"cannot pass the {parameter.dtype} scalar `{name}`"
        return None

    def _check_tensors(self, arguments: Sequence[Any]) -> None:
        """`run` takes any tensor for its bits, but a launch on a device does not."""
        for at, buffer in self._signature.buffers.items():
            if not hasattr(given := arguments[at], "shape"):
                continue
            if stands_in() and (place := self._misplaced(at, given)):
                raise ValueError(f"`{buffer.name}` must be {place}")
            is_packed = given.dtype is torch.int8 and signature.numbers_per_byte(buffer) > 1
            if given.dtype is not self.params[at].torch_dtype() and not is_packed:
                raise signature.wrong_dtype(buffer, given)

    def _misplaced(self, at: int, given: Any) -> str | None:
        if getattr(given, "is_npu", False):
            return None
        if at not in self._host_mapped:
            return "on the device, but it is on the host: send it there with `.npu()`"
        return None if given.is_pinned() else "pinned, since the kernel reaches it on the host"

    def _output(self, at: int, sizes: signature.Sizes) -> torch.Tensor:
        buffer, dtype = self._signature.buffers[at], self.params[at].torch_dtype()
        try:
            shape = signature.tensor_shape(buffer, sizes)
        except KeyError:
            raise ValueError(f"the inputs do not settle the shape of `{buffer.name}`") from None
        if stands_in():
            return torch.empty(shape, dtype=dtype, device=NPU)
        return fill_unwritten(torch.empty(shape, dtype=dtype))


def _in_host_memory(argument: Any) -> Any:
    return on_host(argument) if stands_in() and getattr(argument, "is_npu", False) else argument
