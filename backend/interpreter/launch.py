"""Starts a kernel: finds its function, and turns the caller's arguments into values."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import ArgumentError, blaming, not_implemented
from ptoas_check.backend.interpreter import (
    control,
    dma,
    scalars,
    tiles,
    ub,
    vmi,
    vmi_memory,
    vpto,
    vpto_masks,
    vpto_memory,
)
from ptoas_check.backend.interpreter.core import Core
from ptoas_check.backend.interpreter.encoding import DTYPE_NAMES, Array
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.statements import functions_of, is_buffer, is_kernel, parameters
from ptoas_check.backend.target.encodings import Element, element_named, integer
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Program

HANDLERS = {
    name: handler
    for module in (control, scalars, dma, vmi, vmi_memory, vpto, vpto_masks, vpto_memory, tiles, ub)
    for name, handler in module.HANDLERS.items()
}


class Outcome(NamedTuple):
    #: The buffers afterwards, by the position of their argument, typed and shaped as they came.
    buffers: dict[int, Array]
    #: How often each op ran.
    executed: Counter[str]


def entry_function(program: Program, name: str | None) -> ParsedOperation:
    """Without a name, the only kernel, or else the only function that nothing calls."""
    functions = functions_of(program)
    if name is not None:
        found = [function for function in functions if function.symbol == name.removeprefix("@")]
    else:
        called = {op.symbol for op in program.walk() if op.name == "func.call"}
        roots = [function for function in functions if function.symbol not in called]
        found = list(filter(is_kernel, functions)) or roots
    if len(found) == 1:
        return found[0]
    if not functions:
        raise ArgumentError("there is no function to run")
    names = ", ".join(f"`{function.symbol}`" for function in functions)
    problem = "name the entry" if name is None else f"the entry `{name}` must name one function"
    raise ArgumentError(f"{problem}; the functions are {names}")


def launch(
    kernel: Kernel, function: ParsedOperation, arguments: Sequence[Any], max_steps: int
) -> Outcome:
    declared = parameters(function)
    if len(arguments) != len(declared):
        counts = f"{len(declared)} arguments, not {len(arguments)}"
        raise ArgumentError(f"`{function.symbol}` takes {counts}")
    if max_steps < 1:
        raise ArgumentError(f"the step limit must be positive, not {max_steps}")
    core = Core(kernel, HANDLERS, max_steps)
    # Overflow and NaN are results like any other.
    with kernel.reporting_faults(), np.errstate(all="ignore"):
        with_positions = enumerate(zip(declared, arguments, strict=True))
        values = [_bind(core, function, position, *pair) for position, pair in with_positions]
        with blaming(function):
            core.call(function, values)
    buffers = {
        position: value.memory.data.view(given.dtype).reshape(given.shape)
        for position, (value, given) in enumerate(zip(values, arguments, strict=True))
        if isinstance(value, Pointer)
    }
    return Outcome(buffers, core.executed)


def _bind(
    core: Core, function: ParsedOperation, position: int, parameter: Value, given: Any
) -> Any:
    type, name = parameter.type, f"argument {position} (`{parameter.name}`)"
    with blaming(function):
        if type is None or not (type.kind == "scalar" or is_buffer(type)):
            raise not_implemented(f"an entry function that takes `{type}`")
        element = element_named(type.element)
    if type.kind == "scalar":
        return _scalar(name, given, element)
    if not isinstance(given, np.ndarray):
        raise ArgumentError(f"{name} is a pointer, so it needs a NumPy array")
    if not _holds(given.dtype, element):
        raise ArgumentError(f"{name} points to {element.name}, but its array holds {given.dtype}")
    return Pointer(core.add_memory(name, type.space or "gm", given.tobytes()), 0, element)


def _holds(dtype: np.dtype[Any], element: Element) -> bool:
    """An integer type may carry the bits of any type of its width, and bytes those of any type."""
    if dtype.hasobject or dtype.kind in "SU" or not dtype.isnative:
        return False
    format = element.format
    if dtype == np.uint8 or (format and format.bits >= 8 and dtype.name == DTYPE_NAMES.get(format)):
        return True
    # An `.npz` file keeps only the width of an ml_dtypes type.
    is_raw = dtype.kind == "u" or dtype.type is np.void
    return dtype.itemsize == element.bytes and (is_raw or not element.is_float)


def _scalar(name: str, given: Any, element: Element) -> int:
    if isinstance(given, np.generic):
        given = given.item()
    if element.is_packed:  # a pair is given as its bits
        element = integer(element.bits)
    if element.is_float:
        if not isinstance(given, int | float):
            raise ArgumentError(f"{name} is {element.name}, which {given!r} is not")
        if abs(given) > sys.float_info.max:  # as an integer can be
            given = math.inf if given > 0 else -math.inf
        return scalars.scalar_bits(given, element)
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    least = element.signless_as("si").limits[0]
    greatest = element.signless_as("ui").limits[1]
    if not isinstance(given, int) or not least <= given <= greatest:
        raise ArgumentError(f"{name} needs an integer from {least} to {greatest}, not {given!r}")
    return scalars.scalar_bits(given, element)
