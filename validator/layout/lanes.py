"""Finds the masks that the compiler drops, where the lanes that they should zero are read.

It works back from the stores and reductions, with a bit for each lane that they read.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.layout.graph import Fault, Node, Register
from ptoas_check.validator.layout.plans import Plan, Planner


class _Mask(NamedTuple):
    #: The lanes that we have reason to think are on, and off. Of the rest nothing is known.
    on: int = 0
    off: int = 0
    is_constant: bool = False
    #: Whether other masks or lanes decide it.
    is_computed: bool = True


class _Read(NamedTuple):
    lanes: int
    #: Those that are read without passing a mask that is not constant.
    unguarded: int
    reader: Operation

    def under(self, lanes: int, mask: _Mask) -> _Read:
        unguarded = self.unguarded & lanes if mask.is_constant else 0
        return _Read(self.lanes & lanes, unguarded, self.reader)


def dropped_masks(nodes: list[Node], planner: Planner) -> Iterator[Fault]:
    masks = _Masks(nodes, planner)
    dropping = [(node, node.dropped) for node in nodes if node.dropped and masks[node.dropped].off]
    reads = _reads(nodes, masks) if dropping else {}
    for node, register in dropping:
        mask = masks[register]
        if not node.results:
            yield Fault("dropped-store-mask", node.op, register)
        elif read := reads.get(node.results[0]):
            # A computed mask may well be implied by one that is applied later.
            lanes = read.unguarded if mask.is_computed else read.lanes
            if lanes & mask.off:
                yield Fault("dropped-mask", node.op, register, other=read.reader)


class _Masks(dict[Register, _Mask]):
    def __init__(self, nodes: list[Node], planner: Planner) -> None:
        self._planner = planner
        for node in nodes:
            for mask in (*[use.register for use in node.operands], node.dropped):
                if mask and mask.is_mask and mask not in self:
                    self[mask] = self._describe(mask)

    def __missing__(self, mask: Register) -> _Mask:
        """For an operand in a mask's place whose type is not known."""
        return _Mask()

    def _describe(self, mask: Register) -> _Mask:
        node, every = mask.producer, _every_lane(mask)
        if not (node and node.plan):
            return _Mask()
        if (active := node.plan.active) is not None:
            return _Mask(active, every & ~active, True, False)
        if node.plan.bits:
            return _Mask(every, every)
        if not node.plan.ties_masks:
            on = self._always_on(node, node.plan)
            return _Mask(on, every & ~on if node.plan.partial else 0, False, False)
        if node.identity == "mask_and" and node.operands:
            return _Mask(self[node.operands[1].register].on, every)
        return _Mask(0, every)

    def _always_on(self, node: Node, plan: Plan) -> int:
        """The lanes of a mask that are on for the least value that its count can have."""
        if node.frame is None or len(node.op.operands) != 1:
            return 0
        scalars = node.frame.scalars
        bounds = scalars.bounds(scalars.affine(node.op.operands[0]))
        return (bounds and self._planner.active_lanes(plan, node.op.roles[0], bounds[0])) or 0


def _reads(nodes: list[Node], masks: _Masks) -> dict[Register, _Read]:
    reads: dict[Register, _Read] = {}
    pending = dict.fromkeys(nodes)
    while pending:
        node, _ = pending.popitem()
        for register, read in _operand_reads(node, reads, masks):
            if earlier := reads.get(register):
                lanes, unguarded = earlier.lanes | read.lanes, earlier.unguarded | read.unguarded
                read = _Read(lanes, unguarded, earlier.reader)
            if read.lanes and read != earlier:
                reads[register] = read
                if register.producer:
                    pending[register.producer] = None
    return reads


def _operand_reads(
    node: Node, reads: dict[Register, _Read], masks: _Masks
) -> Iterator[tuple[Register, _Read]]:
    operands = [use.register for use in node.operands]
    kind = node.plan.lanes if node.plan else "kept" if node.kind == "tie" else "made"
    if kind == "made" or not operands:
        return
    made = [(at, reads[result]) for at, result in enumerate(node.results) if result in reads]
    if kind == "read":
        made = [(0, _Read(-1, -1, node.op))]
    # Where masks are the operands, only the seed of a comparison is a guard.
    has_data = not all(operand.is_mask for operand in operands)
    guard = node.dropped or next((r for r in reversed(operands) if r.is_mask), None)
    mask = masks[guard] if guard and (has_data or node.identity == "mask_and") else None
    for at, read in made:
        for index, operand in enumerate(operands):
            own = read
            if kind in ("spread", "interleaved", "deinterleaved"):
                ends = (at, node.results[at].lanes, index, operand.lanes)
                lanes, unguarded = (_origins(kind, each, *ends) for each in read[:2])
                own = _Read(lanes, unguarded, read.reader)
            elif mask and operand is not guard:
                is_second_choice = kind == "selected" and index == len(operands) - 1
                own = read.under(mask.off if is_second_choice else mask.on, mask)
            yield operand, own


@lru_cache(maxsize=256)
def _origins(kind: str, lanes: int, result: int, made: int, operand: int, size: int) -> int:
    """The lanes of an operand of `size` lanes that `lanes` of a result of `made` come from."""
    origins = 0
    for lane in (lane for lane in range(made) if lanes >> lane & 1):
        if kind == "spread":
            first, end = lane * size // made, -(-(lane + 1) * size // made)
            origins |= (1 << end) - (1 << first)
            continue
        if kind == "interleaved":
            origin, source = divmod(result * size + lane, 2)
        else:
            source, origin = divmod(2 * lane + result, size)
        origins |= (source == operand) << origin
    return origins


def _every_lane(register: Register) -> int:
    return (1 << register.lanes) - 1
