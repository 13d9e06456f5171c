"""The lane-wise ops: one instruction for each register, each under its part of the mask."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.vpto import masks, shuffles
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter, mask_type
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import Value


def computing_type(emit: Emitter, source: Vector, needed: str = "vadd") -> Element:
    """The type as which the op reads `source`, if A5 has the instruction that it needs for that."""
    element = emit.instruction.reading(source.element)
    if not emit.has(needed, element):
        what = f"`{emit.instruction.mnemonic}` on `{source.element.name}`"
        raise not_implemented(f"lowering {what}, which A5 lacks")
    return element


def _by_register(
    emit: Emitter, element: Element, first: Vector, *rest: Vector | Value, mask: Mask | None
) -> Iterator[tuple[Value, ...]]:
    """For each register, the operands as `element` and then the mask."""
    columns = [
        operand.registers(emit, element) if isinstance(operand, Vector) else repeat(operand)
        for operand in (first, *rest)
    ]
    return zip(*columns, masks.governing(emit, mask, first.lanes, first.bits), strict=False)


def _apply(
    emit: Emitter, name: str, element: Element, first: Vector, *rest: Any, mask: Mask | None = None
) -> Vector:
    type, rows = emit.register_type(element), _by_register(emit, element, first, *rest, mask=mask)
    return first.with_parts([emit.op(name, operands, type) for operands in rows])


@LOWERINGS.of("vadd", "vsub", "vmul", "vdiv", "vmax", "vmin", "vsqrt", "vexp", "vln")
@LOWERINGS.of("vadds", "vmuls", "vmaxs", "vmins", "vshls", "vshrs", "vand", "vor", "vxor", "vnot")
def _direct(emit: Emitter, first: Any, *rest: Any, mask: Mask | None = None) -> Vector | Mask:
    name = emit.instruction.mnemonic
    if isinstance(first, Mask):
        return masks.combine(emit, name, first, *rest)
    return _apply(emit, name, computing_type(emit, first, name), first, *rest, mask=mask)


@LOWERINGS.of("vabs", "vneg", "vrelu")
def _on_sign(emit: Emitter, source: Vector, mask: Mask | None = None) -> Vector:
    name, element = emit.instruction.mnemonic, computing_type(emit, source).with_sign("si")
    if name == "vrelu" or not element.is_float or emit.has(name, element):
        return _apply(emit, name, element, source, mask=mask)
    sign = 1 << element.bits - 1
    logic, bits = ("vxor", sign) if name == "vneg" else ("vand", sign - 1)
    return _apply(emit, logic, integer(element.bits), source, source.filled(emit, bits), mask=mask)


@LOWERINGS.of("vshl", "vshr")
def _shift(emit: Emitter, lhs: Vector, rhs: Vector, mask: Mask | None = None) -> Vector:
    name, count_type = emit.instruction.mnemonic, integer(lhs.bits, "si")
    rows = _by_register(emit, computing_type(emit, lhs), lhs, rhs, mask=mask)
    typed = ([value, emit.cast(count, count_type), active] for value, count, active in rows)
    return lhs.with_parts([emit.op(name, operands, operands[0].type) for operands in typed])


@LOWERINGS.of("vlrelu", "vprelu")
def _leaky(emit: Emitter, x: Vector, slope: Vector | Value, mask: Mask) -> Vector:
    """Expands the op, since its own instruction lacks bf16 and differs on zeros and NaNs."""
    element, zero = computing_type(emit, x), x.filled(emit, 0)
    above, below = (_apply(emit, name, element, x, zero) for name in ("vmax", "vmin"))
    slope = slope if isinstance(slope, Vector) else x.filled(emit, slope)
    scaled = _apply(emit, "vmul", element, slope, below)
    return _apply(emit, "vadd", element, above, scaled, mask=mask)


@LOWERINGS.of("vaxpy")
def _scale_add(emit: Emitter, x: Vector, y: Vector, alpha: Value, mask: Mask) -> Vector:
    return _multiply_add(emit, y, x.filled(emit, alpha), x, mask=mask)


@LOWERINGS.of("vmula")
def _multiply_add(emit: Emitter, acc: Vector, *factors: Vector, mask: Mask | None = None) -> Vector:
    element = computing_type(emit, acc)
    if emit.has("vmula", element):
        # `vmula` accumulates in place, so its mask would leave the addend in inactive lanes.
        return masks.zeroed_outside(emit, _apply(emit, "vmula", element, acc, *factors), mask)
    product = _apply(emit, "vmul", computing_type(emit, acc, "vmul"), *factors)
    return _apply(emit, "vadd", element, acc, product, mask=mask)


@LOWERINGS.of("vexpdif")
def _exp_of_difference(emit: Emitter, x: Vector, offset: Vector, mask: Mask) -> Vector:
    """From f16, the instruction reads every other lane."""
    result, element = emit.instruction.element, computing_type(emit, x)
    columns = [shuffles.spread(emit, operand, result.bits) for operand in (x, offset)]
    columns.append(masks.governing(emit, mask, x.lanes, result.bits))
    parts = []
    for *operands, active in zip(*columns, strict=True):
        if element.bits != result.bits:
            active = emit.op("pbitcast", [active], mask_type(element.bits))
        typed = [*(emit.cast(operand, element) for operand in operands), active]
        part = "ODD" if element.bits == result.bits else "EVEN"
        parts.append(emit.op("vexpdif", typed, emit.register_type(result), part=part))
    return Vector(x.lanes, result, parts)


@LOWERINGS.of("vmull")
def _wide_product(emit: Emitter, a: Vector, b: Vector, mask: Mask) -> list[Vector]:
    element = a.element.signless_as("si")
    types = [emit.register_type(element)] * 2
    rows = _by_register(emit, element, a, b, mask=mask)
    halves = zip(*(emit.builder.values("pto.vmull", row, types) for row in rows), strict=True)
    return [a.with_parts(half) for half in halves]


@LOWERINGS.of("vaddc", "vaddcs", "vsubc", "vsubcs")
def _with_carry(emit: Emitter, lhs: Vector, rhs: Vector, *carry: Mask, mask: Mask) -> list[Any]:
    element, bits, name = integer(lhs.bits), lhs.bits, f"pto.{emit.instruction.mnemonic}"
    columns = [lhs.registers(emit, element), rhs.registers(emit, element)]
    rows = zip(*columns, *(flags.parts(bits) for flags in (*carry, mask)), strict=True)
    types = [emit.register_type(element), mask_type(bits)]
    totals, carries = zip(*(emit.builder.values(name, row, types) for row in rows), strict=True)
    return [lhs.with_parts(totals), masks.computed(emit, lhs.lanes, carries, bits)]


@LOWERINGS.of("vcmp", "vcmps")
def _compare(emit: Emitter, lhs: Vector, rhs: Vector | Value, mask: Mask | None = None) -> Mask:
    rows = _by_register(emit, computing_type(emit, lhs), lhs, rhs, mask=None)
    seeds = (mask or masks.full(emit, lhs.lanes)).parts(lhs.bits)
    relation, parts = emit.instruction.relation, []
    for (a, b, _), seed in zip(rows, seeds, strict=True):
        if relation == "one":  # the instruction's `ne` holds for a NaN too
            below, above = (emit.compare(side, a, b, seed) for side in ("lt", "gt"))
            parts.append(emit.logic("por", below, above, lhs.bits))
        else:
            parts.append(emit.compare(relation, a, b, seed))
    return masks.computed(emit, lhs.lanes, parts, lhs.bits)
