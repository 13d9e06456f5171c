"""Reductions and histograms.

The specification leaves the order of a floating-point sum open. The model adds the registers of a
group lane by lane, then adds neighbours in a tree, and rounds each sum to the element type.
"""

from __future__ import annotations

import functools

import numpy as np

from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.encoding import Array, decode
from ptoas_check.backend.interpreter.rounding import nearest
from ptoas_check.backend.interpreter.values import Mask, Vector
from ptoas_check.backend.target.encodings import Element


def reduce(
    kind: str, source: Vector, mask: Mask, element: Element, groups: int, register_lanes: int
) -> Array:
    """The bits of each group's "add", "max" or "min", over lanes that are read as `element`."""
    numbers = arithmetic.numbers_of(source, element)
    rows = np.where(mask, numbers, _identity(kind, element)).reshape(groups, -1)
    if kind == "add":
        totals = _sum(rows, element, register_lanes) if element.is_float else rows.sum(axis=1)
        return nearest(totals, element)
    extreme = rows.max(axis=1) if kind == "max" else rows.min(axis=1)
    if element.is_float:
        # NumPy may return either zero, where +0 has to count as the greater.
        zero = 0.0 if kind == "max" else -0.0
        has_zero = ((rows == 0) & (np.signbit(rows) == np.signbit(zero))).any(axis=1)
        extreme = np.where((extreme == 0) & has_zero, zero, extreme)
    return nearest(extreme, element)


def _identity(kind: str, element: Element) -> float:
    if kind == "add":
        return 0
    if element.format is None:
        least, greatest = element.limits
        return least if kind == "max" else greatest
    bound = element.format.largest if element.format.infinity is None else np.inf
    return -bound if kind == "max" else bound


def _sum(rows: Array, element: Element, register_lanes: int) -> Array:
    def add(a: Array, b: Array) -> Array:
        return decode(nearest((a + b).ravel(), element), element).reshape(a.shape)

    size = rows.shape[1]
    width = min(register_lanes, 1 << (size - 1).bit_length())
    padded = np.pad(rows, ((0, 0), (0, -size % width)))
    level = functools.reduce(add, np.hsplit(padded, padded.shape[1] // width))
    while level.shape[1] > 1:
        level = add(level[:, 0::2], level[:, 1::2])
    totals: Array = level[:, 0] + 0.0  # a sum starts from +0, so it is never -0
    return totals


def histogram(totals: Vector, samples: Array, cumulative: bool, first_bin: int = 0) -> Vector:
    counts = np.bincount(samples, minlength=first_bin + totals.lanes)
    bins = (np.cumsum(counts) if cumulative else counts)[first_bin : first_bin + totals.lanes]
    return totals.with_bits(totals.bits + bins)
