"""What SSA values hold at run time. A scalar is the `int` of its bits; a mask is a bool array."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptoas_check.backend.interpreter import encoding
from ptoas_check.backend.interpreter.encoding import Array
from ptoas_check.backend.target.encodings import Element

#: A VMI mask has one entry for each lane, and a physical mask one for each byte of a register.
Mask = Array


class Vector(NamedTuple):
    """A VMI vector or a register. Keeping bits, not numbers, keeps the payload of a NaN."""

    bits: Array
    element: Element

    @classmethod
    def filled(cls, lanes: int, scalar: int, element: Element) -> Vector:
        return cls(np.full(lanes, scalar, encoding.storage(element.bits)), element)

    @property
    def lanes(self) -> int:
        return len(self.bits)

    def viewed_as(self, element: Element) -> Vector:
        bits = np.ascontiguousarray(self.bits).view(encoding.storage(element.bits))
        return Vector(bits, element)

    def with_bits(self, bits: Array) -> Vector:
        return Vector(np.ascontiguousarray(bits, self.bits.dtype), self.element)

    def zeroed_outside(self, mask: Mask | None) -> Vector:
        return self if mask is None else self.with_bits(self.bits * mask)

    def active(self, predicate: Mask) -> Mask:
        """The lanes of this register that a physical mask enables."""
        return predicate[:: self.element.bytes]


def predicate(active: Mask, lane_bytes: int) -> Mask:
    """The physical mask that enables these lanes."""
    bits = np.zeros(len(active) * lane_bytes, bool)
    bits[::lane_bytes] = active
    return bits


def active_before(mask: Mask) -> Array:
    """For each lane, how many of those before it are active."""
    counts: Array = np.cumsum(mask) - mask
    return counts


def interleaved(*arrays: Array) -> Array:
    return np.stack(arrays, axis=-1).ravel()


def interleaved_pair(lhs: Vector, rhs: Vector) -> list[Vector]:
    return [lhs.with_bits(half) for half in np.split(interleaved(lhs.bits, rhs.bits), 2)]


def deinterleaved_pair(lhs: Vector, rhs: Vector) -> list[Vector]:
    both = np.concatenate([lhs.bits, rhs.bits])
    return [lhs.with_bits(both[0::2]), lhs.with_bits(both[1::2])]
