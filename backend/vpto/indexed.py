"""Gathers and scatters. The instructions have 32-bit indices for 32-bit data, else 16-bit ones."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.backend.vpto import conversions, masks, shuffles
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import Value, ptr


class Request(NamedTuple):
    """One gather or scatter instruction, for some lanes of the register with this number."""

    register: int
    pointer: Value
    indices: Value
    mask: Value


def index_bits(element: Element) -> int:
    """Bytes travel in 16-bit lanes too."""
    return max(element.bits, 16)


def ub_pointer(emit: Emitter, buffer: Value, element: Element) -> Value:
    if type_of(buffer).space != "ub" or not is_buffer(type_of(buffer)):
        raise not_implemented(f"lowering a vector access to `{buffer.type}`")
    return emit.builder.cast_pointer(buffer, ptr(element.name, "ub"))


def gathered(emit: Emitter, lanes: int, element: Element, requests: Iterable[Request]) -> Vector:
    """The lanes that no request enables are zero."""
    bits, parts = index_bits(element), dict[int, Value]()
    for register, pointer, indices, mask in requests:
        source = ub_pointer(emit, pointer, integer(emit.element_of(pointer).bits))
        type = emit.register_type(integer(bits))
        (part,) = emit.builder.load("pto.vgather2", [source, indices, mask], [type])
        earlier = parts.get(register)
        parts[register] = emit.lane_wise("vor", earlier, part) if earlier else part
    return shuffles.packed(emit, lanes, element, list(parts.values()), bits)


def scatter(emit: Emitter, value: Vector, requests: Iterable[Request]) -> None:
    carrier, parts = integer(value.bits), shuffles.spread(emit, value, index_bits(value.element))
    for register, pointer, indices, mask in requests:
        operands = [emit.cast(parts[register], carrier), ub_pointer(emit, pointer, carrier)]
        emit.builder.create("pto.vscatter", [*operands, indices, mask])


def _requests(emit: Emitter, buffer: Value, indices: Vector, mask: Mask) -> Iterator[Request]:
    element = emit.element_of(buffer)
    pointer, bits = ub_pointer(emit, buffer, element), index_bits(element)
    indices = indices.viewed_as(integer(indices.bits))
    if indices.bits <= bits:
        registers = conversions.resized(emit, indices, integer(bits)).registers(emit, integer(bits))
        for number, pair in enumerate(zip(registers, mask.parts(bits), strict=True)):
            yield Request(number, pointer, *pair)
        return
    # A 16-bit index does not span UB, so the high half of a wider one picks a window of it.
    low, high = shuffles.unzipped(emit, indices.viewed_as(integer(bits)))
    columns = [half.registers(emit, integer(bits)) for half in (low, high)]
    for number, (within, window, active) in enumerate(zip(*columns, mask.parts(bits), strict=True)):
        for start in range(0, emit.hardware.ub_bytes // element.bytes, 1 << bits):
            inside = emit.compare("eq", window, start >> bits, active)
            base = emit.builder.addptr(pointer, emit.builder.constant(start))
            yield Request(number, base, within, inside)


@LOWERINGS.of("vgather")
def _gather(
    emit: Emitter, source: Value, indices: Vector, mask: Mask, passthru: Vector | None = None
) -> Vector:
    element = emit.instruction.element
    if index_bits(element) != index_bits(emit.element_of(source)):
        raise not_implemented("lowering a gather that widens its lanes to 32 bits")
    loaded = gathered(emit, emit.instruction.lanes, element, _requests(emit, source, indices, mask))
    return masks.select(emit, loaded, passthru, mask) if passthru else loaded


@LOWERINGS.of("vgatherb")
def _gather_by_bytes(emit: Emitter, source: Value, offsets: Vector, mask: Mask) -> Vector:
    """The instruction of this name gathers whole blocks, which is not what the op specifies."""
    if offsets.lanes != mask.lanes:
        raise not_implemented("`vgatherb` with other than one offset for each lane")
    if shift := emit.instruction.element.bytes.bit_length() - 1:
        registers = offsets.registers(emit, integer(offsets.bits))
        offsets = offsets.with_parts([emit.lane_wise("vshrs", part, shift) for part in registers])
    return _gather(emit, source, offsets, mask)


@LOWERINGS.of("vscatter")
def _scatter(emit: Emitter, value: Vector, destination: Value, indices: Vector, mask: Mask) -> None:
    scatter(emit, value, _requests(emit, destination, indices, mask))
