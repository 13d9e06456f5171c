"""The config words of the UB-level ops. The rules file gives the place of each field."""

from collections.abc import Mapping
from typing import NamedTuple

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.rules.table import CONFIG_FIELDS
from ptoas_check.validator.ir.arith import signed


class Field(NamedTuple):
    name: str
    low: int
    bits: int

    @property
    def greatest(self) -> int:
        return (1 << self.bits) - 1

    def checked(self, value: int) -> int:
        if not 0 <= value <= self.greatest:
            given = f"`{self.name}` is {signed(value, 64)}"
            raise Fault("config-field", f"{given}, and its field holds 0 to {self.greatest}")
        return value


def fields_of(hardware: Hardware, op: str) -> Mapping[str, Field]:
    """The fields of the op's config word, in the order of its last operands."""
    places = hardware.rules.ops[op].config
    return {name: Field(name, places[name].low, places[name].bits) for name in CONFIG_FIELDS[op]}
