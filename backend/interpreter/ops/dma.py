"""Copies between GM and UB. Lengths and strides count bytes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.arithmetic import lane_wise
from ptoas_check.backend.interpreter.bus import Combine
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import Scalar
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.transfers import LOADS, STORES, levels_of, may_pad
from ptoas_check.validator.ir import Value
from ptoas_check.validator.ir.arith import signed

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


def copy(
    step: Step,
    source: Pointer,
    destination: Pointer,
    length: int,
    levels: Sequence[Repetition],
    fill: _Fill | None = None,
) -> None:
    """Copies bursts of `length` bytes. `levels` go from the inside out."""
    combine = _combination(step, length)
    counts = [signed(count, 64) for count in (length, *(level.repeats for level in levels))]
    if (least := min(counts)) < 0:
        raise Fault("run-fault", f"a copy cannot have a length or a count of {least}", row=0)
    if not (bursts := math.prod(counts[1:])):
        return
    if bursts > _MOST_BURSTS:
        raise Fault("run-fault", f"a copy cannot have {bursts} bursts", row=0)
    # Bursts that adjoin in UB are compact: only the first of them has to be aligned.
    repeats, *strides = levels[0]
    in_ub = strides[0 if source.memory.space == "ub" else 1]
    is_compact = in_ub == length and not fill and source.memory is not destination.memory
    # These levels repeat with a stride that must be aligned.
    apart = [level for level in (levels[1:] if is_compact else levels) if level.repeats > 1]
    for side, role, end in ((1, "source", source), (2, "destination", destination)):
        for stride in (0, *(level[side] for level in apart)):
            step.alignment_of(role)(end.plus_bytes(stride))
    if is_compact and strides[0] == strides[1]:  # then one burst does for all
        length, levels, repeats = length * repeats, apart, 1
    read_at, written_at = (_offsets(levels, side) for side in (1, 2))
    data = step.access.read(source, length, read_at, kind="copy")
    if fill:
        data = _padded(step, data.reshape(len(data), bursts, length), destination, fill)
    elif step.name in LOADS:
        _spoil(step, destination, length * repeats if is_compact else length, _offsets(apart, 2))
    if combine:
        step.access.update(destination, data, combine, written_at)
    else:
        step.access.write(destination, data, written_at)


def _padded(step: Step, data: Array, end: Pointer, fill: _Fill) -> Array:
    (rows, bursts, length), block = data.shape, step.hardware.block_bytes
    left, right = (count * end.element.bytes for count in (fill.left, fill.right))
    if (size := -(-(left + length + right) // block) * block) > end.memory.size:
        reason = f"a padded burst has {size} bytes, and {end.memory.name} has {end.memory.size}"
        raise Fault("out-of-bounds", reason, row=0)
    padded = np.full((rows, bursts, size // 8), fill.pattern, np.uint64).view(np.uint8)
    padded[:, :, left : left + length] = data
    return padded.reshape(rows, -1)


def _spoil(step: Step, start: Pointer, length: int, offsets: Array | None) -> None:
    """Makes the rest of each burst's last block undefined, as far as the memory goes."""
    end = start.plus_bytes(length)
    room = int(np.min(end.bytes_left)) - (0 if offsets is None else int(offsets.max()))
    if np.min(start.address) >= 0 and (rest := min(-length % step.hardware.block_bytes, room)) > 0:
        step.access.spoil(end, rest, offsets)


def _offsets(levels: Sequence[Repetition], side: int) -> Array | None:
    """Where each burst starts, in the source (1) or the destination (2); `None` for only one."""
    offsets = np.zeros(1, np.int64)
    for level in levels:
        if level.repeats > 1:
            offsets = np.add.outer(np.arange(level.repeats) * signed(level[side], 64), offsets)
    return offsets.reshape(1, -1) if offsets.size > 1 else None


def _pattern(step: Step, value: Value, scalar: Scalar) -> Scalar:
    """Repeats the bytes of a scalar over 64 bits."""
    return scalar * sum(1 << shift for shift in range(0, 64, 8 * step.element_of(value).bytes))


def _fill(step: Step, held: dict[Value, Any]) -> _Fill:
    """A copy that names no value pads with the one that `set_mov_pad_val` has set."""
    value = step.op.operand("pad_value")
    pattern = _pattern(step, value, held[value]) if value else step.machine.register(_PAD)
    counts = (*step.op.operands_in("left_pad"), *step.op.operands_in("right_pad"))
    return _Fill(int(pattern), *(held[count] for count in counts))


def _combination(step: Step, length: int) -> Combine | None:
    """How a copy to GM combines its bytes with those there, if it is atomic."""
    if step.name not in STORES or not (operation := int(step.machine.register(_ATOMIC_OP))):
        return None
    type = _ATOMIC_TYPES[int(step.machine.register(_ATOMIC_TYPE))]
    element = step.hardware.element(type.replace("s", "si"))
    if length % element.bytes:
        reason = f"an atomic copy of {length} bytes splits an {element.name}"
        raise Fault("run-fault", reason, row=0)
    compute, lane = lane_wise(f"v{_ATOMIC_OPS[operation]}", element), storage(element.bits)
    return lambda present, given: compute(present.view(lane), given.view(lane))


@OPS.of(*LOADS, *STORES)
def _transfer(step: Step) -> Execute:
    levels = levels_of(step.op)

    def run(*operands: Any) -> None:
        held, length = step.by_value(operands), operands[step.roles.index("length")]
        repetitions = [Repetition(*(held[value] for value in level)) for level in levels]
        fill = _fill(step, held) if may_pad(step.op, held.get) else None
        copy(step, operands[0], operands[1], length, repetitions, fill)

    return step.uniform(run)


@OPS.runs("mte_ub_ub", "copy_ubuf_to_ubuf", using=Step.uniform)
def _copy_within(step: Step, source: Pointer, destination: Pointer, *fields: int) -> None:
    """A copy within UB counts its length and its gaps in blocks."""
    (bursts, length, *gaps), block = fields[-4:], step.hardware.block_bytes
    level = Repetition(bursts, *((length + gap) * block for gap in gaps))
    copy(step, source, destination, length * block, [level])


@OPS.runs("set_mov_pad_val")
def _set_padding(step: Step, value: Scalar) -> None:
    step.machine.set_register(_PAD, _pattern(step, step.operands[0], value))


@OPS.runs(*(f"set_atomic_{word}" for word in (*_ATOMIC_OPS, *_ATOMIC_TYPES)))
def _set_atomic(step: Step) -> None:
    word = step.mnemonic.removeprefix("set_atomic_")
    if word in _ATOMIC_OPS:
        step.machine.set_register(_ATOMIC_OP, _ATOMIC_OPS.index(word))
    else:
        step.machine.set_register(_ATOMIC_TYPE, _ATOMIC_TYPES.index(word))


@OPS.runs("set_loop_size_outtoub", "set_loop_size_ubtoout")
def _set_loop_size(step: Step, *counts: Scalar) -> None:
    if any(np.any(count != 1) for count in counts):
        raise not_implemented("the DMA loop registers", "use `loop(...)` on the transfer")
