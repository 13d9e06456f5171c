"""Reads the MLIR values of one trace as the engine's values."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from ptodsl import pto
from ptodsl._surface_values import unwrap_surface_value

from ptoas_check.frontends.common.calls import UNKNOWN, Element
from ptoas_check.frontends.common.scalars import combined, loop_counter
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.ptodsl.tiles import room_after
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.terms import TermError, parse_type
from ptoas_check.validator.ir.types import Type

#: The MLIR bindings that PTODSL has loaded. Upstream's wheel moves them into its own package.
ir: Any = sys.modules.get("ptoas.mlir.ir") or sys.modules["mlir.ir"]

_ARITHMETIC = {"arith.addi": "+", "arith.subi": "-", "arith.muli": "*"}
_CASTS = ("arith.index_cast", "arith.index_castui", "builtin.unrealized_conversion_cast")
_DEEPEST_SCALAR = 32


class TracedValues:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._results: dict[Any, Value] = {}
        self._others: dict[Any, Value] = {}
        self._uses: Counter[Any] = Counter()
        self._elements = {
            id(dtype): element
            for name, element in session.surface.dtypes.items()
            if (
                dtype := reduce(
                    lambda owner, part: getattr(owner, part, None), name.split("."), pto
                )
            )
        }

    def clear(self) -> None:
        for table in (self._results, self._others, self._uses):
            table.clear()

    def neutral(self, given: Any) -> object:
        """An argument as the translator takes it."""
        if given is None or isinstance(given, int | float | str):
            return given
        if isinstance(given, tuple | list):
            return tuple(map(self.neutral, given))
        if id(given) in self._elements:
            return Element(self._elements[id(given)])
        if isinstance(given, ir.Type):
            return Element(str(given))
        if not isinstance(raw := unwrap_surface_value(given), ir.Value):
            return UNKNOWN
        self._uses[raw] += 1
        value = self._value(raw)
        if value.type and value.type.kind == "tile":
            value.room = self._room(raw, value.type)
        return value

    def remember(self, built: Any, results: Sequence[Value]) -> None:
        for each, value in zip(built if type(built) is tuple else [built], results, strict=False):
            if isinstance(raw := unwrap_surface_value(each), ir.Value):
                self._results[raw] = value

    def keep_those_used_elsewhere(self, module: Any) -> None:
        """Tells the engine of the uses that no guarded call made, such as a loop's yield."""
        uses = Counter(operand for op in _operations(module.operation) for operand in op.operands)
        for raw, value in self._results.items():
            if uses[raw] > self._uses[raw]:
                self.session.keep(value)

    def _value(self, raw: Any, depth: int = 0) -> Value:
        if known := self._results.get(raw) or self._others.get(raw):
            return known
        value = self._others[raw] = Value(self._type(raw))
        if value.type and value.type.kind == "scalar" and depth < _DEEPEST_SCALAR:
            facts = self._facts(raw, depth + 1)
            value.constant, value.runtime = facts.constant, facts.runtime
        return value

    def _type(self, raw: Any) -> Type | None:
        try:
            type = parse_type(str(raw.type))
        except TermError:
            return None
        if type.kind == "other":
            return None
        return (
            type._replace(space=self.session.rules.space(type.space))
            if type.space is not None
            else type
        )

    def _facts(self, raw: Any, depth: int) -> Value:
        """Whether a scalar is a constant, or surely is not one."""
        if ir.BlockArgument.isinstance(raw):
            argument = ir.BlockArgument(raw)
            op = argument.owner.owner.operation
            if op.name == "scf.for" and argument.arg_number == 0:
                return loop_counter(None, *(self._value(op.operands[at], depth) for at in range(3)))
            return Value(runtime="pto.entry" in op.attributes)
        op = raw.owner.operation
        if op.name == "arith.constant" and ir.IntegerAttr.isinstance(op.attributes["value"]):
            return Value(constant=ir.IntegerAttr(op.attributes["value"]).value)
        if op.name in _CASTS:
            return self._value(op.operands[0], depth)
        if op.name in _ARITHMETIC:
            left, right = (self._value(operand, depth) for operand in op.operands)
            return combined(_ARITHMETIC[op.name], left, right, None)
        return Value()

    def _room(self, tile: Any, type: Type) -> int | None:
        if (
            ir.BlockArgument.isinstance(tile)
            or (start := self._address(tile.owner.operation)) is None
        ):
            return None
        starts = [
            address
            for op in _operations(tile.owner.operation.parent)
            if (address := self._address(op)) is not None
            and (other := self._type(op.results[0]))
            and other.space == type.space
        ]
        return room_after(start, sorted(starts))

    def _address(self, op: Any) -> int | None:
        if op.name != "pto.alloc_tile" or op.opview.addr is None:
            return None
        address = self._value(op.opview.addr).constant
        return address if isinstance(address, int) else None


def _operations(top: Any) -> Iterator[Any]:
    pending = [top]
    while pending:
        yield (op := pending.pop().operation)
        for region in op.regions:
            for block in region.blocks:
                pending.extend(block.operations)
