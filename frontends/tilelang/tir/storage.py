"""Maps each TIR buffer to a pointer, or to one variable for each of its register slots."""

from collections.abc import Callable
from typing import Any

from ptoas_check.frontends.common.casts import pointer_view
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang.buffers import Buffers, Index
from ptoas_check.frontends.tilelang.dtypes import holds_registers, pointer_to, type_of
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, number_of
from ptoas_check.frontends.tilelang.tir.nodes import length_of, scope_of
from ptoas_check.frontends.tilelang.tir.placement import PlacedBuffer
from ptoas_check.validator.ir import EXTENT, I64, INDEX, VERSIONS, Block, Type, Value

#: A longer array of registers is not followed.
_MOST_SLOTS = 1024


class Storage(Buffers):
    """The buffers of one function. Each is known by its `data`, which its views share."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        #: The ops for the function's entry, where a value dominates every use and is in no loop.
        self.prologue = Block()
        #: The buffers that hold VMI registers, and those whose elements do not lie row by row.
        self.registers, self.laid_out = set[Any](), set[Any]()
        self.slots: dict[Any, list[Value]] = {}
        self.pointers: dict[Any, Value] = {}
        self._constants: dict[tuple[str, Type], Value] = {}
        self._views: dict[tuple[Value, str | None], Value] = {}

    def constant(self, number: float, type: Type = INDEX) -> Value:
        key = repr(number), type  # 0.0 equals -0.0
        if key not in self._constants:
            with self.builder.inside(self.prologue):
                self._constants[key] = self.builder.constant(number, type)
        return self._constants[key]

    def pointer(self, data: Any, dtype: str) -> Value:
        """The start of a buffer, as a pointer to `dtype`. A `PlacedBuffer` may stand for `data`."""
        if data not in self.pointers:
            with self.builder.inside(self.prologue):
                self.pointers[data] = self._start(data, dtype)
        start, element = self.pointers[data], pointer_to(self.surface, dtype, None).element
        if start.producer and start.producer.block is not self.prologue:
            return pointer_view(self.builder, start, element)
        if (start, element) not in self._views:
            with self.builder.inside(self.prologue):
                self._views[start, element] = pointer_view(self.builder, start, element)
        return self._views[start, element]

    def _start(self, data: Any, dtype: str) -> Value:
        if isinstance(data, PlacedBuffer):  # with its extent, a run sees an overrun
            start = self.in_ub(data.start, dtype)
            start.attributes = {EXTENT: data.size, VERSIONS: data.versions}
        else:
            start = self.builder.unknown(pointer_to(self.surface, dtype, scope_of(data)))
        start.name = data.name or None
        return start

    def in_ub(self, address: int, dtype: str) -> Value:
        type = pointer_to(self.surface, dtype, "shared")
        with self.builder.inside(self.prologue):
            return self.builder.value("pto.castptr", [self.constant(address, I64)], type)

    def holds_registers(self, buffer: Any) -> bool:
        """Whether a buffer is variables. A local array of a SIMT thread is memory instead."""
        return holds_registers(buffer.scope()) and buffer.data not in self.pointers

    def declare(self, buffer: Any, name: str) -> None:
        """Declares a variable for each slot. A physical one is typed by its first write."""
        if not 0 < (count := length_of(buffer)) <= _MOST_SLOTS:
            return
        number = number_of(str(buffer.dtype)) if buffer.dtype.lanes == 1 else None
        type = self.register_type(buffer) or (number and number.type)
        slots = self.slots[buffer.data] = [self.builder.declare(type, name) for _ in range(count)]
        if number and type == number.type and buffer.scope() == "local.var":
            zero = self.constant(0.0 if number.kind == FLOAT else 0, number.type)
            self.builder.write(slots[0], zero)

    def slot(self, data: Any, index: Callable[[], Index]) -> Value | None:
        """The variable at an index, if the buffer holds registers and the index is a constant."""
        slots = self.slots.get(data, [])
        at = self.folded(index()) if len(slots) > 1 else 0
        return slots[at] if isinstance(at, int) and 0 <= at < len(slots) else None

    def escape(self, variables: list[Value], is_written: bool) -> None:
        """Hands register variables to code that is not followed."""
        for variable in variables:
            self.builder.opaque([self.builder.read(variable)])
            if is_written:
                self.builder.write(variable, self.builder.unknown(variable.type))

    def register_type(self, buffer: Any) -> Type | None:
        """The type of a buffer's slots, if they are VMI registers."""
        is_register = buffer.data in self.registers
        return type_of(self.surface, str(buffer.dtype), is_register) if is_register else None
