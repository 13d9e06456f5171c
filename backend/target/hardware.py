"""The sizes of the vector core, as the rules give them."""

from typing import NamedTuple

from ptoas_check.backend.target.encodings import Element, element_named
from ptoas_check.rules.table import Rules


class Hardware(NamedTuple):
    rules: Rules
    #: The rule sets that the settings ask about.
    versions: tuple[str, ...]
    ub_bytes: int

    @property
    def register_bytes(self) -> int:
        return self.rules.constants["REGISTER_BYTES"]

    @property
    def block_bytes(self) -> int:
        return self.rules.constants["BLOCK_BYTES"]

    @property
    def blocks(self) -> int:
        """The blocks in a register, which is also what one A2/A3 repeat covers."""
        return self.register_bytes // self.block_bytes

    def element(self, name: str | None) -> Element:
        return element_named(name, self.rules)

    def lanes(self, bits: int) -> int:
        """How many lanes of this width a register has."""
        return self.register_bytes * 8 // bits

    def registers(self, lanes: int, bits: int) -> int:
        return -(-lanes // self.lanes(bits))
