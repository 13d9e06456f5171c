"""`vcvt`. The narrower side of a conversion instruction uses only every second or fourth lane."""

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, default_rounding, integer
from ptoas_check.backend.target.instructions import Handlers, Instruction
from ptoas_check.backend.vpto import masks, shuffles
from ptoas_check.backend.vpto.emitter import ConversionForm, Emitter
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.rules.table import VMI_PREFIX

HANDLERS = Handlers(VMI_PREFIX)

_EXACT, _CLAMPS = ConversionForm(), ConversionForm(saturates=True)


@HANDLERS.of("vcvt")
def _convert(
    emit: Emitter, instruction: Instruction, source: Vector, mask: Mask | None = None
) -> Vector:
    source = shuffles.reinterpreted(source, instruction.reading(source.element))
    result = instruction.reading(instruction.element, "result_sign")
    saturation = instruction.text("saturate")
    if source.element.is_float or result.is_float:
        rounding = instruction.text("rounding", default_rounding(result))
        converted = _with_floats(emit, source, result, rounding, saturation)
    else:
        converted = resized(emit, source, result, saturation == "SAT")
    converted = shuffles.reinterpreted(converted, instruction.element)
    return masks.zeroed_outside(emit, converted, mask)


@HANDLERS.of("deinterleave_extf")
def _convert_halves(emit: Emitter, instruction: Instruction, source: Vector) -> list[Vector]:
    return [_convert(emit, instruction, half) for half in shuffles.unzipped(emit, source)]


def _with_floats(
    emit: Emitter, source: Vector, result: Element, rounding: str, saturation: str
) -> Vector:
    """Where there is no instruction, an exact step to a wider float may lead to one."""
    current = source
    while current.element != result:
        form = emit.conversion(current.element, result)
        if form and (rounding in form.roundings or not form.roundings):
            default = "NOSAT" if result.is_float else "SAT"
            return _instruction(emit, current, result, rounding, saturation or default)
        steps = map(emit.hardware.element, ("f32", "f16"))
        wider = next((to for to in steps if _is_exact(emit, current.element, to, result)), None)
        if wider is None:
            pair = f"`{source.element.name}` to `{result.name}`"
            raise not_implemented(f"lowering {pair} with rounding {rounding}, which A5 lacks")
        current = _instruction(emit, current, wider, "R", "")
    return current


def _is_exact(emit: Emitter, source: Element, step: Element, result: Element) -> bool:
    """Whether an instruction leads to `step` and loses nothing that `result` could hold."""
    form = emit.conversion(source, step)
    if form and not source.is_float and step.format and result.format:
        # An integer that rounds in this step may be beyond the range of the result anyway.
        return form == _EXACT or result.format.largest < 2 << step.format.fraction_bits
    return form == _EXACT


def resized(emit: Emitter, source: Vector, result: Element, saturate: bool = False) -> Vector:
    """From one integer type to another."""
    element = source.element
    if saturate and emit.conversion(element, result) == _CLAMPS:
        return _instruction(emit, source, result, "", "SAT")
    if saturate:
        parts = source.registers(emit, element)
        (least, greatest), (lowest, highest) = element.limits, result.limits
        if least < lowest:
            parts = [emit.lane_wise("vmaxs", part, lowest) for part in parts]
        if greatest > highest:
            parts = [emit.lane_wise("vmins", part, highest) for part in parts]
        source = source.with_parts(parts)
    if result.bits > element.bits:
        extended = _instruction(emit, source, integer(result.bits, element.sign or "ui"), "", "")
        return shuffles.reinterpreted(extended, result)
    return shuffles.packed(emit, source.lanes, result, source.parts, element.bits)


def _instruction(
    emit: Emitter, source: Vector, result: Element, rounding: str, saturation: str
) -> Vector:
    form = emit.conversion(source.element, result)
    if form is None:
        pair = f"`{source.element.name}` to `{result.name}`"
        raise not_implemented(f"lowering {pair}, which A5 lacks")
    narrow, wide = sorted((source.bits, result.bits))
    attributes = {
        "part": {1: "", 2: "EVEN", 4: "P0"}[wide // narrow],
        "rnd": rounding if form.roundings else "",
        "sat": saturation if form.saturates else "",
    }
    read_as, type = _unpaired(emit, source.element), emit.register_type(_unpaired(emit, result))
    mask = emit.all_lanes(read_as.bits)
    parts = [
        emit.op("vcvt", [emit.cast(part, read_as), mask], type, **attributes)
        for part in shuffles.spread(emit, source, wide)
    ]
    return shuffles.packed(emit, source.lanes, result, parts, wide)


def _unpaired(emit: Emitter, element: Element) -> Element:
    """The instruction sees a pair of bf16 as two lanes."""
    return emit.hardware.element("bf16") if element.name == "!pto.bf16x2" else element
