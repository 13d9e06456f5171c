"""Rearranges the lanes of vectors and masks."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array, all_of


def predicate(active: Array, lane_bytes: int) -> Array:
    """The physical mask that enables these lanes. It has one entry for each byte of a register."""
    bits = np.zeros(len(active) * lane_bytes, bool)
    bits[::lane_bytes] = active
    return bits


def active_lanes(predicate: Array, register: Array) -> Array:
    """The lanes of a register that a physical mask enables."""
    return predicate[:: register.itemsize]


def zeroed_outside(lanes: Array, mask: Array) -> Array:
    return lanes if all_of(mask) else lanes * mask


def active_before(mask: Array) -> Array:
    """For each lane, how many of those before it are active."""
    counts: Array = np.cumsum(mask) - mask
    return counts


def padded(lanes: Array, count: int) -> Array:
    """With zeros after them, up to `count`."""
    result = np.zeros(count, lanes.dtype)
    result[: len(lanes)] = lanes
    return result


def interleaved(*channels: Array) -> Array:
    lanes = np.empty(len(channels[0]) * len(channels), channels[0].dtype)
    for first, channel in enumerate(channels):
        lanes[first :: len(channels)] = channel
    return lanes


def deinterleaved(lanes: Array, channels: int) -> list[Array]:
    return [lanes[first::channels].copy() for first in range(channels)]


def interleaved_pair(lhs: Array, rhs: Array) -> list[Array]:
    lanes = interleaved(lhs, rhs)
    return [lanes[: len(lhs)], lanes[len(lhs) :]]


def deinterleaved_pair(lhs: Array, rhs: Array) -> list[Array]:
    return deinterleaved(np.concatenate([lhs, rhs]), 2)
