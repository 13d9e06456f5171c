"""`Step`, which is all that an op's handler sees, and `OpTable`, which registers handlers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.access import Accessor
from ptoas_check.backend.interpreter.alignment import AlignmentCheck
from ptoas_check.backend.interpreter.arithmetic import reader
from ptoas_check.backend.interpreter.codecs import Array, Codec, storage
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rounding import rounder
from ptoas_check.backend.interpreter.rows import Number, Scalar, agreeing, signed
from ptoas_check.backend.interpreter.undefined import (
    UNSPECIFIED,
    Cause,
    Influence,
    partly_undefined,
)
from ptoas_check.backend.interpreter.values import Execute, Mixed, merged_lists, taken
from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.target.instructions import Handler, Handlers, Instruction, type_of
from ptoas_check.rules.table import SCALAR_PIPE, VECTOR_PIPE
from ptoas_check.validator.analysis.effects import effects_of, is_pure
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits
from ptoas_check.validator.sync.signals import vector_region

__all__ = ["Execute", "OpTable", "Step"]

_T = TypeVar("_T")
#: The kinds of value that are plain bits, and so fit in one array however the rows differ.
_BIT_KINDS = {"scalar", "vreg", "mask", "physical_vreg", "physical_mask"}


class Step(Instruction):
    """One op of a running kernel, with the helpers that its handler and the observers need."""

    #: What runs the op, before any observer wraps it. It takes the values of `operands`.
    execute: Execute

    def __init__(self, machine: Machine, op: Operation) -> None:
        super().__init__(op, machine.hardware)
        self.machine, self.effects = machine, effects_of(op, self.hardware.rules)
        #: Whether the op gives its operands to a region or a function, and does not look inside.
        self.passes_values_on = bool(op.regions) or op.name == "func.call"
        self.gives_one = len(op.results) == 1 and not self.passes_values_on
        self.takes_bits = all(value.kind in _BIT_KINDS for value in op.operands)
        self.gives_bits = all(value.kind in _BIT_KINDS for value in op.results)
        self.touches_memory = not (self.takes_bits or is_pure(op, self.hardware.rules))
        #: Gives the check for the pointer in a role.
        self.alignment_of = cache(partial(AlignmentCheck, machine, op))

    def element_of(self, value: Value) -> Element:
        return self.hardware.element(type_of(value).element)

    def input_lanes(self, position: int = 0) -> int:
        return type_of(self.operands[position]).lanes or 0

    def input_element(self, position: int = 0) -> Element:
        """The type as which the op reads the lanes of an operand: never signless."""
        return self.reading(self.element_of(self.operands[position]))

    @cached_property
    def lane(self) -> np.dtype[Any]:
        """The type that holds the bits of one lane of the result."""
        return storage(self.element.bits)

    @cached_property
    def decode(self) -> Callable[[Scalar], Array]:
        """Turns the bits of the first operand, or of another of its type, into numbers."""
        return reader(self.input_element())

    @cached_property
    def encode(self) -> Codec:
        """Rounds numbers to the bits of the result."""
        return rounder(self.element)

    def signed(self, position: int, bits: Scalar) -> Number:
        """Reads the bits of an integer operand as a number that may be negative."""
        return signed(bits, integer_bits(self.operands[position].type) or INDEX_BITS)

    def by_value(self, operands: Sequence[Any]) -> dict[Value, Any]:
        """What each operand holds."""
        return dict(zip(self.operands, operands, strict=True))

    def choice(self, attribute: str, choices: Mapping[str, _T], default: str = "") -> _T:
        word = self.text(attribute, default)
        if word not in choices:
            raise not_implemented(f"`{self.op.name}` with the {attribute} `{word}`")
        return choices[word]

    def require(self, holds: bool, need: str) -> None:
        if not holds:
            raise Fault("run-fault", f"`{self.op.name}` needs {need}")

    def listed(self, outcome: Any) -> list[Any]:
        """The results in what an `Execute` has given."""
        if not self.op.results:
            return []
        return [outcome] if self.gives_one else list(outcome)

    def unlisted(self, results: list[Any]) -> Any:
        return results[0] if self.gives_one else results

    def left_open(self, bits: Any, shadow: Any, reason: str, help: str) -> Any:
        """A result of which the specification does not define the bits in `shadow`."""
        fault = Fault(UNSPECIFIED, reason, self.op, help)
        return partly_undefined(bits, shadow, Cause(fault, Influence.COMPUTED))

    def use(self, what: str) -> Label:
        return Label(self.op.span, f"the undefined bits go into {what} here")

    def blame(self, cause: Cause, what: str) -> None:
        """Reports undefined bits on which this op cannot act."""
        self.machine.blame(cause.used(Influence.DECISIVE, self.use(what)), self.use(what))

    @cached_property
    def access(self) -> Accessor:
        return Accessor(self.machine, self.op, self.pipe)

    @cached_property
    def aligned(self) -> AlignmentCheck:
        return self.alignment_of(None)

    @cached_property
    def pipe(self) -> str | None:
        """The pipe that runs the op. In a vector scope or in SIMT code, that is the vector pipe."""
        if any(value.type and value.type.kind == "tile" for value in self.operands):
            return None  # the compiler puts flags between tile ops, so they are never in a race
        if vector_region(self.op, self.hardware.rules):
            return VECTOR_PIPE
        pipe = self.effects.pipe if self.effects else None
        # A function may be called both inside such a region and outside.
        is_called = any(holder.callers for holder in self.op.ancestors())
        return None if pipe == SCALAR_PIPE and is_called else pipe

    def uniform(self, execute: Execute) -> Execute:
        """Runs `execute` for each group of rows that agree on every scalar and special register.

        So it sees each of those as a plain `int`.
        """
        return self._in_groups(execute, lambda value: value)

    def uniform_addresses(self, execute: Execute) -> Execute:
        """Like `uniform`, and the rows of a group also agree on the address of each pointer."""
        return self._in_groups(execute, lambda x: x.address if type(x) is Pointer else x)

    def unmixed(self, execute: Execute) -> Execute:
        """Runs `execute` for each group of rows in which no operand is `Mixed`."""
        return self._in_groups(execute, lambda value: value.which if type(value) is Mixed else None)

    def _in_groups(self, execute: Execute, key_of: Callable[[Any], Any]) -> Execute:
        machine = self.machine

        def run(*operands: Any) -> Any:
            keys = map(key_of, (*operands, *map(machine.register, machine.registers)))
            if not (varying := [key for key in keys if type(key) is np.ndarray and key.ndim == 1]):
                return execute(*operands)
            parts = []
            for picks in agreeing(varying):
                with machine.only(picks):
                    outcome = execute(*(taken(value, picks) for value in operands))
                    parts.append((picks, self.listed(outcome)))
            return self.unlisted(merged_lists(parts, len(machine.rows)))

        return run


class OpTable(Handlers):
    """By the full name of each op, the function that makes its `Execute` from its `Step`.

    `of` registers such a function, for an op that has something to work out before it first runs.
    """

    def runs(
        self, *names: str, using: Callable[[Step, Execute], Execute] = lambda _, execute: execute
    ) -> Callable[[Handler], Handler]:
        """Registers a function of a `Step` and the values of its operands, wrapped by `using`."""

        def register(handler: Handler) -> Handler:
            self.of(*names)(lambda step: using(step, partial(handler, step)))
            return handler

        return register
