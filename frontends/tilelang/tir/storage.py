"""Maps each TIR buffer to a pointer, or to one variable for each of its register slots."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang.buffers import Buffers
from ptoas_check.frontends.tilelang.dtypes import holds_registers, pointer_to, split_dtype, type_of
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, number_of
from ptoas_check.frontends.tilelang.tir.nodes import identity, literal
from ptoas_check.frontends.tilelang.tir.placement import PlacedBuffer
from ptoas_check.validator.ir.core import EXTENT, VERSIONS, Operation, Value
from ptoas_check.validator.ir.types import INDEX, Type, scalar

#: A longer array of registers is not followed.
_MOST_SLOTS = 1024


class Storage:
    """Buffers are known by the identity of their data, which their views share."""

    def __init__(self, session: Session) -> None:
        self._builder, self._surface = session.builder, session.surface
        self._scalars = session.scalars
        self.buffers = Buffers(session, self.constant)
        #: The buffers that hold VMI registers.
        self.registers: set[int] = set()
        #: The buffers whose elements do not lie row by row.
        self.laid_out: set[int] = set()
        self.slots: dict[int, list[Value]] = {}
        # Each entry holds its node too, since the identity of a freed node is used again.
        self._pointers: dict[int, tuple[Any, Value]] = {}
        self._entry = self._builder.block
        self._prologue: list[Operation] = []
        self._constants: dict[tuple[str, Type], Value] = {}
        self._views: dict[Value, dict[Type, Value]] = {}
        self._starts: dict[PlacedBuffer, Value] = {}

    @contextmanager
    def in_prologue(self) -> Iterator[None]:
        """Builds at the function entry, where a value dominates every use and is in no loop."""
        rest, self._entry.operations = self._entry.operations, self._prologue
        try:
            with self._builder.inside(self._entry):
                yield
        finally:
            self._entry.operations = rest

    def finish(self) -> None:
        self._entry.operations[:0] = self._prologue

    def constant(self, number: float, type: Type = INDEX) -> Value:
        key = repr(number), type  # 0.0 equals -0.0
        if key not in self._constants:
            with self.in_prologue():
                self._constants[key] = self._builder.constant(number, type)
        return self._constants[key]

    def pointer_type(self, dtype: str, scope: str | None) -> Type:
        return pointer_to(self._surface, split_dtype(dtype)[0], scope)

    def scaled(self, offset: Value, dtype: str) -> Value:
        """Converts an offset in a buffer's elements to one in its pointer's."""
        if offset is self.constant(0):
            return offset
        return self.buffers.value(self.buffers.pointer_offset(offset, dtype))

    def bind(self, data: Any, pointer: Value, is_invariant: bool = False) -> None:
        """An invariant pointer is an argument of the function, or is made in its prologue."""
        self._pointers[identity(data)] = data, pointer
        if is_invariant:
            self._views[pointer] = {}

    def known_pointer(self, data: Any) -> Value | None:
        return entry[1] if (entry := self._pointers.get(identity(data))) else None

    def pointer(self, data: Any, dtype: str) -> Value:
        """The start of a buffer, as a pointer to `dtype`."""
        if (base := self.known_pointer(data)) is None:
            scope = getattr(data.type_annotation, "storage_scope", None)
            with self.in_prologue():
                base = self.unknown(self.pointer_type(dtype, scope))
            base.name = data.name or None
            self.bind(data, base, is_invariant=True)
        return self.view(base, self.pointer_type(dtype, None).element)

    def view(self, pointer: Value, element: str | None) -> Value:
        if pointer.type is None or pointer.type.kind != "ptr" or pointer.type.element == element:
            return pointer
        type = pointer.type._replace(element=element)
        if (views := self._views.get(pointer)) is None:
            return self._cast(pointer, type)
        if type not in views:
            with self.in_prologue():
                views[type] = self._cast(pointer, type)
        return views[type]

    def _cast(self, pointer: Value, type: Type) -> Value:
        view = self._builder.value("pto.castptr", [pointer], type)
        view.name = pointer.name
        return view

    def allocate(self, buffer: Any, versions: int | None) -> None:
        """Declares a buffer whose address TileLang has yet to choose."""
        has_layout = identity(buffer.data) in self.laid_out
        shape = None if has_layout or buffer.strides else [literal(size) for size in buffer.shape]
        pointer = self.buffers.allocate(str(buffer.dtype), buffer.scope(), shape, versions)
        pointer.name = buffer.name
        self.bind(buffer.data, pointer)

    def place_at_zero(self, buffer: Any) -> None:
        """TileLang merges all buffers of a memory into one, which starts at its first byte."""
        self.bind(buffer.data, self._ub_pointer(0, str(buffer.dtype)), is_invariant=True)

    def start_of(self, buffer: PlacedBuffer, dtype: str) -> Value:
        """A pointer that carries the buffer's extent, so that a run sees an overrun."""
        if buffer not in self._starts:
            pointer = self._starts[buffer] = self._ub_pointer(buffer.start, dtype)
            pointer.name, self._views[pointer] = buffer.name, {}
            pointer.attributes = {EXTENT: buffer.size, VERSIONS: buffer.versions}
        return self.view(self._starts[buffer], self.pointer_type(dtype, None).element)

    def _ub_pointer(self, address: int, dtype: str) -> Value:
        start = self.constant(address, scalar("i64"))
        with self.in_prologue():
            return self._builder.value("pto.castptr", [start], self.pointer_type(dtype, "shared"))

    def holds_registers(self, buffer: Any) -> bool:
        """Whether a buffer is variables. A local array of a SIMT thread is memory instead."""
        return holds_registers(buffer.scope()) and self.known_pointer(buffer.data) is None

    def declare(self, buffer: Any, name: str) -> None:
        """Declares a variable for each slot. A physical one is typed by its first write."""
        sizes = [literal(size) or math.inf for size in buffer.shape]
        if (count := math.prod(sizes)) > _MOST_SLOTS:
            return
        dtype, key = str(buffer.dtype), identity(buffer.data)
        number = number_of(dtype) if split_dtype(dtype)[1] == 1 else None
        type = self.register_type(buffer) if key in self.registers else number and number.type
        self.slots[key] = [self._builder.declare(type, name) for _ in range(int(count))]
        if number and type == number.type and buffer.scope() == "local.var":
            zero = self.constant(0.0 if number.kind == FLOAT else 0, number.type)
            self._builder.write(self.slots[key][0], zero)

    def slot(self, data: Any, index: Callable[[], Value]) -> Value | None:
        """The variable at an index, if the buffer holds registers and the index is a constant."""
        slots = self.slots.get(identity(data), [])
        at = self._scalars.constant(index()) if len(slots) > 1 else 0
        return slots[at] if isinstance(at, int) and 0 <= at < len(slots) else None

    def escape(self, variable: Value, is_written: bool) -> None:
        self._builder.opaque([self._builder.read(variable)])
        if is_written:
            self._builder.write(variable, self.unknown(variable.type))

    def forget(self, data: Any, is_written: bool) -> None:
        """Lets every slot of a register array escape, for an index that is not constant."""
        for variable in self.slots.get(identity(data), []):
            self.escape(variable, is_written)

    def unknown(self, type: Type | None = None) -> Value:
        return self._builder.opaque([], [type]).results[0]

    def register_type(self, buffer: Any) -> Type | None:
        return type_of(self._surface, str(buffer.dtype), is_register=True)
