"""The path that a core takes through a kernel, as a tree in which equal parts are one object."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from ptoas_check.validator.ir import Block, Operation


class BlockRun:
    """One run of a block."""

    def __init__(self, block: Block, inner: dict[Operation, "Repeats"]) -> None:
        self.block = block
        #: What ran inside each of the block's loops, branches, scopes and calls.
        self.inner = inner

    def children(self) -> Iterator[tuple["BlockRun", int]]:
        return (repeat for repeats in self.inner.values() for repeat in repeats)


#: Runs in order, each with the number of times that it is repeated.
Repeats = tuple[tuple[BlockRun, int], ...]


class PathReader:
    """Rebuilds paths from the order in which blocks were entered."""

    def __init__(self) -> None:
        self._runs: dict[object, BlockRun] = {}
        self._holders: dict[Block, list[Operation]] = {}
        self._pending: list[Block] = []

    def read(self, entered: Iterable[Block]) -> BlockRun:
        self._pending = list(entered)[::-1]
        return self._next_run()

    def _next_run(self) -> BlockRun:
        block = self._pending.pop()
        if block not in self._holders:
            self._holders[block] = [op for op in block.operations if op.regions or op.symbol]
        inner = {
            op: tuple((run, len(list(equal))) for run, equal in groupby(self._runs_inside(op)))
            for op in self._holders[block]
        }
        return self._runs.setdefault((block, *inner.values()), BlockRun(block, inner))

    def _runs_inside(self, op: Operation) -> Iterator[BlockRun]:
        if not op.regions and self._pending:  # a call enters its function once
            yield self._next_run()
        while self._pending and self._pending[-1].parent is op:
            yield self._next_run()
