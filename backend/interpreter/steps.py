"""`Step`, from which an op's semantics are prepared, and `OpTable`, which registers them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.access import Accessor
from ptoas_check.backend.interpreter.alignment import AlignmentCheck
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import Number, Scalar, agreeing, as_scalar, signed
from ptoas_check.backend.interpreter.undefined import (
    UNSPECIFIED,
    Cause,
    Influence,
    partly_undefined,
)
from ptoas_check.backend.interpreter.values import Execute, Mixed, merged_lists, taken
from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.target.instructions import Handlers, Instruction, type_of
from ptoas_check.rules.table import SCALAR_PIPE
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits
from ptoas_check.validator.ir.core import Value

__all__ = ["Execute", "OpTable", "Step"]

_T = TypeVar("_T")

#: By the full name of each op, the function that makes its `Execute` from its `Step`.
OpTable = Handlers


class Step:
    """One op of a kernel, with the helpers that its handler and the observers need."""

    #: The kinds of value that are plain bits, and so fit in one array however the rows differ.
    BIT_KINDS = ("scalar", "vreg", "mask", "physical_vreg", "physical_mask")
    #: What the handler has made, before any observer wrapped it. It takes the values of `operands`.
    execute: Execute

    def __init__(self, machine: Machine, instruction: Instruction) -> None:
        self.machine, self.instruction, self.hardware = machine, instruction, machine.hardware
        self.op, self.mnemonic = instruction.op, instruction.mnemonic
        self.operands = (*instruction.inputs, *instruction.keywords.values())
        self.effects = effects_of(self.op, self.hardware.rules)
        self.touches_memory = False

    @property
    def passes_values_on(self) -> bool:
        """Whether the op gives its operands to a region or a function, and does not look inside."""
        return bool(self.op.regions) or self.op.name == "func.call"

    @cached_property
    def gives_bits(self) -> bool:
        return all(result.type and result.type.kind in self.BIT_KINDS for result in self.op.results)

    def element(self, value: Value) -> Element:
        return self.hardware.element(type_of(value).element)

    def input_lanes(self, position: int = 0) -> int:
        return type_of(self.instruction.inputs[position]).lanes or 0

    def input_element(self, position: int = 0) -> Element:
        """The type as which the op reads the lanes of an input: never signless."""
        return self.instruction.reading(self.element(self.instruction.inputs[position]))

    def by_value(self, operands: Sequence[Any]) -> dict[Value, Any]:
        """What each operand holds."""
        return dict(zip(self.operands, operands, strict=True))

    def choice(self, attribute: str, choices: Mapping[str, _T], default: str = "") -> _T:
        word = self.instruction.text(attribute, default)
        if word not in choices:
            raise not_implemented(f"`{self.op.name}` with the {attribute} `{word}`")
        return choices[word]

    def require(self, holds: bool, need: str) -> None:
        if not holds:
            raise Fault("run-fault", f"`{self.op.name}` needs {need}")

    def listed(self, outcome: Any) -> list[Any]:
        """The results in what an `Execute` has given."""
        return [outcome] if len(self.op.results) == 1 else list(outcome) if self.op.results else []

    def unlisted(self, results: list[Any]) -> Any:
        return results[0] if len(self.op.results) == 1 else results

    def left_open(self, bits: Any, shadow: Any, reason: str, help: str) -> Any:
        """A result of which the specification does not define the bits in `shadow`."""
        fault = Fault(UNSPECIFIED, reason, self.op, help)
        return partly_undefined(bits, shadow, Cause(fault, Influence.COMPUTED))

    def use(self, what: str) -> Label:
        return Label(self.op.span, f"the undefined bits go into {what} here")

    def blame(self, cause: Cause, what: str) -> None:
        """Reports undefined bits on which this op cannot act."""
        self.machine.blame(cause.used(Influence.DECISIVE, self.use(what)), self.use(what))

    def access(self) -> Accessor:
        self.touches_memory = True
        return Accessor(self.machine, self.op, self.pipe)

    @cached_property
    def pipe(self) -> str | None:
        """Inside a region that runs on a pipe, such as a vector scope, all ops run on that pipe."""
        rules, ancestors = self.hardware.rules, list(self.op.ancestors())
        for ancestor in ancestors:
            if (effects := effects_of(ancestor, rules)) and effects.pipe:
                return effects.pipe
        pipe = self.effects.pipe if self.effects else None
        # A function may be called both inside such a region and outside.
        return None if pipe == SCALAR_PIPE and any(op.callers for op in ancestors) else pipe

    def getter(self, register: str, initial: int = 0) -> Callable[[], Scalar]:
        """Reads a special register of each running core."""

        def read() -> Scalar:
            values = self.machine.registers.get(register)
            return initial if values is None else as_scalar(values[self.machine.rows.slots])

        return read

    def setter(self, register: str, initial: int = 0) -> Callable[[Scalar], None]:
        def write(value: Scalar) -> None:
            machine = self.machine
            values = np.full(
                len(machine.batch), machine.registers.get(register, initial), np.uint64
            )
            values[machine.rows.slots] = value
            machine.registers[register] = values

        return write

    def alignment(self, role: str | None = None, moves_blocks: bool = True) -> AlignmentCheck:
        return AlignmentCheck(self.machine, self.op, role, moves_blocks)

    def as_signed(self, value: Value) -> Callable[[Scalar], Number]:
        """Reads the bits of `value` as a number that may be negative."""
        bits = integer_bits(value.type) or INDEX_BITS
        return lambda scalar: signed(scalar, bits)

    def address(self, position: int) -> Callable[[Pointer, Scalar], Pointer]:
        """Adds the input at `position`, an offset in elements, to a pointer."""
        bits = integer_bits(self.instruction.inputs[position].type) or INDEX_BITS
        if bits == INDEX_BITS:  # addresses wrap at this width, so the sign does not matter
            return Pointer.plus
        return lambda base, offset: base.plus(signed(offset, bits))

    def uniform(self, execute: Execute, addresses: bool = False) -> Execute:
        """Lets `execute` take plain `int`s: it runs for each group of rows that agree on them.

        With `addresses`, the rows of a group also agree on the address of each pointer.
        """

        def key(operand: Any) -> Array | None:
            if addresses and isinstance(operand, Pointer):
                operand = operand.address
            return operand if isinstance(operand, np.ndarray) and operand.ndim == 1 else None

        return self._in_groups(execute, key)

    def unmixed(self, execute: Execute) -> Execute:
        """The same for groups of rows in which no operand is `Mixed`."""
        return self._in_groups(execute, lambda value: value.which if type(value) is Mixed else None)

    def _in_groups(self, execute: Execute, key: Callable[[Any], Array | None]) -> Execute:
        machine = self.machine

        def run(*operands: Any) -> Any:
            if not (keys := [array for array in map(key, operands) if array is not None]):
                return execute(*operands)
            parts = []
            for picks in agreeing(keys):
                with machine.only(picks):
                    outcome = execute(*(taken(value, picks) for value in operands))
                    parts.append((picks, self.listed(outcome)))
            return self.unlisted(merged_lists(parts, len(machine.rows)))

        return run
