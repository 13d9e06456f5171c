"""Small questions about TIR nodes."""

from typing import Any

from tilelang import tvm

tirx = tvm.tirx

VMI_PREFIX = "tl.vmi."


def identity(node: Any) -> int:
    """Python wraps one TIR node in a new object each time that it is read."""
    handle: int = node.__chandle__()
    return handle


def callee(expression: Any) -> str:
    """The name of the intrinsic that an expression calls; empty for any other expression."""
    return getattr(expression.op, "name", "") if isinstance(expression, tirx.Call) else ""


def pointee(pointer: Any) -> str:
    """The dtype that a handle or an `access_ptr` of either kind points to; empty if unknown."""
    if isinstance(pointer, tirx.Call):
        return str(pointer.args[0].dtype)
    element = getattr(getattr(pointer, "type_annotation", None), "element_type", None)
    return str(getattr(element, "dtype", "")).replace("void", "")


def literal(node: Any) -> int | None:
    value = node.value if isinstance(node, tirx.IntImm) else node
    return value if isinstance(value, int) else None


def nodes_in(root: Any, *kinds: type) -> list[Any]:
    """The nodes of these kinds in a statement or an expression, operands first."""
    nodes: list[Any] = []
    tirx.stmt_functor.post_order_visit(root, nodes.append)
    return [node for node in nodes if isinstance(node, kinds)]
