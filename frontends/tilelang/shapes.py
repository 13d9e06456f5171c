"""The shapes of tensors that would fit a TileLang kernel's parameters."""

import math
from collections.abc import Mapping

from ptoas_check.frontends.tilelang.tir.nodes import identity, nodes_in, tirx
from ptoas_check.frontends.tilelang.tir.signature import TirSignature, evaluate, numbers_per_byte


def tensor_layout(
    signature: TirSignature, position: int, numbers: Mapping[int, float]
) -> tuple[list[int], list[int], int] | None:
    """The shape, the strides in bytes and the item size of a parameter, if it has a shape.

    `numbers` has the values of scalar parameters and shape variables, by their position in the
    translated function. Raises `KeyError` with the name of a variable that is needed too.
    """
    buffer = signature.parameters[position]
    if not isinstance(buffer, tirx.Buffer):
        return None
    variables = [*signature.parameters, *signature.symbols]
    sizes = {identity(variables[at]): int(number) for at, number in numbers.items()}
    shape = []
    for size in buffer.shape:
        if (count := evaluate(size, sizes)) is None:
            raise KeyError(
                next(v.name for v in nodes_in(size, tirx.Var) if identity(v) not in sizes)
            )
        shape.append(count)
    # A stride that nothing fixes is that of a dense tensor.
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis, stride in enumerate(buffer.strides):
        strides[axis] = evaluate(stride, sizes) or strides[axis]
    itemsize, packing = (
        max(buffer.dtype.bits * buffer.dtype.lanes // 8, 1),
        numbers_per_byte(buffer),
    )
    if shape:
        shape[-1] //= packing
    return shape, [max(stride * itemsize // packing, itemsize) for stride in strides], itemsize
