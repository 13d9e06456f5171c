"""Finds the author's UB buffers again, after TileLang has merged them into one.

The merge adds a buffer's start to each offset, and changes nothing else. So the accesses before
and after it pair up in order. A start alone would not tell the buffer, as buffers share addresses.
"""

import math
from typing import Any, NamedTuple

from ptoas_check.frontends.tilelang.tir import nodes
from ptoas_check.frontends.tilelang.tir.nodes import callee, length_of, literal, nodes_in, tirx

_UB = "shared.dyn"


class PlacedBuffer(NamedTuple):
    name: str
    start: int
    #: In bytes, of all its versions.
    size: int
    versions: int


def placement(versioned: Any, unmerged: Any, merged: Any) -> dict[Any, tuple[PlacedBuffer, Any]]:
    """The buffer of each pointer into UB and each store there, and its offset in that buffer."""
    versions = {
        data.name: literal(count) or 1
        for node in _nodes_of(versioned, tirx.AttrStmt)
        if node.attr_key == "tl.buffer_version"
        for data, count in node.node.items()
    }
    buffers = {node.buffer.data: node.buffer for node in _nodes_of(unmerged, tirx.AllocBuffer)}
    before, after = _accesses(unmerged), _accesses(merged)
    if len(before) != len(after):  # a later pass has joined two conditions that hold a pointer
        return {}
    places = {}
    for (_, data, _), (node, merged_data, offset) in zip(before, after, strict=True):
        split = (0, offset) if data.name == merged_data.name else _split(offset)
        if split and (buffer := buffers.get(data)) and length_of(buffer):
            size = math.ceil(length_of(buffer) * nodes.bits_of(buffer) / 8)
            held = PlacedBuffer(buffer.name, split[0], size, versions.get(data.name, 1))
            places[node] = held, split[1]
    return places


def _nodes_of(module: Any, kind: type) -> list[Any]:
    return [node for kernel in module.functions.values() for node in nodes_in(kernel.body, kind)]


def _accesses(module: Any) -> list[tuple[Any, Any, Any]]:
    """Each access with its data and its offset. A node that occurs twice is listed twice."""
    accesses: list[tuple[Any, Any, Any]] = []

    def note(node: Any) -> None:
        if isinstance(node, tirx.BufferStore):
            accesses.append((node, node.buffer.data, node.indices[0]))
        elif callee(node) == "tirx.tvm_access_ptr":
            accesses.append((node, node.args[1], node.args[2]))

    for _, function in sorted(module.functions.items(), key=lambda pair: pair[0].name_hint):
        tirx.stmt_functor.ir_transform(function.body, None, note, ["tirx.BufferStore", "tirx.Call"])
    return [access for access in accesses if nodes.scope_of(access[1]) == _UB]


def _split(offset: Any) -> tuple[int, Any] | None:
    """The start in bytes, and the rest of an offset. The start is written as bits over bits."""
    if isinstance(offset, tirx.Ramp):
        split = _split(offset.base)
        return split and (split[0], tirx.Ramp(split[1], offset.stride, offset.lanes))
    pairs = [(offset, tirx.const(0))]
    if isinstance(offset, tirx.Add):
        pairs = [(offset.a, offset.b), (offset.b, offset.a)]
    for term, rest in pairs:
        while isinstance(term, tirx.Broadcast | tirx.Cast):
            term = term.value
        if isinstance(term, tirx.FloorDiv) and literal(term.a) is not None and literal(term.b):
            return term.a.value // 8, rest
    return None
