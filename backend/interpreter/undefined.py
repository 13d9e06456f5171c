"""Values of which some bits are undefined, and the reason why they are."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.validator.diagnostics.model import Label

#: The codes of a result that depends on what nothing has written, and on what is left open.
UNWRITTEN, UNSPECIFIED = "uninitialised-read", "unspecified-result"
#: The `home` of a register that nothing has written.
REGISTER = "register"


class Influence(IntEnum):
    """How far undefined bits have gone, which decides what is said if they reach a result."""

    #: Padding that is only moved is no fault.
    MOVED = 0
    #: A tail that is computed lane by lane may be padding still, so this is a warning.
    COMPUTED = 1
    #: The bits have gone into a reduction, a choice, an address or an accumulator.
    DECISIVE = 2


class Cause(NamedTuple):
    #: What to report, at the op that made the bits undefined.
    fault: Fault
    use: Influence = Influence.MOVED
    #: The op that took the bits that far.
    label: Label | None = None
    #: Where the bits would be if they were an accumulator: a register, or a memory and an address.
    home: object = None

    def used(self, use: Influence, label: Label) -> "Cause":
        """What the specification leaves open is never more than a warning."""
        is_graver = use > self.use and self.fault.code != UNSPECIFIED
        return self._replace(use=use, label=label) if is_graver else self

    def reported(self, last: Label) -> Fault:
        fault, trail = self.fault, dict.fromkeys(filter(None, (self.label, last)))
        related = [*fault.related, *trail]
        return Fault(fault.code, fault.reason, fault.op, fault.help, related, words=fault.words)


class Undefined(NamedTuple):
    """A scalar, a vector or a mask that is undefined in part. Handlers are given only its bits."""

    bits: Any
    #: A value of the same kind, in which each undefined bit is set.
    shadow: Any
    cause: Cause


def partly_undefined(value: Any, shadow: Any, cause: Cause) -> Any:
    """Marks further bits of a value as undefined, if the shadow has any."""
    if not isinstance(shadow, int | np.ndarray) or not np.count_nonzero(shadow):
        return value
    if type(value) is Undefined:
        return Undefined(value.bits, value.shadow | shadow, gravest([cause, value.cause]))
    return Undefined(value, shadow, cause)


def bits_of(value: Any) -> Any:
    return value.bits if type(value) is Undefined else value


def shadow_of(value: Any) -> Any:
    return value.shadow if type(value) is Undefined else value ^ value


def gravest(causes: Iterable[Cause]) -> Cause:
    return max(causes, key=lambda cause: cause.use)
