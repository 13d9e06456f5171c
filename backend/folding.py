"""A builder that folds constants, shares equal ops and hoists them, as it builds.

A pure op is made once, in the outermost block where its operands exist. So constants and masks are
shared and leave loops, and callers can ask for them wherever they need them.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from contextlib import contextmanager

from ptoas_check.backend.target.instructions import type_of
from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import scope_of
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import I1, INDEX, NO_ATTRIBUTES, Block, Operation, Type, Value, arith
from ptoas_check.validator.ir.builder import Attributes, Builder, Operands


class FoldingBuilder(Builder):
    """`value` and `values` build pure ops, `load` one that reads memory, and `create` any other."""

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self.scalars = Scalars(rules)
        #: What new values are named after.
        self.name: str | None = None
        #: The new ops that may go if nothing uses them.
        self.removable: set[Operation] = set()
        self._shared = defaultdict[Block, dict[Hashable, list[Value]]](dict)

    @contextmanager
    def loop(self, count: Value) -> Iterator[Value]:
        """`scf.for` from 0 up to `count`."""
        with self.for_loop(self.constant(0), count, self.constant(1)) as op:
            yield op.body.arguments[0]

    def values(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Type | None],
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> list[Value]:
        key, block = _key(name, operands, types, attributes), self.block
        homes = {value.home for value in operands}
        while key not in self._shared[block] and (outer := self._outside(block, homes)):
            block = outer
        if key not in self._shared[block]:
            self._shared[block][key] = self.load(name, operands, types, attributes)
            if block is not self.block:  # its last op is the one that is being built
                block.operations.insert(-1, op := self.block.operations.pop())
                op.block = block
        return self._shared[block][key]

    def value(
        self,
        name: str,
        operands: Operands,
        type: Type | None,
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> Value:
        assert isinstance(operands, Sequence), "the backend builds no op of the rules file"
        (result,) = self.values(name, operands, [type], attributes)
        is_signless = type is not None and str(type.element).startswith("i")
        if name in arith.OPS and is_signless and (number := self.known(result)) is not None:
            return self.constant(number, type)
        return result

    def load(
        self,
        name: str,
        operands: Sequence[Value],
        types: Sequence[Type | None],
        attributes: Attributes = NO_ATTRIBUTES,
    ) -> list[Value]:
        self.removable.add(op := self.create(name, operands, types, attributes))
        for result in op.results:
            result.name = self.name
        return op.results

    def adopt(self, op: Operation) -> None:
        """Shares a pure scalar op of the input with the ops that are built after it."""
        types = [result.type for result in op.results]
        key = _key(op.name, op.operands, types, op.attributes)
        self._shared[self.block].setdefault(key, op.results)

    def known(self, value: Value) -> int | None:
        """An integer, or the address of a pointer, if it is a constant."""
        number = self.scalars.constant(value)
        return number if isinstance(number, int) else None

    def constant(self, value: int | float, type: Type | None = INDEX) -> Value:
        if bits := arith.integer_bits(type):
            value = bool(value) if type == I1 else arith.signed(int(value), bits)
        return self.named(None, super().constant(value, type))  # the printer names it by its value

    def named(self, name: str | None, value: Value) -> Value:
        """Gives `value` a better name, unless it is the author's."""
        if value.producer in self.removable:
            value.name = name
        return value

    def add(self, lhs: Value, rhs: Value | int) -> Value:
        return self._combine("addi", lhs, rhs, identity=0)

    def multiply(self, lhs: Value, rhs: Value | int) -> Value:
        return self._combine("muli", lhs, rhs, identity=1)

    def clamp(self, value: Value, greatest: int) -> Value:
        """`value`, brought into the range from 0 to `greatest`."""
        not_negative = self.arith("maxsi", value, self.constant(0, value.type))
        return self.arith("minsi", not_negative, self.constant(greatest, value.type))

    def cast_pointer(self, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        return self.named(value.name, self.value("pto.castptr", [value], type))

    def addptr(self, pointer: Value, elements: Value) -> Value:
        if self.known(elements) == 0:
            return pointer
        return self.named(pointer.name, super().addptr(pointer, elements))

    def _combine(self, name: str, lhs: Value, rhs: Value | int, identity: int) -> Value:
        rhs = self.constant(rhs, type_of(lhs)) if isinstance(rhs, int) else rhs
        if self.known(rhs) == identity:
            return lhs
        return rhs if self.known(lhs) == identity else self.arith(name, lhs, rhs)

    def _outside(self, block: Block, homes: Container[Block | None]) -> Block | None:
        """The enclosing block, if an op whose operands are defined in `homes` may move there."""
        op = block.parent
        if op is None or block in homes or any(len(region) != 1 for region in op.regions):
            return None
        is_open = op.name.startswith("scf.") or scope_of(op, self.scalars.rules) == "opens"
        return op.block if is_open else None


def _key(
    name: str, operands: Sequence[Value], types: Sequence[Type | None], attributes: Attributes
) -> Hashable:
    # Attributes are compared by `repr`, as 0.0 equals -0.0.
    return name, *operands, *types, *attributes, *map(repr, attributes.values())
