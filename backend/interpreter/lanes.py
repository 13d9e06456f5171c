"""Rearranges the lanes of vectors and masks."""

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array, all_of


def predicate(active: Array, lane_bytes: int) -> Array:
    """The physical mask that enables these lanes. It has one entry for each byte of a register."""
    return active.astype(f"u{lane_bytes}", order="C").view(bool)


def active_lanes(mask: Array, vector: Array) -> Array:
    """The lanes of a vector that a mask enables, be it one of VMI or a physical one."""
    return mask[:, :: mask.shape[1] // vector.shape[1]]


def zeroed_outside(lanes: Array, mask: Array) -> Array:
    return lanes if all_of(mask) else np.multiply(lanes, mask, order="C")


def masking(lanes: slice) -> Callable[[Array, Array], Array]:
    """`zeroed_outside` for a physical mask, of which `lanes` picks the bits that count."""
    full = None

    def apply(result: Array, mask: Array) -> Array:
        nonlocal full  # most ops get the same full mask every time
        if mask is full or all_of(mask[:, lanes]):
            full = mask
            return result
        return zeroed_outside(result, mask[:, lanes])

    return apply


def active_before(mask: Array) -> Array:
    """For each lane, how many of the lanes before it are active."""
    counts: Array = mask.cumsum(axis=1) - mask
    return counts


def padded(lanes: Array, count: int) -> Array:
    """Appends zeros, up to `count` lanes."""
    result = np.zeros((len(lanes), count), lanes.dtype)
    result[:, : lanes.shape[1]] = lanes
    return result


def repeated(lanes: Array, count: int) -> Array:
    """Repeats each lane, up to `count` lanes. For a single lane, filling is faster."""
    if lanes.shape[1] > 1:
        return lanes.repeat(count // lanes.shape[1], axis=1)
    result = np.empty((len(lanes), count), lanes.dtype)
    result[...] = lanes
    return result


def permuted(source: Array, indices: Array) -> Array:
    """Takes each lane from the lane of `source` that its index names."""
    return np.take_along_axis(source, indices, axis=1)


def compressed(source: Array, mask: Array) -> Array:
    """Moves the active lanes to the front, and makes the others zero."""
    return permuted(source * mask, np.argsort(~mask, axis=1, kind="stable"))


def interleaved(*channels: Array) -> Array:
    rows, count = max(map(len, channels)), len(channels)
    lanes = np.empty((rows, channels[0].shape[1] * count), channels[0].dtype)
    for first, channel in enumerate(channels):
        lanes[:, first::count] = channel
    return lanes


def deinterleaved(lanes: Array, channels: int) -> list[Array]:
    return [lanes[:, first::channels].copy() for first in range(channels)]


def halves(lanes: Array) -> list[Array]:
    middle = lanes.shape[1] // 2
    return [lanes[:, :middle], lanes[:, middle:]]


def joined(*parts: Array) -> Array:
    rows = max(map(len, parts))
    return np.ascontiguousarray(np.hstack([np.broadcast_to(x, (rows, x.shape[1])) for x in parts]))


def in_half(lanes: Array, half: int) -> Array:
    """Twice as many lanes: these in the lower half (0) or the higher (1), and zeros."""
    zeros = np.zeros_like(lanes)
    return joined(zeros, lanes) if half else joined(lanes, zeros)


def interleaved_pair(lhs: Array, rhs: Array) -> list[Array]:
    return halves(interleaved(lhs, rhs))


def deinterleaved_pair(lhs: Array, rhs: Array) -> list[Array]:
    return deinterleaved(joined(lhs, rhs), 2)
