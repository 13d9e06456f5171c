"""Lowered VMI values: a vector as physical registers, and a mask at any lane width."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.vpto.emitter import Emitter
from ptoas_check.validator.ir import Value


@dataclass(frozen=True)
class Vector:
    """The lanes lie side by side in `parts`, which may have any type. Spare lanes are undefined.

    An op may offer the same lanes in other forms too, if it has them at no cost. Whatever form no
    consumer takes is dropped from the output.
    """

    lanes: int
    element: Element
    parts: Sequence[Value]
    #: By a greater lane width: registers with each lane in the low bits of a lane of that width.
    spread: Mapping[int, Sequence[Value]] = field(default_factory=dict)
    #: The width of the spread form that `parts` were packed from, if they were.
    packed_from: int | None = None
    #: One register for each lane, with that lane first.
    leading: Sequence[Value] = ()

    @property
    def bits(self) -> int:
        return self.element.bits

    def registers(self, emit: Emitter, element: Element) -> list[Value]:
        return [emit.cast(part, element) for part in self.parts]

    def with_parts(self, parts: Sequence[Value]) -> "Vector":
        return Vector(self.lanes, self.element, parts)

    def filled(self, emit: Emitter, value: Value | int) -> "Vector":
        """A vector like this one with a scalar in every lane. An `int` gives its bits."""
        element = integer(self.bits) if isinstance(value, int) else self.element
        return self.with_parts([emit.splat(value, element)] * len(self.parts))

    def viewed_as(self, element: Element) -> "Vector":
        if element.bits == self.bits:
            return replace(self, element=element)
        return Vector(self.lanes * self.bits // element.bits, element, self.parts)


@dataclass(frozen=True)
class Mask:
    """A VMI mask has no lane width, so its registers are made when an op needs them."""

    lanes: int
    #: The mask registers for data of a given width. Their spare lanes are inactive.
    parts: Callable[[int], Sequence[Value]]
    #: The width that needs no conversion, if widths differ in that.
    bits: int | None = None
    #: Whether every lane is known to be active.
    full: bool = False
