"""Finds the author's UB buffers again, after TileLang has merged them into one.

The merge adds a buffer's start to each offset, and changes nothing else. So the accesses before
and after it pair up in order. A start alone would not tell the buffer, as buffers share addresses.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ptoas_check.frontends.tilelang.tir.nodes import callee, identity, literal, nodes_in, tirx

_UB = "shared.dyn"


class PlacedBuffer(NamedTuple):
    name: str
    start: int
    #: In bytes, of all its versions.
    size: int
    versions: int


class Placed(NamedTuple):
    buffer: PlacedBuffer
    #: From the buffer's start, in the elements of the access.
    offset: Any
    #: Held because the identity of a freed node is used again.
    node: Any


def placement(versioned: Any, unmerged: Any, merged: Any) -> dict[int, Placed]:
    """Where each pointer into UB and each store there lies, by its identity in `merged`."""
    versions = {
        data.name: literal(count) or 1
        for node in _nodes(versioned, tirx.AttrStmt)
        if node.attr_key == "tl.buffer_version"
        for data, count in node.node.items()
    }
    buffers = {identity(it.buffer.data): it.buffer for it in _nodes(unmerged, tirx.AllocBuffer)}
    before, after = _accesses(unmerged), _accesses(merged)
    if len(before) != len(after):  # a later pass has joined two conditions that hold a pointer
        return {}
    places: dict[int, Placed] = {}
    for (_, data, _), (node, merged_data, offset) in zip(before, after, strict=True):
        split = (0, offset) if data.name == merged_data.name else _split(offset)
        if split and (buffer := buffers.get(identity(data))) and (size := _size(buffer)):
            held = PlacedBuffer(buffer.name, split[0], size, versions.get(data.name, 1))
            places[identity(node)] = Placed(held, split[1], node)
    return places


def _nodes(module: Any, kind: type) -> list[Any]:
    return [
        node for function in module.functions.values() for node in nodes_in(function.body, kind)
    ]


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
    return [it for it in accesses if getattr(it[1].type_annotation, "storage_scope", "") == _UB]


def _size(buffer: Any) -> int:
    """In bytes, or 0 if it is not a constant."""
    count = math.prod(literal(size) or 0 for size in buffer.shape)
    return math.ceil(count * int(buffer.dtype.lanes * buffer.dtype.bits) / 8)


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
