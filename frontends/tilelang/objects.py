"""The objects of a TileLang kernel, as the static checker follows them."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import Surface
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.library import TypeName, typed_scalar
from ptoas_check.frontends.static.operators import as_scalar
from ptoas_check.frontends.static.values import (
    Device,
    Invocation,
    Model,
    Native,
    Origin,
    Variable,
    items_of,
)
from ptoas_check.frontends.tilelang.dtypes import (
    flat_offset,
    holds_registers,
    pointer_to,
    split_dtype,
    type_of,
)
from ptoas_check.validator.ir.core import Value

if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.static import TileLangLibrary


class DTypeName(str, Model):
    """A dtype, which in TileLang is also its name. Calling it makes a scalar."""

    origin: Origin | None
    _surface: Surface

    @classmethod
    def of(cls, name: str, surface: Surface, origin: Origin | None) -> DTypeName:
        made = cls(name)
        made.origin, made._surface = origin, surface
        return made

    def mention(self, file: PythonFile, node: ast.expr) -> None:
        self.origin = self.origin or (file, node)

    def call(self, call: Invocation) -> object:
        type = type_of(self._surface, self)
        is_scalar = type is not None and type.kind == "scalar"
        return typed_scalar(call.argument(0, ""), type.element) if type and is_scalar else Device()

    def attribute(self, name: str) -> object:
        element, lanes = split_dtype(self)
        if width := re.search(r"\d+", element):
            sizes = {"bits": int(width[0]), "lanes": lanes}
            if lanes == 1 and sizes["bits"] >= 8:
                sizes["bytes"] = sizes["itemsize"] = sizes["bits"] // 8
            return sizes.get(name, NotImplemented)
        return NotImplemented


class Frame(Model):
    """A context manager."""

    def __init__(self, enter: Callable[[], object]) -> None:
        self._enter = enter

    def enter(self) -> object:
        return self._enter()


class Place(Device):
    """`buffer[i]`: an address to a load or a store, and a scalar to anything else."""

    def __init__(self, scalar: Value, pointer: Value, offset: Value) -> None:
        super().__init__(scalar)
        self.pointer, self.offset = pointer, offset


class Pointer(Model):
    """What `T.access_ptr` gives."""

    def __init__(self, pointer: Value, offset: Value) -> None:
        self.pointer, self.offset = pointer, offset


class Buffer(Device):
    def __init__(
        self, library: TileLangLibrary, shape: object, dtype: object, scope: object
    ) -> None:
        self._library = library
        self.dtype = library.dtype(dtype)
        self.scope = scope if isinstance(scope, str) else None
        self._name = self.dtype if isinstance(self.dtype, str) else None
        sizes = (shape,) if isinstance(shape, int) else items_of(shape)
        self._shape = None if sizes is None else tuple(sizes)
        type = pointer_to(library.surface, self._name, self.scope)
        self.pointer = Value(type, origin=library.origin_of_illegal(dtype, type.element))
        self.offset = Value(constant=0)
        super().__init__(self.pointer)

    def attribute(self, name: str) -> object:
        if name == "scope":
            return Native(lambda call: self.scope or UNKNOWN)
        return {"dtype": self.dtype, "shape": self._shape or UNKNOWN}.get(name, UNKNOWN)

    def item(self, index: object) -> object:
        indices = [each.start or 0 if isinstance(each, slice) else each for each in _tuple(index)]
        offset = flat_offset(_constants(indices), _constants(self._shape or ()))
        type = type_of(self._library.surface, self._name) if self._name else None
        if self.scope is None or holds_registers(self.scope):
            return Device(Value(type if type and type.kind != "scalar" else None))
        return Place(Value(type, runtime=True), self.pointer, Value(constant=offset))

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        return self._library.machine.escape(value)


def _tuple(index: object) -> tuple[object, ...]:
    return index if type(index) is tuple else (index,)


def _constants(values: list[object] | tuple[object, ...]) -> list[int | None]:
    constants = (as_scalar(value).constant for value in values)
    return [constant if isinstance(constant, int) else None for constant in constants]


class TensorType(Model):
    """`T.Tensor`, which is called or subscripted to describe a kernel's parameter."""

    def __init__(self, library: TileLangLibrary) -> None:
        self._library = library

    def call(self, call: Invocation) -> object:
        shape, dtype = call.argument(0, "shape"), call.argument(1, "dtype", "float32")
        return Buffer(self._library, shape, dtype, call.argument(None, "scope", "global"))

    def item(self, index: object) -> object:
        shape, dtype = parts if len(parts := _tuple(index)) == 2 else (UNKNOWN, UNKNOWN)
        return Buffer(self._library, shape, dtype, "global")


class Slot(Variable):
    """What `alloc_var` gives."""

    def __init__(
        self, library: TileLangLibrary, holds: TypeName, checks_stores: bool = True
    ) -> None:
        self._library, self._holds, self._checks_stores = library, holds, checks_stores
        self.block = library.machine.block

    def load(self) -> Device:
        return Device(self._holds.instance())

    def store(self, value: object, node: ast.expr) -> None:
        if self._checks_stores:
            _store(self._library, self._holds, value, node)
        else:
            self._library.machine.escape(value)
            if isinstance(value, Device) and value.value.producer:
                self._holds = TypeName(None)

    def item(self, index: object) -> object:
        return self.load()

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        self.store(value, node)
        return None


class Registers(Model):
    """What `T.vmi.alloc_local` gives."""

    def __init__(self, library: TileLangLibrary, holds: TypeName) -> None:
        self._library, self._holds = library, holds

    def item(self, index: object) -> object:
        return Device(self._holds.instance())

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        _store(self._library, self._holds, value, node)
        return None


def _store(library: TileLangLibrary, holds: TypeName, value: object, node: ast.expr) -> None:
    machine = library.machine
    if isinstance(value, int | float):
        element = library.surface.literals.get("int" if isinstance(value, int) else "float")
        value = typed_scalar(value, element)
    if isinstance(value, Device):
        name = machine.scope.file.short_text(node)
        library.session.assign(name, holds.type, value.value, machine.site(node))
