"""Rows: the cores, or the SIMT threads, that run in step along the first axis of every array.

A scalar is the `int` of its bits where all rows agree, and otherwise `uint64[rows]`. A vector holds
the bits of its lanes, and a mask holds `bool`, as `[rows, lanes]`, or `[1, lanes]` for all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array

Scalar = int | Array
#: A signed number for each row: an `int` where all rows agree, and otherwise `int64[rows]`.
Number = int | Array


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that are running, sorted by core and then by thread."""

    #: The index of each row's core.
    cores: Array
    #: The index of each row's thread within its core, or `None` outside SIMT code.
    threads: Array | None
    #: Each row's position among the cores of its batch, which picks its copy of UB.
    slots: Array
    #: Each row's position before any branch, which picks its copy of a thread's own memory.
    places: Array
    #: Whether these are all the cores of the batch, one row each.
    is_batch: bool = False

    @classmethod
    def of_cores(cls, cores: range) -> "Rows":
        slots = np.arange(len(cores))
        return cls(slots + cores.start, None, slots, slots, is_batch=True)

    def __len__(self) -> int:
        return len(self.cores)

    def only(self, picks: Array) -> "Rows":
        threads = None if self.threads is None else self.threads[picks]
        return Rows(self.cores[picks], threads, self.slots[picks], self.places[picks])

    def with_threads(self, count: int) -> "Rows":
        threads = np.tile(np.arange(count), len(self))
        cores, slots = self.cores.repeat(count), self.slots.repeat(count)
        return Rows(cores, threads, slots, np.arange(len(threads)))


def column(scalar: Scalar) -> Array:
    """A scalar as a vector of one 64-bit lane."""
    return np.array([[scalar]], np.uint64) if isinstance(scalar, int) else scalar[:, None]


def as_number(array: Array) -> Number:
    """One entry for each row, as an `int` if they are all equal."""
    flat = array.reshape(-1)
    if len(flat) == 1 or (flat[0] == flat[-1] and (flat == flat[0]).all()):
        return int(flat[0])
    return flat


def as_scalar(array: Array) -> Scalar:
    return as_number(array.astype(np.uint64, copy=False))


def signed(scalar: Scalar, bits: int) -> Number:
    """Reads the bits of a scalar as a number that may be negative."""
    sign = 1 << bits - 1
    number = (scalar ^ sign) - sign
    return number if isinstance(number, int) else number.view(np.int64)


def per_row(number: Number) -> Number:
    """A number in the shape that combines with the lanes of a vector."""
    return number if isinstance(number, int) else number[:, None]


def in_row(value: Scalar, row: int) -> int:
    return value if isinstance(value, int) else int(value[row])


def first_true(flags: Array) -> tuple[int, int]:
    """The row and the lane of the first entry that is set."""
    return divmod(int(flags.argmax()), int(flags.shape[1]))


def agreeing(keys: Sequence[Array]) -> list[Array]:
    """Splits the rows into groups that agree on every key, in the order of their first rows."""
    if len(keys) == 1 and keys[0].max() == 1 and keys[0].min() == 0:  # a condition
        return [np.flatnonzero(keys[0] == keys[0][0]), np.flatnonzero(keys[0] != keys[0][0])]
    order = np.lexsort(keys)
    table = np.stack([key[order].astype(np.uint64) for key in keys])
    groups = np.split(order, np.flatnonzero((table[:, 1:] != table[:, :-1]).any(axis=0)) + 1)
    return sorted(groups, key=lambda group: group[0])
