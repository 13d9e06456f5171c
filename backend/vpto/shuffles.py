"""Moves lanes within and between registers."""

from collections.abc import Sequence

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.vpto import masks
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter, is_power_of_two
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import Value


def zipped(emit: Emitter, even: Vector, odd: Vector) -> Vector:
    """The lanes of both in turn."""
    lanes, bits = 2 * even.lanes, even.bits
    pairs = zip(even.parts, odd.parts, strict=True)
    parts = [half for lhs, rhs in pairs for half in emit.pair("vintlv", lhs, rhs, bits)]
    return Vector(lanes, even.element, parts[: emit.hardware.registers(lanes, bits)])


def unzipped(emit: Emitter, source: Vector) -> list[Vector]:
    """The even lanes and the odd lanes."""
    parts = [*source.parts, source.parts[-1]]  # a last register without a partner takes itself
    pairs = zip(parts[::2], parts[1::2], strict=False)
    halves = zip(*(emit.pair("vdintlv", lhs, rhs, source.bits) for lhs, rhs in pairs), strict=True)
    return [Vector(source.lanes // 2, source.element, half) for half in halves]


def spread(emit: Emitter, source: Vector, bits: int) -> Sequence[Value]:
    """Registers with each lane in the low bits of a lane of `bits`, whose rest is undefined."""
    if bits == source.bits:
        return source.parts
    if bits in source.spread:
        return source.spread[bits]
    narrower = Vector(source.lanes, integer(bits // 2), spread(emit, source, bits // 2))
    return zipped(emit, narrower, narrower).parts


def packed(emit: Emitter, lanes: int, element: Element, wide: Sequence[Value], bits: int) -> Vector:
    """The inverse of `spread`: the low bits of each lane of `bits`."""
    forms = {bits: wide}
    for width in (16, 8):
        if element.bits <= width < bits:
            halves = Vector(2 * lanes, integer(width), forms[2 * width])
            forms[width] = unzipped(emit, halves)[0].parts
    parts = forms.pop(element.bits)
    return Vector(lanes, element, parts, forms, bits if forms else None)


def _window(emit: Emitter, source: Vector, start: int) -> Value:
    """A register of the lanes from `start` on. Those outside the source are undefined."""
    bits, register_lanes = source.bits, emit.hardware.lanes(source.bits)
    first, shift = divmod(start, register_lanes)
    if not shift:
        return source.parts[first]
    indices = emit.low_bits(emit.lane_numbers(bits, shift), register_lanes)
    rotated = [emit.permute(part, indices) for part in source.parts[max(first, 0) : first + 2]]
    if len(rotated) == 1:
        return rotated[0]
    return emit.select(emit.first_lanes(register_lanes - shift, bits), rotated[0], rotated[1], bits)


def _sliced(emit: Emitter, source: Vector, start: int, lanes: int) -> Vector:
    starts = range(start, start + lanes, emit.hardware.lanes(source.bits))
    return Vector(lanes, source.element, [_window(emit, source, first) for first in starts])


def _joined(emit: Emitter, head: Vector, tail: Vector) -> Vector:
    lanes, bits = head.lanes + tail.lanes, head.bits
    register_lanes = emit.hardware.lanes(bits)
    whole, rest = divmod(head.lanes, register_lanes)
    parts = [_window(emit, tail, start) for start in range(-rest, tail.lanes, register_lanes)]
    if rest:
        parts[0] = emit.select(emit.first_lanes(rest, bits), head.parts[whole], parts[0], bits)
    return Vector(lanes, head.element, [*head.parts[:whole], *parts])


@LOWERINGS.of("vintlv", "vdintlv")
def _interleave(emit: Emitter, lhs: Vector, rhs: Vector, mask: Mask | None = None) -> list[Vector]:
    if emit.instruction.mnemonic == "vintlv":
        both = zipped(emit, lhs, rhs)
        halves = [_sliced(emit, both, start, lhs.lanes) for start in (0, lhs.lanes)]
    else:
        halves = unzipped(emit, _joined(emit, lhs, rhs))
    return [masks.zeroed_outside(emit, half, mask) for half in halves]


def merged(emit: Emitter, channels: Sequence[Vector]) -> Vector:
    """The lanes of a power of two of vectors, in turn."""
    if len(channels) == 1:
        return channels[0]
    return zipped(emit, merged(emit, channels[0::2]), merged(emit, channels[1::2]))


def split(emit: Emitter, source: Vector, count: int) -> list[Vector]:
    """The inverse of `merged`."""
    if count == 1:
        return [source]
    even, odd = (split(emit, half, count // 2) for half in unzipped(emit, source))
    return [channel for pair in zip(even, odd, strict=True) for channel in pair]


@LOWERINGS.of("channel_merge", "vzip")
def _merge(emit: Emitter, *channels: Vector) -> Vector:
    if not is_power_of_two(len(channels)):
        raise not_implemented(f"lowering a merge of {len(channels)} channels")
    return merged(emit, channels).viewed_as(emit.instruction.element)


@LOWERINGS.of("channel_split", "vunzip")
def _split(emit: Emitter, source: Vector) -> list[Vector]:
    if not is_power_of_two(count := len(emit.instruction.op.results)):
        raise not_implemented(f"lowering a split into {count} channels")
    return split(emit, source.viewed_as(emit.instruction.element), count)


@LOWERINGS.of("vselr")
def _permute(emit: Emitter, source: Vector, indices: Vector) -> Vector:
    """The instruction reaches one register, so each is tried and the index picks among them."""
    bits, register_lanes = source.bits, emit.hardware.lanes(source.bits)
    parts = []
    for index in indices.registers(emit, integer(bits)):
        within = emit.low_bits(index, register_lanes) if source.parts[1:] else index
        chosen = emit.permute(source.parts[0], within)
        for number, part in enumerate(source.parts[1:], 1):
            if number * register_lanes < 1 << bits:
                reached = emit.compare("ge", index, number * register_lanes)
                chosen = emit.select(reached, emit.permute(part, within), chosen, bits)
        parts.append(chosen)
    return Vector(indices.lanes, source.element, parts)


@LOWERINGS.of("vinterpret_cast")
def _reinterpret(emit: Emitter, source: Vector) -> Vector:
    return source.viewed_as(emit.instruction.element)


@LOWERINGS.of("ensure_layout")
def _same_lanes(emit: Emitter, source: Vector | Mask) -> Vector | Mask:
    return source
