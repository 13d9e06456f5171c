"""The dtypes and buffers of a TileLang kernel, as the static checker follows them."""

import ast
import re
from collections.abc import Sequence
from functools import cached_property

from ptoas_check.frontends.common.calls import UNKNOWN, BufferPlace
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.kernel import KernelValue, Range, is_scalar
from ptoas_check.frontends.static.library import Library
from ptoas_check.frontends.static.models.arrays import ArrayDType
from ptoas_check.frontends.static.objects import Builtin, DTypeModel, Invocation, Model, Native
from ptoas_check.frontends.static.values import items_of
from ptoas_check.frontends.tilelang.buffers import Axis, Buffers, CopyEnd, Index
from ptoas_check.frontends.tilelang.dtypes import holds_registers, pointer_to, split_dtype, type_of
from ptoas_check.frontends.tilelang.simd import CastScalar
from ptoas_check.validator.ir import Type, Value, scalar


class DTypeName(str, DTypeModel):
    """A dtype, which in TileLang is also its name. Calling it makes a scalar."""

    is_plain = False  # it is compared as a text
    library: Library

    @property
    def type(self) -> Type | None:
        return type_of(self.library.surface, self)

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
    name = given.name if isinstance(given, Builtin | ArrayDType) else given
    if isinstance(name, DTypeName):
        return name
    surface = library.surface
    if not isinstance(name, str) or split_dtype(name)[0] not in surface.dtypes:
        return None
    # A name without a width, such as `half`, prints as the one with it.
    made = DTypeName((name.isalpha() and surface.dtype_name(surface.dtypes[name])) or name)
    made.origin, made.library = getattr(given, "origin", None), library
    return made


class Cast(KernelValue):
    """A scalar that a cast has made of a run-time one."""

    def __init__(self, value: Value, operand: KernelValue) -> None:
        super().__init__(value)
        self._operand = operand
        self._is_named = False

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        self._is_named |= isinstance(node, ast.Name)

    def as_written(self) -> Value | CastScalar:
        """TileLang binds a named value to a variable, which hides the casts under it."""
        if self._is_named:
            return self.value
        operand, element = self._operand, self.value.type and self.value.type.element
        inner = operand.as_written() if isinstance(operand, Cast) else operand.value
        _, source, elements = inner if isinstance(inner, CastScalar) else (None, inner, ())
        return CastScalar(self.value, source, (*elements, element))


def cast(library: Library, value: object, dtype: object) -> KernelValue:
    name = dtype_of(library, dtype)
    if not (name and name.type and name.type.kind == "scalar"):
        library.machine.escape(value)
        return library.machine.opaque(None)
    made = arithmetic.typed(library.machine, value, name.type.element)
    is_runtime = type(made) is KernelValue  # else TileLang may fold it
    return Cast(made.value, value) if is_runtime and isinstance(value, KernelValue) else made


def index_of(library: Library, value: object) -> Index:
    """An integer of Python's or of the kernel's, as the builder of buffers takes it."""
    if isinstance(value, int):
        return int(value)
    if not is_scalar(value):
        library.machine.escape(value)
        return None
    constant = arithmetic.constant(library.machine, value)
    return constant if isinstance(constant, int) else arithmetic.as_scalar(library.machine, value)


class Buffer(KernelValue):
    """A TileLang buffer. Its IR value is a pointer to its first element."""

    def __init__(self, library: Library, shape: object, dtype: object, scope: object) -> None:
        self.library, self.dtype = library, dtype_of(library, dtype)
        self.scope = scope if isinstance(scope, str) else None
        sizes = (shape,) if isinstance(shape, int) else items_of(shape)
        #: `None` also where the elements do not lie row by row.
        self.shape = None if sizes is None else tuple(sizes)
        type = pointer_to(library.surface, self.dtype, self.scope)
        super().__init__(Value(type, origin=library.origin_of_illegal(dtype, type.element)))

    def at(self, pointer: Value) -> "Buffer":
        pointer.origin, self.value = self.value.origin, pointer
        return self

    def attribute(self, name: str) -> object:
        if name == "scope":
            return Native(lambda call: self.scope or UNKNOWN)
        return {"data": self, "dtype": self.dtype, "shape": self.shape}.get(name) or UNKNOWN

    @property
    def buffers(self) -> Buffers:
        return Buffers(self.library.session)

    def sizes(self) -> list[Index]:
        """The extent of each axis. Empty if the shape is not known."""
        return [index_of(self.library, size) for size in self.shape or ()]

    def item(self, index: object) -> object:
        type = self.dtype.type if self.dtype else None
        if self.scope is None or holds_registers(self.scope):
            return self.library.machine.opaque(type if type and type.kind != "scalar" else None)
        region = BufferRegion(self, index if isinstance(index, tuple) else (index,))
        return BufferElement(region, type) if region.is_element else region

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        machine, place = self.library.machine, self.item(index)
        is_number = is_scalar(value) or not isinstance(value, KernelValue)
        if not (isinstance(place, BufferElement) and is_number):
            return machine.escape(self, value)
        stored = arithmetic.as_scalar(machine, value, place.type or scalar(None))
        machine.builder.create("pto.store", [*place.region.address, stored])
        return None


def _bounds(index: object) -> tuple[object, object]:
    """The start and the stop of a slice. A single index is a start alone."""
    if not isinstance(index, slice | Range):
        return index, None
    start, stop = (index.start, index.stop) if isinstance(index, slice) else index.bounds[:2]
    return 0 if start is None else start, stop


class BufferRegion(Model):
    """A buffer with the indices and slices that follow it, or what `T.access_ptr` gives."""

    is_data = True

    def __init__(self, buffer: Buffer, indices: Sequence[object], further: object = 0) -> None:
        #: `further` is a count of elements past the place that `indices` name.
        self.buffer, self.indices, self.further = buffer, indices, further
        self.is_element = not any(isinstance(index, slice | Range) for index in indices)

    def _starts(self) -> list[Index]:
        return [index_of(self.buffer.library, _bounds(index)[0]) for index in self.indices]

    @property
    def address(self) -> BufferPlace:
        buffer, starts, sizes = self.buffer, self._starts(), self.buffer.sizes()
        buffers = buffer.buffers
        if len(starts) > len(sizes):
            offset: Index = None if any(start != 0 for start in starts) else 0
        else:
            offset = buffers.flat_index(starts, sizes, buffers.dense_strides(sizes))
        offset = buffers.add(offset, index_of(buffer.library, self.further))
        return buffers.place(buffer.value, buffer.dtype, offset)

    def extents(self) -> list[Index]:
        """The extent along each axis. Empty for a single element, which has none of its own."""
        buffer, sizes, extents = self.buffer, self.buffer.sizes(), list[Index]()
        if not self.indices:
            return sizes or [None]
        if self.is_element:
            return []
        for at, (index, start) in enumerate(zip(self.indices, self._starts(), strict=True)):
            size, stop = sizes[at] if at < len(sizes) else None, _bounds(index)[1]
            end = size if stop is None else index_of(buffer.library, stop)
            is_slice = isinstance(index, slice | Range)
            extents.append(buffer.buffers.subtract(end, start) if is_slice else 1)
        return extents

    def as_end(self, extents: Sequence[Index]) -> CopyEnd:
        """The region as an end of a copy. `extents` are those of its last axes."""
        buffers, sizes = self.buffer.buffers, self.buffer.sizes()
        pointer = buffers.builder.addptr(*self.address)
        if not 0 < len(extents) <= len(sizes) or len(self.indices) not in (0, len(sizes)):
            return CopyEnd(pointer, None)
        padded = [*[1] * (len(sizes) - len(extents)), *extents]
        starts, strides = self._starts() or [0] * len(sizes), buffers.dense_strides(sizes)
        _, lanes = split_dtype(self.buffer.dtype or "")
        return CopyEnd(pointer, list(map(Axis, starts, padded, sizes, strides)), lanes)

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
        return BufferRegion(value, ())
    if isinstance(value, BufferElement):
        return value.region
    return value if isinstance(value, BufferRegion) else None
