"""The bytes that an op touches in one iteration of the walk, over all the loops inside that."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, permutations, takewhile
from typing import NamedTuple

from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_bytes, touched
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.footprints import Extent
from ptoas_check.validator.analysis.intervals import coalesced
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.lane_uses import consumer
from ptoas_check.validator.analysis.lanes import MOST_LANES, Lanes
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir import Block, Operation, Value
from ptoas_check.validator.sync.events import Certainty, Overlap, PipeAccess

_MOST_ITERATIONS = 512

#: Runs of bytes, each up to the byte after it.
_Runs = Sequence[tuple[int, int]]


class _Piece(NamedTuple):
    """The access in one iteration of the inner loops."""

    iteration: Iteration
    #: The unknown terms of its address. Only pieces with equal origins can be compared.
    origin: Hashable
    start: int
    extent: Extent
    #: The lanes that are on; `None` if it is not known which are.
    lanes: Lanes | None
    #: Whether `extent` is all that the op may touch, and not just a stand-in.
    is_placed: bool
    #: How sure it is that the piece touches its bytes, or its first lane if `lanes` is `None`.
    certainty: Certainty

    def runs(self) -> _Runs:
        """The bytes of the lanes that may be on."""
        if self.lanes and not self.lanes.are_all_on:
            runs: Iterable[tuple[int, int]] = touched(self.extent, self.lanes)
        else:
            runs = self.extent.lane_bytes(self.extent.rows)
        return [(self.start + first, self.start + end) for first, end in runs]


class _Bytes:
    """A set of bytes, as sorted runs for each origin."""

    def __init__(self, pieces: Iterable[_Piece], runs_of: Callable[[_Piece], _Runs]) -> None:
        gathered: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        for piece in pieces:
            gathered[piece.origin] += runs_of(piece)
        #: The starts and the ends of the runs, in turn.
        self.edges = {origin: list(chain(*coalesced(runs))) for origin, runs in gathered.items()}

    def first_in(self, origin: Hashable, runs: _Runs) -> int | None:
        edges = self.edges.get(origin, [])
        for first, end in runs:
            at = bisect_right(edges, first)
            if at % 2 or (at < len(edges) and edges[at] < end):
                return first if at % 2 else edges[at]
        return None


class StaticAccess(PipeAccess):
    """`statement` is the op itself, or the op around it that the walk takes as a whole."""

    def __init__(
        self,
        context: Context,
        access: MemoryAccess,
        pipe: str,
        iteration: Iteration,
        statement: Operation,
    ) -> None:
        self._context, self.iteration, self._statement = context, iteration, statement
        self.access, self.loops, self.noun = access, iteration.loops, access.noun
        scalars, footprint = iteration.scalars, access.footprint
        (base, offset), extent = access.placement(scalars)
        self.base = _root(base, scalars)
        self.buffer_size = buffer_bytes(self.base, scalars)
        start, end = scalars.interval(offset) if self.base is base else (-math.inf, math.inf)
        first, last = extent.hull if extent else (-math.inf if footprint.indexed else 0, math.inf)
        start, end = start + first, end + last
        if self.buffer_size:
            start, end = max(start, 0), min(end, self.buffer_size)
        is_plain = footprint.unit != "vector" and statement is access.op and not offset.terms
        self.is_dense = bool(is_plain and extent and extent.rows == 1 and self.base is base)
        memory = footprint.space, self.base
        super().__init__(access.op, pipe, memory, footprint.writes, start, end)

    def overlap(self, earlier: PipeAccess) -> Overlap | None:
        assert isinstance(earlier, StaticAccess)
        writer, other = (earlier, self) if earlier.writes else (self, earlier)
        origins = {piece.origin for piece in (*self._pieces, *earlier._pieces)}
        possible = writer._possible
        if all(possible.first_in(piece.origin, piece.runs()) is None for piece in other._pieces):
            is_known = self._is_known and earlier._is_known and len(origins) < 2
            if is_known or not (self._pieces and earlier._pieces):
                return None
        if self.pipe == earlier.pipe and self._may_be_atomic:
            return Certainty.UNKNOWN, ""
        for certainty in (Certainty.PROVED, Certainty.LIKELY):
            written = _Bytes(writer._sure_pieces(certainty), writer._sure_runs)
            if (byte := other._first_used(written, certainty)) is not None:
                return certainty, self._name(byte)
        for scattered, whole in permutations((self, earlier)):
            if scattered.is_scattered and fills_buffer([whole]):
                return Certainty.LIKELY, self._name(0)
        return Certainty.UNKNOWN, ""

    @property
    def is_scattered(self) -> bool:
        """Whether the access is a gather or a scatter whose offsets are not known."""
        return self.access.footprint.indexed and not all(piece.is_placed for piece in self._pieces)

    def relative(self) -> "StaticAccess":
        """Measures an access with no inner loop from its origin, as if that were a memory."""
        for piece in self._pieces:
            self.memory = self.memory, piece.origin
            self.start, self.end = (piece.start + edge for edge in piece.extent.hull)
        return self

    @property
    def _may_be_atomic(self) -> bool:
        effects = (effects_of(op, self._context.rules) for op in self._context.ops)
        return any(effect and effect.state == "atomic" for effect in effects)

    @cached_property
    def _pieces(self) -> list[_Piece]:
        inner = takewhile(lambda op: op is not self._statement, self.op.lineage())
        iterations = _inside(self.iteration, [op.block for op in inner if op.block][::-1])
        pieces = map(self._piece, islice(iterations, _MOST_ITERATIONS))
        return [piece for piece in pieces if piece.extent.row]

    @cached_property
    def _is_known(self) -> bool:
        """Whether the pieces hold every byte that may be touched."""
        for piece in self._pieces:
            inner_loops = dict(piece.iteration.loops[len(self.loops) :])
            if not (piece.is_placed and all(map(piece.iteration.scalars.trip_count, inner_loops))):
                return False
        return len(self._pieces) < _MOST_ITERATIONS

    @cached_property
    def _possible(self) -> _Bytes:
        return _Bytes(self._pieces, _Piece.runs)

    def _piece(self, iteration: Iteration) -> _Piece:
        access, scalars = self.access, iteration.scalars
        (base, offset), extent = access.placement(scalars)
        lanes, start = access.active_lanes(scalars), offset.offset
        terms = [*offset.terms, *([(base, 1)] if base and base is not self.base else [])]
        is_placed = extent is not None and extent.rows <= MOST_LANES
        if extent is None and access.indices and (total := access.footprint.lanes):
            # One index vector under one mask reaches the same bytes twice, whatever it holds.
            terms.append((access.indices, start))
            if access.mask and not lanes:
                terms.append((access.mask, 0))
            start, extent, lanes = 0, Extent(total), lanes or Lanes.first(total, total)
        elif extent is None or not is_placed:
            extent, lanes = Extent(access.footprint.size), None
        is_sure = lanes and iteration.guards == self.iteration.guards
        origin = frozenset((*term, _instance(term[0], iteration)) for term in terms)
        certainty = Certainty.PROVED if is_sure else Certainty.LIKELY
        return _Piece(iteration, origin, start, extent, lanes, is_placed, certainty)

    def _sure_runs(self, piece: _Piece) -> _Runs:
        """An unmasked load may run on past its data, so only its first lane is sure to matter."""
        total = piece.lanes.total if piece.lanes else 0
        is_whole_load = total > 1 and not (self.writes or self.access.mask)
        if piece.lanes is None or is_whole_load:
            first = piece.start + piece.extent.starts[0]
            return [(first, first + self.access.footprint.size)]
        return piece.runs()

    def _sure_pieces(self, certainty: Certainty) -> list[_Piece]:
        return [piece for piece in self._pieces if piece.certainty >= certainty]

    def _first_used(self, written: _Bytes, certainty: Certainty) -> int | None:
        """The first of the written bytes that this access overwrites, or reads to some effect."""
        sure = self._sure_pieces(certainty)
        for piece in sure:
            if (byte := written.first_in(piece.origin, self._sure_runs(piece))) is not None:
                return byte
        for piece in () if self.writes else sure:
            byte = written.first_in(piece.origin, piece.runs())
            if byte is not None and piece.lanes and self._uses(piece, piece.lanes.total, written):
                return byte
        return None

    def _uses(self, piece: _Piece, total: int, written: _Bytes) -> bool:
        """Whether a lane that is loaded from the written bytes is stored or reduced."""
        lanes = sum(
            1 << lane
            for lane, (first, end) in enumerate(piece.extent.lane_bytes(total))
            if written.first_in(piece.origin, [(piece.start + first, piece.start + end)])
            is not None
        )
        users = self._context.users
        return consumer(self.op, Lanes(lanes, total), piece.iteration, users) is not None

    def _name(self, byte: int) -> str:
        pointer = self.base or self.access.pointer
        while not self.base and pointer.producer and (source := _source(pointer)):
            pointer = source
        start = self.iteration.scalars.address(pointer).bytes
        if pointer.name and not start.terms:
            return f"byte {byte - start.offset} of `{pointer.name}`"
        return f"byte {byte} of {self.access.footprint.space.upper()}"


def fills_buffer(accesses: Sequence[StaticAccess]) -> bool:
    """Whether accesses to one buffer together touch all of it."""
    sure = [piece for access in accesses for piece in access._sure_pieces(Certainty.PROVED)]
    edges, size = _Bytes(sure, _Piece.runs).edges.get(frozenset()), accesses[0].buffer_size
    return bool(size and edges and edges[0] <= 0 and edges[1] >= size)


def _inside(iteration: Iteration, blocks: Sequence[Block]) -> Iterator[Iteration]:
    """The iterations of the innermost block. A loop of unknown length gives its first."""
    if not blocks:
        yield iteration
        return
    op = blocks[0].parent
    trips = iteration.scalars.trip_count(op) if op and Scalars.is_loop(op) else None
    for number in range(1 if trips is None else min(trips, _MOST_ITERATIONS)):
        if inner := iteration.entering(blocks[0], number):
            yield from _inside(inner, blocks[1:])


def _source(pointer: Value) -> Value | None:
    """The pointer that another is made from, or that a carried one starts as."""
    op, owner = pointer.producer, pointer.owner
    if owner and Scalars.is_loop(owner):
        carried = owner.results if op else owner.body.arguments[1:]
        return dict(zip(carried, owner.operands[3:], strict=False)).get(pointer)
    pointers = [value for value in op.operands if value.kind == "ptr"] if op else []
    return pointers[0] if len(pointers) == 1 else None


def _root(base: Value | None, scalars: Scalars) -> Value | None:
    """The buffer that an address is in, where its base is a pointer that was not followed."""
    while base and (source := _source(base)):
        base = scalars.address(source).base
    return base


def holders(symbol: Value) -> Sequence[Operation]:
    """The ops around the place where a value is defined."""
    return block.parent.lineage() if (block := symbol.home) and block.parent else ()


def _instance(symbol: Value, iteration: Iteration) -> Hashable:
    """An unknown value may differ in each iteration of the loops around it, and in each call."""
    if any(holder.callers for holder in holders(symbol)):
        return iteration.calls, iteration.loops
    return tuple(entry for entry in iteration.loops if entry[0] in holders(symbol))
