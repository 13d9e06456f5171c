"""Mirrors the `cse` that follows `vmi-to-vpto`, where it ties one vector scope to another.

A mask that is made from a count becomes one predicate for each physical register, and an unmasked
op gets one with every lane on. Equal predicates are merged before scopes are inferred, so ops
that have no value in common can still share one.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import NamedTuple

from ptoas_check.validator.layout.graph import Fault, Node, Register
from ptoas_check.validator.layout.plans import Planner
from ptoas_check.validator.layout.scopes import ALL_LANES, CROSSING, Site


class _Predicate(NamedTuple):
    """Equal for those that the compiler merges."""

    bits: int
    #: A bit for each lane that is on, or what the lanes are worked out from.
    lanes: Hashable
    #: It counts on from the predicate before it, so it cannot be made again by itself.
    is_chained: bool = False


def shared_mask_faults(sites: Sequence[Site], planner: Planner) -> Iterator[Fault]:
    """The layout passes have run on the nodes of `sites`."""
    predicates = _Predicates(planner)
    read = {_typed(mask, use.register) for site in sites for use, mask, _ in site.counted_masks}
    made: dict[_Predicate, list[tuple[Site, Register]]] = defaultdict(list)
    for site in sites:
        run = site.run
        for mask, predicate in predicates.of_site(site, read):
            visible = (it for it in made[predicate] if it[0].run.block in run.enclosing)
            first, source = next(visible, (None, mask))
            if first is None:
                if site.is_outermost:
                    made[predicate].append((site, mask))
            elif first.run.block != run.block or (predicate.is_chained and first.run is not run):
                if source is mask is not ALL_LANES:
                    yield Fault(CROSSING, site.node.op, mask, other=first.run.end)
                else:
                    yield Fault(
                        CROSSING, first.node.op, source, other=first.run.end, sharer=site.node.op
                    )


def _typed(mask: Register, copy: Register) -> Hashable:
    return mask, copy.bits, copy.layout


class _Predicates:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._register_bits: int = planner.rules.constants["REGISTER_BITS"]

    def of_site(
        self, site: Site, read: Container[Hashable]
    ) -> Iterator[tuple[Register, _Predicate]]:
        """Those that the op's code has, each with the mask that the author wrote for it."""
        node = site.node
        # A mask stays where it was written for one user, and each other gets a copy beside it.
        if node.makes_counted_mask and (mask := node.results[0]).uses:
            if _typed(mask, mask) in read:
                yield from ((mask, each) for each in self._of(mask, node))
            return
        for use, mask, maker in site.counted_masks:
            yield from ((mask, each) for each in self._of(use.register, maker))
        if node.plan and (registers := node.registers):
            layout = registers[0].layout
            if self._planner.needs_all_lanes(node.plan, layout):
                bits = node.plan.bits or (layout and registers[0].bits * layout.lane_stride)
                if bits:
                    yield ALL_LANES, _Predicate(bits, (1 << self._register_bits // bits) - 1)

    def _of(self, mask: Register, maker: Node) -> Iterator[_Predicate]:
        layout, plan, frame = mask.layout, maker.plan, maker.frame
        if not (layout and mask.bits and plan and frame):
            yield _Predicate(0, mask)
            return
        bits, active = mask.bits * layout.lane_stride, plan.active
        counts = tuple(map(frame.number, maker.op.operands))
        if active is None and counts and isinstance(counts[0], int):
            active = self._planner.active_lanes(plan, maker.op.roles[0], counts[0])
        for at, lanes in self._planner.placement(layout, mask.lanes, mask.bits):
            if active is None:
                source = (maker.identity, counts, layout.factor, layout.slots, lanes[0])
                yield _Predicate(bits, source, plan.chained and at > 0)
            else:
                yield _Predicate(bits, sum((active >> it & 1) << to for to, it in enumerate(lanes)))
