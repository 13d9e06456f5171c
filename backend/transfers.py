"""One view of the ops that copy between GM and UB. Lengths and strides count bytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.statements import clauses
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation

LOADS = ("pto.mte_gm_ub", "pto.copy_gm_to_ubuf")
STORES = ("pto.mte_ub_gm", "pto.copy_ubuf_to_gm")


class Level(NamedTuple):
    """One level of repetition: the bursts, or a loop around them."""

    repeats: Value
    source_stride: Value
    destination_stride: Value


class Padding(NamedTuple):
    #: If there is none, the padding is always on.
    enabled: Value | None
    #: If there is none, it is the value that `set_mov_pad_val` has set.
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

    def may_pad(self, constant: Callable[[Value], int | None]) -> bool:
        if self.padding is None:
            return False
        return self.padding.enabled is None or constant(self.padding.enabled) != 0


def transfer_of(op: ParsedOperation) -> Transfer:
    """`op` is one of `LOADS` or `STORES`."""
    if op.name == "pto.copy_gm_to_ubuf":
        source, destination, _, bursts, length, *counts, enabled, _, step, stride = op.operands
        padding = Padding(enabled, None, counts)
        return Transfer(source, destination, length, [Level(bursts, step, stride)], padding)
    if op.name == "pto.copy_ubuf_to_gm":
        source, destination, _, bursts, length, _, stride, step = op.operands
        return Transfer(source, destination, length, [Level(bursts, step, stride)])
    if op.syntax.generic:
        raise not_implemented(f"the generic form of `{op.name}`")
    written = clauses(op)
    source, destination, *_cache, length = (values[0] for name, values in written if not name)
    levels = [Level(*values) for name, values in written if name in ("nburst", "loop")]
    pad = dict(written).get("pad")
    return Transfer(
        source, destination, length, levels, Padding(None, pad[0], pad[1:]) if pad else None
    )
