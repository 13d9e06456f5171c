"""Works out which scalars of a program are constants, and which are surely not."""

from __future__ import annotations

import operator
from bisect import bisect_right
from collections.abc import Callable

from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation

_FOLDS: dict[str, Callable[..., int]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": min,
    "arith.maxsi": max,
    "arith.index_cast": int,
    "arith.index_castui": int,
}
# Past this a result may have wrapped round, which depends on its type.
_LARGEST_FOLDED = 1 << 15


class Facts:
    """Give it every op that the engine does not see, in source order."""

    def __init__(self, ops: list[ParsedOperation]) -> None:
        self._called = {op.symbol for op in ops if op.name == "func.call"}
        self._tiles: dict[str | None, list[tuple[int, Value]]] = {}

    def learn(self, op: ParsedOperation) -> None:
        if op.name == "arith.constant":
            if isinstance(value := op.attributes.get("value"), int | float) and op.results:
                op.results[0].constant = value
        elif op.name in _FOLDS and len(op.results) == 1:
            _fold(op)
        elif op.name == "func.func":
            self._tiles = {}
            # A function that is called gets inlined, and then its arguments may be constants.
            if op.regions and op.symbol not in self._called:
                for argument in op.regions[0][0].arguments:
                    argument.runtime = True
        elif op.name == "scf.for" and op.regions and op.regions[0][0].arguments:
            op.regions[0][0].arguments[0].runtime = _runs_twice(*op.operands[:3])
        elif op.name == "pto.alloc_tile" and op.syntax.head.startswith("addr") and op.results:
            self._place(op.results[0], op.operands[0].constant if op.operands else None)

    def _place(self, tile: Value, address: float | None) -> None:
        if not isinstance(address, int) or tile.type is None:
            return
        placed = self._tiles.setdefault(tile.type.space, [])
        at = bisect_right(placed, address, key=lambda entry: entry[0])
        if at and placed[at - 1][0] == address:  # another view of the same bytes
            tile.room = placed[at - 1][1].room
            return
        if at:
            placed[at - 1][1].room = address - placed[at - 1][0]
        if at < len(placed):
            tile.room = placed[at][0] - address
        placed.insert(at, (address, tile))


def _fold(op: ParsedOperation) -> None:
    result, constants = op.results[0], [value.constant for value in op.operands]
    unary = _FOLDS[op.name] is int
    if len(constants) != (1 if unary else 2):
        return
    if all(isinstance(constant, int) for constant in constants):
        folded = _FOLDS[op.name](*constants)
        wide = result.type is not None and result.type.element in ("index", "i64")
        if abs(folded) < (1 << 62 if wide else _LARGEST_FOLDED):
            result.constant = folded
    elif 0 not in constants or op.name != "arith.muli":
        unknown = [value for value in op.operands if value.constant is None]
        result.runtime = len(unknown) == 1 and unknown[0].runtime


def _runs_twice(*bounds: Value) -> bool:
    """A loop that runs once is unrolled, and its counter becomes a constant."""
    if len(bounds) != 3:
        return False
    start, stop, step = (bound.constant for bound in bounds)
    if start is None or stop is None or step is None:
        return bounds[1].runtime and start is not None
    return stop - start > step
