"""Values of which some bits are undefined, and the reason why they are."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.validator.diagnostics.model import Label

#: The code of a result that depends on what nothing has written.
UNWRITTEN = "uninitialised-read"


class Use(IntEnum):
    """How far undefined bits have gone, which decides what is said if they reach a result."""

    #: Padding that is only moved is no fault.
    MOVED = 0
    #: A tail that is computed lane by lane may be padding still, so this is a warning.
    COMPUTED = 1
    #: They have gone into a reduction, a choice, an address or an accumulator.
    DECISIVE = 2


class Cause(NamedTuple):
    #: What to report, at the op that made the bits undefined.
    fault: Fault
    use: Use = Use.MOVED
    #: The op that took the bits that far.
    label: Label | None = None
    #: What an accumulator would be: a register, or a memory with an address that a load read.
    home: object = None

    def used(self, use: Use, label: Label) -> Cause:
        return self._replace(use=use, label=label) if use > self.use else self

    def reported(self, *labels: Label) -> Fault:
        fault, trail = self.fault, [self.label] if self.label else []
        related = [*fault.related, *trail, *labels]
        return Fault(fault.code, fault.reason, fault.op, fault.help, related, words=fault.words)


#: The `home` of a register that nothing has written.
REGISTER = "register"


class Undefined(NamedTuple):
    """A scalar, a vector or a mask that is undefined in part. Handlers are given only its bits."""

    bits: Any
    #: Set where a bit is undefined. It is shaped like a vector, with one lane for a scalar.
    shadow: Array
    cause: Cause


def partly_undefined(bits: Any, shadow: Array, cause: Cause) -> Any:
    """`bits` itself if the shadow is clear."""
    return Undefined(bits, shadow, cause) if shadow.any() else bits


def bits_of(value: Any) -> Any:
    return value.bits if type(value) is Undefined else value


def gravest(values: Iterable[Undefined]) -> Cause:
    return max((value.cause for value in values), key=lambda cause: cause.use)
