"""Copies between GM and UB. Lengths and strides count bytes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.arithmetic import lane_wise
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.races import LOAD, STORE, VECTOR
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.transfers import LOADS, STORES, transfer_of
from ptoas_check.validator.ir.arith import signed
from ptoas_check.validator.ir.core import Value

OPS = OpTable("pto.")

_ENDS = ("source", "destination")
_ATOMIC_OPS = {"add": "vadd", "max": "vmax", "min": "vmin", "none": None}
_ATOMIC_TYPES = ("f32", "f16", "bf16", "s32", "s16", "s8")


class Repetition(NamedTuple):
    repeats: int
    source_stride: int
    destination_stride: int


class _Fill(NamedTuple):
    """Fills `left` elements before each burst, `right` after it, and the rest of its last block."""

    value: bytes
    left: int = 0
    right: int = 0


class Copier:
    def __init__(self, step: Step, pipe: str | None) -> None:
        self._core, self._access = step.core, step.access(pipe)
        self._block = step.hardware.block_bytes
        self._source_aligned, self._destination_aligned = map(step.alignment, _ENDS)

    def __call__(
        self,
        source: Pointer,
        destination: Pointer,
        length: int,
        levels: Sequence[Repetition],
        fill: _Fill | None = None,
    ) -> None:
        """`levels` go from the inside out."""
        least = min(signed(count, 64) for count in (length, *(it.repeats for it in levels)))
        if least < 0:
            raise Fault("run-fault", f"a copy cannot have a length or a count of {least}")
        if not all(level.repeats for level in levels):
            return
        self._core.spend(math.prod(level.repeats for level in levels))
        bursts, *strides = levels[0]
        # Bursts that adjoin in UB are compact: only the first of them has to be aligned.
        in_ub = strides[0 if source.memory.space == "ub" else 1]
        is_compact = in_ub == length and not fill and source.memory is not destination.memory
        if is_compact and strides[0] == strides[1]:  # then one burst does for all
            length, levels = length * bursts, [Repetition(1, 0, 0), *levels[1:]]
        outermost_first = levels[::-1]
        for position in itertools.product(*(range(level.repeats) for level in outermost_first)):
            start, end = source, destination
            for count, level in zip(position, outermost_first, strict=True):
                start = start.plus_bytes(count * level.source_stride)
                end = end.plus_bytes(count * level.destination_stride)
            if not (is_compact and position[-1]):
                self._source_aligned(start)
                self._destination_aligned(end)
            self._burst(start, end, length, fill)

    def _burst(self, start: Pointer, end: Pointer, length: int, fill: _Fill | None) -> None:
        data = self._access.read(start, length)
        if fill:
            left, right = (count * end.element.bytes for count in (fill.left, fill.right))
            size = -(-(left + length + right) // self._block) * self._block
            end.memory.check(end.address, end.address + size)
            row = np.resize(np.frombuffer(fill.value, np.uint8), size)
            row[left : left + length] = data
            data = row
        is_atomic = bool(self._core.registers.atomic) and end.memory.space == "gm"
        self._access.write(end, self._combined(end, data) if is_atomic else data, is_atomic)

    def _combined(self, end: Pointer, data: Array) -> Array:
        registers = self._core.registers
        element = self._core.hardware.element(registers.atomic_element)
        if len(data) % element.bytes:
            raise Fault(
                "run-fault", f"an atomic copy of {len(data)} bytes splits an {element.name}"
            )
        end.memory.check(end.address, end.address + len(data))
        present = end.memory.data[end.address : end.address + len(data)]
        lanes = (each.view(storage(element.bits)) for each in (present, data))
        return lane_wise(registers.atomic or "", element)(*lanes)


def _as_bytes(step: Step, value: Value) -> Callable[[int], bytes]:
    size = step.element(value).bytes
    return lambda scalar: scalar.to_bytes(size, "little")


@OPS.of(
    *(name.removeprefix("pto.") for name in (*LOADS, *STORES)), signature="ptr, ptr, scalar* ->"
)
def _transfer(step: Step) -> Execute:
    transfer, loads = transfer_of(step.op), step.op.name in LOADS
    origin, target = ("gm", "ub") if loads else ("ub", "gm")
    copy, padding = Copier(step, LOAD if loads else STORE), transfer.padding
    pad_bytes = padding and padding.value and _as_bytes(step, padding.value)

    def run(*operands: Any) -> None:
        held, fill = step.by_value(operands), None
        if padding and (padding.enabled is None or held[padding.enabled]):
            pattern = step.core.registers.pad_value
            if pad_bytes and padding.value:
                pattern = pad_bytes(held[padding.value])
            fill = _Fill(pattern, *(held[count] for count in padding.counts))
        levels = [Repetition(*(held[value] for value in level)) for level in transfer.levels]
        ends = held[transfer.source].within(origin), held[transfer.destination].within(target)
        copy(*ends, held[transfer.length], levels, fill)

    return run


@OPS.of("mte_ub_ub", "copy_ubuf_to_ubuf", signature="ptr, ptr, int, int, int, int, int? ->")
def _copy_within(step: Step) -> Execute:
    """Here the length and the gaps between bursts count blocks."""
    copy, block = Copier(step, VECTOR), step.hardware.block_bytes

    def run(source: Pointer, destination: Pointer, *fields: int) -> None:
        bursts, length, *gaps = fields[-4:]
        level = Repetition(bursts, *((length + gap) * block for gap in gaps))
        copy(source.within("ub"), destination.within("ub"), length * block, [level])

    return run


@OPS.of("set_mov_pad_val", signature="scalar ->")
def _set_padding(step: Step) -> Execute:
    as_bytes = _as_bytes(step, step.op.operands[0])
    return lambda value: setattr(step.core.registers, "pad_value", as_bytes(value))


@OPS.of(*(f"set_atomic_{word}" for word in (*_ATOMIC_OPS, *_ATOMIC_TYPES)), signature="->")
def _set_atomic(step: Step) -> Execute:
    word = step.mnemonic.removeprefix("set_atomic_")
    if word in _ATOMIC_OPS:
        return lambda: setattr(step.core.registers, "atomic", _ATOMIC_OPS[word])
    return lambda: setattr(step.core.registers, "atomic_element", word.replace("s", "si"))


@OPS.of("set_loop_size_outtoub", "set_loop_size_ubtoout", signature="int, int ->")
def _set_loop_size(step: Step) -> Execute:
    def run(*counts: int) -> None:
        if set(counts) != {1}:
            raise not_implemented("the DMA loop registers", "use `loop(...)` on the transfer")

    return run


@OPS.of(
    *(f"set_loop{level}_stride_{way}" for level in (1, 2) for way in ("outtoub", "ubtoout")),
    signature="int, int ->",
)
def _set_loop_stride(step: Step) -> Execute:
    """The loops run once, so their strides never apply."""
    return lambda *strides: None
