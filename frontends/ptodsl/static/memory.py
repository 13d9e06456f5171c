"""PTODSL's pointers, tiles, and scalar loads and stores, as the static checker builds them."""

from collections.abc import Callable
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.arithmetic import as_scalar, offset_pointer
from ptoas_check.frontends.static.kernel import KernelValue, Range, pointer_in
from ptoas_check.frontends.static.library import DType, Library, TypeName
from ptoas_check.frontends.static.objects import Invocation, Native
from ptoas_check.frontends.static.values import items_of
from ptoas_check.validator.ir import I64, Type, Value, ptr, scalar

_ORDERS = {"RowMajor": "row_major", "ColMajor": "col_major"}


def element_of(dtype: object) -> str | None:
    return dtype.element if isinstance(dtype, DType) else None


def _pointer_type(library: Library, dtype: object, space: object) -> TypeName:
    spelt = library.surface.spaces.get(space.lower()) if isinstance(space, str) else None
    element = element_of(dtype)
    return TypeName(ptr(element, spelt), library.origin_of_illegal(dtype, element))


def _castptr(library: Library, call: Invocation) -> object:
    source, type = call.argument(0, "int_addr"), call.argument(1, "result_ptr_type")
    type = type if isinstance(type, TypeName) else TypeName(ptr(None, None))
    address = pointer_in(source) or as_scalar(library.machine, source, I64)
    pointer = library.builder.value("pto.castptr", [address], type.type)
    pointer.origin = type.label
    return KernelValue(pointer)


def _addptr(library: Library, call: Invocation) -> object:
    base = call.argument(0, "base_ptr")
    if not isinstance(base, KernelValue):
        return library.machine.opaque(None)
    return offset_pointer(library.machine, base, call.argument(1, "index_offset"))


class TileAddress(KernelValue):
    """A pointer to an element, as `tile[row, col]` or `tile[row, col:]` gives."""


class _TileValue(KernelValue):
    def __init__(self, library: Library, value: Value, shape: object = UNKNOWN) -> None:
        super().__init__(value)
        self._machine, self._builder = library.machine, library.builder
        self._shape = UNKNOWN if (sizes := items_of(shape)) is None else tuple(sizes)

    def attribute(self, name: str) -> object:
        if name == "as_ptr":
            return Native(lambda call: self._as_pointer())
        return self._shape if name == "shape" else super().attribute(name)

    def item(self, index: object) -> object:
        machine, tile = self._machine, self.value.type
        *row, column = index if type(index) is tuple else [index]
        if isinstance(column, slice | Range):
            column = (column.start if isinstance(column, slice) else column.bounds[0]) or 0
        width = tile.cols if tile and tile.order == _ORDERS["RowMajor"] else None
        rows, pitch, columns = (as_scalar(machine, it) for it in (*(row[:1] or [0]), width, column))
        offset = self._builder.arith("addi", self._builder.arith("muli", rows, pitch), columns)
        return TileAddress(offset_pointer(machine, self._as_pointer(), KernelValue(offset)).value)

    def _as_pointer(self) -> KernelValue:
        tile, type = self.value, self.value.type or Type("tile")
        pointer = self._builder.value("pto.tile_buf_addr", [tile], ptr(type.element, type.space))
        pointer.origin = tile.origin
        return KernelValue(pointer)


def _alloc_tile(library: Library, call: Invocation) -> object:
    if call.argument(0, "tile_type", None) is not None:
        return _TileValue(library, library.machine.opaque(Type("tile")).value)
    space, shape = call.argument(None, "memory_space", "ub"), call.argument(None, "shape")
    pointer = _pointer_type(library, call.argument(None, "dtype"), space)
    assert pointer.type is not None
    valid = call.argument(None, "valid_shape", None)
    (rows, cols), (valid_rows, valid_cols) = map(_dimensions, (shape, valid or shape))
    layout = call.argument(None, "blayout", "RowMajor")
    order = _ORDERS.get(layout) if isinstance(layout, str) else None
    sizes = Type("tile", rows=rows, cols=cols, valid_rows=valid_rows, valid_cols=valid_cols)
    type = sizes._replace(element=pointer.type.element, space=pointer.type.space, order=order)
    address = call.argument(None, "addr", None)
    operands = {} if address is None else {"addr": as_scalar(library.machine, address, I64)}
    tile = library.builder.value("pto.alloc_tile", operands, type)
    tile.origin = pointer.label
    return _TileValue(library, tile, shape)


def _dimensions(shape: object) -> tuple[int | None, int | None]:
    sizes = [int(size) if isinstance(size, int) else None for size in items_of(shape) or ()]
    if len(sizes) not in (1, 2):
        return None, None
    return sizes[0] if len(sizes) == 2 else 1, sizes[-1]


def _scalar_access(order: tuple[str, ...], library: Library, call: Invocation) -> object:
    """Builds a scalar load or store. `order` names its parameters, and a store has `value`."""
    given = {name: call.argument(at, name, None) for at, name in enumerate(order)}
    pointer = pointer_in(given.get("ptr_or_ref") or given.get("ptr_value"))
    if pointer is None or pointer.type is None or call.keywords.keys() - given.keys():
        return NotImplemented
    machine, type = library.machine, scalar(pointer.type.element)
    address = [pointer, as_scalar(machine, given["offset"] or 0)]
    if "value" not in given:
        return KernelValue(library.builder.value("pto.load", address, type))
    library.builder.create("pto.store", [*address, as_scalar(machine, given["value"], type)])
    return None


FUNCTIONS: dict[str, Callable[[Library, Invocation], object]] = {
    "addptr": _addptr,
    "alloc_tile": _alloc_tile,
    "castptr": _castptr,
    "gm_ptr": lambda library, call: _pointer_type(library, call.argument(0, "elem"), "gm"),
    "load": partial(_scalar_access, ("ptr_or_ref", "offset")),
    "load_scalar": partial(_scalar_access, ("ptr_value", "offset")),
    "ptr": lambda library, call: _pointer_type(
        library, call.argument(0, "elem"), call.argument(1, "space", "ub")
    ),
    "store": partial(_scalar_access, ("value", "ptr_or_ref", "offset")),
    "store_scalar": partial(_scalar_access, ("ptr_value", "offset", "value")),
}
