"""TileLang's allocations, views, copies and flags, as the static checker builds them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static import operators
from ptoas_check.frontends.static.objects import Invocation, Model
from ptoas_check.frontends.static.values import DictValue, items_of
from ptoas_check.frontends.tilelang import flags
from ptoas_check.frontends.tilelang.buffers import OTHER_COPY
from ptoas_check.frontends.tilelang.static.objects import Buffer, BufferRegion, index_of, region_of
from ptoas_check.validator.ir.core import Value

if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.static.library import TileLangLibrary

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


def _alloc(scope: str, library: TileLangLibrary, call: Invocation) -> object:
    shape, dtype = call.argument(0, "shape"), call.argument(1, "dtype")
    buffer = Buffer(library, shape, dtype, call.argument(2, "scope", scope))
    return buffer.at(library.buffers.allocate(buffer.dtype, buffer.scope, buffer.sizes()))


def _empty(library: TileLangLibrary, call: Invocation) -> object:
    is_pair = len(call.positional) == 2 and items_of(call.positional[0]) is not None
    buffer = Buffer(library, UNKNOWN, call.argument(1 if is_pair else None, "dtype"), "global")
    return buffer.at(library.machine.opaque(buffer.value.type).value)


def _view_of(library: TileLangLibrary, source: Buffer, shape: object, dtype: object) -> Buffer:
    view = Buffer(library, shape, dtype, source.scope)
    return view.at(library.builder.value("pto.castptr", [source.value], view.value.type))


def _view(library: TileLangLibrary, call: Invocation) -> object:
    if not isinstance(source := call.argument(0, "src"), Buffer):
        return NotImplemented
    shape, dtype = call.argument(1, "shape", None), call.argument(2, "dtype", None)
    shape = source.shape if shape is None and dtype is None else shape
    shape = shape if call.argument(3, "strides", None) is None else UNKNOWN
    return _view_of(library, source, shape, source.dtype if dtype is None else dtype)


class BufferType(Model):
    """`T.Tensor` and its like. It describes a parameter or, given `data`, a view of a buffer."""

    def __init__(self, library: TileLangLibrary, parameters: Sequence[str]) -> None:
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


def _access_ptr(library: TileLangLibrary, call: Invocation) -> object:
    if (base := region_of(call.argument(0, "base"))) is None:
        return NotImplemented
    further = operators.binary(
        library.machine, ast.Add(), base.further, call.argument(None, "offset", 0)
    )
    return BufferRegion(base.buffer, base.indices, further)


def _copy(library: TileLangLibrary, call: Invocation) -> object:
    """An end that is a single element takes its extents from the other end."""
    source, destination = (region_of(call.argument(*key)) for key in enumerate(("src", "dst")))
    if source is None or destination is None or not call.complete:
        return library.unknown_operation(OTHER_COPY, call)
    ours, theirs = source.extents(), destination.extents()
    options = {name for name, value in call.keywords.items() if not _is_off(value)} - {"src", "dst"}
    library.locate_pipe_op(call)
    library.buffers.copy(source.as_end(ours or theirs), destination.as_end(theirs or ours), options)
    return None


def _is_off(option: object) -> bool:
    return option is None or option is False


def _annotate(attribute: str, library: TileLangLibrary, call: Invocation) -> object:
    """The argument maps buffers to a layout, or to a count of versions."""
    table = call.argument(0, "")
    for buffer, given in table.items() if isinstance(table, DictValue) else ():
        if isinstance(buffer, Buffer) and (op := buffer.value.producer):
            count = (items_of(given) or [given])[0]
            value = int(count) if attribute == "versions" and isinstance(count, int) else None
            op.attributes = {**op.attributes, attribute: value}
            buffer.shape = None if attribute == "shape" else buffer.shape
    return None


def _identifier(library: TileLangLibrary, call: Invocation, at: int, name: str) -> int | Value:
    """The number of a flag or a lock, which the kernel may compute."""
    library.locate_pipe_op(call)
    index = index_of(library, call.argument(at, name))
    return library.buffers.value(index) if index is None else index


def _mode(mode: object) -> int | None:
    return int(mode) if isinstance(mode, int) else None


def _flag(op: str, library: TileLangLibrary, call: Invocation) -> None:
    event = _identifier(library, call, 1, "event_id")
    flags.flag(library.session, op, call.argument(0, "hard_event"), event)


def _lock(op: str, library: TileLangLibrary, call: Invocation) -> None:
    number, mode = _identifier(library, call, 1, "buf_id"), _mode(call.argument(2, "mode", 0))
    flags.lock(library.builder, op, call.argument(0, "pipe"), number, mode)


def _cross_core_flag(op: str, library: TileLangLibrary, call: Invocation) -> None:
    event, mode = _identifier(library, call, 2, "flag_id"), _mode(call.argument(0, "mode_id"))
    flags.cross_core_flag(library.builder, op, call.argument(1, "pipe"), event, mode)


def _all_cores_flag(op: str, library: TileLangLibrary, call: Invocation) -> None:
    _cross_core_flag(op, library, call._replace(positional=[0, *call.positional]))


def _pipe_barrier(library: TileLangLibrary, call: Invocation) -> None:
    library.machine.locate(call.node)
    flags.pipe_barrier(library.builder, call.argument(0, "pipe_t"))


def _assume(library: TileLangLibrary, call: Invocation) -> None:
    library.builder.create("tl.assume")


FUNCTIONS: dict[str, Callable[[TileLangLibrary, Invocation], object]] = {
    **{name: partial(_alloc, scope) for name, scope in _ALLOCATORS.items()},
    **dict.fromkeys(("reshape", "view"), _view),
    "access_ptr": _access_ptr,
    "annotate_buffer_versions": partial(_annotate, "versions"),
    "annotate_layout": partial(_annotate, "shape"),
    "ascend_cross_core_set_flag": partial(_cross_core_flag, "pto.sync.set"),
    "ascend_cross_core_wait_flag": partial(_cross_core_flag, "pto.sync.wait"),
    "ascend_get_buf": partial(_lock, "pto.get_buf"),
    "ascend_pipe_barrier": _pipe_barrier,
    "ascend_rls_buf": partial(_lock, "pto.rls_buf"),
    "ascend_set_flag": partial(_flag, "pto.set_flag"),
    "ascend_sync_inter_arrive": partial(_all_cores_flag, "pto.sync.set"),
    "ascend_sync_inter_wait": partial(_all_cores_flag, "pto.sync.wait"),
    "ascend_wait_flag": partial(_flag, "pto.wait_flag"),
    "assume": _assume,
    "copy": _copy,
    "empty": _empty,
}
