"""The state of one vector core, and the loop that steps it through a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import MALFORMED, Fault, blame, not_implemented
from ptoas_check.backend.interpreter.memory import Memory, Pointer
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.statements import TERMINATORS, functions_of
from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import Instruction, decode
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Region

#: Regions and calls, one inside another. The limit keeps Python's own stack from overflowing.
MAX_DEPTH = 128

#: Buffers lie this far apart as integers, so that an address tells which one it is in.
_BUFFER_SPACING = 1 << 40


class Step(NamedTuple):
    """What a handler gets besides the values of its operands."""

    core: Core
    instruction: Instruction

    @property
    def op(self) -> ParsedOperation:
        return self.instruction.op

    @property
    def mnemonic(self) -> str:
        return self.instruction.mnemonic

    @property
    def hardware(self) -> Hardware:
        return self.core.hardware

    @property
    def target(self) -> str | None:
        return self.op.target or self.core.default_target


class Core:
    def __init__(
        self, kernel: Kernel, handlers: Mapping[str, Callable[..., Any]], max_steps: int
    ) -> None:
        self.hardware = kernel.hardware
        self.functions = functions_of(kernel.program)
        self.default_target = kernel.settings.target
        self.ub = Memory("UB", "ub", np.zeros(self.hardware.ub_bytes, np.uint8))
        #: How often each op has run.
        self.executed: Counter[str] = Counter()
        #: Special registers, which one op sets and later ops obey.
        self.pad_value = b"\0"
        self.counts_elements = False
        self.vector_mask = ((1 << 64) - 1,) * 2
        self._memories = [self.ub]
        self._handlers = handlers
        self._max_steps = max_steps
        self._steps = 0
        self._depth = 0
        self._frame: dict[Value, Any] = {}
        self._decoded: dict[ParsedOperation, tuple[Callable[..., Any], Step]] = {}

    def add_memory(self, name: str, space: str, data: bytes) -> Memory:
        base = len(self._memories) * _BUFFER_SPACING
        self._memories.append(Memory(name, space, np.frombuffer(data, np.uint8).copy(), base))
        return self._memories[-1]

    def pointer(self, address: int, space: str | None, element: Element) -> Pointer:
        """The pointer that an integer stands for."""
        number = (address + _BUFFER_SPACING // 2) // _BUFFER_SPACING
        memory = self._memories[number] if number < len(self._memories) else self.ub
        if memory.space != space:
            raise Fault("out-of-bounds", f"no buffer in {space} has the address {address}")
        return Pointer(memory, 0, element).plus_bytes(address - memory.base)

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._max_steps:
            raise Fault("step-limit", f"the kernel is still running after {self._max_steps} steps")

    def call(self, function: ParsedOperation, arguments: Sequence[Any]) -> list[Any]:
        caller, self._frame = self._frame, {}
        results = self.enter(function.regions[0], arguments)
        self._frame = caller
        return results

    def enter(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        """Runs a region, and returns what its terminator hands on."""
        self.spend(1)
        if self._depth == MAX_DEPTH:
            raise Fault("step-limit", f"calls and regions nest deeper than {MAX_DEPTH} levels")
        self._depth += 1
        frame, block = self._frame, region[0]
        frame.update(zip(block.arguments, arguments, strict=True))
        results = []
        for op in block.operations:
            try:
                if op.name in TERMINATORS:
                    results = [frame[value] for value in op.operands]
                    break
                self._execute(op, frame)
            except Fault as fault:
                raise blame(fault, op) from None
            except MALFORMED as error:
                raise blame(error, op) from error
        self._depth -= 1
        return results

    def _execute(self, op: ParsedOperation, frame: dict[Value, Any]) -> None:
        """A handler returns its one result, a list of results, or `None`."""
        self.spend(1)
        self.executed[op.name] += 1
        handler, step = self._decoded.get(op) or self._decode(op)
        inputs = [frame[value] for value in step.instruction.inputs]
        keywords = {name: frame[value] for name, value in step.instruction.keywords.items()}
        outcome = handler(step, *inputs, **keywords)
        if op.results:
            results = outcome if isinstance(outcome, list) else [outcome]
            frame.update(zip(op.results, results, strict=True))

    def _decode(self, op: ParsedOperation) -> tuple[Callable[..., Any], Step]:
        instruction = decode(op)
        if instruction.name not in self._handlers:
            raise not_implemented(f"running `{op.name}`")
        self._decoded[op] = self._handlers[instruction.name], Step(self, instruction)
        return self._decoded[op]
