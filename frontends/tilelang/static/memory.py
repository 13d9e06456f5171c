"""TileLang's allocations, views, copies and barriers, as the static checker builds them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from ptoas_check.frontends.common import sync
from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static import operators
from ptoas_check.frontends.static.library import Library
from ptoas_check.frontends.static.values import DictValue, Invocation, Model, items_of
from ptoas_check.frontends.tilelang.static.objects import Buffer, BufferRegion, region_of

_ALLOCATORS = {
    **{f"alloc_{space}": f"shared.{space}" for space in ("l1", "l0a", "l0b", "l0c")},
    "alloc_shared": "shared.dyn",
    "alloc_global": "global",
    "alloc_local": "local",
    "alloc_fragment": "local.fragment",
}
#: The parameters of each `BufferType`, in order.
BUFFER_TYPES = {
    **dict.fromkeys(
        ("Buffer", "decl_buffer"), ("shape", "dtype", "data", "strides", "elem_offset", "scope")
    ),
    "StridedTensor": ("shape", "strides", "dtype", "scope"),
    "Tensor": ("shape", "dtype", "data", "scope"),
}


def _alloc(scope: str, library: Library, call: Invocation) -> object:
    shape, dtype = call.argument(0, "shape"), call.argument(1, "dtype")
    buffer = Buffer(library, shape, dtype, call.argument(2, "scope", scope))
    sizes = [int(size) for size in buffer.shape or () if isinstance(size, int)]
    is_known = bool(sizes) and len(sizes) == len(buffer.shape or ())
    elements = (*sizes[:-1], -(-sizes[-1] // buffer.packing)) if is_known else None
    assert buffer.value.type is not None
    return buffer.at(library.builder.buffer(buffer.value.type, elements))


def _empty(library: Library, call: Invocation) -> object:
    is_pair = len(call.positional) == 2 and items_of(call.positional[0]) is not None
    buffer = Buffer(library, UNKNOWN, call.argument(1 if is_pair else None, "dtype"), "global")
    return buffer.at(library.machine.opaque(buffer.value.type).value)


def _view_of(library: Library, source: Buffer, shape: object, dtype: object) -> Buffer:
    view = Buffer(library, shape, dtype, source.scope)
    return view.at(library.builder.value("pto.castptr", [source.value], view.value.type))


def _view(library: Library, call: Invocation) -> object:
    if not isinstance(source := call.argument(0, "src"), Buffer):
        return NotImplemented
    shape, dtype = call.argument(1, "shape", None), call.argument(2, "dtype", None)
    shape = source.shape if shape is None and dtype is None else shape
    return _view_of(library, source, shape, source.dtype if dtype is None else dtype)


class BufferType(Model):
    """`T.Tensor` and its like. It describes a parameter or, given `data`, a view of a buffer."""

    def __init__(self, library: Library, parameters: Sequence[str]) -> None:
        self._library, self._parameters = library, parameters

    def call(self, call: Invocation) -> object:
        if not call.complete:
            return NotImplemented
        library = self._library
        arguments = {**dict(zip(self._parameters, call.positional, strict=False)), **call.keywords}
        given = {name: value for name, value in arguments.items() if value is not None}
        is_dense = given.keys().isdisjoint(("strides", "elem_offset"))
        shape, dtype = given.get("shape") if is_dense else UNKNOWN, given.get("dtype", "float32")
        if "data" not in given:
            return Buffer(library, shape, dtype, given.get("scope", "global"))
        if not isinstance(source := given["data"], Buffer):
            return NotImplemented
        view = _view_of(library, source, shape, dtype)
        if "elem_offset" in given:
            return view.at(library.machine.opaque(view.value.type, source).value)
        return view

    def item(self, index: object) -> object:
        if type(index) is tuple and len(index) == self._parameters.index("dtype") + 1:
            return self.call(Invocation(index, {}))
        return Buffer(self._library, UNKNOWN, UNKNOWN, "global")


def _access_ptr(library: Library, call: Invocation) -> object:
    if (base := region_of(call.argument(0, "base"))) is None:
        return NotImplemented
    offset = call.argument(None, "offset", 0)
    return BufferRegion(
        base.buffer, operators.binary(library.machine, ast.Add(), base.offset, offset)
    )


def _copy(library: Library, call: Invocation) -> object:
    ends = [region_of(call.argument(at, name)) for at, name in enumerate(("src", "dst"))]
    if None in ends:
        return NotImplemented
    library.builder.create("tl.copy", [library.builder.addptr(*end.address) for end in ends if end])
    return None


def _annotate(attribute: str, library: Library, call: Invocation) -> object:
    """The argument maps buffers to a layout, or to a count of versions."""
    table = call.argument(0, "")
    for buffer, given in table.items() if isinstance(table, DictValue) else ():
        if isinstance(buffer, Buffer) and (op := buffer.value.producer):
            count = (items_of(given) or [given])[0]
            value = int(count) if attribute == "versions" and isinstance(count, int) else None
            op.attributes = {**op.attributes, attribute: value}
            buffer.shape = None if attribute == "shape" else buffer.shape
    return None


def _flag(op: str, library: Library, call: Invocation) -> object:
    pipes, event = call.argument(0, "hard_event"), call.argument(1, "event_id")
    if not (isinstance(pipes, str) and isinstance(event, int)):
        return NotImplemented
    source, _, destination = pipes.partition("_")
    sync.flag(library.builder, op, source, destination, event)
    return None


def _memory_barrier(library: Library, call: Invocation) -> None:
    sync.memory_barrier(library.builder, call.argument(0, "mem_type"))


def _pipe_barrier(library: Library, call: Invocation) -> None:
    sync.pipe_barrier(library.builder, call.argument(0, "pipe_t"))


def _assume(library: Library, call: Invocation) -> None:
    library.builder.create("tl.assume")


FUNCTIONS: dict[str, Callable[[Library, Invocation], object]] = {
    **{name: partial(_alloc, scope) for name, scope in _ALLOCATORS.items()},
    **dict.fromkeys(("reshape", "view"), _view),
    "access_ptr": _access_ptr,
    "annotate_buffer_versions": partial(_annotate, "versions"),
    "annotate_layout": partial(_annotate, "shape"),
    "ascend_pipe_barrier": _pipe_barrier,
    "ascend_set_flag": partial(_flag, "pto.set_flag"),
    "ascend_wait_flag": partial(_flag, "pto.wait_flag"),
    "assume": _assume,
    "copy": _copy,
    "empty": _empty,
    "simd.mem_bar": _memory_barrier,
}
