"""Reductions and histograms.

The specification leaves the order of a floating-point sum open. The model adds the registers of a
group lane by lane, then adds neighbours in a tree, and rounds each sum to the element type.
"""

from __future__ import annotations

import functools
import operator

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import Compute, reader
from ptoas_check.backend.interpreter.codecs import Array, Codec, all_of, float_dtype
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
        combine = _tree_sum(element, groups, lanes // groups, register_lanes)
    else:
        combine = functools.partial(_extreme, kind == "max")

    def reduce(bits: Array, mask: Array) -> Array:
        numbers = read(bits)
        if not all_of(mask):
            numbers = np.where(mask, numbers, identity)
        return write(combine(numbers.reshape(groups, -1)))

    return reduce


def _identity(kind: str, element: Element) -> float:
    if kind == "add":
        return 0
    if element.format is None:
        least, greatest = element.limits
        return least if kind == "max" else greatest
    bound = element.format.largest if element.format.infinity is None else np.inf
    return -bound if kind == "max" else bound


def _extreme(is_maximum: bool, rows: Array) -> Array:
    extreme: Array = (np.maximum if is_maximum else np.minimum).reduce(rows, axis=1)
    if 0 not in extreme.tolist():
        return extreme
    # NumPy may return either zero, where +0 has to count as the greater.
    has_zero = ((rows == 0) & (np.signbit(rows) != is_maximum)).any(axis=1)
    return np.where((extreme == 0) & has_zero, 0.0 if is_maximum else -0.0, extreme)


def _tree_sum(element: Element, groups: int, size: int, register_lanes: int) -> Codec:
    """The additions are laid out once, over arrays that every call uses again."""
    add: Compute = np.add
    if element.format and element.format.bits > 8:
        dtype = float_dtype(element.format.dtype or "")
    else:
        dtype, read, write = np.dtype(np.float64), reader(element), rounder(element)

        def add(a: Array, b: Array, out: Array) -> Array:
            out[...] = read(write((a + b).ravel())).reshape(a.shape)
            return out

    width = min(register_lanes, 1 << (size - 1).bit_length())
    padded = np.zeros((groups, size + -size % width), dtype)
    lanes, additions = padded[:, :size], []
    level, *registers = np.hsplit(padded, padded.shape[1] // width)
    for register in registers:
        additions.append((level, register, level := np.empty_like(register, order="C")))
    level = level.reshape(-1)
    while len(level) > groups:
        additions.append((level[0::2], level[1::2], level := np.empty(len(level) // 2, dtype)))

    def total(rows: Array) -> Array:
        lanes[...] = rows
        for a, b, out in additions:
            add(a, b, out)
        totals: Array = level.astype(np.float64) + 0.0  # a sum starts from +0, so it is never -0
        return totals

    return total


def histogram(totals: Array, samples: Array, cumulative: bool, first_bin: int = 0) -> Array:
    end = first_bin + len(totals)
    counts = np.bincount(samples, minlength=end)
    bins = (np.cumsum(counts) if cumulative else counts)[first_bin:end]
    updated: Array = totals + bins.astype(totals.dtype)
    return updated
