"""TileLang's allocations, views, copies and flags, as the static checker builds them."""

import ast
from collections.abc import Callable, Sequence
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static import operators
from ptoas_check.frontends.static.library import Library
from ptoas_check.frontends.static.objects import Invocation, Model
from ptoas_check.frontends.static.values import DictValue, items_of
from ptoas_check.frontends.tilelang import flags
from ptoas_check.frontends.tilelang.buffers import OTHER_COPY
from ptoas_check.frontends.tilelang.static import objects
from ptoas_check.frontends.tilelang.static.compilations import schedule, turns_scheduler_off
from ptoas_check.frontends.tilelang.static.objects import Buffer, BufferRegion, index_of, region_of
from ptoas_check.validator.ir import INDEX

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
    return buffer.at(buffer.buffers.allocate(buffer.dtype, buffer.scope, buffer.sizes()))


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
    shape = shape if call.argument(3, "strides", None) is None else UNKNOWN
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
    further = operators.binary(library.machine, ast.Add(), base.further, offset)
    return BufferRegion(base.buffer, base.indices, further)


def _unknown_operation(library: Library, name: str, call: Invocation) -> object:
    """Leaves an op that no rule covers, so that it is counted."""
    library.machine.locate(call.node)
    library.builder.create(name)
    return library.machine.escape(*call.arguments)


class OtherFunction(Model):
    """A function of TileLang that is not modelled. With a buffer, it does work on the device."""

    truth = None

    def __init__(self, library: Library, name: str) -> None:
        self._library, self._name = library, name

    def call(self, call: Invocation) -> object:
        regions = (arg for arg in call.arguments if not isinstance(arg, objects.BufferElement))
        if self._name.startswith("ascend_") or any(map(region_of, regions)):
            return _unknown_operation(self._library, f"tl.{self._name}", call)
        return self._library.machine.escape(*call.arguments)


def _locate_pipe_op(library: Library, call: Invocation) -> None:
    """Places a copy or a flag. Outside a kernel, more flags may come from the scheduler."""
    library.machine.locate(call.node)
    if not library.machine.trace.is_kernel:
        schedule(library.machine.trace, True)


def _copy(library: Library, call: Invocation) -> object:
    """An end that is a single element takes its extents from the other end."""
    source, destination = (region_of(call.argument(*key)) for key in enumerate(("src", "dst")))
    if source is None or destination is None or not call.complete:
        return _unknown_operation(library, OTHER_COPY, call)
    ours, theirs = source.extents(), destination.extents()
    given = {name for name, on in call.keywords.items() if on is not None and on is not False}
    _locate_pipe_op(library, call)
    ends = source.as_end(ours or theirs), destination.as_end(theirs or ours)
    source.buffer.buffers.copy(*ends, given - {"src", "dst"})
    return None


def _annotate(attribute: str, library: Library, call: Invocation) -> None:
    """The argument maps buffers to a layout, or to a count of versions."""
    table = call.argument(0, "")
    for buffer, given in table.items() if isinstance(table, DictValue) else ():
        if isinstance(buffer, Buffer) and (op := buffer.value.producer):
            count = (items_of(given) or [given])[0]
            value = int(count) if attribute == "versions" and isinstance(count, int) else None
            if "shape" in op.attributes:  # an allocation, and not a view
                op.attributes = {**op.attributes, attribute: value}
            buffer.shape = None if attribute == "shape" else buffer.shape


def _annotate_pass_configs(library: Library, call: Invocation) -> None:
    if turns_scheduler_off(call.argument(0, "configs")):
        schedule(library.machine.trace, False)


def _synchronise(function: str, library: Library, call: Invocation) -> None:
    op, parameters = flags.FUNCTIONS[function]
    given = {parameters[name]: call.argument(at, name, 0) for at, name in enumerate(parameters)}
    if "id" in given:  # the kernel may compute it
        _locate_pipe_op(library, call)
        index = index_of(library, given["id"])
        given["id"] = library.builder.unknown(INDEX) if index is None else index
    else:
        library.machine.locate(call.node)
    flags.synchronise(library.session, op, given)


def _assume(library: Library, call: Invocation) -> None:
    library.builder.create("tl.assume")


FUNCTIONS: dict[str, Callable[[Library, Invocation], object]] = {
    **{name: partial(_alloc, scope) for name, scope in _ALLOCATORS.items()},
    **{name: partial(_synchronise, name) for name in flags.FUNCTIONS},
    **dict.fromkeys(("reshape", "view"), _view),
    "access_ptr": _access_ptr,
    "annotate_buffer_versions": partial(_annotate, "versions"),
    "annotate_layout": partial(_annotate, "shape"),
    "annotate_pass_configs": _annotate_pass_configs,
    "assume": _assume,
    "copy": _copy,
    "empty": _empty,
}
