"""PTODSL's names, as the static checker follows them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.frontends.ptodsl.tiles import room_after
from ptoas_check.frontends.static.functions import Decorated, Function
from ptoas_check.frontends.static.library import DType, Library, TypeName, typed_scalar
from ptoas_check.frontends.static.operators import as_scalar, attempt
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import (
    NOWHERE,
    Device,
    External,
    Invocation,
    Model,
    Namespace,
    Native,
    items_of,
)
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, ptr, scalar

_PTO, _SCALAR = "ptodsl.pto.", "ptodsl.scalar."
_ALIASES = {"tgather": "tile.gather"}
_SUBKERNELS = ("cube", "func", "simd", "simt", "tileop")
_BUILDING_METHODS = ("build", "emit", "mlir_module", "mlir_text", "verify")
_ORDERS = {"RowMajor": "row_major", "ColMajor": "col_major"}
_DEFAULT_TARGET = "a5"


class PtodslLibrary(Library):
    language = "ptodsl"
    counter_element = "index"
    carries = True

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        #: The tiles of the kernel at hand that have an address.
        self.tiles: list[tuple[int, Value]] = []
        self.const_expr = Native(lambda call: _as_python(call.argument(0, "")))
        self._functions: dict[str, Callable[[Invocation], object]] = {
            "addptr": self._addptr,
            "alloc_tile": self._alloc_tile,
            "bytewidth": partial(self._from_bits, lambda bits: bits // 8),
            "castptr": self._castptr,
            "const": self._const,
            "elements_per_vreg": partial(self._from_bits, self._lanes_of_register),
            "for_": lambda call: _Loop(self, call),
            "gm_ptr": lambda call: self._pointer_type(call.argument(0, "elem"), "gm"),
            "if_": lambda call: _Branches(self),
            "merge_jit_modules": self._merge,
            "ptr": lambda call: self._pointer_type(
                call.argument(0, "elem"), call.argument(1, "space", "ub")
            ),
            "static_range": _static_range,
        }

    def resolve(self, path: str) -> object:
        if path.startswith(_SCALAR):
            return Native(partial(self._scalar_function, path.removeprefix(_SCALAR)))
        name = path.removeprefix(_PTO)
        name, surface = _ALIASES.get(name, name), self.surface
        if name in surface.dtypes:
            return DType(surface.dtypes[name])
        if name in surface.tokens:
            return Namespace(surface.tokens[name])
        if name.startswith("vmi.") and not name.startswith("vmi._"):
            return self.vmi_function(name.removeprefix("vmi."))
        if name.startswith("tile.") and name in surface.functions:
            return self.vmi_function(name)
        if name in self._functions:
            return Native(self._functions[name])
        if name == "const_expr":
            return self.const_expr
        if name == "jit":
            return self.decorator(partial(_Kernel, self))
        if name in _SUBKERNELS:
            return self.decorator(partial(_Subkernel, self))
        if name.startswith("get_") and "attr" not in name:  # the block's index, and the like
            return Native(lambda call: Device(Value(scalar(None), runtime=True)))
        return External(path)

    def _pointer_type(self, dtype: object, space: object) -> TypeName:
        spelt = self.surface.spaces.get(space.lower()) if isinstance(space, str) else None
        element = _element(dtype)
        return TypeName(ptr(element, spelt), self.origin_of_illegal(dtype, element))

    def _castptr(self, call: Invocation) -> object:
        type = call.argument(1, "result_ptr_type")
        return Device(type.instance() if isinstance(type, TypeName) else Value(ptr(None, None)))

    def _addptr(self, call: Invocation) -> object:
        base = as_scalar(call.argument(0, "base_ptr"))
        return Device(Value(base.type, origin=base.origin))

    def _const(self, call: Invocation) -> object:
        dtype = call.argument(None, "dtype", None)
        element = self.counter_element if dtype is None else _element(dtype)
        return typed_scalar(call.argument(0, "value"), element)

    def _scalar_function(self, name: str, call: Invocation) -> object:
        first, second = call.argument(0, ""), call.argument(1, "dtype", None)
        if name == "cast":
            return typed_scalar(first, _element(second))
        if name == "index_cast" and second is None:
            return typed_scalar(first, self.counter_element)
        if name == "index_cast":
            return typed_scalar(second, _element(first))
        source = as_scalar(first).type
        if name == "load" and source and source.kind == "ptr" and not call.keywords:
            return Device(Value(scalar(source.element), runtime=True))
        self.machine.escape(*call.positional)
        types = [
            as_scalar(each).type for each in call.positional if not isinstance(each, int | float)
        ]
        on_scalars = name != "load" and all(type and type.kind == "scalar" for type in types)
        return Device(Value(scalar(None) if on_scalars else None))

    def _lanes_of_register(self, bits: int) -> int:
        return self.session.rules.constants["REGISTER_BITS"] // bits

    def _from_bits(self, compute: Callable[[int], int], call: Invocation) -> object:
        element = self.session.rules.elements.get(_element(call.argument(0, "dtype")) or "")
        return compute(element["bits"]) if element else UNKNOWN

    def _merge(self, call: Invocation) -> object:
        for kernel in call.positional:
            if isinstance(kernel, _Kernel):
                kernel.build(Invocation([], {}, call.node))
        return UNKNOWN

    def _alloc_tile(self, call: Invocation) -> object:
        if call.argument(0, "tile_type", None) is not None:
            return _Tile(Value(Type("tile")))
        space = call.argument(None, "memory_space", "ub")
        pointer = self._pointer_type(call.argument(None, "dtype"), space)
        assert pointer.type is not None
        shape = call.argument(None, "shape")
        valid = call.argument(None, "valid_shape", None)
        sizes = (*_dimensions(shape), *_dimensions(shape if valid is None else valid))
        layout = call.argument(None, "blayout", "RowMajor")
        order = _ORDERS.get(layout) if isinstance(layout, str) else None
        sized = dict(zip(("rows", "cols", "valid_rows", "valid_cols"), sizes, strict=True))
        type = pointer.type._replace(kind="tile", order=order, **sized)  # type: ignore[arg-type]
        tile = _Tile(Value(type, origin=pointer.label), shape)
        if isinstance(address := as_scalar(call.argument(None, "addr")).constant, int):
            self.tiles.append((address, tile.value))
            self.machine.spend(len(self.tiles))
            placed = [
                pair for pair in self.tiles if pair[1].type and pair[1].type.space == type.space
            ]
            starts = sorted(start for start, _ in placed)
            for start, each in placed:
                each.room = room_after(start, starts)
        return tile


def _as_python(value: object) -> object:
    return UNKNOWN if isinstance(value, Device) else value


def _element(dtype: object) -> str | None:
    return dtype.element if isinstance(dtype, DType) else None


def _static_range(call: Invocation) -> object:
    known = all(isinstance(bound, int) for bound in call.positional)
    items = items_of(attempt(range, *call.positional)) if known else None
    return UNKNOWN if items is None else tuple(items)


def _dimensions(shape: object) -> tuple[int | None, int | None]:
    sizes = [int(size) if isinstance(size, int) else None for size in items_of(shape) or ()]
    if len(sizes) not in (1, 2):
        return None, None
    return sizes[0] if len(sizes) == 2 else 1, sizes[-1]


class _Tile(Device):
    def __init__(self, value: Value, shape: object = UNKNOWN) -> None:
        super().__init__(value)
        self._shape = UNKNOWN if (sizes := items_of(shape)) is None else tuple(sizes)

    def attribute(self, name: str) -> object:
        type = self.value.type
        assert type is not None
        if name == "as_ptr":
            pointer = ptr(type.element, type.space)
            return Native(lambda call: Device(Value(pointer, origin=self.value.origin)))
        return self._shape if name == "shape" else super().attribute(name)


class _Subkernel(Decorated):
    """A function of the IR: its arguments and results cross a call."""

    def __init__(self, library: PtodslLibrary, function: Function, options: Invocation) -> None:
        super().__init__(function)
        self._library = library
        rewrites = options.argument(None, "ast_rewrite", True) is not False
        self._language = library if rewrites else None

    def call(self, call: Invocation) -> object:
        result = self.function.run(call, self._language, self._parameter)
        if type(result) is tuple:
            return tuple(map(self._returned, result))
        return result if result is None or result is NotImplemented else self._returned(result)

    def _returned(self, value: object) -> object:
        if isinstance(value, Device) and is_register(value.value):
            return self._library.machine.passed_on(value)
        return self._library.machine.escape(value)

    def _parameter(self, value: object, annotation: object) -> object:
        if annotation is self._library.const_expr:
            return value
        if isinstance(annotation, DType):
            return Device(Value(scalar(annotation.element)))
        if isinstance(annotation, TypeName) and not isinstance(value, Device):
            return Device(annotation.instance())
        if isinstance(value, int | float):
            is_index = annotation is None and not isinstance(value, bool | float)
            return Device(Value(scalar(self._library.counter_element))) if is_index else UNKNOWN
        return self._library.machine.passed_on(value)


class _Kernel(_Subkernel):
    """What `pto.jit` makes. It is traced when it is compiled, or else printed or launched."""

    def __init__(self, library: PtodslLibrary, function: Function, options: Invocation) -> None:
        super().__init__(library, function, options)
        self.is_kernel = options.argument(None, "entry", True) is not False
        target = options.argument(None, "target", _DEFAULT_TARGET)
        self._target = str(target) if isinstance(target, str) else None

    def attribute(self, name: str) -> object:
        if name == "compile":
            return Native(self.build)
        if name in _BUILDING_METHODS:
            return Native(lambda call: self.build(Invocation([], {}, call.node)))
        return NotImplemented

    def item(self, index: object) -> object:
        return self.build(Invocation([], {}, NOWHERE))

    def show(self) -> None:
        self.build(Invocation([], {}, NOWHERE))

    def build(self, call: Invocation) -> object:
        library = self._library
        if not self.is_kernel:
            return self.call(call)
        if not library.machine.importing:
            library.tiles = []
            with library.machine.kernel(self._target):
                self.function.run(call, self._language, self._entry_parameter)
        return UNKNOWN

    def _entry_parameter(self, value: object, annotation: object) -> object:
        if isinstance(annotation, DType):
            return Device(Value(scalar(annotation.element), runtime=True))
        return Device(annotation.instance()) if isinstance(annotation, TypeName) else value


class _Loop(Model):
    """`pto.for_`, with the values that `carry` names."""

    def __init__(self, library: PtodslLibrary, call: Invocation) -> None:
        self._library = library
        names = ((0, "start"), (1, "stop"), (None, "step"))
        self._counter = library.counter([call.argument(at, name) for at, name in names])
        self._carried: dict[str, object] = {}

    def enter(self) -> object:
        return self if self._carried else self._counter

    def attribute(self, name: str) -> object:
        methods = {"carry": self._carry, "update": self._update, "final": self._final}
        if name in methods:
            return Native(methods[name])
        return self._counter if name == "iv" else self._carried.get(name, UNKNOWN)

    def _passed_on(self, value: object) -> object:
        return self._library.machine.passed_on(value) if isinstance(value, Device) else UNKNOWN

    def _carry(self, call: Invocation) -> object:
        self._carried = {name: self._passed_on(value) for name, value in call.keywords.items()}
        return self if call.complete else UNKNOWN

    def _update(self, call: Invocation) -> object:
        for name, leaving in call.keywords.items():
            if isinstance(entering := self._carried.get(name), Device) and isinstance(
                leaving, Device
            ):
                self._library.carry(name, entering, leaving, call.node)
        return NotImplemented  # so that the values count as used

    def _final(self, call: Invocation) -> object:
        name = call.argument(0, "name")
        return self._passed_on(self._carried.get(name) if isinstance(name, str) else None)


class _Branches(Model):
    """`pto.if_`, with the values that its branches `assign`."""

    def __init__(self, library: PtodslLibrary) -> None:
        self._machine = library.machine
        self._merged: dict[str, object] = {}

    def enter(self) -> object:
        return self

    def attribute(self, name: str) -> object:
        return Native(self._assign) if name == "assign" else self._merged.get(name, UNKNOWN)

    def _assign(self, call: Invocation) -> object:
        for name, given in call.keywords.items():
            value = self._machine.passed_on(given) if isinstance(given, Device) else Device()
            self._merged[name] = self._machine.join(self._merged.get(name, value), value)
        return None
