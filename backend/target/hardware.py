"""The sizes of the vector core, the addresses that it can reach, and its instructions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ptoas_check.backend.target.encodings import Element, element_named
from ptoas_check.rules.table import Rules


class ConversionForm(NamedTuple):
    """The attributes that a conversion instruction has."""

    roundings: tuple[str, ...] = ()
    saturates: bool = False


class Hardware(NamedTuple):
    rules: Rules
    #: Whether a contiguous load, or a store of all lanes, may start at any element.
    unaligned: bool
    register_bytes: int
    block_bytes: int
    ub_bytes: int
    #: For each A2/A3 op that has a config word, where its fields lie.
    config_fields: Mapping[str, Mapping[str, Mapping[str, int]]]
    #: The lane counts for which `pset` has a pattern.
    pattern_lanes: tuple[int, ...]
    #: The conversion instructions of A5, by source and result.
    conversions: Mapping[tuple[str, str], ConversionForm]

    @classmethod
    def of(cls, rules: Rules, is_a2_or_a3: bool, unaligned: bool = False) -> Hardware:
        sizes = rules.constants
        return cls(
            rules,
            unaligned,
            sizes["REGISTER_BYTES"],
            sizes["BLOCK_BYTES"],
            sizes["A2A3_UB_BYTES" if is_a2_or_a3 else "UB_BYTES"],
            rules.config_fields,
            rules.vpto["pattern_lanes"],
            {pair: ConversionForm(*form) for pair, form in rules.vpto["conversions"].items()},
        )

    @property
    def blocks(self) -> int:
        """The blocks in a register, which is also what one A2/A3 repeat covers."""
        return self.register_bytes // self.block_bytes

    def element(self, name: str | None) -> Element:
        return element_named(name)

    def lanes(self, bits: int) -> int:
        """How many lanes of this width a register has."""
        return self.register_bytes * 8 // bits

    def registers(self, lanes: int, bits: int) -> int:
        return -(-lanes // self.lanes(bits))

    def alignment(self, lanes: int, element: Element) -> int:
        """What the address of `lanes` adjacent elements must be a multiple of.

        Whole blocks move as blocks. Anything else moves element by element.
        """
        return element.bytes if lanes * element.bytes % self.block_bytes else self.block_bytes
