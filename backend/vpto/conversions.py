"""`vcvt`. The narrower side of a conversion instruction uses only every second or fourth lane."""

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, default_rounding
from ptoas_check.backend.vpto import masks, shuffles
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.rules.table import Conversion


@LOWERINGS.of("vcvt")
def _convert(emit: Emitter, source: Vector, mask: Mask | None = None) -> Vector:
    instruction = emit.instruction
    source = source.viewed_as(instruction.reading(source.element))
    result = instruction.reading(instruction.element, "result_sign")
    saturation = instruction.text("saturate")
    if source.element.is_float or result.is_float:
        rounding = instruction.text("rounding", default_rounding(result))
        converted = _with_floats(emit, source, result, rounding, saturation)
    else:
        converted = resized(emit, source, result, saturation == "SAT")
    return masks.zeroed_outside(emit, converted.viewed_as(instruction.element), mask)


@LOWERINGS.of("deinterleave_extf")
def _convert_halves(emit: Emitter, source: Vector) -> list[Vector]:
    return [_convert(emit, half) for half in shuffles.unzipped(emit, source)]


def _with_floats(
    emit: Emitter, source: Vector, result: Element, rounding: str, saturation: str
) -> Vector:
    """Where there is no instruction, an exact step to a wider float may lead to one."""
    current = source
    while current.element != result:
        form = _form(emit, current.element, result)
        if form and (not form.rounding or rounding in form.rounding):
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
    if not (form := _form(emit, source, step)) or form.saturate:
        return False
    if form.rounding and not source.is_float and step.format and result.format:
        # An integer that rounds in this step may be beyond the range of the result anyway.
        return result.format.largest < 2 << step.format.fraction_bits
    return not form.rounding


def resized(emit: Emitter, source: Vector, result: Element, saturate: bool = False) -> Vector:
    """Converts one integer type to another."""
    element = source.element
    if saturate and (form := _form(emit, element, result)) and form.saturate:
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
        return _instruction(emit, source, result.with_sign(element.sign), "", "").viewed_as(result)
    return shuffles.packed(emit, source.lanes, result, source.parts, element.bits)


def _instruction(
    emit: Emitter, source: Vector, result: Element, rounding: str, saturation: str
) -> Vector:
    if (form := _form(emit, source.element, result)) is None:
        pair = f"`{source.element.name}` to `{result.name}`"
        raise not_implemented(f"lowering {pair}, which A5 lacks")
    wide = max(source.bits, result.bits)
    attributes = {
        "part": form.part[0] if form.part else "",
        "rnd": rounding if form.rounding else "",
        "sat": saturation if form.saturate else "",
    }
    read_as, type = _unpaired(emit, source.element), emit.register_type(_unpaired(emit, result))
    mask = emit.all_lanes(read_as.bits)
    parts = [
        emit.op("vcvt", [emit.cast(part, read_as), mask], type, **attributes)
        for part in shuffles.spread(emit, source, wide)
    ]
    return shuffles.packed(emit, source.lanes, result, parts, wide)


def _form(emit: Emitter, source: Element, result: Element) -> Conversion | None:
    """The attributes of the instruction for this pair, if A5 has one in every version of PTOAS."""
    rules, ends = emit.hardware.rules, [_unpaired(emit, end) for end in (source, result)]
    names = [end.name for end in ends]
    forms = [rules.physical_conversion(version, *names) for version in rules.versions]
    exists = all(form.exists for form in forms) and all(emit.has("vcvt", end) for end in ends)
    return forms[0] if exists and source.is_packed == result.is_packed else None


def _unpaired(emit: Emitter, element: Element) -> Element:
    """The instruction sees a pair of bf16 as two lanes."""
    return emit.hardware.element("bf16") if element.name == "!pto.bf16x2" else element
