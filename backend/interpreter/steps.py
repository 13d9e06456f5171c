"""`Step`, from which an op's semantics are prepared, and `OpTable`, which registers them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.access import Access
from ptoas_check.backend.interpreter.alignment import AlignmentCheck
from ptoas_check.backend.interpreter.core import Core
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.races import Agent
from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.target.instructions import Instruction, type_of
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits
from ptoas_check.validator.ir.core import Value

_T = TypeVar("_T")

#: Takes the values of an op's inputs and keywords. Gives its one result, or a list of several.
Execute = Callable[..., Any]


class Step:
    """One op of a kernel, with the helpers that its `Prepare` function needs."""

    def __init__(self, core: Core, instruction: Instruction) -> None:
        self.core, self.instruction = core, instruction
        self.op, self.mnemonic, self.hardware = instruction.op, instruction.mnemonic, core.hardware

    def element(self, value: Value) -> Element:
        return self.hardware.element(type_of(value).element)

    def input_lanes(self, position: int = 0) -> int:
        return type_of(self.instruction.inputs[position]).lanes or 0

    def input_element(self, position: int = 0) -> Element:
        """The type as which the op reads the lanes of an input: never signless."""
        return self.instruction.reading(self.element(self.instruction.inputs[position]))

    def by_value(self, operands: Sequence[Any]) -> dict[Value, Any]:
        """What each input holds."""
        return dict(zip(self.instruction.inputs, operands, strict=True))

    def choice(self, attribute: str, choices: Mapping[str, _T], default: str = "") -> _T:
        word = self.instruction.text(attribute, default)
        if word not in choices:
            raise not_implemented(f"`{self.op.name}` with the {attribute} `{word}`")
        return choices[word]

    def require(self, holds: bool, need: str) -> None:
        if not holds:
            raise Fault("run-fault", f"`{self.op.name}` needs {need}")

    def access(self, pipe: str | None) -> Access:
        return Access(self.core, Agent(self.op, pipe))

    def alignment(self, role: str | None = None, moves_blocks: bool = True) -> AlignmentCheck:
        return AlignmentCheck(self.core, self.op, role, moves_blocks)

    def as_signed(self, value: Value) -> Callable[[int], int]:
        """Reads the bits of `value` as a number that may be negative."""
        sign = _sign_bit(value)
        return lambda raw: (raw ^ sign) - sign

    def address(self, position: int, space: str | None = "ub") -> Callable[[Pointer, int], Pointer]:
        """Adds the input at `position`, an offset in elements, to a pointer into `space`."""
        sign = _sign_bit(self.instruction.inputs[position])

        def address(base: Pointer, offset: int) -> Pointer:
            memory, start, element = base.within(space) if space else base
            return Pointer(memory, start + ((offset ^ sign) - sign) * element.bytes, element)

        return address


def _sign_bit(value: Value) -> int:
    return 1 << (integer_bits(value.type) or INDEX_BITS) - 1


Prepare = Callable[[Step], Execute]


class Semantics(NamedTuple):
    prepare: Prepare
    #: For an op that the checker does not verify; see `signatures`.
    signature: str | None


class OpTable(dict[str, Semantics]):
    """By the full name of each op."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def of(self, *names: str, signature: str | None = None) -> Callable[[Prepare], Prepare]:
        def register(prepare: Prepare) -> Prepare:
            self.update({self._prefix + name: Semantics(prepare, signature) for name in names})
            return prepare

        return register
