"""The dtypes, buffers and variables of a TileLang kernel, as the static checker follows them."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from functools import cached_property

from ptoas_check.frontends.common.calls import UNKNOWN, Address
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static import arithmetic, operators
from ptoas_check.frontends.static.library import Library, TypeName
from ptoas_check.frontends.static.models.arrays import ArrayDType
from ptoas_check.frontends.static.regions import before
from ptoas_check.frontends.static.values import (
    Builtin,
    Invocation,
    KernelValue,
    Model,
    Native,
    Range,
    SourceNode,
    Variable,
    items_of,
)
from ptoas_check.frontends.tilelang.dtypes import holds_registers, pointer_to, split_dtype, type_of
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, scalar


class DTypeName(str, Model):
    """A dtype, which in TileLang is also its name. Calling it makes a scalar."""

    is_data = True
    origin: SourceNode | None
    library: Library

    @property
    def type(self) -> Type | None:
        return type_of(self.library.surface, self)

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        self.origin = self.origin or (file, node)

    def call(self, call: Invocation) -> object:
        return cast(self.library, call.argument(0, ""), self)

    def attribute(self, name: str) -> object:
        element, lanes = split_dtype(self)
        if width := re.search(r"\d+", element):
            sizes = {"bits": int(width[0]), "lanes": lanes}
            if lanes == 1 and sizes["bits"] >= 8:
                sizes["bytes"] = sizes["itemsize"] = sizes["bits"] // 8
            return sizes.get(name, NotImplemented)
        return NotImplemented


def dtype_of(library: Library, given: object) -> DTypeName | None:
    """The dtype that a name, a dtype of any library, `int` or `float` stands for."""
    name, surface = (
        given.name if isinstance(given, Builtin | ArrayDType) else given,
        library.surface,
    )
    if isinstance(name, DTypeName):
        return name
    if not isinstance(name, str) or split_dtype(name)[0] not in surface.dtypes:
        return None
    # A name without a width, such as `half`, prints as the one with it.
    made = DTypeName((name.isalpha() and surface.dtype_name(surface.dtypes[name])) or name)
    made.origin, made.library = getattr(given, "origin", None), library
    return made


def cast(library: Library, value: object, dtype: object) -> KernelValue:
    name = dtype_of(library, dtype)
    if name and name.type and name.type.kind == "scalar":
        return arithmetic.typed(library.machine, value, name.type.element)
    library.machine.escape(value)
    return library.machine.opaque(None)


class Buffer(KernelValue):
    """A TileLang buffer. Its IR value is a pointer to its first element."""

    def __init__(self, library: Library, shape: object, dtype: object, scope: object) -> None:
        self.library = library
        self.dtype = dtype_of(library, dtype)
        self.scope = scope if isinstance(scope, str) else None
        sizes = (shape,) if isinstance(shape, int) else items_of(shape)
        #: `None` also where its elements do not lie row by row.
        self.shape = None if sizes is None else tuple(sizes)
        type = pointer_to(library.surface, self.dtype, self.scope)
        super().__init__(Value(type, origin=library.origin_of_illegal(dtype, type.element)))
        self.packing = library.surface.numbers_in_lane(type.element)

    def at(self, pointer: Value) -> Buffer:
        pointer.origin, self.value = self.value.origin, pointer
        return self

    def attribute(self, name: str) -> object:
        if name == "scope":
            return Native(lambda call: self.scope or UNKNOWN)
        return {"data": self, "dtype": self.dtype, "shape": self.shape}.get(name) or UNKNOWN

    def item(self, index: object) -> object:
        type = self.dtype.type if self.dtype else None
        if self.scope is None or holds_registers(self.scope):
            return self.library.machine.opaque(type if type and type.kind != "scalar" else None)
        indices = _tuple(index)
        starts = [_start(each) if isinstance(each, slice | Range) else each for each in indices]
        region = BufferRegion(self, self._offset(starts))
        is_element = not any(isinstance(each, slice | Range) for each in indices)
        return BufferElement(region, type) if is_element else region

    def _offset(self, indices: Sequence[object]) -> object:
        """The flat offset of an element, counted in numbers and not in packed lanes."""
        machine, shape = self.library.machine, self.shape
        if shape is None or len(indices) > len(shape):
            return indices[0] if all(type(i) is not bool and i == 0 for i in indices) else UNKNOWN
        offset: object = 0
        for at, size in enumerate(shape):
            index = indices[at] if at < len(indices) else 0
            if isinstance(index, int) and index < 0:
                index = operators.binary(machine, ast.Add(), size, index)
            if offset != 0:
                offset = operators.binary(machine, ast.Mult(), offset, size)
            if index != 0:
                offset = (
                    operators.binary(machine, ast.Add(), offset, index) if offset != 0 else index
                )
        return offset

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        machine, place = self.library.machine, self.item(index)
        if isinstance(place, BufferElement) and not (
            isinstance(value, KernelValue) and value.kind != "scalar"
        ):
            stored = arithmetic.as_scalar(machine, value, place.type or scalar(None))
            machine.builder.create("pto.store", [*place.region.address, stored])
            return None
        return machine.escape(self, value)


def _tuple(index: object) -> tuple[object, ...]:
    return index if type(index) is tuple else (index,)


def _start(bounds: slice | Range) -> object:
    start = bounds.start if isinstance(bounds, slice) else bounds.bounds[0]
    return 0 if start is None else start


class BufferRegion(Model):
    """A slice of a buffer, or what `T.access_ptr` gives."""

    is_data = True

    def __init__(self, buffer: Buffer, offset: object) -> None:
        self.buffer, self.offset = buffer, offset

    @property
    def address(self) -> Address:
        buffer, offset = self.buffer, self.offset
        machine = buffer.library.machine
        if buffer.packing > 1:
            offset = operators.binary(machine, ast.FloorDiv(), offset, buffer.packing)
        return Address(buffer.value, arithmetic.as_scalar(machine, offset))

    def parts(self) -> Sequence[object]:
        return [self.buffer]


class BufferElement(KernelValue):
    """`buffer[i]`: an address to a load or a store, and a scalar to anything else."""

    def __init__(self, region: BufferRegion, type: Type | None) -> None:
        self.region, self.type = region, type

    @cached_property
    def value(self) -> Value:  # type: ignore[override]
        builder = self.region.buffer.library.builder
        return builder.value("pto.load", list(self.region.address), self.type or scalar(None))

    @property
    def kind(self) -> str | None:
        return self.type.kind if self.type else "scalar"

    def parts(self) -> Sequence[object]:
        return [self.region]


def region_of(value: object) -> BufferRegion | None:
    if isinstance(value, Buffer):
        return BufferRegion(value, 0)
    return (
        value.region
        if isinstance(value, BufferElement)
        else value
        if isinstance(value, BufferRegion)
        else None
    )


class Loaded(KernelValue):
    """What a variable holds. A macro that takes a `T.Ref` gets the variable itself."""

    def __init__(self, value: Value, slot: Slot) -> None:
        super().__init__(value)
        self.slot = slot


class Slot(Variable):
    """What `alloc_var` gives. Only one for a register has its stores checked."""

    def __init__(
        self, library: Library, holds: TypeName, name: str | None, is_checked: bool
    ) -> None:
        self._library, self._holds, self._is_checked = library, holds, is_checked
        self._variable = library.builder.declare(holds.type, name)
        self.frame = library.machine.frame

    def load(self) -> KernelValue:
        value = self._library.builder.read(self._variable)
        value.origin = self._holds.label
        return Loaded(value, self)

    def store(self, value: object, node: ast.expr) -> None:
        library, variable = self._library, self._variable
        machine, type = library.machine, variable.type
        if self._is_checked and isinstance(value, int | float):
            element = library.surface.literals.get("int" if isinstance(value, int) else "float")
            value = arithmetic.typed(machine, value, element)
        if self._is_checked and isinstance(value, KernelValue):
            variable.name = machine.scope.file.short_text(node)
            library.write(variable, value.value, node)
        elif (
            type
            and type.kind == "scalar"
            and not (isinstance(value, KernelValue) and value.is_register)
        ):
            library.builder.write(variable, arithmetic.as_scalar(machine, value, type))
        else:
            machine.escape(value)
            if isinstance(value, KernelValue) and value.value.type != type:
                variable.type = None  # a dtype cannot tell a scalar from a register of one lane
            self.forget()

    def forget(self) -> None:
        machine = self._library.machine
        machine.builder.write(self._variable, machine.opaque(self._variable.type).value)

    def on_escape(self) -> None:
        self._library.builder.opaque([self.load().value])
        self.forget()

    def item(self, index: object) -> object:
        return self.load()

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        self.store(value, node)
        return None


class Registers(Model):
    """What `T.vmi.alloc_local` gives: a variable for each index."""

    is_data = True

    def __init__(self, library: Library, holds: TypeName) -> None:
        self._library, self._holds = library, holds
        self._declaration = library.builder.create("var.declare", (), [holds.type])
        self._slots: dict[tuple[object, ...], Slot] = {}
        self._has_escaped = False

    def _slot(self, index: object) -> Slot:
        machine = self._library.machine
        key = tuple(arithmetic.constant(machine, each) for each in _tuple(index))
        if self._has_escaped or not all(isinstance(each, int) and each >= 0 for each in key):
            self.on_escape()
            slot = Slot(self._library, self._holds, None, is_checked=True)
            slot.forget()
            return slot
        if key not in self._slots:
            with before(machine, self._declaration):
                self._slots[key] = Slot(self._library, self._holds, None, is_checked=True)
        return self._slots[key]

    def on_escape(self) -> None:
        """Forgets which index holds which register."""
        self._has_escaped, slots, self._slots = True, self._slots, {}
        self._library.machine.escape(*slots.values())

    def item(self, index: object) -> object:
        return self._slot(index).load()

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        self._slot(index).store(value, node)
        return self._library.machine.escape(value) if self._has_escaped else None
