"""A TIR function's parameters, and how the sizes of tensors follow from its variables and back."""

import math
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from tilelang import tvm

from ptoas_check.frontends.tilelang.tir.nodes import bits_of, literal, nodes_in, tirx

#: The value of each variable.
Sizes = dict[Any, int]


class TirSignature:
    def __init__(self, function: Any) -> None:
        self.name = str((function.attrs or {}).get("global_symbol", "main"))
        #: A buffer or a variable for each of the author's parameters.
        self.parameters = [function.buffer_map.get(handle, handle) for handle in function.params]
        #: The parameters that are buffers, by position.
        self.buffers: dict[int, Any] = {}
        variables: dict[Any, None] = {}
        for at, buffer in enumerate(self.parameters):
            if isinstance(buffer, tirx.Buffer):
                self.buffers[at] = buffer
                for size in (*buffer.shape, *buffer.strides):
                    variables |= dict.fromkeys(nodes_in(size, tirx.Var))
        own = set(function.params)
        #: The variables in shapes and strides that are no parameters, in order of appearance.
        self.symbols = [variable for variable in variables if variable not in own]

    @cached_property
    def strided(self) -> set[int]:
        """The positions of the buffers whose elements need not lie row by row."""
        return {at for at, buffer in self.buffers.items() if _is_strided(buffer)}

    def sizes(self, arguments: Sequence[Any]) -> Sizes:
        """Fits tensors and numbers to the parameters. An argument of `None` gives no size."""
        if len(arguments) != (count := len(self.parameters)):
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
                sizes[parameter] = int(given)
        # Plain variables come first, since the other expressions may need them.
        equations.sort(key=lambda equation: not isinstance(equation[0], tirx.Var))
        for expression, actual, what in equations:
            _solve(expression, actual, sizes)
            if (expected := evaluate(expression, sizes)) not in (actual, None):
                raise ValueError(f"{what} must be {expected}, but it is {actual}")
        return sizes

    def tensor_layout(
        self, position: int, numbers: Mapping[int, float]
    ) -> tuple[list[int], list[int], int] | None:
        """The shape, the strides in bytes and the item size of a parameter, if it has a shape.

        `numbers` has the values of scalar parameters and shape variables, by their position in the
        translated function. Raises what `tensor_shape` raises.
        """
        if (buffer := self.buffers.get(position)) is None:
            return None
        variables = [*self.parameters, *self.symbols]
        sizes = {variables[at]: int(number) for at, number in numbers.items()}
        shape, itemsize = tensor_shape(buffer, sizes), max(bits_of(buffer) // 8, 1)
        # A stride that nothing fixes is that of a dense tensor.
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        for axis, stride in enumerate(buffer.strides):
            if count := evaluate(stride, sizes):
                strides[axis] = count // numbers_per_byte(buffer)
        return shape, [max(stride, 1) * itemsize for stride in strides], itemsize


def tensor_shape(buffer: Any, sizes: Sizes) -> list[int]:
    """The shape of a tensor for a buffer. Raises `KeyError` with the name of a missing variable."""
    shape = []
    for size in buffer.shape:
        if (count := evaluate(size, sizes)) is None:
            unknown = (variable for variable in nodes_in(size, tirx.Var) if variable not in sizes)
            raise KeyError(next(unknown, buffer).name)
        shape.append(count)
    return shape and [*shape[:-1], shape[-1] // numbers_per_byte(buffer)]


def _is_strided(buffer: Any) -> bool:
    analyzer, shape = tvm.arith.Analyzer(), list(buffer.shape)
    for axis, stride in enumerate(buffer.strides):
        dense = math.prod(shape[axis + 1 :], start=tirx.const(1, stride.dtype))
        if not analyzer.can_prove_equal(stride, dense):
            return True
    return False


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
    is_torch = hasattr(given, "stride")
    strides = [*given.stride()] if is_torch else [step // given.itemsize for step in given.strides]
    if packing > 1 and shape:
        shape[-1] *= packing * given.itemsize
        strides[:-1] = [stride * packing * given.itemsize for stride in strides[:-1]]
    for axis, (size, actual) in enumerate(zip(buffer.shape, shape, strict=True)):
        yield size, actual, f"dimension {axis} of `{buffer.name}`"
    for axis, (stride, actual) in enumerate(zip(buffer.strides, strides, strict=False)):
        if isinstance(stride, tirx.Var) or (shape[axis] > 1 and all(shape)):  # else it is not used
            yield stride, actual, f"stride {axis} of `{buffer.name}`"


def wrong_dtype(buffer: Any, given: Any) -> ValueError:
    held = str(given.dtype).removeprefix("torch.")
    return ValueError(f"`{buffer.name}` must hold {buffer.dtype}, but it holds {held}")


def numbers_per_byte(buffer: Any) -> int:
    """How many numbers a buffer packs in a byte: two for FP4, and else one."""
    return 1 if str(buffer.dtype) == "bool" else max(8 // bits_of(buffer), 1)


def _solve(expression: Any, actual: int, sizes: Sizes) -> None:
    """Finds the one unknown variable of an expression that is linear in it."""
    if len(unknown := set(nodes_in(expression, tirx.Var)) - sizes.keys()) != 1:
        return
    (variable,) = unknown
    at_zero, at_one = (evaluate(expression, {**sizes, variable: size}) for size in (0, 1))
    if at_zero is not None and at_one is not None and at_one != at_zero:
        sizes[variable] = (actual - at_zero) // (at_one - at_zero)


def evaluate(expression: Any, sizes: Sizes) -> int | None:
    if isinstance(expression, tirx.Var | tirx.IntImm):
        return sizes.get(expression, literal(expression))
    known = sizes.keys() & set(nodes_in(expression, tirx.Var))
    numbers = {variable: tirx.const(sizes[variable], variable.dtype) for variable in known}
    return literal(tvm.arith.Analyzer().simplify(tirx.stmt_functor.substitute(expression, numbers)))
