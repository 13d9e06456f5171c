"""The config words of the UB-level ops. The rules file gives the place of each field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.validator.ir.arith import signed

#: The field that each operand fills. Those before them are passed as they are.
_TRAILING_OPERANDS = {
    "pto.ub.vgatherb": ("source_address", "repeat_stride", "block_stride", "repeat"),
    "pto.ub.vgather": ("source_address", "repeat_stride", "repeat"),
    "pto.ub.vmuls": (
        *("repeat", "dst_block_stride", "src_block_stride"),
        *("dst_repeat_stride", "src_repeat_stride"),
    ),
}


class Field(NamedTuple):
    name: str
    low: int
    bits: int

    @property
    def greatest(self) -> int:
        return (1 << self.bits) - 1

    def checked(self, value: int) -> int:
        if not 0 <= value <= self.greatest:
            reason = (
                f"`{self.name}` is {signed(value, 64)}, and its field holds 0 to {self.greatest}"
            )
            raise Fault("config-field", reason)
        return value


def fields_of(hardware: Hardware, op: str) -> Mapping[str, Field]:
    """In the order of the op's last operands."""
    places = hardware.rules.config_fields[op]
    return {
        name: Field(name, places[name]["low"], places[name]["bits"])
        for name in _TRAILING_OPERANDS[op]
    }
