"""Reads and applies masks."""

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
    """Makes a `zeroed_outside` for one op. `lanes` picks the entries of its mask that count."""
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
