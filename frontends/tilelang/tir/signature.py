"""A TIR function's parameters, and the sizes that a call's tensors give its shape variables."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from tilelang import tvm

from ptoas_check.frontends.tilelang.tir.nodes import identity, literal, nodes_in, tirx

#: The value of each variable, by its identity.
Sizes = dict[int, int]


class TirSignature:
    def __init__(self, function: Any) -> None:
        buffers = function.buffer_map
        self.name = str(function.attrs.get("global_symbol", "main")) if function.attrs else "main"
        #: A buffer or a variable for each of the author's parameters.
        self.parameters = [buffers.get(handle, handle) for handle in function.params]
        variables = {
            identity(variable): variable
            for buffer in self.parameters
            if isinstance(buffer, tirx.Buffer)
            for size in (*buffer.shape, *buffer.strides)
            if literal(size) is None
            for variable in nodes_in(size, tirx.Var)
        }
        own = set(map(identity, self.parameters))
        #: The variables in shapes and strides that are no parameters, in order of appearance.
        self.symbols = [variable for key, variable in variables.items() if key not in own]

    @cached_property
    def strided(self) -> set[int]:
        """The positions of the buffers whose elements need not lie row by row."""
        buffers = (it for it in enumerate(self.parameters) if isinstance(it[1], tirx.Buffer))
        return {at for at, buffer in buffers if _is_strided(buffer)}

    def sizes(self, arguments: Sequence[Any]) -> Sizes:
        """Fits tensors and numbers to the parameters. An argument of `None` gives no size."""
        if len(arguments) != len(self.parameters):
            count = len(self.parameters)
            counts = f"{count} argument{'s' * (count != 1)}, not {len(arguments)}"
            raise ValueError(f"`{self.name}` takes {counts}")
        sizes: Sizes = {}
        equations: list[tuple[Any, int, str]] = []
        for parameter, given in zip(self.parameters, arguments, strict=True):
            if isinstance(parameter, tirx.Buffer):
                equations += _equations(parameter, given) if given is not None else ()
            elif str(parameter.dtype) == "handle":  # a `T.ptr`, which has no shape to fit
                continue
            elif getattr(given, "shape", ()):
                raise ValueError(f"`{parameter.name}` needs a number, not a tensor")
            elif hasattr(given, "__index__") and "float" not in str(parameter.dtype):
                sizes[identity(parameter)] = int(given)
        # Plain variables come first, since the other expressions may need them.
        for expression, actual, what in sorted(equations, key=lambda it: not _is_variable(it[0])):
            _solve(expression, actual, sizes)
            if (expected := evaluate(expression, sizes)) not in (actual, None):
                raise ValueError(f"{what} must be {expected}, but it is {actual}")
        return sizes


def _is_variable(expression: Any) -> bool:
    return isinstance(expression, tirx.Var)


def _is_strided(buffer: Any) -> bool:
    analyzer, shape = tvm.arith.Analyzer(), list(buffer.shape)
    return not all(
        analyzer.can_prove_equal(
            stride, math.prod(shape[axis + 1 :], start=tirx.const(1, stride.dtype))
        )
        for axis, stride in enumerate(buffer.strides)
    )


def _equations(buffer: Any, given: Any) -> Iterator[tuple[Any, int, str]]:
    """Pairs each size and stride of a buffer with the tensor's, in the buffer's elements."""
    if not hasattr(given, "shape") or not hasattr(given, "itemsize"):
        raise ValueError(f"`{buffer.name}` needs a tensor, not {reprlib.repr(given)}")
    if given.itemsize * 8 < buffer.dtype.bits:
        raise wrong_dtype(buffer, given)
    shape, packing = list(given.shape), numbers_per_byte(buffer)
    if len(shape) != len(buffer.shape):
        counts = f"{len(buffer.shape)} dimensions, but it has {len(shape)}"
        raise ValueError(f"`{buffer.name}` must have {counts}")
    strides = _strides(given)
    if packing > 1 and shape:
        shape[-1] *= packing * given.itemsize
        strides[:-1] = [stride * packing * given.itemsize for stride in strides[:-1]]
    for axis, (size, actual) in enumerate(zip(buffer.shape, shape, strict=True)):
        yield size, actual, f"dimension {axis} of `{buffer.name}`"
    for axis, (stride, actual) in enumerate(zip(buffer.strides, strides, strict=False)):
        if _is_variable(stride) or (shape[axis] > 1 and all(shape)):  # else it is never used
            yield stride, actual, f"stride {axis} of `{buffer.name}`"


def wrong_dtype(buffer: Any, given: Any) -> ValueError:
    held = str(given.dtype).removeprefix("torch.")
    return ValueError(f"`{buffer.name}` must hold {buffer.dtype}, but it holds {held}")


def _strides(given: Any) -> list[int]:
    if hasattr(given, "stride"):
        return list(given.stride())
    return [stride // given.itemsize for stride in given.strides]


def numbers_per_byte(buffer: Any) -> int:
    """How many numbers a buffer packs in a byte: two for FP4, and else one."""
    is_bool = str(buffer.dtype) == "bool"
    return 1 if is_bool else max(8 // int(buffer.dtype.bits * buffer.dtype.lanes), 1)


def _solve(expression: Any, actual: int, sizes: Sizes) -> None:
    """Finds the one unknown variable of an expression that is linear in it."""
    unknown = {identity(variable) for variable in nodes_in(expression, tirx.Var)} - sizes.keys()
    if len(unknown) != 1:
        return
    (key,) = unknown
    at_zero, at_one = (evaluate(expression, {**sizes, key: size}) for size in (0, 1))
    if at_zero is not None and at_one is not None and at_one != at_zero:
        sizes[key] = (actual - at_zero) // (at_one - at_zero)


def evaluate(expression: Any, sizes: Sizes) -> int | None:
    if (known := literal(expression)) is not None:
        return known
    if _is_variable(expression):
        return sizes.get(identity(expression))
    variables = [
        variable for variable in nodes_in(expression, tirx.Var) if identity(variable) in sizes
    ]
    numbers = {
        variable: tirx.const(sizes[identity(variable)], variable.dtype) for variable in variables
    }
    return literal(tvm.arith.Analyzer().simplify(tirx.stmt_functor.substitute(expression, numbers)))
