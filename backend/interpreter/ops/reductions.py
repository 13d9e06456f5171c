"""Reductions and histograms.

The specification leaves the order of a floating-point sum open. The model adds the registers of a
group lane by lane, then adds neighbours in a tree, and rounds each sum to the element type.
"""

import functools
import operator

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import Compute, reader
from ptoas_check.backend.interpreter.codecs import Array, Codec, all_of, decoder, float_dtype
from ptoas_check.backend.interpreter.lanes import halves, in_half, padded
from ptoas_check.backend.interpreter.masks import active_lanes
from ptoas_check.backend.interpreter.rounding import rounder
from ptoas_check.backend.interpreter.saturation import overflowing
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import Element

OPS = OpTable("pto.")


@OPS.of("vmi.vcadd", "vmi.vcmax", "vmi.vcmin")
def _reduce_vector(step: Step) -> Execute:
    return overflowing(step, _reduction(step))


@OPS.of("vcadd", "vcmax", "vcmin", "vcgadd", "vcgmax", "vcgmin", "vcpadd")
def _reduce_register(step: Step) -> Execute:
    """A group is the register, a block or a pair of lanes. The results are in the first lanes."""
    step.groups = {"vc": 1, "vcg": step.hardware.blocks, "vcp": step.lanes // 2}[step.mnemonic[:-3]]
    reduce = _reduction(step)

    def run(source: Array, mask: Array) -> Array:
        active = active_lanes(mask, source)
        result = padded(reduce(source, active), step.lanes)
        if step.mnemonic in ("vcmax", "vcmin"):  # lane 1 names the first lane that has the result
            result[:, 1] = (active & (source == result[:, :1])).argmax(axis=1)
        return result

    return overflowing(step, run)


def _reduction(step: Step) -> Compute:
    """Reduces each group's active lanes by the "add", "max" or "min" that ends the op's name."""
    kind, element, groups = step.mnemonic[-3:], step.input_element(), step.groups
    read, write = reader(element, widens=False), step.encode
    size, identity = step.input_lanes() // groups, _identity(kind, element)
    combine: Codec
    if not element.is_float:
        combine = operator.methodcaller("sum" if kind == "add" else kind, axis=1)
    elif kind == "add":
        combine = _tree_sum(element, size, step.hardware.lanes(element.bits))
    else:
        combine = functools.partial(_extreme, kind == "max")

    def reduce(bits: Array, mask: Array) -> Array:
        numbers = read(bits)
        if not all_of(mask):
            numbers = np.where(mask, numbers, identity)
        return write(combine(numbers.reshape(-1, size)).reshape(-1, groups))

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
    if all_of(extreme.astype(bool)):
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
        dtype, read, write = np.dtype(np.float64), decoder(element), rounder(element)

        def add(a: Array, b: Array, out: Array) -> Array:
            out[...] = read(write(a + b))
            return out

    width = min(register_lanes, 1 << (size - 1).bit_length())

    @functools.cache
    def plan(groups: int) -> tuple[Array, list[tuple[Array, Array, Array]], Array]:
        """The input, the additions and the totals. Making these views costs more than adding."""
        lanes, additions = np.zeros((groups, size + -size % width), dtype), []
        level, *registers = np.hsplit(lanes, lanes.shape[1] // width)
        for register in registers:
            sums = np.empty((groups, width), dtype)
            additions.append((level, register, sums))
            level = sums
        totals = level.reshape(-1)
        while len(totals) > groups:
            evens, odds, totals = totals[0::2], totals[1::2], np.empty(len(totals) // 2, dtype)
            additions.append((evens, odds, totals))
        return lanes[:, :size], additions, totals

    def total(groups: Array) -> Array:
        lanes, additions, totals = plan(len(groups))
        lanes[...] = groups
        for a, b, out in additions:
            add(a, b, out)
        return totals.astype(np.float32, copy=False) + 0  # a sum starts from +0, so it is never -0

    return total


@OPS.runs("vmi.vchist", "vmi.vdhist")
def _histogram(step: Step, totals: Array, samples: Array, mask: Array) -> Array:
    """Adds to each bin the number of active samples that equal it, or that are at most it."""
    samples, mask = np.broadcast_arrays(samples, mask)
    rows, bins = len(samples), max(totals.shape[1], int(samples.max()) + 1)
    keys = samples + bins * np.arange(rows)[:, None]
    counts = np.bincount(keys[mask], minlength=rows * bins).reshape(rows, bins)
    counts = counts.cumsum(axis=1) if "chist" in step.mnemonic else counts
    updated: Array = totals + counts[:, : totals.shape[1]].astype(totals.dtype)
    return updated


@OPS.runs("chistv2", "dhistv2", using=Step.uniform)
def _half_histogram(step: Step, totals: Array, samples: Array, mask: Array, half: int) -> Array:
    return halves(_histogram(step, in_half(totals, half & 1), samples, mask))[half & 1]
