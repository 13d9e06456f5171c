"""Turns the caller's arrays, tensors and numbers into the values of a kernel's parameters."""

import copy
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.backend.interpreter.arithmetic import scalar_bits
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.target.encodings import Element, integer


def _is_tensor(given: Any) -> bool:
    """A dense torch tensor that has data. torch is not imported unless the caller has done so."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(given, torch.Tensor):
        return False
    is_plain = not (given.is_quantized or given.is_nested or given.is_meta)
    return is_plain and given.layout is torch.strided


def copied(given: Any, keeps_strides: bool) -> Any:
    """An array or a tensor in new memory, by default row by row. Anything else stays as it is."""
    if isinstance(given, np.ndarray):
        if not keeps_strides or given.dtype.hasobject or min(given.strides, default=0) < 0:
            return given.copy(order="C")
        memory = bytearray(_extent(given.shape, given.strides, given.itemsize))
        array = np.ndarray(given.shape, given.dtype, memory, strides=given.strides)
        array[...] = given
        return array
    if not _is_tensor(given):
        return given
    torch = sys.modules["torch"]
    # torch cannot copy some of its one-byte types as such.
    raw = given.detach().view(torch.uint8) if given.element_size() == 1 else given.detach()
    if keeps_strides:
        return copy.deepcopy(raw.cpu()).view(given.dtype)
    return raw.cpu().clone(memory_format=torch.contiguous_format).view(given.dtype)


def array_of(name: str, given: Any, element: Element) -> tuple[Array, str | None]:
    """The bytes of a pointer argument, and a warning about its type if it deserves one."""
    if given is None:  # a tensor that this launch does not use
        given = np.zeros(0, np.uint8)
    if not isinstance(given, np.ndarray) and not _is_tensor(given):
        kinds = "a NumPy array, or a torch tensor that is not sparse, nested, quantized or meta"
        raise ArgumentError(f"{name} is a pointer, so it needs {kinds}")
    dtype = str(given.dtype).removeprefix("torch.")
    mismatch = f"{name} points to {element.name}, but its array holds {dtype}"
    if not _holds(given, dtype, element):
        raise ArgumentError(mismatch)
    is_suspect = "float" in dtype and not element.is_float
    return bytes_of(name, given), mismatch if is_suspect else None


def _holds(given: Any, dtype: str, element: Element) -> bool:
    """An integer type may carry the bits of any type of its width, and bytes those of any type."""
    format = element.format
    if isinstance(given, np.ndarray):
        if given.dtype.hasobject or given.dtype.kind in "SU" or not given.dtype.isnative:
            return False
        if given.dtype.type is np.void:  # an `.npz` file keeps only the width of an ml_dtypes type
            is_foreign = format is not None and not hasattr(np, format.dtype or "")
            return is_foreign and given.itemsize == element.bytes
    if dtype == "uint8" or (format and dtype == format.dtype):
        return True
    # A type that the array libraries lack has to come as integers, of either sign.
    has_no_dtype = not format or not format.dtype or element.is_packed
    is_raw = dtype.startswith("uint") or (has_no_dtype and dtype.startswith("int"))
    return given.itemsize == element.bytes and (is_raw or not element.is_float)


def _extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    """The number of bytes from the start of an array's first element to the end of its last."""
    pairs = zip(shape, strides, strict=True)
    return sum(max(size - 1, 0) * stride for size, stride in pairs) + itemsize


def bytes_of(name: str, given: Any) -> Array:
    """The memory of an array itself, from its first element to its last."""
    is_array = isinstance(given, np.ndarray)
    strides = given.strides if is_array else [step * given.itemsize for step in given.stride()]
    if not (given.flags.writeable if is_array else given.device.type == "cpu"):
        raise ArgumentError(f"{name} must be in memory that the CPU can write to")
    if 0 in given.shape:
        return np.zeros(0, np.uint8)
    if any(size > 1 and stride < 0 for size, stride in zip(given.shape, strides, strict=True)):
        raise ArgumentError(f"{name} cannot have a negative stride")
    count = _extent(given.shape, strides, given.itemsize) // given.itemsize
    if is_array:
        raw = np.asarray(given).view(f"V{given.itemsize}")
        return as_strided(raw, (count,), (given.itemsize,)).view(np.uint8)
    data: Array = given.detach().as_strided((count,), (1,)).view(sys.modules["torch"].uint8).numpy()
    return data


def scalar_of(name: str, given: Any, element: Element) -> int:
    """The bits of a scalar argument."""
    if (isinstance(given, np.generic | np.ndarray) or _is_tensor(given)) and not given.shape:
        given = given.item()
    if element.is_packed:  # a pair is given as its bits
        element = integer(element.bits)
    if element.is_float:
        if not isinstance(given, int | float):
            raise ArgumentError(f"{name} is {element.name}, which {given!r} is not")
        if abs(given) > sys.float_info.max:  # as an integer can be
            given = math.inf if given > 0 else -math.inf
        return scalar_bits(given, element)
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    least = element.signless_as("si").limits[0]
    greatest = element.signless_as("ui").limits[1]
    if not isinstance(given, int) or not least <= given <= greatest:
        raise ArgumentError(f"{name} needs an integer from {least} to {greatest}, not {given!r}")
    return scalar_bits(given, element)
