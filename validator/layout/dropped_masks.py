"""Finds the masks that the compiler drops, where the lanes that they should zero are read.

The analysis works back from the stores and reductions, with a bit for each lane that they read.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from itertools import product
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.effects import lane_flow
from ptoas_check.validator.analysis.lanes import active_lanes, counted_lanes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.layout.graph import Breach, Node, Register

_MOST_DEPTH = 8


class _Mask(NamedTuple):
    #: The lanes that are taken to be on, and those that may be off. The rest are unknown.
    on: int = 0
    off: int = 0
    is_constant: bool = False
    #: Whether other masks or lanes decide the mask.
    is_computed: bool = True
    #: How many of the first lanes are on, if only the running kernel knows that.
    tail: Affine | None = None


_Masks = Callable[[Register], _Mask]


class _Read(NamedTuple):
    lanes: int
    #: The lanes that are read under no mask, or only under constant ones.
    unguarded: int
    #: The lanes that are read under a tail mask too, by that mask's run-time count.
    under_tail: Mapping[Affine, int]
    reader: Operation

    def under(self, lanes: int, mask: _Mask) -> "_Read":
        if mask.is_constant:
            return self.mapped(lanes.__and__)
        tails = {}
        if mask.tail is not None and lanes == mask.on:
            tails[mask.tail] = self.unguarded | self.under_tail.get(mask.tail, 0)
        return _Read(self.lanes & lanes, 0, tails, self.reader)

    def mapped(self, change: Callable[[int], int]) -> "_Read":
        tails = {count: change(lanes) for count, lanes in self.under_tail.items()}
        return _Read(change(self.lanes), change(self.unguarded), tails, self.reader)

    def joined(self, other: "_Read") -> "_Read":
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
            lanes & mask.off and (mask.is_computed or (hidden and _may_exceed(count, hidden)))
            for count, lanes in self.under_tail.items()
        )


def dropped_masks(nodes: list[Node], rules: Rules) -> Iterator[Breach]:
    masks = cache(_describe)
    dropping = [(node, node.dropped) for node in nodes if node.dropped and masks(node.dropped).off]
    reads = _reads(nodes, masks, rules) if dropping else {}
    for node, register in dropping:
        if not node.results:
            yield Breach("dropped-store-mask", node.op, register)
        elif (read := reads.get(node.results[0])) and read.sees(masks(register)):
            old = _accumulator(node)
            yield Breach("dropped-mask", node.op, register, other=read.reader, accumulator=old)


def _accumulator(node: Node) -> Value | None:
    """The operand that a loop carries the node's result back to."""

    def phi_results(register: Register) -> list[Register]:
        return [result for user in register.users if user.kind == "phi" for result in user.results]

    carried = set(reachable(node.results[:1], phi_results))
    return next((register.value for register in node.inputs if register in carried), None)


def _describe(mask: Register) -> _Mask:
    node, every = mask.producer, (1 << mask.lanes) - 1
    if not (mask.is_mask and node and node.plan):
        return _Mask()
    if node.plan.bits:
        return _Mask(every, every)
    if node.identity == "mask_and":
        while mask.producer and mask.producer.identity == "mask_and" and mask.producer.plan:
            mask = mask.producer.inputs[1]  # the seed of a comparison
        return _Mask(_describe(mask).on, every)
    if node.plan.behaviour.ties_masks or node.frame is None:
        return _Mask(0, every)
    scalars = node.frame.scalars
    if constant := active_lanes(mask.value, scalars):
        return _Mask(constant.on, every & ~constant.on, is_constant=True, is_computed=False)
    if len(node.op.operands) != 1:
        return _Mask(is_computed=False)
    (count,) = node.op.operands
    bounds = scalars.bounds(scalars.affine(count))
    fewest = counted_lanes(node.op, bounds[0], scalars.rules) if bounds else None
    on = fewest.on if fewest else 0
    off = every & ~on if scalars.is_runtime(count) else 0
    is_grouped = "group_size" in node.op.attributes
    tail = None if is_grouped else _runtime_count(count, mask.lanes, scalars)
    return _Mask(on, off, is_computed=False, tail=tail)


def _runtime_count(count: Value, lanes: int, scalars: Scalars) -> Affine | None:
    """How many first lanes are on in a mask made from `count`; `None` if that is not followed.

    The sum holds only the kernel's inputs and loop counters, and a counter stands for the number
    of its loop's iteration. So `n - i * 64` equals a count that the loop carries down from `n`.
    """
    return _in_iterations(_unclamped(scalars.affine(count), lanes, scalars), scalars)


def _may_exceed(count: Affine, other: Affine) -> bool:
    """Whether `count` exceeds `other` for some inputs or in some iteration."""
    excess = count.plus(other, -1)
    return excess.offset > 0 or any(
        times > 0 or not Scalars.loop_of(symbol) for symbol, times in excess.terms
    )


def _unclamped(count: Affine, lanes: int, scalars: Scalars) -> Affine:
    """Takes off `min(count, lanes)` and `max(count, 0)`, which the mask applies anyway."""
    while len(count.terms) == 1 and count == Affine.of(symbol := count.terms[0][0]):
        if (extreme := scalars.extreme(symbol)) is None:
            break
        limit, inner = sorted(extreme[1], key=lambda sum: bool(sum.terms))
        is_idle = limit.offset >= lanes if extreme[0] == "arith.minsi" else limit.offset <= 0
        if limit.terms or not is_idle:
            break
        count = inner
    return count


def _in_iterations(sum: Affine, scalars: Scalars, depth: int = 0) -> Affine | None:
    result = Affine(sum.offset)
    for symbol, times in sum.terms:
        first, step = scalars.recurrence(symbol)
        if first and step and not step.terms and symbol.block and depth < _MOST_DEPTH:
            if (start := _in_iterations(first, scalars, depth + 1)) is None:
                return None
            counter = Affine.of(symbol.block.arguments[0])
            result = result.plus(start.plus(counter, step.offset), times)
        elif scalars.is_input(symbol):
            result = result.plus(Affine.of(symbol), times)
        else:
            return None
    return result


def _reads(nodes: list[Node], masks: _Masks, rules: Rules) -> dict[Register, _Read]:
    reads: dict[Register, _Read] = {}
    pending = dict.fromkeys(nodes)
    while pending:
        node, _ = pending.popitem()
        for register, read in _operand_reads(node, _flow(node, rules), reads, masks):
            if earlier := reads.get(register):
                read = earlier.joined(read)
            if (read.lanes or read.under_tail) and read != earlier:
                reads[register] = read
                if register.producer:
                    pending[register.producer] = None
    return reads


def _flow(node: Node, rules: Rules) -> str | None:
    """How the lanes of a node's results depend on its operands; `None` if that is not known."""
    if node.kind == "phi":
        return "lanewise"
    if node.plan is None or not node.operands or (own := node.plan.behaviour.lanes) == "none":
        return None
    if not node.results:
        return "mixed"  # a store reads every active lane
    is_copy = node.reads or node.kind == "relayout"
    flow = own or ("lanewise" if is_copy else lane_flow(node.op, rules))
    is_resized = node.operands[0].register.lanes != node.results[0].lanes
    return "spread" if flow == "lanewise" and is_resized else flow


def _operand_reads(
    node: Node, flow: str | None, reads: dict[Register, _Read], masks: _Masks
) -> Iterator[tuple[Register, _Read]]:
    operands = node.inputs if flow else []
    made = [(at, reads[result]) for at, result in enumerate(node.results) if result in reads]
    if flow in ("reduction", "mixed"):
        made = [(0, _Read(-1, -1, {}, node.op))]
    # Where masks are the operands, only the seed of a comparison is a guard.
    has_data = not all(operand.is_mask for operand in operands)
    guard = node.dropped or next((r for r in reversed(operands) if r.is_mask), None)
    mask = masks(guard) if guard and (has_data or node.identity == "mask_and") else None
    for (at, read), (index, operand) in product(made, enumerate(operands)):
        if flow in ("spread", "interleaved", "deinterleaved"):
            lanes = node.results[at].lanes
            read = read.mapped(partial(_origins, flow, at, lanes, index, operand.lanes))
            if flow != "spread" or lanes != operand.lanes:
                read = read._replace(under_tail={})  # a tail says nothing of lanes that have moved
        elif mask and operand is not guard:
            is_second_choice = flow == "select" and index == len(operands) - 1
            read = read.under(mask.off if is_second_choice else mask.on, mask)
        yield operand, read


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
