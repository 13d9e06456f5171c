"""Small questions about TIR nodes.

Python wraps a node in a new object each time that it is read, but the wrappers hash and compare by
the node. So a variable, a call, a buffer or a statement can be the key of a dict.
"""

import math
from typing import Any

from tilelang import tvm

tirx = tvm.tirx

VMI_PREFIX, SIMD_PREFIX = "tl.vmi.", "tl.simd."
#: The fields that hold the operands of an expression that is no call.
_OPERAND_FIELDS = ("a", "b", "condition", "true_value", "false_value", "base", "value")


def callee(expression: Any) -> str:
    """The name of the intrinsic that an expression calls; empty for any other expression."""
    return getattr(expression.op, "name", "") if isinstance(expression, tirx.Call) else ""


def kind_of(expression: Any) -> str:
    """The name of an expression's intrinsic, or else of its class."""
    return callee(expression) or type(expression).__name__


def operands_of(expression: Any) -> list[Any]:
    if isinstance(expression, tirx.Call):
        return list(expression.args)
    if isinstance(expression, tirx.Shuffle):
        return list(expression.vectors)
    fields = (getattr(expression, name, None) for name in _OPERAND_FIELDS)
    return [field for field in fields if isinstance(field, tirx.PrimExpr)]


def pointee(pointer: Any) -> str:
    """The dtype that a handle or an `access_ptr` of either kind points to; empty if unknown."""
    if isinstance(pointer, tirx.Call):
        return str(pointer.args[0].dtype)
    element = getattr(getattr(pointer, "type_annotation", None), "element_type", None)
    return str(getattr(element, "dtype", "")).replace("void", "")


def scope_of(data: Any) -> str | None:
    """The memory that a handle points into, if its type says."""
    return getattr(data.type_annotation, "storage_scope", None)


def literal(node: Any) -> int | None:
    value = node.value if isinstance(node, tirx.IntImm) else node
    return value if isinstance(value, int) else None


def bits_of(buffer: Any) -> int:
    """The width of a buffer's elements, each of which may be a short vector."""
    return int(buffer.dtype.bits * buffer.dtype.lanes)


def length_of(buffer: Any) -> int:
    """The number of a buffer's elements, or 0 if that is not a constant."""
    return math.prod(literal(size) or 0 for size in buffer.shape)


def nodes_in(root: Any, *kinds: type) -> list[Any]:
    """The nodes of these kinds in a statement or an expression, operands first."""
    nodes: list[Any] = []
    tirx.stmt_functor.post_order_visit(root, nodes.append)
    return [node for node in nodes if isinstance(node, kinds)]


def has_call(root: Any, *prefixes: str) -> bool:
    """Whether a statement calls an intrinsic whose name has one of these prefixes."""
    return any(callee(call).startswith(prefixes) for call in nodes_in(root, tirx.Call))
