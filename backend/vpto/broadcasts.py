"""Fills vectors: from a scalar, from one lane for each group, or with a ramp."""

from collections.abc import Callable

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter, is_power_of_two
from ptoas_check.backend.vpto.values import Vector
from ptoas_check.validator.ir import Type, Value, scalar


def _by_group(
    emit: Emitter, lanes: int, size: int, bits: int, make: Callable[[int, int], Value]
) -> list[Value]:
    """Blends each register from `make(group, position of the register's lane 0 in that group)`."""
    register_lanes, parts = emit.hardware.lanes(bits), []
    for start in range(0, lanes, register_lanes):
        first, last = start // size, (min(start + register_lanes, lanes) - 1) // size
        part = make(last, start - last * size)
        for group in reversed(range(first, last)):
            own_lanes = emit.first_lanes((group + 1) * size - start, bits)
            part = emit.select(own_lanes, make(group, start - group * size), part, bits)
        parts.append(part)
    return parts


def repeated(emit: Emitter, source: Vector, lanes: int) -> Vector:
    """Each lane of `source` repeated, so that they fill `lanes`."""
    size, bits = lanes // source.lanes, source.bits
    register_lanes = emit.hardware.lanes(bits)

    def whole_register(group: int, _: int) -> Value:
        part, lane = divmod(group, register_lanes)
        if source.leading or not lane:
            holder = source.leading[group] if source.leading else source.parts[part]
            return emit.repeat_first_lane(holder, bits)
        return emit.permute(source.parts[part], emit.splat(lane, integer(bits)))

    if size == 1:
        return source
    if source.lanes == 1 or size >= register_lanes or not is_power_of_two(size):
        return Vector(lanes, source.element, _by_group(emit, lanes, size, bits, whole_register))
    group_of_lane = emit.lane_wise("vshrs", emit.lane_numbers(bits), size.bit_length() - 1)
    parts = []
    for start in range(0, lanes, register_lanes):
        part, first = divmod(start // size, register_lanes)
        indices = emit.lane_wise("vadds", group_of_lane, first) if first else group_of_lane
        parts.append(emit.permute(source.parts[part], indices))
    return Vector(lanes, source.element, parts)


def splat(emit: Emitter, type: Type, value: Value | int) -> Vector:
    lanes, element = type.lanes or 0, emit.hardware.element(type.element)
    parts = [emit.splat(value, element)] * emit.hardware.registers(lanes, element.bits)
    return Vector(lanes, element, parts)


@LOWERINGS.of("vbrc")
def _broadcast(emit: Emitter, source: Vector | Value) -> Vector:
    if isinstance(source, Vector):
        return repeated(emit, source, emit.instruction.lanes)
    return splat(emit, emit.instruction.type, source)


@LOWERINGS.of("constant")
def _constant(emit: Emitter) -> Vector:
    value, *others = emit.instruction.dense_values
    if any(repr(other) != repr(value) for other in others):
        raise not_implemented("lowering a constant whose lanes differ")
    type = scalar(emit.instruction.element.name)
    number = value if isinstance(value, int) else emit.builder.constant(value, type)
    return splat(emit, emit.instruction.type, number)


@LOWERINGS.of("vci")
def _ramp(emit: Emitter, base: Value) -> Vector:
    lanes, element = emit.instruction.lanes, emit.instruction.element
    size, bits = lanes // emit.instruction.groups, element.bits
    descends = emit.instruction.text("order") == "DESC"
    # A descending `pto.vci` ends at its base, where that of VMI starts.
    if lanes == size <= emit.hardware.lanes(bits) and not descends:
        return Vector(lanes, element, [emit.op("vci", [base], emit.register_type(element))])
    # Exact steps first, so that adding the base is all that rounds.
    if size < emit.hardware.lanes(bits) and is_power_of_two(size):
        in_group = emit.low_bits(emit.lane_numbers(bits), size)
        steps = [in_group] * emit.hardware.registers(lanes, bits)
    else:
        steps = _by_group(emit, lanes, size, bits, lambda _, at: emit.lane_numbers(bits, at))
    parts = []
    for step in steps:
        if descends:
            step = emit.lane_wise("vneg", emit.cast(step, integer(bits, "si")))
        parts.append(emit.lane_wise("vadds", _as_number(emit, step, element), base))
    return Vector(lanes, element, parts)


def _as_number(emit: Emitter, integers: Value, element: Element) -> Value:
    if not element.is_float:
        return emit.cast(integers, element)
    operands = [emit.cast(integers, integer(element.bits, "si")), emit.all_lanes(element.bits)]
    return emit.op("vcvt", operands, emit.register_type(element), rnd="R")
