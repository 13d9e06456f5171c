"""The lane-wise ops: one instruction for each register, each under its part of the mask."""

from collections.abc import Iterator
from typing import Any

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.target.instructions import Handlers, Instruction
from ptoas_check.backend.vpto import masks, shuffles
from ptoas_check.backend.vpto.emitter import Emitter, mask_type
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.core import Value

HANDLERS = Handlers(VMI_PREFIX)


def computing_type(
    emit: Emitter, instruction: Instruction, source: Vector, needed: str = "vadd"
) -> Element:
    """The type as which an op reads `source`, if A5 has the instruction that it needs for that."""
    element = instruction.reading(source.element)
    if not emit.has(needed, element):
        what = f"`{instruction.mnemonic}` on `{source.element.name}`"
        raise not_implemented(f"lowering {what}, which A5 lacks")
    return element


def _by_register(
    emit: Emitter, element: Element, first: Vector, *rest: Vector | Value, mask: Mask | None
) -> Iterator[tuple[Value, ...]]:
    """For each register, the operands as `element` and then the mask."""
    columns = [
        operand.registers(emit, element)
        if isinstance(operand, Vector)
        else [operand] * len(first.parts)
        for operand in (first, *rest)
    ]
    return zip(*columns, masks.governing(emit, mask, first.lanes, first.bits), strict=True)


def _apply(
    emit: Emitter,
    name: str,
    element: Element,
    first: Vector,
    *rest: Vector | Value,
    mask: Mask | None,
) -> Vector:
    type, rows = emit.register_type(element), _by_register(emit, element, first, *rest, mask=mask)
    return first.with_parts([emit.op(name, operands, type) for operands in rows])


def _filled(emit: Emitter, like: Vector, bits: int) -> Vector:
    return like.with_parts([emit.splat(bits, integer(like.bits))] * len(like.parts))


@HANDLERS.of("vsel")
def _select(emit: Emitter, _: Instruction, if_true: Vector, if_false: Vector, mask: Mask) -> Vector:
    return masks.select(emit, mask, if_true, if_false)


@HANDLERS.of(
    *("vadd", "vsub", "vmul", "vdiv", "vmax", "vmin", "vsqrt", "vexp", "vln"),
    *("vadds", "vmuls", "vmaxs", "vmins", "vshls", "vshrs", "vand", "vor", "vxor", "vnot"),
)
def _direct(
    emit: Emitter, instruction: Instruction, first: Any, *rest: Any, mask: Mask | None = None
) -> Vector | Mask:
    if isinstance(first, Mask):
        return masks.combine(emit, instruction.mnemonic, first, *rest)
    element = computing_type(emit, instruction, first, instruction.mnemonic)
    return _apply(emit, instruction.mnemonic, element, first, *rest, mask=mask)


@HANDLERS.of("vabs", "vneg", "vrelu")
def _on_sign(
    emit: Emitter, instruction: Instruction, source: Vector, mask: Mask | None = None
) -> Vector:
    name, element = instruction.mnemonic, computing_type(emit, instruction, source).with_sign("si")
    if name != "vrelu" and element.is_float and not emit.has(name, element):  # only the sign bit
        sign = 1 << element.bits - 1
        logic, bits = ("vxor", sign) if name == "vneg" else ("vand", sign - 1)
        operand = _filled(emit, source, bits)
        return _apply(emit, logic, integer(element.bits), source, operand, mask=mask)
    return _apply(emit, name, element, source, mask=mask)


@HANDLERS.of("vshl", "vshr")
def _shift(
    emit: Emitter, instruction: Instruction, lhs: Vector, rhs: Vector, mask: Mask | None = None
) -> Vector:
    rows = _by_register(emit, computing_type(emit, instruction, lhs), lhs, rhs, mask=mask)
    count_type = integer(lhs.bits, "si")
    return lhs.with_parts(
        [
            emit.lane_wise(instruction.mnemonic, value, emit.cast(count, count_type), mask=active)
            for value, count, active in rows
        ]
    )


def _as_vector(emit: Emitter, like: Vector, operand: Vector | Value) -> Vector:
    if isinstance(operand, Vector):
        return operand
    return like.with_parts([emit.splat(operand, like.element)] * len(like.parts))


@HANDLERS.of("vlrelu", "vprelu")
def _leaky(
    emit: Emitter, instruction: Instruction, x: Vector, slope: Vector | Value, mask: Mask
) -> Vector:
    """As specified. The instructions of these names lack bf16, and differ on zeros and NaNs."""
    element, zero = computing_type(emit, instruction, x), _filled(emit, x, 0)
    above, below = (_apply(emit, name, element, x, zero, mask=None) for name in ("vmax", "vmin"))
    scaled = _apply(emit, "vmul", element, _as_vector(emit, x, slope), below, mask=None)
    return _apply(emit, "vadd", element, above, scaled, mask=mask)


@HANDLERS.of("vaxpy")
def _scale_add(
    emit: Emitter, instruction: Instruction, x: Vector, y: Vector, alpha: Value, mask: Mask
) -> Vector:
    return _multiply_add(emit, instruction, y, _as_vector(emit, x, alpha), x, mask=mask)


@HANDLERS.of("vmula")
def _multiply_add(
    emit: Emitter, instruction: Instruction, first: Vector, *rest: Vector, mask: Mask | None = None
) -> Vector:
    element = computing_type(emit, instruction, first)
    if emit.has("vmula", element):
        # `vmula` accumulates in place, so its mask would leave the addend in inactive lanes.
        total = _apply(emit, "vmula", element, first, *rest, mask=None)
        return masks.zeroed_outside(emit, total, mask)
    product = _apply(
        emit, "vmul", computing_type(emit, instruction, first, "vmul"), *rest, mask=None
    )
    return _apply(emit, "vadd", element, first, product, mask=mask)


@HANDLERS.of("vexpdif")
def _exp_of_difference(
    emit: Emitter, instruction: Instruction, x: Vector, offset: Vector, mask: Mask
) -> Vector:
    """From f16, the instruction reads every other lane."""
    result, element = instruction.element, computing_type(emit, instruction, x)
    columns = [shuffles.spread(emit, operand, result.bits) for operand in (x, offset)]
    parts = []
    for *operands, active in zip(
        *columns, masks.governing(emit, mask, x.lanes, result.bits), strict=True
    ):
        if element.bits != result.bits:
            active = emit.op("pbitcast", [active], mask_type(element.bits))
        typed = [*(emit.cast(operand, element) for operand in operands), active]
        part = "ODD" if element.bits == result.bits else "EVEN"
        parts.append(emit.op("vexpdif", typed, emit.register_type(result), part=part))
    return Vector(x.lanes, result, parts)


@HANDLERS.of("vmull")
def _wide_product(emit: Emitter, _: Instruction, a: Vector, b: Vector, mask: Mask) -> list[Vector]:
    element = a.element.signless_as("si")
    types = [emit.register_type(element)] * 2
    rows = _by_register(emit, element, a, b, mask=mask)
    halves = zip(*(emit.builder.values("pto.vmull", row, types) for row in rows), strict=True)
    return [a.with_parts(half) for half in halves]


@HANDLERS.of("vaddc", "vaddcs", "vsubc", "vsubcs")
def _with_carry(
    emit: Emitter, instruction: Instruction, lhs: Vector, rhs: Vector, *carry: Mask, mask: Mask
) -> list[Vector | Mask]:
    element, bits = integer(lhs.bits), lhs.bits
    columns = [lhs.registers(emit, element), rhs.registers(emit, element)]
    rows = zip(*columns, *(it.parts(bits) for it in (*carry, mask)), strict=True)
    name, types = f"pto.{instruction.mnemonic}", [emit.register_type(element), mask_type(bits)]
    totals, carries = zip(*(emit.builder.values(name, row, types) for row in rows), strict=True)
    return [lhs.with_parts(totals), masks.computed(emit, lhs.lanes, carries, bits)]


@HANDLERS.of("vcmp", "vcmps")
def _compare(
    emit: Emitter,
    instruction: Instruction,
    lhs: Vector,
    rhs: Vector | Value,
    mask: Mask | None = None,
) -> Mask:
    rows = _by_register(emit, computing_type(emit, instruction, lhs), lhs, rhs, mask=None)
    seeds = (mask or masks.full(emit, lhs.lanes)).parts(lhs.bits)
    relation, parts = instruction.relation, []
    for (a, b, _), seed in zip(rows, seeds, strict=True):
        if relation == "one":  # the instruction's `ne` holds for a NaN too
            below, above = (emit.compare(side, a, b, seed) for side in ("lt", "gt"))
            parts.append(emit.logic("por", below, above, lhs.bits))
        else:
            parts.append(emit.compare(relation, a, b, seed))
    return masks.computed(emit, lhs.lanes, parts, lhs.bits)
