"""Stands in for `torch_npu` where it is not installed: one device, on which no call is deferred."""

from __future__ import annotations

import operator
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.tilelang.torch_tensors import NPU, register_kernels

_NAME = "ptoas-check CPU model"
#: Kernels size their grids by these. They are the counts that TileLang's examples are written for.
_CUBE_CORES, _VECTOR_CORES = 32, 64
#: Libraries take this file of the driver as the sign of an Ascend machine.
_DEVICE_FILE = "/dev/davinci_manager"
_REGISTRATION = "_setup_privateuseone_for_python_backend"
_Generator: Any = torch.Generator


class Clock:
    """The device's time, in milliseconds. Each launch advances it by the kernel's estimate."""

    now = 0.0
    #: The events that may read the time. While there is none, no estimate is needed.
    readers: ClassVar[WeakSet[Event]] = WeakSet()


def _nothing(*arguments: object, **keywords: object) -> None:
    """Kernels have finished when they return, so there is nothing to wait for or to select."""


class Event:
    def __init__(self, enable_timing: bool = False, **flags: bool) -> None:
        self._times: tuple[float, float] | None = None
        if enable_timing:
            Clock.readers.add(self)

    def record(self, stream: Stream | None = None) -> None:
        self._times = Clock.now, time.perf_counter() * 1e3

    def elapsed_time(self, end_event: Event) -> float:
        """Where no kernel ran, as around torch's own ops, this is the host's time."""
        if self._times is None or end_event._times is None or self not in Clock.readers:
            raise RuntimeError("both events must have `enable_timing=True`, and be recorded")
        on_device, on_host = map(operator.sub, end_event._times, self._times)
        return float(on_device or on_host)

    def query(self) -> bool:
        return True

    wait = synchronize = _nothing


class Stream:
    current: ClassVar[Stream]
    default: ClassVar[Stream]
    npu_stream = 0

    def __init__(self, device: object = None, priority: int = 0) -> None:
        self.device, self.priority = torch.device(NPU, 0), priority

    def __enter__(self) -> Stream:
        self._outer, Stream.current = Stream.current, self
        return self

    def __exit__(self, *_: object) -> None:
        Stream.current = self._outer

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record(self)
        return event

    def query(self) -> bool:
        return True

    wait_event = wait_stream = synchronize = _nothing


class _AnyGenerator(type):
    """Makes `torch.Generator("npu")` a generator of the host, where the numbers are drawn."""

    def __call__(cls, device: Any = "cpu") -> Any:
        return _Generator("cpu" if torch.device(device).type == NPU else device)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class _PinnedMemory(TorchFunctionMode):
    """The device reaches all host memory, so pinning only leaves a mark on a storage."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if kwargs and kwargs.get("pin_memory"):
            return _pinned(func(*args, **{**kwargs, "pin_memory": False}))
        return func(*args, **kwargs or {})


def _pinned(tensor: Any) -> Any:
    if not tensor.is_cpu:
        raise RuntimeError(f"only a host tensor can be pinned, not one on {tensor.device}")
    tensor.untyped_storage().has_been_pinned = True
    return tensor


def _is_pinned(tensor: torch.Tensor, device: object = None) -> bool:
    return hasattr(tensor.untyped_storage(), "has_been_pinned")


def _pin_memory(tensor: torch.Tensor, device: object = None) -> Any:
    return tensor if _is_pinned(tensor) else _pinned(tensor.clone())


def _module(name: str, **members: object) -> ModuleType:
    module = module_from_spec(ModuleSpec(name, None))
    vars(module).update(members)
    return module


@cache
def _register_device() -> tuple[ModuleType, list[Any]]:
    """torch cannot forget a device, so this lasts. Outside a simulation it is not available."""
    properties = SimpleNamespace(
        name=_NAME, cube_core_num=_CUBE_CORES, vector_core_num=_VECTOR_CORES
    )
    idle = ("synchronize", "set_device", "init", "empty_cache", "set_op_timeout_ms")
    seeds = torch.default_generator
    npu = _module(
        "torch.npu",
        is_available=lambda: False,
        is_initialized=lambda: True,
        is_current_stream_capturing=lambda: False,
        _is_in_bad_fork=lambda: False,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda device: nullcontext(),
        get_device_name=lambda device=None: _NAME,
        get_device_properties=lambda device=None: properties,
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
        manual_seed=seeds.manual_seed,
        manual_seed_all=seeds.manual_seed,
        get_rng_state=lambda device=None: seeds.get_state(),
        set_rng_state=lambda state, device=None: seeds.set_state(state),
        Event=Event,
        Stream=Stream,
        stream=lambda stream: stream or nullcontext(),
        current_stream=lambda device=None: Stream.current,
        default_stream=lambda device=None: Stream.default,
        set_stream=partial(setattr, Stream, "current"),
        **dict.fromkeys(idle, _nothing),
    )
    if not (register := getattr(backend_registration, _REGISTRATION, None)):
        raise ImportError(f"torch {torch.__version__} is too old for a device written in Python")
    register(NPU, npu)
    Stream.current = Stream.default = Stream()
    return npu, register_kernels()


@cache
def stands_in() -> bool:
    """Whether the device is ours. A real `torch_npu` is left alone."""
    return not ("torch_npu" in sys.modules or find_spec("torch_npu"))


def _exists(real: partial[Any]) -> Any:
    return real() or (bool(real.args) and str(real.args[0]) == _DEVICE_FILE)


def provide_device(patches: Patches) -> None:
    if not stands_in():
        return
    npu, _ = _register_device()
    patches.replace(npu, "is_available", lambda: True)
    patches.replace(torch, "Generator", _AnyGenerator("Generator", (), {}))
    patches.replace(torch.Tensor, "is_pinned", _is_pinned)
    patches.replace(torch.Tensor, "pin_memory", _pin_memory)
    for owner in (os.path, Path):
        patches.wrap(owner, "exists", _exists)
    sys.modules["torch_npu"] = _module("torch_npu", npu=npu, __version__=torch.__version__)
    patches.callback(partial(sys.modules.pop, "torch_npu", None))


def in_this_thread() -> AbstractContextManager[object]:
    """The part of the device that torch keeps for each thread."""
    return _PinnedMemory() if stands_in() else nullcontext()
