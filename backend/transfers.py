"""Reads the ops that copy between GM and UB. Lengths and strides count bytes."""

from collections.abc import Callable

from ptoas_check.validator.ir import Operation, Value

LOADS = ("pto.mte_gm_ub", "pto.copy_gm_to_ubuf")
STORES = ("pto.mte_ub_gm", "pto.copy_ubuf_to_gm")

_LEVELS = (
    ("bursts", "source_stride", "destination_stride"),
    ("loop_count", "loop_source_stride", "loop_destination_stride"),
)

#: The bursts, or a loop around them: a count, a stride in the source and one in the destination.
Level = tuple[Value, ...]


def levels_of(op: Operation) -> list[Level]:
    """The levels of repetition of a copy, from the inside out."""
    return [level for roles in _LEVELS for level in zip(*map(op.operands_in, roles), strict=False)]


def may_pad(op: Operation, constant: Callable[[Value], float | None]) -> bool:
    """Whether a copy has a value to pad with, or a flag for padding that may be on."""
    flag = op.operand("pads")
    return constant(flag) != 0 if flag else "pad_value" in op.roles
