"""The ops that VMI and VPTO share, but for their masks. An inactive lane of a result is zero."""

from typing import Any

import numpy as np

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter import arithmetic
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.lanes import compressed, shuffled_pair
from ptoas_check.backend.interpreter.masks import active_before, active_lanes, masking, predicate
from ptoas_check.backend.interpreter.ops.conversions import PARTS
from ptoas_check.backend.interpreter.saturation import overflowing
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir import Value

OPS = OpTable("pto.")


def _in_both(*names: str) -> list[str]:
    return [*names, *(f"vmi.{name}" for name in names)]


def _masked(step: Step, compute: Execute) -> Execute:
    """`compute` takes the operands before the op's mask, which is then applied to its results.

    It takes and gives masks with one entry for each lane, as in VMI.
    """
    if "mask" not in step.roles:
        return compute
    size = step.input_element().bytes if _is_physical_mask(step.operands[-1]) else 1
    gives_masks = [*map(_is_physical_mask, step.op.results)]
    if gives_masks == [False]:
        apply = masking(slice(None, None, size))
        return lambda *operands: apply(compute(*operands[:-1]), operands[-1])
    takes_masks = [*map(_is_physical_mask, step.operands)]

    def run(*operands: Any) -> Any:
        pairs = zip(operands, takes_masks, strict=True)
        *given, active = (x[:, ::size] if is_mask else x for x, is_mask in pairs)
        pairs = zip((x * active for x in step.listed(compute(*given))), gives_masks, strict=True)
        return step.unlisted([predicate(x, size) if is_mask else x for x, is_mask in pairs])

    return run


def _is_physical_mask(value: Value) -> bool:
    return type_of(value).kind == "physical_mask"


@OPS.of(*_in_both(*arithmetic.LANE_WISE))
def _lane_wise(step: Step) -> Execute:
    """A shift by a negative count, or an integer division by zero, leaves its lane open."""
    if step.type.kind == "mask":
        return _masked(step, arithmetic.ON_BITS[step.mnemonic])
    element = step.input_element()
    execute = _masked(step, arithmetic.lane_wise(step.mnemonic, element, _flushes(step)))
    divides = step.mnemonic == "vdiv" and not element.is_float
    if not divides and not step.mnemonic.startswith("vsh"):
        return execute if step.mnemonic in arithmetic.ON_BITS else overflowing(step, execute)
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


def _flushes(step: Step) -> bool:
    """Whether the instruction that computes the op takes its subnormals for zero."""
    rule = step.hardware.rules.op(f"pto.{step.mnemonic}")
    flushed = rule.effects.flushes if rule and rule.effects else ()
    return step.element.name in flushed and step.text("precision") != "ftz_false"


@OPS.of("vmi.vlrelu", "vmi.vprelu")
def _leaky(step: Step) -> Execute:
    """`max(x, 0) + slope * min(x, 0)`, which is not quite what the instructions compute."""
    add, multiply, maximum, minimum = (
        arithmetic.lane_wise(name, step.input_element())
        for name in ("vadd", "vmul", "vmax", "vmin")
    )
    execute = _masked(step, lambda x, slope: add(maximum(x, 0), multiply(slope, minimum(x, 0))))
    return overflowing(step, execute)


@OPS.of(*_in_both("vexpdif"))
def _exp_of_difference(step: Step) -> Execute:
    """A register of f16 has twice the lanes of its result, so `part` picks every second one."""
    ratio = step.input_lanes() // step.lanes
    read = arithmetic.reader(step.input_element(), widens=False)  # the difference rounds to f32
    compute = _masked(step, lambda x, y: step.encode(np.exp((read(x) - read(y)).astype(float))))
    if ratio == 1:
        return compute
    part = step.choice("part", PARTS, "EVEN")
    return lambda *operands: np.ascontiguousarray(compute(*operands)[:, part % ratio :: ratio])


@OPS.of(*_in_both("vci"))
def _ramp(step: Step) -> Execute:
    """A descending ramp starts at its base in VMI, and ends there in VPTO."""
    offsets = np.arange(step.lanes) % (step.lanes // step.groups)
    if step.text("order") == "DESC":
        offsets = -offsets if step.type.is_virtual else offsets[::-1]
    read = arithmetic.reader(step.element)
    return overflowing(step, lambda base: step.encode(read(base) + offsets))


@OPS.runs(*_in_both("vmull"), using=_masked)
def _wide_product(step: Step, lhs: Array, rhs: Array) -> list[Array]:
    """The low and the high half. Unlike other VMI ops, this one reads signless lanes as signed."""
    if step.element.is_float:
        raise not_implemented(f"a wide product of `{step.element.name}`")
    read = arithmetic.reader(step.element.signless_as("si"))
    product = read(lhs) * read(rhs)
    return [product.astype(lhs.dtype), (product >> step.element.bits).astype(lhs.dtype)]


@OPS.runs(*_in_both("vaddc", "vaddcs", "vsubc", "vsubcs"), using=_masked)
def _with_carry(step: Step, lhs: Array, rhs: Array, carry: Array | None = None) -> list[Array]:
    """A subtraction carries when it does not borrow."""
    subtracts = step.mnemonic.startswith("vsub")
    addend = (~rhs if subtracts else rhs).astype(np.int64)
    total = lhs.astype(np.int64) + addend + (subtracts if carry is None else carry)
    return [total.astype(lhs.dtype), total >> lhs.itemsize * 8 != 0]


@OPS.of(*_in_both("vcmp", "vcmps"))
def _compare(step: Step) -> Execute:
    """As in C, only `ne` holds for a NaN."""
    relation = arithmetic.RELATIONS[step.relation]
    read = arithmetic.reader(step.input_element(), widens=False)
    return _masked(step, lambda lhs, rhs: relation(read(lhs), read(rhs)))


@OPS.runs(*_in_both("vsel"), "psel")
def _select(step: Step, if_true: Array, if_false: Array, mask: Array) -> Array:
    return np.where(active_lanes(mask, if_true), if_true, if_false)


@OPS.runs("vbitcast", "vmi.vinterpret_cast")
def _reinterpret(step: Step, source: Array) -> Array:
    return source.view(step.lane)


@OPS.runs("pbitcast", "vmi.ensure_layout")
def _same_lanes(step: Step, source: Array) -> Array:
    return source


@OPS.runs(*_in_both("vintlv", "vdintlv"), using=_masked)
def _interleave(step: Step, lhs: Array, rhs: Array) -> list[Array]:
    return shuffled_pair(step.mnemonic, lhs, rhs)


@OPS.runs("vsqz", "vmi.compress")
def _compress(step: Step, source: Array, mask: Array) -> Array:
    return compressed(source, active_lanes(mask, source))


@OPS.runs("vusqz", "vmi.active_prefix_index")
def _count_before(step: Step, *operands: Array) -> Array:
    return active_before(active_lanes(operands[-1], operands[0])).astype(step.lane)
