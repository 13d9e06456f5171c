"""Reductions and histograms.

The specification leaves the order of a floating-point sum open. The model adds the registers of a
group lane by lane, then adds neighbours in a tree, and rounds each sum to the element type.
"""

from __future__ import annotations

import functools
import operator

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import Compute, reader
from ptoas_check.backend.interpreter.codecs import Array, Codec, all_of, any_of, float_dtype
from ptoas_check.backend.interpreter.lanes import padded
from ptoas_check.backend.interpreter.rounding import rounder
from ptoas_check.backend.target.encodings import Element


def reduction(kind: str, element: Element, lanes: int, groups: int, register_lanes: int) -> Compute:
    """From a vector and a mask to each group's "add", "max" or "min"."""
    read, write = reader(element, widens=False), rounder(element)
    identity = _identity(kind, element)
    combine: Codec
    if not element.is_float:
        combine = operator.methodcaller("sum" if kind == "add" else kind, axis=1)
    elif kind == "add":
        combine = _tree_sum(element, lanes // groups, register_lanes)
    else:
        combine = functools.partial(_extreme, kind == "max")

    def reduce(bits: Array, mask: Array) -> Array:
        numbers = read(bits)
        if not all_of(mask):
            numbers = np.where(mask, numbers, identity)
        return write(combine(numbers.reshape(-1, lanes // groups)).reshape(-1, groups))

    return reduce


def _identity(kind: str, element: Element) -> float:
    if kind == "add":
        return 0
    if element.format is None:
        least, greatest = element.limits
        return least if kind == "max" else greatest
    bound = element.format.largest if element.format.infinity is None else np.inf
    return -bound if kind == "max" else bound


def _extreme(is_maximum: bool, groups: Array) -> Array:
    extreme: Array = (np.maximum if is_maximum else np.minimum).reduce(groups, axis=1)
    if not any_of(extreme == 0):
        return extreme
    # NumPy may return either zero, where +0 has to count as the greater.
    has_zero = ((groups == 0) & (np.signbit(groups) != is_maximum)).any(axis=1)
    return np.where((extreme == 0) & has_zero, 0.0 if is_maximum else -0.0, extreme)


def _tree_sum(element: Element, size: int, register_lanes: int) -> Codec:
    """Sums each group of `size` numbers."""
    add: Compute = np.add
    if element.format and element.format.bits > 8:
        dtype = float_dtype(element.format.dtype or "")
    else:
        dtype, read, write = np.dtype(np.float64), reader(element), rounder(element)

        def add(a: Array, b: Array) -> Array:
            return read(write(a + b))

    width = min(register_lanes, 1 << (size - 1).bit_length())

    def total(groups: Array) -> Array:
        lanes = groups.astype(dtype, copy=False)
        if size % width:
            lanes = padded(lanes, size + -size % width)
        level = functools.reduce(add, (lanes[:, at : at + width] for at in range(0, size, width)))
        level = level.reshape(1, -1)
        while level.size > len(groups):
            level = add(level[:, 0::2], level[:, 1::2])
        totals: Array = level.astype(np.float64) + 0.0  # a sum starts from +0, so it is never -0
        return totals

    return total


def histogram(totals: Array, samples: Array, mask: Array, is_cumulative: bool) -> Array:
    """Adds to each bin the number of active samples that equal it, or that are at most it."""
    samples, mask = np.broadcast_arrays(samples, mask)
    rows, bins = len(samples), max(totals.shape[1], int(samples.max()) + 1)
    keys = samples + bins * np.arange(rows)[:, None]
    counts = np.bincount(keys[mask], minlength=rows * bins).reshape(rows, bins)
    counts = counts.cumsum(axis=1) if is_cumulative else counts
    updated: Array = totals + counts[:, : totals.shape[1]].astype(totals.dtype)
    return updated
