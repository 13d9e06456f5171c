"""Rearranges the lanes of vectors and masks."""

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array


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


def shuffled_pair(mnemonic: str, lhs: Array, rhs: Array) -> list[Array]:
    """The two results of an op that interleaves or, with `dintlv` in its name, deinterleaves."""
    if "dintlv" in mnemonic:
        return deinterleaved(joined(lhs, rhs), 2)
    return halves(interleaved(lhs, rhs))
