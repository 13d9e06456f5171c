"""Vector loads of bytes that a vector store of the same scope wrote, with no barrier between.

The check steps through the first iterations and the last of each loop, and keeps the bytes that are
written and not yet fenced. After the first iteration, inner loops run once, so the work is linear.
"""

import math
import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import (
    MemoryAccess,
    buffer_bytes,
    buffer_shape,
    touched,
)
from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.footprints import Extent
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.lane_uses import LaneUses
from ptoas_check.validator.analysis.lanes import Lanes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir.core import TERMINATORS, VERBATIM, Block, Operation, Value
from ptoas_check.validator.memory.wording import finding, named, when

_FIRST_ITERATIONS = 9
_CHUNK = 256
_INERT = TERMINATORS | {VERBATIM, "pto.store", "pto.store_scalar"}
#: How many loops deep an iteration after the first is followed.
_LATER_DEPTH = 3
_ANYWHERE = (-math.inf, math.inf)
_BARRIERS = {
    "ir": 'pto.mem_bar "{}"',
    "ptodsl": 'pto.mem_bar("{}")',
    "tilelang": 'T.simd.mem_bar("{}")',
}


class _Write(NamedTuple):
    access: MemoryAccess
    iteration: Iteration


class _Bytes(NamedTuple):
    """What an access touches, measured from `origin`. Only equal origins are compared."""

    origin: Hashable
    start: int
    extent: Extent
    lanes: Lanes

    def chunks(self) -> Iterator[tuple[Hashable, int]]:
        """Each chunk of memory that it touches, with a bit for each byte."""
        for first, end in touched(self.extent, self.lanes):
            first, end = first + self.start, end + self.start
            for chunk in range(first // _CHUNK, (end - 1) // _CHUNK + 1):
                low, high = max(first - chunk * _CHUNK, 0), min(end - chunk * _CHUNK, _CHUNK)
                yield (self.origin, chunk), (1 << high) - (1 << low)


def barrier_faults(
    context: Context, accesses: Sequence[MemoryAccess], uses: LaneUses
) -> Iterator[Diagnostic]:
    vector = [access for access in accesses if access.footprint.unit == "vector"]
    versions = context.rules.memory["barriers"]["versions"]
    if _may_overlap(vector, context.scalars) and context.verifier.scope(versions):
        yield from _Walk(context, vector, uses).faults()


def _may_overlap(accesses: Sequence[MemoryAccess], scalars: Scalars) -> bool:
    """A quick test, which nearly every kernel fails."""
    stored: set[Value | None] = set()
    loaded: set[Value | None] = set()
    for access in accesses:
        (stored if access.footprint.writes else loaded).add(access.start.base)
    if not (stored and loaded):
        return False
    if not all(
        not base or scalars.is_input(base) or buffer_shape(base) for base in stored | loaded
    ):
        return True  # it may stand for another base, as a carried pointer does
    if stored.isdisjoint(loaded):
        return False
    written: dict[Value | None, tuple[float, float]] = {}
    for access in sorted(accesses, key=lambda each: not each.footprint.writes):
        (base, offset), extent = access.placement(scalars)
        ends = scalars.bounds(offset)
        first, end = map(operator.add, ends, extent.hull) if ends and extent else _ANYWHERE
        low, high = written.get(base, (math.inf, -math.inf))
        if access.footprint.writes:
            written[base] = min(low, first), max(high, end)
        elif first < high and low < end:
            return True
    return False


class _Walk:
    def __init__(self, context: Context, accesses: Sequence[MemoryAccess], uses: LaneUses) -> None:
        self._context = context
        self._uses = uses
        self._barriers = context.rules.memory["barriers"]
        self._accesses = {access.op: access for access in accesses}
        fences = [op for op in context.ops if self._may_fence(op)]
        #: The ops that are or hold such ops.
        self._fencing = _with_ancestors(fences)
        self._accessing = _with_ancestors(self._accesses)
        self._scoping = _with_ancestors([op for op in fences if op.name == "pto.vecscope"])
        self._runs: Counter[Block | None] = Counter()
        self._unfenced: dict[Hashable, list[tuple[int, _Write]]] = {}
        self._found: dict[Operation, Diagnostic] = {}

    def faults(self) -> list[Diagnostic]:
        start = Iteration(self._context.scalars)
        for op in self._context.roots:
            self._step(op, start, math.inf)
        return list(self._found.values())

    def _may_fence(self, op: Operation) -> bool:
        """Flags and copies end a scope that the compiler infers, and unknown code may fence."""
        if op.name == "pto.mem_bar":
            kind = op.attributes.get("kind")
            return not isinstance(kind, str) or kind in self._barriers["store_to_load"]
        if op.name in _INERT or op in self._accesses:
            return False
        is_boundary = op.name in ("func.call", "func.func", "pto.vecscope")
        return op.is_opaque or is_boundary or not (op.results or op.regions)

    def _step(self, op: Operation, iteration: Iteration, depth: float) -> None:
        """`depth` is how many more loops it enters, which is infinite in first iterations."""
        if access := self._accesses.get(op):
            self._access(access, iteration)
        elif op not in self._accessing or depth < 0:
            self._fence(op)
        elif iteration.scalars.is_loop(op):
            self._loop(op, iteration, depth)
        else:
            # The regions of any other op are scopes of their own, or may run in any order.
            for block in op.blocks:
                if op.name != "scf.if":
                    self._unfenced.clear()
                if inner := iteration.entering(block):
                    self._block(block, inner, depth)
            if op.name != "scf.if":
                self._unfenced.clear()

    def _fence(self, op: Operation) -> None:
        if op in self._fencing:
            self._unfenced.clear()

    def _block(self, block: Block, iteration: Iteration, depth: float) -> None:
        self._runs[block] += 1
        for op in block.operations:
            if op in self._accessing or op in self._fencing:
                self._step(op, iteration, depth)

    def _loop(self, loop: Operation, iteration: Iteration, depth: float) -> None:
        trips = iteration.scalars.trip_count(loop)
        if depth < math.inf or loop in self._scoping:
            numbers = [0]
        elif trips is None:
            numbers = [0, 1]
        else:
            numbers = sorted({*range(min(trips, _FIRST_ITERATIONS)), max(trips - 1, 0)})
        # PTOAS's own kernels pass with no barrier between one loop nest and the next.
        is_nest = trips != 1 and all(outer in self._fencing for outer, _ in iteration.loops)
        is_ordered = (
            is_nest and self._context.verifier.surface not in self._barriers["between_loops"]
        )
        if is_ordered:
            self._unfenced.clear()
        for number, following in zip(numbers, [*numbers[1:], trips], strict=True):
            if inner := iteration.entering(loop.body, number):
                self._block(loop.body, inner, (_LATER_DEPTH if number else depth) - 1)
            if following != number + 1:
                self._fence(loop)
        if is_ordered:
            self._unfenced.clear()

    def _access(self, access: MemoryAccess, iteration: Iteration) -> None:
        if access.footprint.writes:
            for place in self._places(access, iteration):
                for chunk, bits in place.chunks():
                    older = [(old & ~bits, write) for old, write in self._unfenced.get(chunk, ())]
                    kept = [each for each in older if each[0]]
                    self._unfenced[chunk] = [(bits, _Write(access, iteration)), *kept]
        elif self._unfenced and (write := self._write_seen(access, iteration)):
            if access.op not in self._found:
                self._found[access.op] = self._diagnostic(access, iteration, write)
            self._unfenced.clear()  # as the barrier that we ask for would

    def _places(self, access: MemoryAccess, iteration: Iteration) -> list[_Bytes]:
        """Besides its bytes, what it shares with any access that must overlap it."""
        (base, offset), extent = access.placement(iteration.scalars)
        lanes, size = access.active_lanes(iteration.scalars), access.footprint.size
        terms = [*offset.terms, *([(base, 1)] if base else [])]
        whole = buffer_bytes(base, iteration.scalars)
        places = []
        if extent and lanes:
            places.append(_Bytes(self._origin(terms), offset.offset, extent, lanes))
            is_whole = touched(extent, lanes) == [(0, whole)] and offset == Affine()
        elif extent is None and access.indices and (total := access.footprint.lanes):
            # One index vector under one mask reaches the same bytes twice, whatever they hold.
            terms += [
                (access.indices, size),
                *([(access.mask, 0)] if access.mask and not lanes else []),
            ]
            origin = (self._origin(terms), offset.offset)
            places.append(_Bytes(origin, 0, Extent(total), lanes or Lanes.first(total, total)))
            is_whole = False
        else:
            return []
        # A scatter to unknown offsets writes somewhere in its buffer, and so into a load of it all.
        if whole and (extent is None if access.footprint.writes else is_whole):
            places.append(_Bytes((base, "anywhere"), 0, Extent(1), Lanes(1, 1)))
        return places

    def _origin(self, terms: list[tuple[Value, int]]) -> Hashable:
        """A symbol is another one each time that its block runs."""
        return frozenset(
            (symbol, times, self._runs[symbol.producer.block if symbol.producer else symbol.block])
            for symbol, times in terms
        )

    def _writes(self, place: _Bytes, iteration: Iteration) -> Iterator[tuple[int, _Write]]:
        """The unfenced stores to it that have surely run, with the bytes of each chunk."""
        for chunk, bits in place.chunks():
            for written, write in self._unfenced.get(chunk, ()):
                branches = [block for block in write.iteration.guards if not block.arguments]
                if written & bits and set(iteration.guards).issuperset(branches):
                    yield written & bits, write

    def _write_seen(self, load: MemoryAccess, iteration: Iteration) -> _Write | None:
        for place in self._places(load, iteration):
            for _, write in islice(self._writes(place, iteration), 1):
                if self._is_used(load, place, iteration):
                    return write
        (base, _), extent = load.placement(iteration.scalars)
        if (
            base
            and extent is None
            and load.indices
            and (size := buffer_bytes(base, iteration.scalars))
        ):
            # A gather at unknown offsets reads what was written, if that is all of its buffer.
            whole = _Bytes(self._origin([(base, 1)]), 0, Extent(size), Lanes(1, 1))
            writes = (
                list(self._writes(whole, iteration)) if size <= _CHUNK * len(self._unfenced) else []
            )
            if sum(bits.bit_count() for bits, _ in writes) == size:
                return writes[0][1]
        return None

    def _is_used(self, load: MemoryAccess, place: _Bytes, iteration: Iteration) -> bool:
        """A load may run on into bytes of a neighbour, in lanes that nothing uses."""
        total = place.lanes.total

        def is_written(lane: int) -> bool:
            only = place._replace(lanes=Lanes(1 << lane, total))
            return any(self._writes(only, iteration))

        if load.mask or is_written(0):
            return True
        lanes = Lanes(sum(1 << lane for lane in range(total) if is_written(lane)), total)
        return self._uses.consumer(load.op, lanes, iteration) is not None

    def _diagnostic(self, load: MemoryAccess, iteration: Iteration, write: _Write) -> Diagnostic:
        context, store = self._context, write.access
        numbers = dict(write.iteration.loops)
        is_carried = any(numbers.get(loop, number) != number for loop, number in iteration.loops)
        base = context.scalars.address(load.pointer).base
        place = f" of {named(base, '')}" if base and base.name else ""
        detail = f"the {load.noun} reads bytes{place} that a {store.noun} wrote"
        if is_carried:
            counters = [loop.body.arguments[0] for loop, number in iteration.loops if number]
            detail = f"{when(iteration, counters)}{detail} in an earlier iteration"
        kind = self._barriers["store_to_load"][0]
        barrier = _BARRIERS.get(context.verifier.surface, _BARRIERS["ir"]).format(kind)
        return finding(
            context,
            "missing-barrier",
            load.op,
            detail=detail,
            help=f"write `{barrier}` before the {load.noun}",
            related=[Label(store.op.span, "they are written here")],
            scope=context.verifier.scope(self._barriers["versions"]),
        )


def _with_ancestors(ops: Iterable[Operation]) -> set[Operation]:
    found: set[Operation] = set()
    for op in ops:
        holder: Operation | None = op
        while holder and holder not in found:
            found.add(holder)
            holder = holder.parent
    return found
