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
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, SIGNED, UNSIGNED, Number, number_of
from ptoas_check.frontends.tilelang.tir.nodes import callee, identity, literal, tirx
from ptoas_check.frontends.tilelang.tir.placement import Placed
from ptoas_check.frontends.tilelang.tir.storage import Storage
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import I1, INDEX, Type, scalar

#: Gives the results of a call, by its intrinsic's name; `None` for one that it does not know.
Intrinsics = Callable[[str, Any], "list[Value] | None"]

_OF_ELEMENT = ("tl.access_ptr", "tl.region", "tirx.address_of")
_OF_DATA = "tirx.tvm_access_ptr"


class TirValues:
    """Builds the values of one function. `definition` looks up a variable that is not bound."""

    def __init__(
        self,
        session: Session,
        intrinsics: Intrinsics,
        definition: Callable[[Any], Any] = lambda variable: None,
    ) -> None:
        self.session, self.builder = session, session.builder
        self.storage = Storage(session)
        #: The constructs that became opaque ops, and so cannot be run.
        self.untranslated: list[Unchecked] = []
        #: The lane of a short vector that is being computed, as scalar code does one at a time.
        self.lane: int | None = None
        #: The calls of the current statement, which may use one node several times.
        self.calls: dict[int, tuple[Any, list[Value]]] = {}
        #: The buffer of each access to UB, once TileLang has given the buffers addresses.
        self.places: Mapping[int, Placed] = {}
        #: Whether TileLang compiles with `tl.enable_fast_math`.
        self.is_fast_math = False
        self._intrinsics, self._definition = intrinsics, definition
        # Each entry holds its node too, since the identity of a freed node is used again.
        self._bound: dict[int, tuple[Any, list[Value]]] = {}
        self._readers: dict[str, Callable[[Any], Value]] = {
            "Broadcast": lambda node: self._in_lane(node, node.value),
            "BufferLoad": self._load,
            "Cast": lambda node: self._converted(node.value, node),
            "FloatImm": self._literal,
            "IntImm": self._literal,
            "Let": self._let,
            "Not": lambda node: self._inverted(node.a),
            "Ramp": self._ramp,
            "Select": self._select,
            "Shuffle": self._shuffle,
            "Var": self._variable,
        }

    def bind(self, node: Any, values: list[Value]) -> None:
        self._bound[identity(node)] = node, values

    def bound(self, node: Any) -> list[Value]:
        return entry[1] if (entry := self._bound.get(identity(node))) else []

    def results(self, node: Any) -> list[Value]:
        """All values of an expression: a call, or a variable bound to one, may have two or none."""
        if isinstance(node, tirx.Var):
            return self.bound(node) or [self._variable(node)]
        if not isinstance(node, tirx.Call):
            return [self.value(node)]
        if (key := identity(node)) not in self._bound and key not in self.calls:
            self.calls[key] = node, self._call(callee(node), node)
        return (self._bound.get(key) or self.calls[key])[1]

    def value(self, node: Any) -> Value:
        kind = type(node).__name__
        if reader := self._readers.get(kind):
            return reader(node)
        if kind == "Call":
            return next(iter(self.results(node)), None) or self.storage.unknown()
        if kind in arithmetic.BINARY or kind in arithmetic.COMPARISONS:
            return self._binary(kind, node, node.a, node.b)
        return self.opaque(f"`{kind}`", node, [])

    def number(self, node: Any, wanted: Number) -> Value:
        """Builds a scalar, and converts it to the wanted type."""
        value, number = self.value(node), number_of(str(node.dtype))
        if number is None or value.type not in (number.type, INDEX):
            return self.opaque_value(f"`{node.dtype}` as a scalar", [value], wanted.type)
        if value.type == INDEX:
            value = self.builder.cast(value, number.type)
        return arithmetic.convert(self.builder, value, number, wanted)

    def integer(self, node: Any, dtype: str = "int64") -> Value:
        wanted = number_of(dtype)
        assert wanted is not None
        if (known := literal(node)) is not None:
            return self.storage.constant(known, wanted.type)
        return self.number(node, wanted)

    def index(self, node: Any) -> Value:
        """An integer as an `index`. Sums are widened first, since an address does not wrap."""
        if (known := literal(node)) is not None:
            return self.storage.constant(known)
        kind, number = type(node).__name__, number_of(str(node.dtype))
        if number is None or number.kind == FLOAT:
            return self.opaque_value(f"`{node.dtype}` as an index", [self.value(node)], INDEX)
        if kind in ("Add", "Sub", "Mul") and number.kind == SIGNED and number.bits >= 32:
            lhs, rhs = self.index(node.a), self.index(node.b)
            if kind == "Add":
                return self.plus(lhs, rhs)
            return arithmetic.binary(self.builder, kind, SIGNED, lhs, rhs)
        if kind == "Cast" and (str(node.value.dtype), str(node.dtype)) == ("int32", "int64"):
            return self.index(node.value)
        if kind == "FloorDiv" and literal(node.a) is not None and literal(node.b):
            return self.storage.constant(node.a.value // node.b.value)  # a merged buffer's start
        if kind == "Var" and (value := self._variable(node)).type == INDEX:
            return value
        return self.builder.cast(self.number(node, number), INDEX, number.kind == SIGNED)

    def plus(self, lhs: Value, rhs: Value) -> Value:
        """Adds two indices. Most addresses have a zero term, which needs no op."""
        if (zero := self.storage.constant(0)) in (lhs, rhs):
            return rhs if lhs is zero else lhs
        return self.builder.arith("addi", lhs, rhs)

    def condition(self, node: Any) -> Value:
        return self.number(node, Number(I1, UNSIGNED, 1))

    def opaque(self, what: str, node: Any, operands: Sequence[Any]) -> Value:
        """Builds an opaque op for an expression whose meaning is not known."""
        values = [
            self.value(operand) for operand in operands if not isinstance(operand, tirx.StringImm)
        ]
        # A register of one lane has a scalar's dtype.
        is_scalar = not any(value.type and value.type.is_virtual for value in values)
        number = self._number_of(node) if is_scalar else None
        return self.opaque_value(what, values, number.type if number else None)

    def opaque_value(self, what: str, operands: list[Value], type: Type | None) -> Value:
        self.untranslated.append(Unchecked(self.builder.span, what))
        return self.builder.opaque(operands, [type]).results[0]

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
        values, count = list[Value](), split_dtype(str(node.dtype))[1]
        for lane in wanted or range(count):
            with self.in_lane(lane if count > 1 else None):
                values.append(self.typed(node))
        return values

    def _number_of(self, node: Any) -> Number | None:
        dtype = str(node.dtype)
        return number_of(dtype) if self.lane is not None or split_dtype(dtype)[1] == 1 else None

    def typed(self, node: Any) -> Value:
        """The node's value with the type of its dtype. A loop counter is otherwise an `index`."""
        value, number = self.value(node), self._number_of(node)
        return self.builder.cast(value, number.type) if number and value.type == INDEX else value

    def _literal(self, node: Any) -> Value:
        if number := number_of(str(node.dtype)):
            return self.storage.constant(node.value, number.type)
        return self.builder.constant(node.value, type_of(self.session.surface, str(node.dtype)))

    def _variable(self, variable: Any) -> Value:
        if entry := self._bound.get(identity(variable)):
            if self.lane is not None and len(entry[1]) > 1:
                return entry[1][self.lane]
            return next(iter(entry[1]), None) or self.storage.unknown()
        if pointer := self.storage.known_pointer(variable):
            return pointer
        if isinstance(defined := self._definition(variable), tirx.PrimExpr):
            self.bind(variable, self.results(defined))
        else:
            with self.storage.in_prologue():
                self.bind(variable, [self.opaque(f"the variable `{variable.name}`", variable, [])])
        return self._variable(variable)

    def _let(self, node: Any) -> Value:
        is_scalar = self.lane is None
        self.bind(node.var, self.results(node.value) if is_scalar else self.lanes(node.value))
        return self.value(node.body)

    def _binary(self, operator: str, node: Any, lhs: Any, rhs: Any) -> Value:
        if (number := self._number_of(lhs)) is None:
            return self.opaque(f"`{operator}` on `{lhs.dtype}`", node, [lhs, rhs])
        operands = self.number(lhs, number), self.number(rhs, number)
        return arithmetic.binary(self.builder, operator, number.kind, *operands)

    def _inverted(self, operand: Any) -> Value:
        if (number := self._number_of(operand)) is None:
            return self.opaque(f"inverting `{operand.dtype}`", operand, [operand])
        ones = self.storage.constant(1 if number.type == I1 else -1, number.type)
        return self.builder.arith("xori", self.number(operand, number), ones)

    def _converted(self, operand: Any, node: Any) -> Value:
        if number := self._number_of(node):
            return self.number(operand, number)
        return self.opaque(f"a cast to `{node.dtype}`", node, [operand])

    def _select(self, node: Any) -> Value:
        operands = [node.condition, node.true_value, node.false_value]
        if (number := self._number_of(node)) is None:
            return self.opaque(f"`Select` on `{node.dtype}`", node, operands)
        choices = (self.number(choice, number) for choice in operands[1:])
        return self.builder.arith("select", self.condition(node.condition), *choices)

    def _in_lane(self, node: Any, scalar: Any) -> Value:
        if self.lane is None:
            return self.opaque(f"`{node.dtype}` outside a register", node, [scalar])
        return self.value(scalar)

    def _ramp(self, node: Any) -> Value:
        return self._in_lane(node, node.base + node.stride * (self.lane or 0))

    def _shuffle(self, node: Any) -> Value:
        lane = literal(node.indices[(self.lane or 0) % len(node.indices)])
        if lane is not None and self._number_of(node):
            for vector in node.vectors:
                if lane < (count := split_dtype(str(vector.dtype))[1]):
                    return self.lanes(vector, range(lane, lane + 1))[0]
                lane -= count
        return self.opaque("`Shuffle`", node, node.vectors)

    def reinterpreted(self, node: Any) -> Value | None:
        """The bits of a scalar or a short vector, as the current lane of another dtype."""
        source, target = number_of(str(node.args[0].dtype)), self._number_of(node)
        if source is None or target is None:
            return None
        start = (self.lane or 0) * target.bits if split_dtype(str(node.dtype))[1] > 1 else 0
        (first, skipped), count = divmod(start, source.bits), max(target.bits // source.bits, 1)
        parts = self.lanes(node.args[0], range(first, first + count))
        if any(part.type != source.type for part in parts):
            return None
        return arithmetic.repacked(self.builder, parts, source, target, skipped)

    def _call(self, name: str, node: Any) -> list[Value]:
        arguments = node.args
        if name.endswith(".pair_get"):
            at = literal(arguments[1]) or 0
            return self.results(arguments[0])[at : at + 1]
        if (results := self._intrinsics(name, node)) is not None:
            return results
        if name in _OF_ELEMENT or name == _OF_DATA:
            return [self.pointer(node)]
        if name in arithmetic.BINARY:
            return [self._binary(name, node, *arguments)]
        if name == "tirx.bitwise_not":
            return [self._inverted(arguments[0])]
        if name == "tirx.likely":
            return self.results(arguments[0])
        if name == "tirx.if_then_else":
            branches = (partial(self.typed, branch) for branch in arguments[1:])
            return [self.choose(self.condition(arguments[0]), *branches)]
        if name == "tirx.isnan":
            return [self._binary("NE", node, arguments[0], arguments[0])]
        if name == "tirx.isfinite":
            return [self.value(tirx.abs(arguments[0]) < tirx.const(math.inf, arguments[0].dtype))]
        number = self._number_of(node)
        if number and number.kind == FLOAT and name in arithmetic.FLOAT_FUNCTIONS:
            operands = [self.number(argument, number) for argument in arguments]
            return [self.builder.value(arithmetic.FLOAT_FUNCTIONS[name], operands, number.type)]
        if number and name == "tirx.sigmoid":
            return [self.value(1 / (1 + tirx.exp(-arguments[0])))]
        if number and name == "tl.infinity":
            return [self.storage.constant(math.inf, number.type)]
        return [self.opaque(f"`{name or 'a call'}`", node, arguments)]

    def address(self, node: Any) -> BufferPlace:
        """Where an element of a buffer is, or what a pointer expression points to."""
        name = callee(node)
        if name in _OF_ELEMENT:
            return self.address(node.args[0])
        if name == _OF_DATA:
            annotation, data, offset = node.args[:3]
            dtype = str(annotation.dtype)
            return self.placed(node, dtype) or self._at(data, dtype, self.index(offset))
        if isinstance(node, tirx.BufferLoad) and str(node.dtype) != "handle":
            return self.element(node.buffer, node.indices)
        return BufferPlace(self.value(node), self.storage.constant(0))

    def pointer(self, node: Any) -> Value:
        if variable := self.slot(node):  # whoever gets its address may change it
            self.storage.escape(variable, is_written=True)
            return self.opaque("the address of a register", node, [])
        pointer, offset = self.address(node)
        is_start = offset is self.storage.constant(0)
        return pointer if is_start else self.builder.addptr(pointer, offset)

    def element(self, buffer: Any, indices: Sequence[Any]) -> BufferPlace:
        dtype = str(buffer.dtype)
        flat = self._flat_index(buffer, [self._of_element(index, dtype) for index in indices])
        return self._at(buffer.data, dtype, flat)

    def placed(self, access: Any, dtype: str) -> BufferPlace | None:
        """The address of an access to UB from the start of its own buffer, if that is known."""
        if (place := self.places.get(identity(access))) is None:
            return None
        offset = self.index(self._of_element(place.offset, dtype))
        return self._from(self.storage.start_of(place.buffer, dtype), dtype, offset)

    def _of_element(self, index: Any, dtype: str) -> Any:
        """A ramp counts a buffer's elements, each of which may hold several lanes."""
        if self.lane is None or not isinstance(index, tirx.Ramp):
            return index
        return index.base + index.stride * (self.lane // split_dtype(dtype)[1])

    def _at(self, data: Any, dtype: str, offset: Value) -> BufferPlace:
        return self._from(self.storage.pointer(data, dtype), dtype, offset)

    def _from(self, start: Value, dtype: str, offset: Value) -> BufferPlace:
        """An element of a buffer may itself be a short vector."""
        lane = self.storage.constant((self.lane or 0) % split_dtype(dtype)[1])
        return BufferPlace(start, self.plus(self.storage.scaled(offset, dtype), lane))

    def folded(self, node: Any) -> int | Value:
        """An integer as a Python number if it is a literal, and else as an `index`."""
        return self.index(node) if (known := literal(node)) is None else known

    def strides(self, buffer: Any) -> list[Index]:
        if buffer.strides:
            return [self.folded(stride) for stride in buffer.strides]
        return self.storage.buffers.dense_strides([None, *map(self.folded, buffer.shape[1:])])

    def _flat_index(self, buffer: Any, indices: Sequence[Any]) -> Value:
        buffers, starts = self.storage.buffers, [self.folded(index) for index in indices]
        is_negative = any(isinstance(start, int) and start < 0 for start in starts)
        sizes = [self.folded(size) if is_negative else None for size in buffer.shape]
        flat = buffers.flat_index(starts, sizes, self.strides(buffer))
        return buffers.value(buffers.add(flat, self.folded(buffer.elem_offset)))

    def slot(self, node: Any) -> Value | None:
        """The variable that a pointer expression names, if it is to a register's slot."""
        name = callee(node)
        if name in _OF_ELEMENT and isinstance(load := node.args[0], tirx.BufferLoad):
            return self.variable_at(load.buffer, load.indices)
        if name == _OF_DATA:
            return self.storage.slot(node.args[1], partial(self.index, node.args[2]))
        return None

    def variable_at(self, buffer: Any, indices: Sequence[Any]) -> Value | None:
        return self.storage.slot(buffer.data, partial(self._flat_index, buffer, indices))

    def _load(self, node: Any) -> Value:
        buffer = node.buffer
        if variable := self.variable_at(buffer, node.indices):
            return self.storage.buffers.read(variable)
        if not self.storage.holds_registers(buffer):
            if self.lane is not None or split_dtype(str(node.dtype))[1] == 1:
                return self.load(self.element(buffer, node.indices), str(node.dtype))
            pointer = self.storage.pointer(buffer.data, str(buffer.dtype))
            return self.opaque_value(f"a load of `{node.dtype}`", [pointer], None)
        self.storage.forget(buffer.data, is_written=False)
        value = self.opaque(f"a run-time index into `{buffer.name}`", node, [])
        if identity(buffer.data) in self.storage.registers:
            value.type, value.name = self.storage.register_type(buffer), buffer.name
        return value

    def load(self, address: BufferPlace, dtype: str) -> Value:
        element = address.pointer.type and address.pointer.type.element
        value = self.builder.value("pto.load", address, scalar(element))
        if (number := number_of(dtype)) is None or number.kind == FLOAT:
            return value
        if number.type == I1:
            return self.builder.compare("ne", value, self.storage.constant(0, scalar(element)))
        return self.builder.cast(value, number.type)

    def store(self, address: BufferPlace, value: Value, dtype: str) -> None:
        pointer = address.pointer
        held = scalar(pointer.type and pointer.type.element)
        if (number := number_of(dtype)) and value.type == number.type:
            value = value if number.kind == FLOAT else self.builder.cast(value, held, False)
        if value.type == held:
            self.builder.create("pto.store", [*address, value])
        else:
            self.opaque_value(f"a store of `{dtype}`", [pointer, value], None)
