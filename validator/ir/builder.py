"""Builds IR without text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from ptoas_check.rules.loader import load_rules
from ptoas_check.validator.diagnostics.model import Label, Span
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.core import (
    NO_ATTRIBUTES,
    OPAQUE,
    Attribute,
    Block,
    FunctionType,
    Operation,
    Value,
    link_call,
)
from ptoas_check.validator.ir.dialects import assembly_of
from ptoas_check.validator.ir.types import I1, INDEX, Type, scalar

#: Operands in the generic order, or by role.
Operands = Sequence[Value] | Mapping[str, Value | Sequence[Value]]
Attributes = Mapping[str, Attribute]


class Builder:
    """Appends ops to `block`. Each gets the `span`, `labels` and `target` that are set then."""

    def __init__(self, block: Block | None = None) -> None:
        self.top = self.block = block or Block()
        self.span = Span("", 1)
        self.labels: Sequence[Label] = ()
        self.target: str | None = None

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def insert(self, op: Operation) -> Operation:
        return self.block.append(op)

    def create(
        self,
        name: str,
        operands: Operands = (),
        types: Iterable[Type | None] = (),
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Operation:
        """An op with results of these types."""
        values: list[Value] = []
        roles: tuple[str, ...] = ()
        if isinstance(operands, Mapping):
            for role, given in operands.items():
                listed = [given] if isinstance(given, Value) else given
                values += listed
                roles += (role,) * len(listed)
        else:
            values = list(operands)
            roles = _generic_roles(name, len(values))
        results = [Value(type) for type in types]
        op = Operation(name, values, roles, attributes, results, self.span)
        op.target, op.labels = self.target, self.labels
        return self.insert(op)

    def value(
        self,
        name: str,
        operands: Operands,
        type: Type | None,
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Value:
        """The result of a new op that has one."""
        return self.create(name, operands, [type], attributes).results[0]

    def opaque(self, operands: Sequence[Value], types: Iterable[Type | None] = ()) -> Operation:
        return self.create(OPAQUE, operands, types)

    def unknown(self, type: Type | None = None, operands: Sequence[Value] = ()) -> Value:
        """A value of which only the type is known. The operands escape."""
        return self.value(OPAQUE, operands, type)

    def constant(self, value: int | float, type: Type | None = INDEX) -> Value:
        return self.value("arith.constant", (), type, {"value": value})

    def arith(self, name: str, *operands: Value) -> Value:
        """An op such as `addi` or `select`, whose result has the type of its last operand."""
        return self.value(f"arith.{name}", operands, operands[-1].type)

    def compare(self, predicate: str, lhs: Value, rhs: Value, name: str = "cmpi") -> Value:
        return self.value(f"arith.{name}", [lhs, rhs], I1, {"predicate": predicate})

    def cast(self, value: Value, type: Type, is_signed: bool = True) -> Value:
        """An integer as another type of integer, by way of the signless types of `arith`."""
        have, want = integer_bits(value.type), integer_bits(type)
        if value.type is None or have is None or want is None:
            return self.value("builtin.unrealized_conversion_cast", [value], type)
        source = INDEX if value.type == INDEX else scalar(f"i{have}")
        result = INDEX if type == INDEX else scalar(f"i{want}")
        if value.type != type and source != result:
            if INDEX in (source, result):
                name = "index_cast" if is_signed else "index_castui"
            else:
                name = "trunci" if want < have else "extsi" if is_signed else "extui"
            value = self.value(f"arith.{name}", [self._as(value, source)], result)
        return self._as(value, type)

    def _as(self, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        return self.value("builtin.unrealized_conversion_cast", [value], type)

    def addptr(self, pointer: Value, elements: Value) -> Value:
        return self.value("pto.addptr", [pointer, self.cast(elements, INDEX)], pointer.type)

    @contextmanager
    def region(
        self, name: str, operands: Operands = (), attributes: Attributes = NO_ATTRIBUTES
    ) -> Iterator[Operation]:
        """Builds inside an op of one plain region, such as `pto.vecscope` or `builtin.module`."""
        op = self.create(name, operands, (), attributes)
        with self.inside(op.add_region()):
            yield op

    @contextmanager
    def function(
        self, name: str, arguments: Iterable[Value], attributes: Attributes = NO_ATTRIBUTES
    ) -> Iterator[Operation]:
        """Builds inside a function. It returns nothing unless its body ends in `func.return`."""
        op = self.create("func.func", (), (), {"sym_name": name, **attributes})
        with self.inside(op.add_region(arguments)) as body:
            try:
                yield op
            finally:
                returned = body.terminator or self.create("func.return")
                signature = FunctionType(_types(body.arguments), _types(returned.operands))
                op.attributes = {**op.attributes, "function_type": signature}

    def call(self, function: Operation, arguments: Sequence[Value]) -> Operation:
        returned = function.body.terminator
        types = [value.type for value in returned.operands] if returned else []
        call = self.create("func.call", arguments, types, {"callee": function.symbol})
        link_call(call, function)
        return call

    @contextmanager
    def for_loop(
        self,
        start: Value,
        stop: Value,
        step: Value,
        inits: Sequence[Value] = (),
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Iterator[Operation]:
        """Builds inside a loop. `op.body.arguments` are the counter and the carried values."""
        types = [value.type for value in inits]
        op = self.create("scf.for", [start, stop, step, *inits], types, attributes)
        with self.inside(op.add_region(Value(value.type, value.name) for value in (start, *inits))):
            op.body.arguments[0].name = None
            yield op

    def while_loop(self, inits: Sequence[Value] = ()) -> Operation:
        """An `scf.while`. End its first block in `scf.condition`, and its second in `scf.yield`."""
        op = self.create("scf.while", inits, [value.type for value in inits])
        for _ in range(2):
            op.add_region(Value(value.type, value.name) for value in inits)
        return op

    def if_else(self, condition: Value, types: Iterable[Type | None] = ()) -> Operation:
        """An `scf.if`. Build its two `blocks` with `inside`, and yield any results."""
        op = self.create("scf.if", [condition], types)
        for _ in range(2):
            op.add_region()
        return op

    def declare(self, type: Type | None, name: str | None) -> Value:
        """A mutable variable, for this block and those inside it."""
        variable = self.value("var.declare", (), type)
        variable.name = name
        return variable

    def read(self, variable: Value) -> Value:
        value = self.value("var.read", [variable], variable.type)
        value.name = variable.name
        return value

    def write(self, variable: Value, value: Value) -> None:
        self.create("var.write", [variable, value])


@cache
def _generic_roles(name: str, count: int) -> tuple[str, ...]:
    """The roles of operands that are given in order, which is that of the built-in rules."""
    assembly = assembly_of(name, load_rules())
    return (assembly and assembly.roles_for(count)) or ()


def _types(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple(value.type or Type("other", text="?") for value in values)
