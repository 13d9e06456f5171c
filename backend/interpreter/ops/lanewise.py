"""The ops that VMI and VPTO share, but for their masks. An inactive lane of a result is zero."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.codecs import Array, any_of, storage
from ptoas_check.backend.interpreter.lanes import (
    active_before,
    compressed,
    deinterleaved_pair,
    interleaved_pair,
    masking,
    predicate,
)
from ptoas_check.backend.interpreter.ops.conversions import PARTS
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.instructions import type_of

OPS = OpTable("pto.")


def _in_both(*names: str) -> list[str]:
    return [*names, *(f"vmi.{name}" for name in names)]


def masked(step: Step, compute: Execute) -> Execute:
    """`compute` takes the operands before the op's mask, which is then applied to its results."""
    if "mask" not in step.instruction.roles:
        return compute
    if len(step.op.results) == 1 and step.instruction.type.kind != "physical_mask":
        is_physical = type_of(step.operands[-1]).kind == "physical_mask"
        apply = masking(slice(None, None, step.input_element().bytes if is_physical else 1))
        return lambda *operands: apply(compute(*operands[:-1]), operands[-1])

    def run(*operands: Any) -> Any:
        return step.unlisted([x * operands[-1] for x in step.listed(compute(*operands[:-1]))])

    return on_lanes(step, run)


def on_lanes(step: Step, execute: Execute) -> Execute:
    """`execute` takes and gives masks with one entry for each lane of the op's first operand."""
    takes, gives = (
        [type_of(value).kind == "physical_mask" for value in values]
        for values in (step.operands, step.op.results)
    )
    size = step.input_element().bytes if any(takes) else 1

    def run(*operands: Any) -> Any:
        given = (x[:, ::size] if is_mask else x for x, is_mask in zip(operands, takes, strict=True))
        pairs = zip(step.listed(execute(*given)), gives, strict=True)
        return step.unlisted([predicate(x, size) if is_mask else x for x, is_mask in pairs])

    return run if any(takes) else execute


@OPS.of(*_in_both(*arithmetic.LANE_WISE))
def _lane_wise(step: Step) -> Execute:
    """A shift by a negative count, or an integer division by zero, leaves its lane open."""
    if step.instruction.type.kind == "mask":
        return masked(step, arithmetic.ON_BITS[step.mnemonic])
    element, precision = step.input_element(), step.instruction.text("precision")
    execute = masked(step, arithmetic.lane_wise(step.mnemonic, element, precision))
    divides = step.mnemonic == "vdiv" and not element.is_float
    if not divides and not step.mnemonic.startswith("vsh"):
        return execute
    read = arithmetic.reader(step.input_element(1))
    reason = "an integer lane is divided by zero" if divides else "a shift count is negative"

    def run(lhs: Array, rhs: Any, *mask: Array) -> Any:
        result = execute(lhs, rhs, *mask)
        if not any_of(is_open := read(rhs) == 0 if divides else read(rhs) < 0):
            return result
        # Dividing by one, or shifting by zero, applies nothing but the mask.
        shadow = execute(is_open * ~(lhs ^ lhs), (rhs ^ rhs) + divides, *mask)
        return step.left_open(result, shadow, reason, "mask such lanes off")

    return run


@OPS.of("vmi.vlrelu", "vmi.vprelu")
def _leaky(step: Step) -> Execute:
    """`max(x, 0) + slope * min(x, 0)`, which is not quite what the instructions compute."""
    add, multiply, maximum, minimum = (
        arithmetic.lane_wise(name, step.input_element())
        for name in ("vadd", "vmul", "vmax", "vmin")
    )
    return masked(step, lambda x, slope: add(maximum(x, 0), multiply(slope, minimum(x, 0))))


@OPS.of(*_in_both("vexpdif"))
def _exp_of_difference(step: Step) -> Execute:
    """A register of f16 has twice the lanes of its result, so `part` picks every second one."""
    ratio, result = step.input_lanes() // step.instruction.lanes, step.instruction.element
    compute = masked(step, arithmetic.exp_of_difference(step.input_element(), result))
    part = step.choice("part", PARTS, "EVEN") % ratio
    return lambda *operands: np.ascontiguousarray(compute(*operands)[:, part::ratio])


@OPS.of(*_in_both("vmull"))
def _wide_product(step: Step) -> Execute:
    return masked(step, arithmetic.wide_product(step.instruction.element))


@OPS.of(*_in_both("vaddc", "vaddcs", "vsubc", "vsubcs"))
def _with_carry(step: Step) -> Execute:
    return masked(step, partial(arithmetic.with_carry, step.mnemonic))


@OPS.of(*_in_both("vcmp", "vcmps"))
def _compare(step: Step) -> Execute:
    relation = arithmetic.RELATIONS[step.instruction.relation]
    return masked(step, arithmetic.comparison(relation, step.input_element()))


@OPS.of(*_in_both("vsel"))
def _select(step: Step) -> Execute:
    return on_lanes(step, lambda if_true, if_false, mask: np.where(mask, if_true, if_false))


@OPS.of("vbitcast", "vmi.vinterpret_cast")
def _reinterpret(step: Step) -> Execute:
    lane = storage(step.instruction.element.bits)
    return lambda source: source.view(lane)


@OPS.of(*_in_both("vintlv", "vdintlv"))
def _interleave(step: Step) -> Execute:
    return masked(step, interleaved_pair if step.mnemonic == "vintlv" else deinterleaved_pair)


@OPS.of("vsqz", "vmi.compress")
def _compress(step: Step) -> Execute:
    return on_lanes(step, compressed)


@OPS.of("vusqz", "vmi.active_prefix_index")
def _count_before(step: Step) -> Execute:
    lane = storage(step.instruction.element.bits)
    return on_lanes(step, lambda *operands: active_before(operands[-1]).astype(lane))
