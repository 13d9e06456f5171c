"""Follows a set of numbers through conversions, and says what each conversion loses."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ptoas_check.rules.schema.file import ElementModel

RANGE, PRECISION, SPECIALS = LOSSES = ("range", "precision", "infinities and NaN")


class Numbers(NamedTuple):
    """The numbers that a register may hold."""

    lowest: float
    highest: float
    #: Significant bits.
    digits: int
    has_fractions: bool
    has_infinities: bool

    def clamped_to(self, limits: "Numbers") -> "Numbers":
        lowest, highest = max(self.lowest, limits.lowest), min(self.highest, limits.highest)
        whole_digits = int(max(-lowest - 1, highest)).bit_length()
        digits = self.digits if self.has_fractions else min(self.digits, whole_digits)
        return self._replace(lowest=lowest, highest=highest, digits=digits)


def numbers_of(element: "ElementModel", signless_is_signed: bool) -> Numbers:
    if element.kind == "float":
        highest = math.ldexp(2, min(2**element.exponent // 2 - 1, 1000))
        has_infinities = element.specials in ("ieee", "tapered")
        return Numbers(-highest, highest, element.mantissa + 1, True, has_infinities)
    is_signed = element.sign == "signed" or (signless_is_signed and element.sign == "signless")
    digits = element.bits - is_signed
    return Numbers(-(2**digits) if is_signed else 0, 2**digits - 1, digits, False, False)


@lru_cache(maxsize=8192)
def convert_numbers(
    held: Numbers, room: Numbers, goal: Numbers | None, wraps: bool
) -> tuple[Numbers, frozenset[str]]:
    """The numbers after a conversion to a type that holds `room`, and what the conversion loses.

    `goal` is the type that the author asked for: what that type cannot hold is no loss, and neither
    is its own rounding. Any other rounding on the way is a loss, since rounding twice can be off
    by one. `wraps` says that an integer which does not fit keeps its low bits.
    """
    needed = held.clamped_to(goal) if goal else held
    must_fit = held if wraps else needed
    overflows = must_fit.lowest < room.lowest or must_fit.highest > room.highest
    rounds = needed.digits > room.digits if room.has_fractions else held.has_fractions
    lost = {
        RANGE: overflows,
        PRECISION: rounds and not (goal and _grid(goal) == _grid(room)),
        SPECIALS: held.has_infinities and (goal or held).has_infinities and not room.has_infinities,
    }
    has_fractions = held.has_fractions and room.has_fractions
    digits = min(held.digits, room.digits) if has_fractions == held.has_fractions else room.digits
    has_infinities = held.has_infinities and room.has_infinities
    kept = Numbers(held.lowest, held.highest, digits, has_fractions, has_infinities)
    return (
        room if wraps and overflows else kept.clamped_to(room),
        frozenset(loss for loss, happens in lost.items() if happens),
    )


def _grid(numbers: Numbers) -> int:
    """Types with the same grid round alike. Every integer type has the grid 0."""
    return numbers.digits if numbers.has_fractions else 0
