"""Finds the masks that the compiler drops, where the lanes that they should zero are read.

The analysis works back from the stores and reductions, with a bit for each lane that they read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.lanes import active_lanes, counted_lanes
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.counts import may_exceed, runtime_count
from ptoas_check.validator.layout.graph import Breach, Node, Register


class _Mask(NamedTuple):
    #: The lanes that we have reason to think are on, and off. Of the rest nothing is known.
    on: int = 0
    off: int = 0
    is_constant: bool = False
    #: Whether other masks or lanes decide the mask.
    is_computed: bool = True
    #: How many of the first lanes are on, if only the running kernel knows that.
    tail: Affine | None = None


class _Read(NamedTuple):
    lanes: int
    #: The lanes that are read under no mask, or only under constant ones.
    unguarded: int
    #: The lanes that are read under a tail mask too, by that mask's run-time count.
    under_tail: Mapping[Affine, int]
    reader: Operation

    def under(self, lanes: int, mask: _Mask) -> _Read:
        if mask.is_constant:
            return self.mapped(lanes.__and__)
        tails = {}
        if mask.tail is not None and lanes == mask.on:
            tails[mask.tail] = self.unguarded | self.under_tail.get(mask.tail, 0)
        return _Read(self.lanes & lanes, 0, tails, self.reader)

    def mapped(self, change: Callable[[int], int]) -> _Read:
        tails = {count: change(lanes) for count, lanes in self.under_tail.items()}
        return _Read(change(self.lanes), change(self.unguarded), tails, self.reader)

    def joined(self, other: _Read) -> _Read:
        tails = dict(self.under_tail)
        for count, lanes in other.under_tail.items():
            tails[count] = tails.get(count, 0) | lanes
        return _Read(self.lanes | other.lanes, self.unguarded | other.unguarded, tails, self.reader)

    def sees(self, mask: _Mask) -> bool:
        """Whether a lane that `mask` turns off is read."""
        # A computed mask may well be implied by another computed mask that is applied later.
        if (self.unguarded if mask.is_computed else self.lanes) & mask.off:
            return True
        hidden = Affine(mask.on.bit_length()) if mask.is_constant else mask.tail
        return any(
            lanes & mask.off and (mask.is_computed or (hidden and may_exceed(count, hidden)))
            for count, lanes in self.under_tail.items()
        )


def dropped_masks(nodes: list[Node]) -> Iterator[Breach]:
    masks = _Masks(nodes)
    dropping = [(node, node.dropped) for node in nodes if node.dropped and masks[node.dropped].off]
    reads = _reads(nodes, masks) if dropping else {}
    for node, register in dropping:
        if not node.results:
            yield Breach("dropped-store-mask", node.op, register)
        elif (read := reads.get(node.results[0])) and read.sees(masks[register]):
            fault = Breach("dropped-mask", node.op, register, other=read.reader)
            yield fault._replace(accumulator=_accumulator(node))


def _accumulator(node: Node) -> Value | None:
    """The operand that a loop carries the node's result back to."""
    carried: set[Register] = set()
    pending = [node.results[0]]
    while pending:
        phis = (use.node for use in pending.pop().uses if use.node.kind == "phi")
        reached = {result for phi in phis for result in phi.results} - carried
        carried |= reached
        pending += reached
    return next((use.register.value for use in node.operands if use.register in carried), None)


class _Masks(dict[Register, _Mask]):
    def __init__(self, nodes: list[Node]) -> None:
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
        if node.plan.bits:
            return _Mask(every, every)
        if node.identity == "mask_and" and node.operands:
            return _Mask(self[node.operands[1].register].on, every)
        if node.plan.ties_masks or node.frame is None:
            return _Mask(0, every)
        scalars = node.frame.scalars
        if constant := active_lanes(mask.value, scalars):
            return _Mask(constant.on, every & ~constant.on, True, False)
        if len(node.op.operands) != 1:
            return _Mask(is_computed=False)
        (count,) = node.op.operands
        bounds = scalars.bounds(scalars.affine(count))
        fewest = counted_lanes(node.op, bounds[0], scalars.rules) if bounds else None
        on = fewest.on if fewest else 0
        off = every & ~on if scalars.is_runtime(count) else 0
        return _Mask(on, off, False, False, runtime_count(node, mask.lanes))


def _reads(nodes: list[Node], masks: _Masks) -> dict[Register, _Read]:
    reads: dict[Register, _Read] = {}
    pending = dict.fromkeys(nodes)
    while pending:
        node, _ = pending.popitem()
        for register, read in _operand_reads(node, reads, masks):
            if earlier := reads.get(register):
                read = earlier.joined(read)
            if (read.lanes or read.under_tail) and read != earlier:
                reads[register] = read
                if register.producer:
                    pending[register.producer] = None
    return reads


def _operand_reads(
    node: Node, reads: dict[Register, _Read], masks: _Masks
) -> Iterator[tuple[Register, _Read]]:
    operands = [use.register for use in node.operands]
    kind = node.plan.lanes if node.plan else "kept" if node.kind == "phi" else "made"
    if kind == "made" or not operands:
        return
    made = [(at, reads[result]) for at, result in enumerate(node.results) if result in reads]
    if kind == "read":
        made = [(0, _Read(-1, -1, {}, node.op))]
    # Where masks are the operands, only the seed of a comparison is a guard.
    has_data = not all(operand.is_mask for operand in operands)
    guard = node.dropped or next((r for r in reversed(operands) if r.is_mask), None)
    mask = masks[guard] if guard and (has_data or node.identity == "mask_and") else None
    for at, read in made:
        for index, operand in enumerate(operands):
            own = read
            if kind in ("spread", "interleaved", "deinterleaved"):
                ends = (at, node.results[at].lanes, index, operand.lanes)
                own = read.mapped(partial(_origins, kind, *ends))
                # A tail says nothing of the lanes that have moved.
                own = (
                    own if kind == "spread" and ends[1] == ends[3] else own._replace(under_tail={})
                )
            elif mask and operand is not guard:
                is_second_choice = kind == "selected" and index == len(operands) - 1
                own = read.under(mask.off if is_second_choice else mask.on, mask)
            yield operand, own


@lru_cache(maxsize=256)
def _origins(kind: str, result: int, made: int, operand: int, size: int, lanes: int) -> int:
    """Maps `lanes` of a result back to an operand.

    `result` and `operand` are their positions, and `made` and `size` their lane counts.
    """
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
