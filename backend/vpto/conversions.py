"""`vcvt`. The narrower side of a conversion instruction uses only every second or fourth lane."""

from __future__ import annotations

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, default_rounding, element_named, integer
from ptoas_check.backend.target.hardware import ConversionForm
from ptoas_check.backend.target.instructions import Handlers, Instruction
from ptoas_check.backend.vpto import shuffles
from ptoas_check.backend.vpto.elementwise import zeroed_outside
from ptoas_check.backend.vpto.emitter import Emitter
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
    return zeroed_outside(emit, instruction, converted, mask)


def _with_floats(
    emit: Emitter, source: Vector, result: Element, rounding: str, saturation: str
) -> Vector:
    """Where there is no instruction, an exact step to a wider float may lead to one."""
    current, forms = source, emit.hardware.conversions
    while current.element != result:
        form = forms.get((current.element.name, result.name))
        if form and (rounding in form.roundings or not form.roundings):
            default = "NOSAT" if result.is_float else "SAT"
            return _instruction(emit, current, result, rounding, saturation or default)
        wider = [to for to in ("f32", "f16") if forms.get((current.element.name, to)) == _EXACT]
        # An integer that rounds on its way to f32 is far beyond these types, so it cannot matter.
        if current.element.name == "si32" and result.format and result.format.largest < 1 << 24:
            wider = ["f32"]
        if not wider:
            pair = f"`{source.element.name}` to `{result.name}`"
            raise not_implemented(f"lowering {pair} with rounding {rounding}, which A5 lacks")
        current = _instruction(emit, current, element_named(wider[0]), "R", "")
    return current


def resized(emit: Emitter, source: Vector, result: Element, saturate: bool = False) -> Vector:
    """From one integer type to another."""
    element = source.element
    if saturate and emit.hardware.conversions.get((element.name, result.name)) == _CLAMPS:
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
    form = emit.hardware.conversions[source.element.name, result.name]
    narrow, wide = sorted((source.bits, result.bits))
    attributes = {
        "part": {1: "", 2: "EVEN", 4: "P0"}[wide // narrow],
        "rnd": rounding if form.roundings else "",
        "sat": saturation if form.saturates else "",
    }
    written = ", ".join(f'{name} = "{value}"' for name, value in attributes.items() if value)
    read_as, type = _unpaired(source.element), emit.register_type(_unpaired(result))
    mask = emit.all_lanes(read_as.bits)
    parts = [
        emit.op("vcvt", [emit.cast(part, read_as), mask], type, f" {{{written}}}")
        for part in shuffles.spread(emit, source, wide)
    ]
    return shuffles.packed(emit, source.lanes, result, parts, wide)


def _unpaired(element: Element) -> Element:
    """The instruction sees a pair of bf16 as two lanes."""
    return element_named("bf16") if element.name == "!pto.bf16x2" else element
