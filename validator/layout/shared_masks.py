"""Mirrors the `cse` that follows `vmi-to-vpto`, where it ties one vector scope to another.

A mask that is made from a count becomes one predicate for each physical register, and an unmasked
op gets one of its own. Equal predicates are merged before scopes are inferred, so ops
that have no value in common can still share one.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import NamedTuple

from ptoas_check.validator.analysis.lanes import active_lanes
from ptoas_check.validator.layout.graph import Breach, Node, Register
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.layout.scopes import CROSSING, IMPLICIT_MASK, ScopedOp


class _Predicate(NamedTuple):
    """The compiler merges predicates that are equal."""

    bits: int
    #: A bit for each lane that is on, or what the lanes are worked out from.
    lanes: Hashable
    #: A chained predicate counts on from the one before, so it cannot be made again by itself.
    is_chained: bool = False


def shared_mask_faults(sites: Sequence[ScopedOp], planner: Planner) -> Iterator[Breach]:
    """The layout passes have run on the nodes of `sites`."""
    predicates = _Predicates(planner)
    read = {_typed(mask, use.register) for site in sites for use, mask, _ in site.counted_masks}
    made: dict[_Predicate, list[tuple[ScopedOp, Register]]] = defaultdict(list)
    for site in sites:
        run = site.run
        for mask, predicate in predicates.of_site(site, read):
            visible = (vector for vector in made[predicate] if vector[0].run.block in run.enclosing)
            first, source = next(visible, (None, mask))
            if first is None:
                if site.is_outermost:
                    made[predicate].append((site, mask))
            elif first.run.block != run.block or (predicate.is_chained and first.run is not run):
                if source is mask is not IMPLICIT_MASK:
                    yield Breach(CROSSING, site.node.op, mask, other=first.run.end)
                else:
                    yield Breach(
                        CROSSING, first.node.op, source, other=first.run.end, sharer=site.node.op
                    )


def _typed(mask: Register, copy: Register) -> Hashable:
    return mask, copy.bits, copy.layout


class _Predicates:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._register_bits: int = planner.rules.constants["REGISTER_BITS"]

    def of_site(
        self, site: ScopedOp, read: Container[Hashable]
    ) -> Iterator[tuple[Register, _Predicate]]:
        """The predicates in the op's code, each with the mask that the author wrote for it."""
        node = site.node
        # A mask stays where it was written for one user, and each other gets a copy beside it.
        if node.makes_counted_mask and (mask := node.results[0]).uses:
            if _typed(mask, mask) in read:
                yield from ((mask, made) for made in self._of(mask, node))
            return
        for use, mask, maker in site.counted_masks:
            yield from ((mask, made) for made in self._of(use.register, maker))
        if node.plan and (registers := node.registers):
            yield from ((IMPLICIT_MASK, it) for it in self._implicit(node.plan, registers[0]))

    def _implicit(self, plan: Plan, first: Register) -> Iterator[_Predicate]:
        layout = first.layout
        stride = layout.lane_stride if layout else 0
        bits = plan.bits or first.bits * stride
        if bits and self._planner.needs_all_lanes(plan, layout):
            yield _Predicate(bits, (1 << self._register_bits // bits) - 1)
        if bits and layout and (count := self._planner.own_mask(plan, layout)):
            # A counted mask would be a `pset`, of the pattern ALL if it fills its register.
            is_plt = layout.kind == "contiguous" and stride == 1
            is_unlike = is_plt or count * bits * stride == self._register_bits
            yield _Predicate(bits * stride, ("own", count) if is_unlike else (1 << count) - 1)

    def _of(self, mask: Register, maker: Node) -> Iterator[_Predicate]:
        layout, plan, frame = mask.layout, maker.plan, maker.frame
        if not (layout and mask.bits and plan and frame):
            yield _Predicate(0, mask)
            return
        bits, active = mask.bits * layout.lane_stride, active_lanes(mask.value, frame.scalars)
        counts = tuple(map(frame.number, maker.op.operands))
        for at, lanes in self._planner.placement(layout, mask.lanes, mask.bits):
            if active is None:
                source = (maker.identity, counts, layout.factor, layout.slots, lanes[0])
                yield _Predicate(bits, source, plan.chained and at > 0)
            else:
                on = sum((active.on >> lane & 1) << to for to, lane in enumerate(lanes))
                yield _Predicate(bits, on)
