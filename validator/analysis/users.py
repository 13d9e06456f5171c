"""The uses of each value, and the ops that nothing uses."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ptoas_check.validator.ir import Block, Operation, Value


class Use(NamedTuple):
    op: Operation
    #: The position of the value among the operands of `op`.
    position: int


class Users:
    """The uses of values by the given ops, in source order. Later edits are not seen."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._uses: dict[Value, list[Use]] = {}
        for op in ops:
            for position, value in enumerate(op.operands):
                self._uses.setdefault(value, []).append(Use(op, position))

    def of(self, value: Value) -> Sequence[Use]:
        return self._uses.get(value, ())

    def of_results(self, op: Operation) -> list[Operation]:
        """The ops that use a result of `op`, once for each use."""
        return [use.op for result in op.results for use in self.of(result)]


def yielded(block: Block) -> Sequence[Value]:
    return block.terminator.operands if block.terminator else ()


def deciding_values(op: Operation) -> list[Value]:
    """The operands of `op`, and the values that its blocks yield or branch on."""
    return [*op.operands, *(value for block in op.blocks for value in yielded(block))]


def sweep(ops: Sequence[Operation], is_removable: Callable[[Operation], bool]) -> list[Operation]:
    """Returns the ops that survive dead-code elimination, from the last to the first."""
    live, used = [], set[Value]()
    for op in reversed(ops):
        if not (used.isdisjoint(op.results) and is_removable(op)):
            live.append(op)
            used.update(op.operands)
    return live
