"""The special registers of each core, which one op sets and later ops obey."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.rows import Rows, Scalar, as_scalar


class SpecialRegisters:
    """Each register holds 64 bits, and is known by a name that its ops agree on."""

    def __init__(self, batch: Rows) -> None:
        self._width = len(batch)
        self._values: dict[str, Array] = {}

    def get(self, name: str, rows: Rows, initial: int = 0) -> Scalar:
        return as_scalar(self._values[name][rows.slots]) if name in self._values else initial

    def set(self, name: str, rows: Rows, value: Scalar, initial: int = 0) -> None:
        if name not in self._values:
            self._values[name] = np.full(self._width, initial, np.uint64)
        self._values[name][rows.slots] = value
