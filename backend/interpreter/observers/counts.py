"""Counts how often each op runs."""

from __future__ import annotations

from collections import Counter, defaultdict

from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import Rows
from ptoas_check.validator.ir.core import Block


class Counts(Observer):
    def __init__(self) -> None:
        self._entries: dict[Block, int] = defaultdict(int)

    def enter(self, block: Block, rows: Rows) -> None:
        self._entries[block] += len(rows.cores)

    def by_name(self) -> Counter[str]:
        """Summed over all cores and threads."""
        counts: Counter[str] = Counter()
        for block, entries in self._entries.items():
            for op in block.operations:
                counts[op.name] += entries
        return counts
