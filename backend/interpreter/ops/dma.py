"""Copies between GM and UB. Lengths and strides count bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.arithmetic import lane_wise
from ptoas_check.backend.interpreter.bus import Combine
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import Scalar, column
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.transfers import LOADS, STORES, transfer_of
from ptoas_check.validator.ir.arith import signed
from ptoas_check.validator.ir.core import Value

OPS = OpTable("pto.")

_ATOMIC_OPS = ("none", "add", "max", "min")
_ATOMIC_TYPES = ("f32", "f16", "bf16", "s32", "s16", "s8")
#: The special registers of copies. An atomic op and its type are held as their positions above.
_PAD, _ATOMIC_OP, _ATOMIC_TYPE = "pad", "atomic op", "atomic type"
#: Far more than UB has bytes. The limit keeps a stray count from taking all memory.
_MOST_BURSTS = 1 << 20


class Repetition(NamedTuple):
    repeats: int
    source_stride: int
    destination_stride: int


class _Fill(NamedTuple):
    """Fills `left` elements before each burst, `right` after it, and the rest of its last block."""

    #: The eight bytes that repeat.
    pattern: int
    left: int = 0
    right: int = 0


class Copier:
    def __init__(self, step: Step, spoils_blocks: bool = False) -> None:
        """With `spoils_blocks`, an unpadded burst leaves the rest of its last block undefined."""
        self._access, self._block = step.access(), step.hardware.block_bytes
        self._alignments = step.alignment("source"), step.alignment("destination")
        self._spoils_blocks = spoils_blocks

    def __call__(
        self,
        source: Pointer,
        destination: Pointer,
        length: int,
        levels: Sequence[Repetition],
        fill: _Fill | None = None,
        combine: Combine | None = None,
    ) -> None:
        """`levels` go from the inside out. With `combine`, the copy is atomic."""
        counts = [signed(count, 64) for count in (length, *(level.repeats for level in levels))]
        if min(counts) < 0:
            raise Fault(
                "run-fault", f"a copy cannot have a length or a count of {min(counts)}", row=0
            )
        if not (bursts := math.prod(counts[1:])):
            return
        if bursts > _MOST_BURSTS:
            raise Fault("run-fault", f"a copy cannot have {bursts} bursts", row=0)
        # Bursts that adjoin in UB are compact: only the first of them has to be aligned.
        repeats, *strides = levels[0]
        in_ub = strides[0 if source.memory.space == "ub" else 1]
        is_compact = in_ub == length and not fill and source.memory is not destination.memory
        self._check_alignment((source, destination), levels[is_compact:])
        if is_compact and strides[0] == strides[1]:  # then one burst does for all
            length, levels, repeats = length * repeats, [Repetition(1, 0, 0), *levels[1:]], 1
        read_at, written_at = (_offsets(levels, side) for side in (1, 2))
        data = self._access.read(source, length, read_at)
        if fill:
            data = self._padded(
                data, length, destination, fill, math.prod(it.repeats for it in levels)
            )
        elif self._spoils_blocks:
            adjoining = (length * repeats, _offsets(levels[1:], 2))
            self._spoil(destination, *(adjoining if is_compact else (length, written_at)))
        if combine:
            self._access.update(destination, data, combine, written_at)
        else:
            self._access.write(destination, data, written_at)

    def _check_alignment(self, ends: Sequence[Pointer], levels: Sequence[Repetition]) -> None:
        for side, (end, aligned) in enumerate(zip(ends, self._alignments, strict=True), start=1):
            for stride in (0, *(level[side] for level in levels if level.repeats > 1)):
                aligned(end.plus_bytes(stride))

    def _padded(self, data: Array, length: int, end: Pointer, fill: _Fill, bursts: int) -> Array:
        left, right = (count * end.element.bytes for count in (fill.left, fill.right))
        size = -(-(left + length + right) // self._block) * self._block
        if size > end.memory.size:
            reason = f"a padded burst has {size} bytes, and {end.memory.name} has {end.memory.size}"
            raise Fault("out-of-bounds", reason, row=0)
        padded = np.full((len(data), bursts, size // 8), fill.pattern, np.uint64).view(np.uint8)
        padded[:, :, left : left + length] = data.reshape(len(data), bursts, length)
        return padded.reshape(len(data), -1)

    def _spoil(self, start: Pointer, length: int, offsets: Array | None) -> None:
        """A buffer of the caller's may end within the block."""
        end = start.plus_bytes(length)
        room = int(np.min(end.bytes_left)) - (0 if offsets is None else int(offsets.max()))
        if np.min(start.address) >= 0 and (rest := min(-length % self._block, room)) > 0:
            self._access.spoil(end, rest, offsets)


def _offsets(levels: Sequence[Repetition], side: int) -> Array | None:
    """Where each burst starts, in the source (1) or the destination (2); `None` for only one."""
    offsets = np.zeros(1, np.int64)
    for level in levels:
        if level.repeats > 1:
            offsets = np.add.outer(np.arange(level.repeats) * signed(level[side], 64), offsets)
    return offsets.reshape(1, -1) if offsets.size > 1 else None


def _pattern(step: Step, value: Value, scalar: Scalar) -> Scalar:
    """Repeats the bytes of a scalar over 64 bits."""
    return scalar * sum(1 << shift for shift in range(0, 64, 8 * step.element(value).bytes))


def _combination(step: Step, operation: int, type: int, length: int) -> Combine:
    element = step.hardware.element(_ATOMIC_TYPES[type].replace("s", "si"))
    if length % element.bytes:
        raise Fault(
            "run-fault", f"an atomic copy of {length} bytes splits an {element.name}", row=0
        )
    compute, lane = lane_wise(f"v{_ATOMIC_OPS[operation]}", element), storage(element.bits)
    return lambda present, given: compute(present.view(lane), given.view(lane)).view(np.uint8)


@OPS.of(*(name.removeprefix("pto.") for name in LOADS))
def _load(step: Step) -> Execute:
    transfer, copy = transfer_of(step.op), Copier(step, spoils_blocks=True)
    padding, pad_register = transfer.padding, step.getter(_PAD)

    def run(pattern: Any, *operands: Any) -> None:
        held, fill = step.by_value(operands), None
        if padding and (padding.enabled is None or held[padding.enabled]):
            if padding.value:
                pattern = _pattern(step, padding.value, held[padding.value])
            fill = _Fill(pattern, *(held[count] for count in padding.counts))
        levels = [Repetition(*(held[value] for value in level)) for level in transfer.levels]
        ends = held[transfer.source], held[transfer.destination]
        copy(*ends, held[transfer.length], levels, fill)

    grouped = step.uniform(run)
    return lambda *operands: grouped(pad_register(), *operands)


@OPS.of(*(name.removeprefix("pto.") for name in STORES))
def _store(step: Step) -> Execute:
    transfer, copy = transfer_of(step.op), Copier(step)
    atomic_op, atomic_type = step.getter(_ATOMIC_OP), step.getter(_ATOMIC_TYPE)

    def run(operation: int, type: int, *operands: Any) -> None:
        held = step.by_value(operands)
        levels = [Repetition(*(held[value] for value in level)) for level in transfer.levels]
        ends = held[transfer.source], held[transfer.destination]
        combine = _combination(step, operation, type, held[transfer.length]) if operation else None
        copy(*ends, held[transfer.length], levels, combine=combine)

    grouped = step.uniform(run)
    return lambda *operands: grouped(atomic_op(), atomic_type(), *operands)


@OPS.of("mte_ub_ub", "copy_ubuf_to_ubuf")
def _copy_within(step: Step) -> Execute:
    """Here the length and the gaps between bursts count blocks."""
    copy, block = Copier(step), step.hardware.block_bytes

    def run(source: Pointer, destination: Pointer, *fields: int) -> None:
        bursts, length, *gaps = fields[-4:]
        level = Repetition(bursts, *((length + gap) * block for gap in gaps))
        copy(source, destination, length * block, [level])

    return step.uniform(run)


@OPS.of("set_mov_pad_val")
def _set_padding(step: Step) -> Execute:
    put = step.setter(_PAD)
    return lambda value: put(_pattern(step, step.operands[0], value))


@OPS.of(*(f"set_atomic_{word}" for word in (*_ATOMIC_OPS, *_ATOMIC_TYPES)))
def _set_atomic(step: Step) -> Execute:
    word = step.mnemonic.removeprefix("set_atomic_")
    if word in _ATOMIC_OPS:
        return partial(step.setter(_ATOMIC_OP), _ATOMIC_OPS.index(word))
    return partial(step.setter(_ATOMIC_TYPE), _ATOMIC_TYPES.index(word))


@OPS.of("set_loop_size_outtoub", "set_loop_size_ubtoout")
def _set_loop_size(step: Step) -> Execute:
    def run(*counts: Scalar) -> None:
        if any((column(count) != 1).any() for count in counts):
            raise not_implemented("the DMA loop registers", "use `loop(...)` on the transfer")

    return run
