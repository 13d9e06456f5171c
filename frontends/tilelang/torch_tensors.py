"""Tensors of torch's device `npu`, kept in host memory and computed by torch's CPU kernels.

They are plain tensors of torch's backend for third parties, as those of `torch_npu` are. So torch
itself copies on a transfer, and follows the device through views and autograd.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakSet

import torch
from torch.utils._pytree import tree_leaves, tree_map

NPU = "npu"
#: Every byte of fresh device memory starts as this, which is NaN in most floats, so a gap shows.
_UNWRITTEN = 0xFF
_HOST = torch.device("cpu")
_CPU_KERNELS: Any = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_aten: Any = torch.ops.aten
_Storage: Any = torch.UntypedStorage
_Library: Any = torch.library.Library
#: The CPU kernels of these ops change only shapes and strides, so they serve any device.
_VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex")
#: Unless they are named here, torch builds these ops from others that a CPU does not have.
_WHOLE = ("convolution", "convolution_backward", "_to_copy", "copy_")
_TRANSFERS = ("copy_", "_to_copy")

#: The storages of the device. Each one's `memory` is the host storage that owns its bytes.
_LIVE: WeakSet[Any] = WeakSet()


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A host tensor that shares the bytes of a device tensor."""
    storage: Any = tensor.untyped_storage()
    host = torch.empty(0, dtype=tensor.dtype, device=_HOST)
    if size := storage.nbytes():  # else an op may resize it, as it does an empty `out=`
        shared: Any = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), _HOST, size)
        shared.memory = storage
        return host.set_(shared, *_layout(tensor))
    return host.resize_(tensor.shape)


def bytes_around(address: int) -> torch.Tensor | None:
    """All the bytes of the live device allocation that holds an address."""
    for storage in list(_LIVE):
        if 0 <= address - storage.data_ptr() < storage.nbytes():
            return torch.empty(0, dtype=torch.uint8, device=_HOST).set_(storage.memory)
    return None


def fill_unwritten(host: torch.Tensor) -> torch.Tensor:
    _Storage.fill_(host.untyped_storage(), 0 if host.dtype == torch.bool else _UNWRITTEN)
    return host


def _layout(tensor: torch.Tensor) -> tuple[Any, Any, Any]:
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def _adopt(host: torch.Tensor, tensor: torch.Tensor | None = None) -> torch.Tensor:
    """Hands the memory of a host tensor over to a device tensor, which by default is new."""
    memory, device = host.untyped_storage(), torch.device(NPU, 0)
    storage: Any = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), device, memory.nbytes()
    )
    storage.memory = memory
    _LIVE.add(storage)
    if tensor is None:
        tensor = torch._C._acc.create_empty_tensor((0,), host.dtype)
    return _set(tensor, storage, *_layout(host))


def _set(tensor: torch.Tensor, storage: Any, *layout: Any) -> torch.Tensor:
    _aten.set_.source_Storage_storage_offset.redispatch(_CPU_KERNELS, tensor, storage, *layout)
    return tensor


def _check_devices(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """torch lets only scalars, indices and the ends of a copy stay on the host.

    An elementwise op that only reads a host tensor has one meaning, so it runs, with a warning.
    """
    name, parameters = op.overloadpacket.__name__, op._schema.arguments
    given = {p.name: value for p, value in zip(parameters, arguments, strict=False)} | {**keywords}
    for parameter in () if name in _TRANSFERS else parameters:
        leaves = tree_leaves(given.get(parameter.name)) if parameter.name != "indices" else ()
        if any(isinstance(leaf, torch.Tensor) and leaf.is_cpu and leaf.dim() for leaf in leaves):
            mixed = f"`{name}` has tensors on both npu:0 and cpu, which a real device refuses"
            if torch.Tag.pointwise not in op.tags or parameter.alias_info:
                raise RuntimeError(f"{mixed}: send its `{parameter.name}` there with `.npu()`")
            warnings.warn(mixed, RuntimeWarning, stacklevel=4)


def _run(op: Any, *arguments: Any, **keywords: Any) -> Any:
    """Runs any op with its CPU kernel. Results are on the device unless the op names the host."""
    leaves = tree_leaves((arguments, keywords))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    if any(tensor.is_cpu for tensor in tensors):
        _check_devices(op, arguments, keywords)
    on_device = (tensor for tensor in tensors if tensor.device.type == NPU)
    aliases = {id(tensor): (tensor, on_host(tensor)) for tensor in on_device}

    def to_host(leaf: object) -> object:
        if isinstance(leaf, torch.device) and leaf.type == NPU:
            return _HOST
        return aliases[id(leaf)][1] if id(leaf) in aliases else leaf

    target = keywords.get("device")
    arguments, keywords = tree_map(to_host, (arguments, keywords))
    # torch hands a number over as it was written, also where the op's schema wants a tensor.
    has_number = any(
        isinstance(given, int | float) and str(parameter.type) == "Tensor"
        for given, parameter in zip(arguments, op._schema.arguments, strict=False)
    )
    results = (op.overloadpacket if has_number else op)(*arguments, **keywords)
    given = {id(tensor): tensor for tensor in tensors}
    for tensor, host in aliases.values():
        given[id(host)] = tensor
        if host.untyped_storage().data_ptr() != tensor.untyped_storage().data_ptr():
            _adopt(host, tensor)
        elif _layout(host) != _layout(tensor):
            _set(tensor, tensor.untyped_storage(), *_layout(host))

    def to_device(leaf: object) -> object:
        if not isinstance(leaf, torch.Tensor) or target == _HOST:
            return leaf
        return given[id(leaf)] if id(leaf) in given else _adopt(leaf)

    return tree_map(to_device, results)


def _allocate(op: Any, *arguments: Any, **keywords: Any) -> torch.Tensor:
    return _adopt(fill_unwritten(op(*arguments, **{**keywords, "device": _HOST})))


def _resize(tensor: torch.Tensor, shape: list[int], **keywords: Any) -> torch.Tensor:
    """Memory that grows is copied, since views of the old memory may live on."""
    wanted = torch.empty(shape, dtype=tensor.dtype, device="meta", **keywords)
    old: Any = tensor.untyped_storage()
    if (size := (tensor.storage_offset() + wanted.numel()) * tensor.itemsize) > old.nbytes():
        grown = torch.full((size,), _UNWRITTEN, dtype=torch.uint8, device=_HOST)
        grown[: old.nbytes()] = on_host(tensor.new_empty(0, dtype=torch.uint8).set_(old))
        old = _adopt(grown).untyped_storage()
    return _set(tensor, old, tensor.storage_offset(), shape, wanted.stride())


def _set_storage(tensor: torch.Tensor, storage: Any) -> torch.Tensor:
    return _set(tensor, storage, 0, [storage.nbytes() // tensor.itemsize], [1])


def _new_storage(kind: Any, *arguments: Any, device: Any = None, **keywords: Any) -> Any:
    """torch has no allocator for a device that is written in Python, and would crash."""
    if device is None or torch.device(device).type != NPU:
        return super(_Storage, kind).__new__(kind, *arguments, device=device, **keywords)
    host = _Storage(*arguments, device=_HOST)
    return _adopt(torch.empty(0, dtype=torch.uint8, device=_HOST).set_(host)).untyped_storage()


def _overload(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(_aten, packet), overload or "default")


def _structured_ops() -> set[str]:
    """By default torch runs these as an allocation and an `out=` op, which takes twice as long."""
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    both = set(registered("CompositeExplicitAutogradNonFunctional")) & set(registered("CPU"))
    return {name.removeprefix("aten::") for name in both if name.startswith("aten::")}


def register_kernels() -> list[Any]:
    """Gives the device its kernels, for as long as the returned libraries are kept."""
    kernels: dict[str, Callable[..., object]] = {
        "empty.memory_format": partial(_allocate, _aten.empty.memory_format),
        "empty_strided": partial(_allocate, _aten.empty_strided.default),
        "resize_": _resize,
        "set_.source_Storage": _set_storage,
        "set_.source_Storage_storage_offset": _set,
        "set_.source_Tensor": lambda tensor, to: _set(tensor, to.untyped_storage(), *_layout(to)),
        "record_stream": lambda tensor, stream: None,
        **{name: partial(getattr(_aten, name).default.redispatch, _CPU_KERNELS) for name in _VIEWS},
        **{name: partial(_run, _overload(name)) for name in (*_WHOLE, *_structured_ops())},
    }
    _Storage.__new__ = _new_storage
    named, rest = (_Library(space, "IMPL") for space in ("aten", "_"))
    for name, kernel in kernels.items():
        named.impl(name, kernel, "PrivateUse1")
    rest.fallback(_run, "PrivateUse1")
    return [named, rest]
