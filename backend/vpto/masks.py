"""Makes masks, combines and applies them, and converts them between lane widths."""

import functools
import itertools
from collections.abc import Sequence

from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter, is_power_of_two, mask_type
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import I32, INDEX, Value, scalar

#: The lane width for a mask whose type and operands do not suggest one.
USUAL_BITS = 32


def full(emit: Emitter, lanes: int) -> Mask:
    return prefix(emit, lanes, emit.builder.constant(lanes))


def prefix(emit: Emitter, lanes: int, count: Value) -> Mask:
    """The first `count` lanes."""
    count = emit.builder.clamp(count, lanes)
    known = emit.builder.known(count)

    def parts(bits: int) -> list[Value]:
        starts = range(0, lanes, emit.hardware.lanes(bits))
        if known is not None:
            return [emit.first_lanes(known - start, bits) for start in starts]
        masks, remaining = [], emit.builder.cast(count, I32, is_signed=False)
        for _ in starts:
            mask, remaining = emit.count_down(remaining, bits)
            masks.append(mask)
        return masks

    return Mask(lanes, parts, full=known == lanes)


def grouped(emit: Emitter, lanes: int, size: int, count: Value) -> Mask:
    """The first `count` lanes of each group of `size`."""
    if size == lanes:
        return prefix(emit, lanes, count)
    builder = emit.builder
    count = builder.clamp(count, size)
    if builder.known(count) == size:
        return full(emit, lanes)

    def parts(bits: int) -> Sequence[Value]:
        register_lanes = emit.hardware.lanes(bits)
        if size % register_lanes == 0:
            return [*prefix(emit, size, count).parts(bits)] * (lanes // size)
        if is_power_of_two(size):
            position = emit.low_bits(emit.lane_numbers(bits), size)
            bound = builder.cast(count, scalar(f"i{bits}"), is_signed=False)
            return [emit.compare("lt", position, bound, m) for m in full(emit, lanes).parts(bits)]
        # Each group's lanes are the difference of two prefixes.
        starts = [builder.constant(start) for start in range(0, lanes, size)]
        edges = [edge for start in starts for edge in (start, builder.add(start, count))]
        return _parity(emit, lanes, edges, bits)

    return Mask(lanes, parts)


def _parity(emit: Emitter, lanes: int, edges: Sequence[Value], bits: int) -> list[Value]:
    """The lanes that lie below an odd number of the edges."""
    prefixes = [prefix(emit, lanes, edge).parts(bits) for edge in edges]
    return [
        functools.reduce(lambda lhs, rhs: emit.logic("pxor", lhs, rhs, bits), registers)
        for registers in zip(*prefixes, strict=True)
    ]


def computed(emit: Emitter, lanes: int, registers: Sequence[Value], own_bits: int) -> Mask:
    """The mask in `registers`, whose spare lanes must be inactive."""

    def parts(bits: int) -> Sequence[Value]:
        if bits == own_bits:
            return registers
        type, halves = mask_type(bits), ("LOWER", "HIGHER")
        if bits > own_bits:
            pieces = itertools.product(parts(bits // 2), halves)
            wider = [emit.op("punpack", [mask], type, part=half) for mask, half in pieces]
            return wider[: emit.hardware.registers(lanes, bits)]
        packed = [
            emit.op("ppack", [mask], type, part=half)
            for mask, half in zip(parts(bits * 2), itertools.cycle(halves))
        ]
        pairs = zip(packed[::2], packed[1::2], strict=False)
        merged = [emit.logic("por", low, high, bits) for low, high in pairs]
        return merged + packed[2 * len(merged) :]

    return Mask(lanes, parts, own_bits)


def governing(emit: Emitter, mask: Mask | None, lanes: int, bits: int) -> Sequence[Value]:
    """The masks for an op that may also compute the spare lanes of its last register."""
    if mask is None or mask.full:
        return [emit.all_lanes(bits)] * emit.hardware.registers(lanes, bits)
    return mask.parts(bits)


@LOWERINGS.of("vsel")
def select(emit: Emitter, if_true: Vector, if_false: Vector, mask: Mask) -> Vector:
    bits = if_true.bits
    rows = zip(mask.parts(bits), if_true.parts, if_false.parts, strict=True)
    return if_true.with_parts([emit.select(active, a, b, bits) for active, a, b in rows])


def zeroed_outside(emit: Emitter, source: Vector, mask: Mask | None) -> Vector:
    if mask is None or mask.full:
        return source
    return select(emit, source, source.filled(emit, 0), mask)


def combine(emit: Emitter, name: str, first: Mask, second: Mask | None = None) -> Mask:
    """`vand`, `vor`, `vxor` or `vnot` on masks."""
    bits = first.bits or (second and second.bits) or USUAL_BITS
    operands = [mask.parts(bits) for mask in (first, second, full(emit, first.lanes)) if mask]
    rows = zip(*operands, strict=True)
    registers = [emit.op(f"p{name[1:]}", row, mask_type(bits)) for row in rows]
    return computed(emit, first.lanes, registers, bits)


def doubled(emit: Emitter, mask: Mask, bits: int) -> Mask:
    """Each lane twice."""
    if mask.full:
        return full(emit, 2 * mask.lanes)
    pairs = (
        emit.builder.values(f"pto.pintlv_b{bits}", [part, part], [part.type] * 2)
        for part in mask.parts(bits)
    )
    registers = list(itertools.chain(*pairs))[: emit.hardware.registers(2 * mask.lanes, bits)]
    return computed(emit, 2 * mask.lanes, registers, bits)


@LOWERINGS.of("create_mask", "create_group_mask")
def _create(emit: Emitter, count: Value) -> Mask:
    lanes, count = emit.instruction.lanes, emit.builder.cast(count, INDEX)
    return grouped(emit, lanes, lanes // emit.instruction.groups, count)


@LOWERINGS.of("pge")
def _pattern(emit: Emitter) -> Mask:
    return _create(emit, emit.builder.constant(emit.instruction.pattern_lanes))


@LOWERINGS.of("plt")
def _tail(emit: Emitter, remaining: Value) -> list[Mask | Value]:
    builder, lanes = emit.builder, emit.instruction.lanes
    count = builder.cast(builder.clamp(remaining, lanes), INDEX, is_signed=False)
    rest = builder.add(builder.arith("maxsi", remaining, builder.constant(lanes, I32)), -lanes)
    return [prefix(emit, lanes, count), rest]


@LOWERINGS.of("constant_mask")
def _constant(emit: Emitter) -> Mask:
    lanes, active = emit.instruction.lanes, [*map(bool, emit.instruction.dense_values), False]
    changes = [lane + 1 for lane in range(lanes) if active[lane] != active[lane + 1]]
    edges = [emit.builder.constant(lane) for lane in changes or [0]]
    return Mask(lanes, lambda bits: _parity(emit, lanes, edges, bits), full=changes == [lanes])
