"""Makes torch's device `npu` stand for the CPU, where `torch_npu` is not installed."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ptoas_check.frontends.runtime.patches import Patches

#: Not quite the device `cpu`, so torch copies a tensor that is sent there, as a transfer would.
_DEVICE = torch.device("cpu", 0)
_NAME = "ptoas-check CPU model"
#: Kernels size their grids by these. They are the counts that TileLang's examples are written for.
_CUBE_CORES, _VECTOR_CORES = 32, 64


def _is_npu(given: object) -> bool:
    return isinstance(given, str) and re.fullmatch(r"npu(:\d+)?", given) is not None


class _NpuOnCpu(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        keywords = {key: _DEVICE if _is_npu(it) else it for key, it in (kwargs or {}).items()}
        if func is torch.device and _is_npu(args[0] if args else (kwargs or {}).get("type")):
            return _DEVICE
        if func in (torch.Tensor.to, torch._C._nn._parse_to):  # the second is for `Module.to`
            args = [_DEVICE if _is_npu(each) else each for each in args]
        result = func(*args, **keywords)
        # A result that is fetched must not change when the kernel runs again.
        return result.clone() if func is torch.Tensor.cpu else result


def _nothing(*arguments: object, **keywords: object) -> None:
    """Kernels have finished when they return, so there is nothing to wait for or to select."""


def _module(name: str, **members: object) -> ModuleType:
    module = module_from_spec(ModuleSpec(name, None))
    vars(module).update(members)
    return module


def _npu_module() -> ModuleType:
    properties = SimpleNamespace(
        name=_NAME, cube_core_num=_CUBE_CORES, vector_core_num=_VECTOR_CORES
    )
    idle = ("synchronize", "set_device", "init", "empty_cache", "set_op_timeout_ms")
    return _module(
        "torch.npu",
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda device: nullcontext(),
        get_device_name=lambda device=None: _NAME,
        get_device_properties=lambda device=None: properties,
        manual_seed=torch.default_generator.manual_seed,
        manual_seed_all=torch.default_generator.manual_seed,
        **dict.fromkeys(idle, _nothing),
    )


def _to_npu(movable: Any, *arguments: object, **keywords: object) -> Any:
    return movable.to(_DEVICE)


def npu_on_cpu(patches: Patches) -> None:
    if "torch_npu" in sys.modules or find_spec("torch_npu"):
        return
    patches.replace(torch, "npu", npu := _npu_module())
    patches.replace(torch.Tensor, "is_npu", True)
    for kind in (torch.Tensor, torch.nn.Module):
        patches.replace(kind, "npu", _to_npu)
    for module in (npu, _module("torch_npu", npu=npu)):
        sys.modules[module.__name__] = module
        patches.on_undo(partial(sys.modules.pop, module.__name__, None))
    patches.on_undo((stack := ExitStack()).close)
    stack.enter_context(_NpuOnCpu())
