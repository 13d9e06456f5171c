"""Mirrors the `cse` that follows `vmi-to-vpto`, where it ties one vector scope to another.

A mask that is made from a count becomes one predicate for each physical register, and an unmasked
op gets one of its own. Equal predicates are merged before scopes are inferred, so ops
that have no value in common can still share one.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.lanes import active_lanes
from ptoas_check.validator.layout.graph import Breach, Node, Register
from ptoas_check.validator.layout.plans import Plan
from ptoas_check.validator.layout.scopes import CROSSING, IMPLICIT_MASK, ScopedOp


class _Predicate(NamedTuple):
    """The compiler merges predicates that are equal."""

    bits: int
    #: A bit for each lane that is on, or what the lanes are worked out from.
    lanes: Hashable
    #: A chained predicate counts on from the one before, so it cannot be made again by itself.
    is_chained: bool = False


def shared_mask_faults(sites: Sequence[ScopedOp], rules: Rules) -> Iterator[Breach]:
    """The merged predicates that cross scopes. The layout passes must have run on `sites`."""
    read = {_typed(mask, use.register) for site in sites for use, mask, _ in site.counted_masks}
    made: dict[_Predicate, list[tuple[ScopedOp, Register]]] = defaultdict(list)
    for site in sites:
        op, run = site.node.op, site.run
        for mask, predicate in _predicates(site, read, rules):
            visible = (pair for pair in made[predicate] if pair[0].run.block in run.enclosing)
            first, source = next(visible, (None, mask))
            if first is None:
                if site.is_outermost:
                    made[predicate].append((site, mask))
            elif first.run.block != run.block or (predicate.is_chained and first.run is not run):
                if source is mask and mask is not IMPLICIT_MASK:
                    yield Breach(CROSSING, op, mask, other=first.run.end)
                else:
                    yield Breach(CROSSING, first.node.op, source, other=first.run.end, sharer=op)


def _typed(mask: Register, copy: Register) -> Hashable:
    return mask, copy.bits, copy.layout


def _predicates(
    site: ScopedOp, read: Container[Hashable], rules: Rules
) -> Iterator[tuple[Register, _Predicate]]:
    """The predicates in the op's code, each with the mask that the author wrote for it."""
    node = site.node
    # A mask stays where it was written for one user, and each other gets a copy beside it.
    if node.makes_counted_mask and (mask := node.results[0]).uses:
        if _typed(mask, mask) in read:
            yield from ((mask, made) for made in _counted(mask, node, rules))
        return
    for use, mask, maker in site.counted_masks:
        yield from ((mask, made) for made in _counted(use.register, maker, rules))
    if node.plan and (registers := node.registers):
        yield from ((IMPLICIT_MASK, made) for made in _implicit(node.plan, registers[0], rules))


def _implicit(plan: Plan, first: Register, rules: Rules) -> Iterator[_Predicate]:
    """The predicates that an op makes for itself, given its first register."""
    layout, register_bits = first.layout, rules.constants["REGISTER_BITS"]
    stride, bindings = layout.lane_stride if layout else 0, {**plan.bindings, "L": layout}
    bits = plan.bits or first.bits * stride
    if bits and plan.behaviour.all_lanes_mask(bindings):
        yield _Predicate(bits, (1 << register_bits // bits) - 1)
    if bits and layout and (count := plan.behaviour.own_mask(bindings)):
        # A counted mask would be a `pset`, of the pattern ALL if it fills its register.
        is_plt = layout.kind == "contiguous" and stride == 1
        is_unlike = is_plt or count * bits * stride == register_bits
        yield _Predicate(bits * stride, ("own", count) if is_unlike else (1 << count) - 1)


def _counted(mask: Register, maker: Node, rules: Rules) -> Iterator[_Predicate]:
    """The predicates of a mask that is made from a count: one for each physical register."""
    layout, plan, frame = mask.layout, maker.plan, maker.frame
    if not (layout and mask.bits and plan and frame):
        yield _Predicate(0, mask)
        return
    bits, active = mask.bits * layout.lane_stride, active_lanes(mask.value, frame.scalars)
    source = maker.identity, frame.numbers(maker.op.operands), layout.factor, layout.slots
    size, parts = layout.slots or rules.constants["REGISTER_BITS"] // bits, layout.factor or 1
    is_blocked = layout.kind == "block_deinterleaved"
    block = rules.constants["BLOCK_BITS"] // mask.bits if is_blocked else 1
    for part in range(parts):
        own = [lane for lane in range(mask.lanes) if lane // block % parts == part]
        for first in range(0, len(own), size):
            if active is None:
                is_chained = bool(first and plan.behaviour.chained(plan.bindings))
                yield _Predicate(bits, (source, own[first]), is_chained)
            else:
                lanes = enumerate(own[first : first + size])
                yield _Predicate(bits, sum((active.on >> lane & 1) << to for to, lane in lanes))
