"""The observer that records what a profile is computed from."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Literal

import numpy as np

from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import Rows
from ptoas_check.backend.profile.paths import BlockRun, PathReader
from ptoas_check.validator.ir.core import Block, Operation

Direction = Literal["in", "out"]


class Recorder(Observer):
    def __init__(self, bases: list[int]) -> None:
        """`bases` are the sorted UB addresses at which the program places its buffers."""
        #: The path of each block of the grid, and the bytes that it moves from and to GM.
        self.paths: dict[int, BlockRun] = {}
        self.bytes: Counter[int] = Counter()
        #: The number of bursts of each size.
        self.bursts: dict[tuple[Operation, Direction], Counter[int]] = defaultdict(Counter)
        #: For each of `bases`, the end of the bytes that were touched from there on.
        self.ends: dict[int, int] = {}
        self.has_simt = False
        self._bases, self._reader = bases, PathReader()
        self._entered: list[tuple[Block, bytes]] = []

    def enter(self, block: Block, rows: Rows) -> None:
        if rows.threads is None:
            self._entered.append((block, rows.cores.tobytes()))
        else:
            self.has_simt = True

    def end(self, rows: Rows) -> None:
        """Cores that always ran together took one path, which is read once."""
        entered, self._entered = self._entered, []
        groups: dict[int, set[bytes]] = defaultdict(set)
        for group in {group for _, group in entered}:
            for core in np.frombuffer(group, rows.cores.dtype).tolist():
                groups[core].add(group)
        paths = {
            own: self._reader.read(block for block, group in entered if group in own)
            for own in set(map(frozenset, groups.values()))
        }
        self.paths |= {core: paths[frozenset(own)] for core, own in groups.items()}

    def read(self, touch: Touch) -> None:
        self._note(touch, "in")

    def write(self, touch: Touch, data: object) -> None:
        self._note(touch, "out")

    def _note(self, touch: Touch, direction: Direction) -> None:
        if touch.memory.space == "gm":
            bursts = np.bincount(touch.rows.cores[touch.runs()[0]] - touch.rows.cores[0])
            self.bursts[touch.op, direction][touch.length] += int(bursts.sum())
            moved = enumerate((bursts * touch.length).tolist(), int(touch.rows.cores[0]))
            self.bytes.update(dict(moved))
        elif touch.memory is self.machine.addresses.ub and not touch.extent:
            low, high = touch.hull
            base = self._bases[at - 1] if (at := bisect_right(self._bases, low)) else 0
            self.ends[base] = max(self.ends.get(base, 0), high)
