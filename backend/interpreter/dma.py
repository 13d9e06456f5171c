"""Copies between GM and UB. Lengths and strides count bytes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.backend.target.instructions import Handlers
from ptoas_check.backend.transfers import LOADS, STORES, transfer_of
from ptoas_check.validator.ir.core import Value

HANDLERS = Handlers()


class Repetition(NamedTuple):
    repeats: int
    source_stride: int
    destination_stride: int


class _Fill(NamedTuple):
    """Fills `left` elements before each burst, `right` after it, and the rest of its last block."""

    value: bytes
    left: int = 0
    right: int = 0


def copy(
    step: Step,
    source: Pointer,
    destination: Pointer,
    length: int,
    levels: Sequence[Repetition],
    fill: _Fill | None = None,
) -> None:
    """`levels` go from the inside out."""
    if not all(level.repeats for level in levels):
        return
    step.core.spend(math.prod(level.repeats for level in levels))
    block = step.hardware.block_bytes
    outermost_first = levels[::-1]
    for position in itertools.product(*(range(level.repeats) for level in outermost_first)):
        start, end = source, destination
        for count, level in zip(position, outermost_first, strict=True):
            start = start.plus_bytes(count * level.source_stride)
            end = end.plus_bytes(count * level.destination_stride)
        for pointer in (start, end):
            pointer.aligned(block if pointer.memory.space == "ub" else 1)
        burst, left = start.span(length), 0
        if fill:
            left, right = (count * end.element.bytes for count in (fill.left, fill.right))
            row = end.span(-(-(left + length + right) // block) * block)
            row[:] = np.resize(np.frombuffer(fill.value, np.uint8), len(row))
        end.plus_bytes(left).span(length)[:] = burst


def _bytes_of(scalar: int, value: Value) -> bytes:
    element = element_named(value.type.element if value.type else None)
    return scalar.to_bytes(element.bytes, "little")


@HANDLERS.of(*LOADS, *STORES)
def _transfer(step: Step, *operands: Any) -> None:
    transfer, held = transfer_of(step.op), dict(zip(step.op.operands, operands, strict=True))
    levels = [Repetition(*(held[value] for value in level)) for level in transfer.levels]
    fill = None
    if (padding := transfer.padding) and (padding.enabled is None or held[padding.enabled]):
        value = padding.value
        pattern = _bytes_of(held[value], value) if value else step.core.pad_value
        fill = _Fill(pattern, *(held[count] for count in padding.counts))
    origin, target = ("gm", "ub") if step.op.name in LOADS else ("ub", "gm")
    ends = held[transfer.source].within(origin), held[transfer.destination].within(target)
    copy(step, *ends, held[transfer.length], levels, fill)


@HANDLERS.of("pto.mte_ub_ub", "pto.copy_ubuf_to_ubuf")
def _copy_within(step: Step, source: Pointer, destination: Pointer, *fields: int) -> None:
    """Here the length and the gaps between bursts count blocks."""
    if step.mnemonic == "mte_ub_ub":
        length, bursts, *gaps = fields
    else:
        _stream, bursts, length, *gaps = fields
    block = step.hardware.block_bytes
    level = Repetition(bursts, *((length + gap) * block for gap in gaps))
    copy(step, source.within("ub"), destination.within("ub"), length * block, [level])


@HANDLERS.of("pto.set_mov_pad_val")
def _set_padding(step: Step, value: int) -> None:
    step.core.pad_value = _bytes_of(value, step.op.operands[0])


@HANDLERS.of("pto.set_loop_size_outtoub", "pto.set_loop_size_ubtoout")
def _set_loop_size(step: Step, *counts: int) -> None:
    if set(counts) != {1}:
        raise not_implemented("the DMA loop registers", "use `loop(...)` on the transfer")


@HANDLERS.of(
    *(f"pto.set_loop{level}_stride_{way}" for level in (1, 2) for way in ("outtoub", "ubtoout"))
)
def _set_loop_stride(step: Step, *strides: int) -> None:
    """The loops run once, so their strides never apply."""
