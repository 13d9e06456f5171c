"""The observer that records what a profile is computed from."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import Rows
from ptoas_check.backend.profile.model import Direction, Traffic, UbBuffer
from ptoas_check.backend.profile.paths import BlockRun, PathReader
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import EXTENT, VERSIONS, Block, Value


class Recorder(Observer):
    def __init__(self) -> None:
        #: The path of each block of the grid, and the bytes that it moves from and to GM.
        self.paths: dict[int, BlockRun] = {}
        self.bytes: Counter[int] = Counter()
        self.has_simt = False
        #: For each source line, the number of bursts of each size.
        self._bursts: dict[tuple[str, int, Direction], Counter[int]] = defaultdict(Counter)
        #: The UB pointers that are made from a constant, each with that address.
        self._bases: dict[Value, int] = {}
        #: For each such address, the end of the bytes that were touched from there on.
        self._ends: dict[int, int] = {}
        self._entered: list[tuple[Block, bytes]] = []
        self._reader = PathReader()

    def start(self, machine: Machine) -> None:
        super().start(machine)
        scalars = Scalars(machine.hardware.rules)
        for op in machine.kernel.program.walk():
            type = op.results[0].type if op.name == "pto.castptr" else None
            address = scalars.constant(op.operands[0]) if type and type.space == "ub" else None
            if isinstance(address, int):
                self._bases[op.results[0]] = address
        self._addresses = sorted({0, *self._bases.values()})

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
            span = touch.op.span
            self._bursts[span.path, span.line, direction][touch.length] += int(bursts.sum())
            moved = enumerate((bursts * touch.length).tolist(), int(touch.rows.cores[0]))
            self.bytes.update(dict(moved))
        elif touch.memory is self.machine.addresses.ub and not touch.extent:
            low, high = touch.hull
            base = self._addresses[bisect_right(self._addresses, low) - 1]
            self._ends[base] = max(self._ends.get(base, 0), high)

    def traffic(self) -> Iterator[Traffic]:
        for key, bursts in sorted(self._bursts.items()):
            if total := sum(size * count for size, count in bursts.items()):
                yield Traffic(*key, total, dict(sorted(bursts.items())))

    def buffers(self) -> Iterator[UbBuffer]:
        """Where the program gives a buffer no size, the bytes that the run touched are its size."""
        names: dict[int, str] = {}
        for pointer, address in self._bases.items():
            names.setdefault(address, name := pointer.name or "")
            size, versions = pointer.attributes.get(EXTENT), pointer.attributes.get(VERSIONS)
            if isinstance(size, int) and isinstance(versions, int):
                yield UbBuffer(address, size, name, versions)
        for base, end in self._ends.items():
            limit = min((other for other in self._ends if other > base), default=end)
            yield UbBuffer(base, min(end, limit) - base, names.get(base, ""), 1)
