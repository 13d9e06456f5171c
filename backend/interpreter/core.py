"""The state of a vector core, and the loop that steps it through a function.

Each op is prepared once, when its block is first entered, into a function from the values of its
operands to those of its results. Types, attributes and modes are settled by then.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Memory, Pointer
from ptoas_check.backend.interpreter.races import RaceDetector
from ptoas_check.backend.interpreter.taint import Taint
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.target.encodings import Element
from ptoas_check.validator.analysis.footprints import Footprints
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import VERBATIM, Block, Operation, Value

#: Regions and calls, one inside another. The limit keeps Python's own stack from overflowing.
MAX_DEPTH = 128

#: Buffers lie this far apart as integers, so that an address tells which one it is in.
_BUFFER_SPACING = 1 << 40

Frame = dict[Value, Any]
#: Reads the operands of one op from a frame, and writes its results there.
Action = Callable[[Frame], None]


class Options(NamedTuple):
    #: `None` if no count was given, in which case one core runs.
    cores: int | None
    #: For each core.
    max_steps: int
    #: Whether fresh UB holds NaN bytes, and not zeros.
    poison: bool


@dataclass
class Registers:
    """The special registers, which one op sets and later ops obey."""

    pad_value: bytes = b"\0"
    #: How a copy to GM combines with what is there, and as which type.
    atomic: str | None = None
    atomic_element: str = "f32"
    counts_elements: bool = False
    vector_mask: tuple[int, int] = ((1 << 64) - 1,) * 2


@dataclass
class _Body:
    actions: list[tuple[Operation, Action]]
    yielded: Sequence[Value]
    entries: int = 0


class Core:
    """Models each core of a launch in turn, so that an op is prepared once for all of them."""

    def __init__(
        self, kernel: Kernel, options: Options, prepare: Callable[[Core, Operation], Action]
    ) -> None:
        self.kernel, self.hardware, self.options = kernel, kernel.hardware, options
        self.footprints = Footprints(self.hardware.rules, Scalars(self.hardware.rules))
        self.index = 0
        #: The op that is running.
        self.op: Operation | None = None
        self.registers = Registers()
        self.races = RaceDetector(self.warn)
        self.taint = Taint(self.hardware.rules, self.warn)
        self.warnings: dict[tuple[Operation | None, str], Fault] = {}
        self.fresh_byte = 0xFF if options.poison else 0
        self._memories: list[Memory] = []
        self._local: list[Memory] = []
        self.ub = self.add_local_memory("UB", self.hardware.ub_bytes)
        self._prepare = prepare
        self._bodies: dict[Block, _Body] = {}
        self._frame: Frame = {}
        self._steps = self._depth = 0

    @property
    def executed(self) -> Counter[str]:
        """How often each op has run."""
        counts: Counter[str] = Counter()
        for body in self._bodies.values():
            for op, _ in body.actions:
                counts[op.name] += body.entries
        return counts

    def add_memory(self, name: str, space: str, data: Array, slack: int = 0) -> Memory:
        base = len(self._memories) * _BUFFER_SPACING
        self._memories.append(Memory(name, space, data, base, slack))
        return self._memories[-1]

    def add_local_memory(self, name: str, size: int, slack: int = 0) -> Memory:
        """Memory in UB, which each core finds fresh."""
        data = np.full(size + slack, self.fresh_byte, np.uint8)
        self._local.append(self.add_memory(name, "ub", data, slack))
        return self._local[-1]

    def pointer(self, address: int, space: str | None, element: Element) -> Pointer:
        """The pointer that an integer stands for."""
        number = (address + _BUFFER_SPACING // 2) // _BUFFER_SPACING
        memory = self._memories[number] if number < len(self._memories) else self.ub
        if memory.space != space:
            raise Fault("out-of-bounds", f"no buffer in {space} has the address {address}")
        return Pointer(memory, 0, element).plus_bytes(address - memory.base)

    def warn(self, fault: Fault) -> None:
        """An op gives each kind of warning once."""
        self.warnings.setdefault((fault.op, fault.code), fault)

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self.options.max_steps:
            reason = f"the kernel is still running after {self.options.max_steps} steps"
            raise Fault("step-limit", reason)

    def run(self, index: int, function: Operation, arguments: Sequence[Any]) -> None:
        """Runs a kernel from its start to its end, as the core with this index."""
        self.index, self.op, self.registers, self._steps = index, function, Registers(), 0
        for memory in self._local:
            memory.data.fill(self.fresh_byte)
        self.races.start_core()
        try:
            self.call(function, arguments)
        except Fault as fault:
            fault.op = fault.op or self.op
            if (self.options.cores or 1) > 1 and fault.code != "not-implemented":
                fault.reason += f" (on core {index})"
            raise
        self.races.end_core()

    def call(self, function: Operation, arguments: Sequence[Any]) -> list[Any]:
        caller, self._frame = self._frame, {}
        results = self.enter(function.body, arguments)
        self._frame = caller
        return results

    def enter(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Runs a block, and returns the operands of its terminator."""
        if self._depth == MAX_DEPTH:
            raise Fault("step-limit", f"calls and regions nest deeper than {MAX_DEPTH} levels")
        parent, frame, tainted = self.op, self._frame, self.taint.vectors
        body = self._bodies.get(block) or self._prepared(block)
        self.op = parent
        self.spend(1 + len(body.actions))
        body.entries += 1
        self._depth += 1
        frame.update(zip(block.arguments, arguments, strict=True))
        for self.op, action in body.actions:
            action(frame)
            if tainted:
                self.taint.propagate(self.op, frame)
        self.op = parent
        self._depth -= 1
        return [frame[value] for value in body.yielded]

    def _prepared(self, block: Block) -> _Body:
        last = block.terminator
        end = None if last is None or last.name.startswith("cf.") else last
        ops = [op for op in block.operations if op is not end and op.name != VERBATIM]
        actions = [(op, self._action(op)) for op in ops]
        self._bodies[block] = _Body(actions, end.operands if end else ())
        return self._bodies[block]

    def _action(self, op: Operation) -> Action:
        """An op that cannot be prepared is a fault only when the run reaches it."""
        self.op = op
        try:
            return self._prepare(self, op)
        except Fault as fault:
            deferred = fault

        def refuse(frame: Frame) -> NoReturn:
            raise deferred

        return refuse
