"""Translates TIR expressions: scalars, addresses, loads and stores."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import BufferPlace
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang.buffers import Index
from ptoas_check.frontends.tilelang.dtypes import split_dtype, type_of
from ptoas_check.frontends.tilelang.tir import arithmetic
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, SIGNED, NumberType, number_of
from ptoas_check.frontends.tilelang.tir.nodes import callee, kind_of, literal, operands_of, tirx
from ptoas_check.frontends.tilelang.tir.storage import Storage
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.ir import I1, I64, INDEX, Type, Value

#: Builds the ops of a node. It returns the node's value, a list of its values, or anything else.
Handler = Callable[[Any], object]

_OF_ELEMENT = ("tl.access_ptr", "tl.region", "tirx.address_of")
_OF_DATA = "tirx.tvm_access_ptr"


class NotFollowedError(Exception):
    """Makes an opaque op of the expression at hand. The text goes after the expression's kind."""


def number_for(dtype: Any) -> NumberType:
    """The number type of one lane of a dtype. Without one, the expression is not followed."""
    if (number := number_of(str(dtype))) is None:
        raise NotFollowedError(f" on `{dtype}`")
    return number


class TirValues:
    """Builds the values of one function. `definition` looks up a variable that is not bound."""

    def __init__(
        self, session: Session, definition: Callable[[Any], Any] = lambda variable: None
    ) -> None:
        self.session, self.builder, self.storage = session, session.builder, Storage(session)
        #: The constructs that became opaque ops, and so cannot be run.
        self.untranslated: list[Unchecked] = []
        #: The lane of a short vector that is being computed, as scalar code does one at a time.
        self.lane: int | None = None
        #: The values of variables, and of the calls that the guard has checked.
        self.bound: dict[Any, list[Value]] = {}
        #: The calls of the current statement, which may use one node several times.
        self.calls: dict[Any, list[Value]] = {}
        #: The buffer and the offset of each access to UB, once the buffers have addresses.
        self.places: Mapping[Any, tuple[Any, Any]] = {}
        #: Whether TileLang compiles with `tl.enable_fast_math`.
        self.is_fast_math = False
        self._definition = definition
        #: By the kind of node. The translator of a whole function adds those with effects.
        self.handlers: dict[str, Handler] = {
            **dict.fromkeys((*arithmetic.BINARY, *arithmetic.COMPARISONS), self._binary),
            **dict.fromkeys(arithmetic.FLOAT_FUNCTIONS, self._float_function),
            **dict.fromkeys((*_OF_ELEMENT, _OF_DATA), self.pointer),
            **dict.fromkeys(("FloatImm", "IntImm"), self._literal),
            **dict.fromkeys(("Not", "tirx.bitwise_not"), self._inverted),
            **dict.fromkeys(("tl.simd.pair_get", "tl.vmi.pair_get"), self._pair_get),
            "Broadcast": lambda node: self.number(node.value, self._scalar_type(node)),
            "BufferLoad": self._load,
            "Cast": lambda node: self.number(node.value, self._scalar_type(node)),
            "Let": self._let,
            "Ramp": self._ramp,
            "Select": self._select,
            "Shuffle": self._shuffle,
            "Var": self._variable,
            "tirx.if_then_else": self._if_then_else,
            "tirx.isfinite": self._is_finite,
            "tirx.isnan": lambda node: self.value(tirx.NE(node.args[0], node.args[0])),
            "tirx.likely": lambda node: self.results(node.args[0]),
            "tirx.sigmoid": lambda node: self.value(1 / (1 + tirx.exp(-node.args[0]))),
            "tl.infinity": self._infinity,
        }
        #: Translates a node of any other kind.
        self.fallback: Handler = _refuse

    def results(self, node: Any) -> list[Value]:
        """All values of an expression: a call, or a variable bound to one, may have two or none."""
        if isinstance(node, tirx.Var):
            return self.bound.get(node) or [self._variable(node)]
        if not isinstance(node, tirx.Call):
            return self._translated(node)
        if node not in self.bound and node not in self.calls:
            self.calls[node] = self._translated(node)
        return self.bound[node] if node in self.bound else self.calls[node]

    def value(self, node: Any) -> Value:
        values = self.results(node) if isinstance(node, tirx.Call) else self._translated(node)
        return values[0] if values else self.builder.unknown()

    def _translated(self, node: Any) -> list[Value]:
        kind = kind_of(node)
        try:
            built = self.handlers.get(kind, self.fallback)(node)
        except NotFollowedError as detail:
            built = self.opaque(f"`{kind}`{detail}", node, operands_of(node))
        return [built] if isinstance(built, Value) else built if isinstance(built, list) else []

    def number(self, node: Any, wanted: NumberType) -> Value:
        """Builds a scalar, and converts it to the wanted type."""
        value, number = self.typed(node), number_of(str(node.dtype))
        if number is None or value.type != number.type:
            return self.opaque_value(f"`{node.dtype}` as a scalar", [value], wanted.type)
        return arithmetic.convert(self.builder, value, number, wanted)

    def typed(self, node: Any) -> Value:
        """The node's value with the type of its dtype. A loop counter is otherwise an `index`."""
        value, number = self.value(node), self._number_of(node)
        return self.builder.cast(value, number.type) if number and value.type == INDEX else value

    def integer(self, node: Any) -> Value:
        if (known := literal(node)) is not None:
            return self.storage.constant(known, I64)
        return self.number(node, number_for("int64"))

    def condition(self, node: Any) -> Value:
        return self.number(node, number_for("bool"))

    def index(self, node: Any) -> Index:
        """An integer as a constant or an `index`. Sums are widened first: no address wraps."""
        if (known := literal(node)) is not None:
            return known
        kind, number, storage = type(node).__name__, number_of(str(node.dtype)), self.storage
        if number is None or number.kind == FLOAT:
            return self.opaque_value(f"`{node.dtype}` as an index", [self.value(node)], INDEX)
        widened = {"Add": storage.add, "Sub": storage.subtract, "Mul": storage.multiply}
        if kind in widened and number.kind == SIGNED and number.bits >= 32:
            return widened[kind](self.index(node.a), self.index(node.b))
        if kind == "Cast" and (str(node.value.dtype), str(node.dtype)) == ("int32", "int64"):
            return self.index(node.value)
        if kind == "FloorDiv" and literal(node.a) is not None and literal(node.b):
            return int(node.a.value // node.b.value)  # a merged buffer's start
        if kind == "Var" and (value := self._variable(node)).type == INDEX:
            return value
        return self.builder.cast(self.number(node, number), INDEX, number.kind == SIGNED)

    def opaque(self, what: str, node: Any, operands: Sequence[Any] = ()) -> Value:
        """Builds an opaque op for an expression whose meaning is not known."""
        values = [self.value(part) for part in operands if not isinstance(part, tirx.StringImm)]
        # A register of one lane has a scalar's dtype.
        is_scalar = not any(value.type and value.type.is_virtual for value in values)
        number = self._number_of(node) if is_scalar else None
        return self.opaque_value(what, values, number.type if number else None)

    def opaque_value(self, what: str, operands: list[Value], type: Type | None = None) -> Value:
        self.untranslated.append(Unchecked(self.builder.span, what))
        return self.builder.unknown(type, operands)

    def choose(self, condition: Value, *branches: Callable[[], Value]) -> Value:
        """Computes only the branch that the condition picks."""
        op, calls = self.builder.if_else(condition, [None]), self.calls
        for block, branch in zip(op.blocks, branches, strict=True):
            self.calls = dict(calls)
            with self.builder.inside(block):
                op.results[0].type = self.builder.create("scf.yield", [branch()]).operands[0].type
        self.calls = calls
        return op.results[0]

    @contextmanager
    def in_lane(self, lane: int | None) -> Iterator[None]:
        outer = self.lane, self.calls
        self.lane, self.calls = lane, {}
        yield
        self.lane, self.calls = outer

    def lanes(self, node: Any, wanted: range | None = None) -> list[Value]:
        """The scalars of a short vector, which TileLang makes of scalar code."""
        values, count = list[Value](), node.dtype.lanes
        for lane in wanted or range(count):
            with self.in_lane(lane if count > 1 else None):
                values.append(self.typed(node))
        return values

    def _number_of(self, node: Any) -> NumberType | None:
        """The number type of a scalar, or of the current lane of a short vector."""
        dtype = str(node.dtype)
        return number_of(dtype) if self.lane is not None or split_dtype(dtype)[1] == 1 else None

    def _scalar_type(self, node: Any) -> NumberType:
        if (number := self._number_of(node)) is None:
            raise NotFollowedError(f" on `{node.dtype}`")
        return number

    def _literal(self, node: Any) -> Value:
        if number := number_of(str(node.dtype)):
            return self.storage.constant(node.value, number.type)
        return self.builder.constant(node.value, type_of(self.session.surface, str(node.dtype)))

    def _variable(self, variable: Any) -> Value:
        if (values := self.bound.get(variable)) is not None:
            lane = (self.lane or 0) if len(values) > 1 else 0
            return values[lane] if values else self.builder.unknown()
        if pointer := self.storage.pointers.get(variable):
            return pointer
        if isinstance(defined := self._definition(variable), tirx.PrimExpr):
            self.bound[variable] = self.results(defined)
        else:
            with self.builder.inside(self.storage.prologue):
                self.bound[variable] = [self.opaque(f"the variable `{variable.name}`", variable)]
        return self._variable(variable)

    def _let(self, node: Any) -> Value:
        self.bound[node.var] = (self.results if self.lane is None else self.lanes)(node.value)
        return self.value(node.body)

    def _pair_get(self, node: Any) -> list[Value]:
        at = literal(node.args[1]) or 0
        return self.results(node.args[0])[at : at + 1]

    def _binary(self, node: Any) -> Value:
        lhs, rhs = node.args if isinstance(node, tirx.Call) else (node.a, node.b)
        number = self._scalar_type(lhs)
        operands = self.number(lhs, number), self.number(rhs, number)
        return arithmetic.binary(self.builder, kind_of(node), number.kind, *operands)

    def _float_function(self, node: Any) -> Value:
        if (number := self._scalar_type(node)).kind != FLOAT:
            raise NotFollowedError(f" on `{node.dtype}`")
        operands = [self.number(argument, number) for argument in node.args]
        return self.builder.value(arithmetic.FLOAT_FUNCTIONS[callee(node)], operands, number.type)

    def _infinity(self, node: Any) -> Value:
        return self.storage.constant(math.inf, self._scalar_type(node).type)

    def _is_finite(self, node: Any) -> Value:
        return self.value(tirx.abs(node.args[0]) < tirx.const(math.inf, node.args[0].dtype))

    def _inverted(self, node: Any) -> Value:
        number = self._scalar_type(node)
        ones = self.storage.constant(1 if number.type == I1 else -1, number.type)
        return self.builder.arith("xori", self.number(operands_of(node)[0], number), ones)

    def _select(self, node: Any) -> Value:
        number, condition = self._scalar_type(node), self.condition(node.condition)
        choices = (self.number(choice, number) for choice in (node.true_value, node.false_value))
        return self.builder.arith("select", condition, *choices)

    def _if_then_else(self, node: Any) -> Value:
        condition, *choices = node.args
        branches = (partial(self.typed, choice) for choice in choices)
        return self.choose(self.condition(condition), *branches)

    def _ramp(self, node: Any) -> Value:
        return self.number(node.base + node.stride * (self.lane or 0), self._scalar_type(node))

    def _shuffle(self, node: Any) -> Value:
        lane = literal(node.indices[(self.lane or 0) % len(node.indices)])
        if lane is not None and self._number_of(node):
            for vector in node.vectors:
                if lane < vector.dtype.lanes:
                    return self.lanes(vector, range(lane, lane + 1))[0]
                lane -= vector.dtype.lanes
        raise NotFollowedError

    def reinterpreted(self, node: Any) -> Value | None:
        """The bits of a scalar or a short vector, as the current lane of another dtype."""
        source, target = number_of(str(node.args[0].dtype)), self._number_of(node)
        if source is None or target is None:
            return None
        start = (self.lane or 0) * target.bits if node.dtype.lanes > 1 else 0
        (first, skipped), count = divmod(start, source.bits), max(target.bits // source.bits, 1)
        parts = self.lanes(node.args[0], range(first, first + count))
        if any(part.type != source.type for part in parts):
            return None
        return arithmetic.repacked(self.builder, parts, source, target, skipped)

    def address(self, node: Any) -> BufferPlace:
        """Where an element of a buffer is, or what a pointer expression points to."""
        if callee(node) in _OF_ELEMENT:
            return self.address(node.args[0])
        is_element = isinstance(node, tirx.BufferLoad) and str(node.dtype) != "handle"
        if is_element or callee(node) == _OF_DATA:
            return self.element(node)
        return BufferPlace(self.value(node), self.storage.constant(0))

    def element(self, access: Any) -> BufferPlace:
        """The place of a load, a store or a `tvm_access_ptr`."""
        if isinstance(access, tirx.Call):
            dtype, data, offset = str(access.args[0].dtype), access.args[1], access.args[2]
        else:
            dtype, data, offset = str(access.buffer.dtype), access.buffer.data, None
        data, offset = self.places.get(access, (data, offset))
        if offset is None:
            indices = [self._of_lane(index, dtype) for index in access.indices]
            flat = self._flat_index(access.buffer, indices)
        else:
            flat = self.index(self._of_lane(offset, dtype))
        lane = (self.lane or 0) % split_dtype(dtype)[1]  # an element may itself be a short vector
        return self.storage.place(self.storage.pointer(data, dtype), dtype, flat, lane)

    def pointer(self, node: Any) -> Value:
        if variable := self.slot(node):  # whoever gets its address may change it
            self.storage.escape([variable], is_written=True)
            return self.opaque("the address of a register", node)
        pointer, offset = self.address(node)
        is_start = offset is self.storage.constant(0)
        return pointer if is_start else self.builder.addptr(pointer, offset)

    def _of_lane(self, index: Any, dtype: str) -> Any:
        """A ramp counts a buffer's elements, each of which may hold several lanes."""
        if self.lane is None or not isinstance(index, tirx.Ramp):
            return index
        return index.base + index.stride * (self.lane // split_dtype(dtype)[1])

    def strides(self, buffer: Any) -> list[Index]:
        if buffer.strides:
            return [self.index(stride) for stride in buffer.strides]
        return self.storage.dense_strides([None, *map(self.index, buffer.shape[1:])])

    def _flat_index(self, buffer: Any, indices: Sequence[Any]) -> Index:
        starts = [self.index(index) for index in indices]
        is_negative = any(isinstance(start, int) and start < 0 for start in starts)
        sizes = [self.index(size) if is_negative else None for size in buffer.shape]
        flat = self.storage.flat_index(starts, sizes, self.strides(buffer))
        return self.storage.add(flat, self.index(buffer.elem_offset))

    def slot(self, node: Any) -> Value | None:
        """The variable that a load, a store or a pointer names, if that is a register's slot."""
        if callee(node) == _OF_DATA:
            return self.storage.slot(node.args[1], partial(self.index, node.args[2]))
        access = node.args[0] if callee(node) in _OF_ELEMENT else node
        if not isinstance(access, tirx.BufferLoad | tirx.BufferStore):
            return None
        buffer = access.buffer
        return self.storage.slot(buffer.data, partial(self._flat_index, buffer, access.indices))

    def _load(self, node: Any) -> Value:
        buffer, storage = node.buffer, self.storage
        if variable := self.slot(node):
            return storage.read(variable)
        if storage.holds_registers(buffer):
            storage.escape(storage.slots.get(buffer.data, []), is_written=False)
            value = self.opaque(f"a run-time index into `{buffer.name}`", node)
            if type := storage.register_type(buffer):
                value.type, value.name = type, buffer.name
            return value
        if self.lane is not None or node.dtype.lanes == 1:
            return self.load(self.element(node), str(node.dtype))
        pointer = storage.pointer(buffer.data, str(buffer.dtype))
        return self.opaque_value(f"a load of `{node.dtype}`", [pointer])

    def load(self, address: BufferPlace, dtype: str) -> Value:
        value = self.builder.value("pto.load", address, address.held)
        if (number := number_of(dtype)) is None or number.kind == FLOAT:
            return value
        if number.type == I1:
            return self.builder.compare("ne", value, self.storage.constant(0, address.held))
        return self.builder.cast(value, number.type)

    def store(self, address: BufferPlace, value: Value, dtype: str) -> None:
        if (number := number_of(dtype)) and value.type == number.type and number.kind != FLOAT:
            value = self.builder.cast(value, address.held, is_signed=False)
        if value.type == address.held:
            self.builder.create("pto.store", [*address, value])
        else:
            self.opaque_value(f"a store of `{dtype}`", [address.pointer, value])


def _refuse(node: Any) -> None:
    raise NotFollowedError
