"""Decodes the ops that copy between GM and UB. Lengths and strides count bytes."""

from collections.abc import Callable
from typing import NamedTuple

from ptoas_check.backend.errors import not_implemented
from ptoas_check.validator.ir.core import Operation, Value

LOADS = ("pto.mte_gm_ub", "pto.copy_gm_to_ubuf")
STORES = ("pto.mte_ub_gm", "pto.copy_ubuf_to_gm")

_LEVELS = (
    ("bursts", "source_stride", "destination_stride"),
    ("loop_count", "loop_source_stride", "loop_destination_stride"),
)


class Level(NamedTuple):
    """One level of repetition: the bursts, or a loop around them."""

    repeats: Value
    source_stride: Value
    destination_stride: Value


class Padding(NamedTuple):
    #: The flag that turns the padding on, or `None` if it is always on.
    enabled: Value | None
    #: The value to pad with, or `None` for the one that `set_mov_pad_val` has set.
    value: Value | None
    #: How many elements go before each burst and how many after it, if any.
    counts: list[Value]


class Transfer(NamedTuple):
    source: Value
    destination: Value
    length: Value
    #: From the inside out.
    levels: list[Level]
    padding: Padding | None = None

    def may_pad(self, constant: Callable[[Value], float | None]) -> bool:
        if self.padding is None:
            return False
        return self.padding.enabled is None or constant(self.padding.enabled) != 0


def transfer_of(op: Operation) -> Transfer:
    """`op` is one of `LOADS` or `STORES`."""
    if (length := op.operand("length")) is None:
        raise not_implemented(f"this form of `{op.name}`")
    columns = (map(op.operands_in, roles) for roles in _LEVELS)
    levels = [Level(*row) for values in columns for row in zip(*values, strict=False)]
    enabled, value = op.operand("pads"), op.operand("pad_value")
    counts = [*op.operands_in("left_pad"), *op.operands_in("right_pad")]
    padding = Padding(enabled, value, counts) if enabled or value else None
    return Transfer(op.operands[0], op.operands[1], length, levels, padding)
