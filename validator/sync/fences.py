"""Finds vector loads of bytes that a store of the same scope wrote, with no barrier between.

Within a scope, stores and loads run apart like two pipes, which only a `mem_bar` orders. The check
steps through the first iterations and the last of each loop. After the first iteration, inner loops
run once, so the work is linear.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked
from ptoas_check.validator.ir import Block, Operation, Value
from ptoas_check.validator.memory.wording import finding, named, when
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import SCALAR, Certainty
from ptoas_check.validator.sync.outline import with_ancestors
from ptoas_check.validator.sync.static_access import StaticAccess, fills_buffer

_FIRST_ITERATIONS = 9
#: How many loops deep an iteration after the first is followed.
_LATER_DEPTH = 3
_STORES, _LOADS = "vector stores", "vector loads"
_BARRIERS = {
    "ir": 'pto.mem_bar "{}"',
    "ptodsl": 'pto.mem_bar("{}")',
    "tilelang": 'T.simd.mem_bar("{}")',
}


class FenceCheck:
    def __init__(
        self, context: Context, accesses: Sequence[MemoryAccess], scope: Scope | None
    ) -> None:
        self._context, self._scope = context, scope
        self._kinds = context.rules.memory.barriers.store_to_load
        self._accesses = {access.op: access for access in accesses}
        fences = [op for op in context.ops if self._may_fence(op)]
        #: The ops that are or hold a fence, an access or a scope.
        self._fencing = with_ancestors(fences)
        self._accessing = with_ancestors(self._accesses)
        self._scoping = with_ancestors(op for op in fences if op.regions and not op.is_opaque)
        self._engine = Engine()
        #: The stores to each buffer since the last fence, each with the count of `_edges` then.
        self._stores: dict[Value | None, dict[StaticAccess, int]] = defaultdict(dict)
        #: How often a loop nest has started or ended.
        self._edges = 0
        self._faults: dict[Operation, Diagnostic] = {}

    def faults(self) -> list[Diagnostic]:
        if self._kinds:  # rules that name no such barrier ask for none
            for op in self._context.roots:
                self._step(op, Iteration(self._context.scalars), math.inf)
        return list(self._faults.values())

    def _may_fence(self, op: Operation) -> bool:
        """Flags and copies end a scope that the compiler infers, and unknown code may fence."""
        if (effects := effects_of(op, self._context.rules)) is None:
            return op.is_opaque or op.name == "func.call" or not (op.results or op.regions)
        if effects.sync and effects.sync.kind == "fence":
            kind = op.attributes.get(effects.sync.mode or "")
            return not isinstance(kind, str) or kind in self._kinds
        if op.name in ("func.call", "func.func") or effects.scope in ("opens", "isolates"):
            return True
        return not (effects.is_pure or op.results or effects.pipe == SCALAR or op in self._accesses)

    def _step(self, op: Operation, iteration: Iteration, depth: float) -> None:
        """`depth` is how many more loops are entered, which is infinite in first iterations."""
        if access := self._accesses.get(op):
            self._access(access, iteration)
        elif op not in self._accessing or depth < 0:
            self._fence(op in self._fencing)
        elif iteration.scalars.is_loop(op):
            self._loop(op, iteration, depth)
        else:
            # The regions of any other op are scopes of their own, or may run in any order.
            for block in op.blocks:
                self._fence(op.name != "scf.if")
                if inner := iteration.entering(block):
                    self._block(block, inner, depth)
            self._fence(op.name != "scf.if")

    def _fence(self, is_fence: bool = True) -> None:
        if is_fence and self._stores:
            self._engine = Engine()
            self._stores.clear()

    def _block(self, block: Block, iteration: Iteration, depth: float) -> None:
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
        is_nest = trips != 1 and all(outer in self._fencing for outer, _ in iteration.loops)
        self._edges += is_nest
        for number, following in zip(numbers, [*numbers[1:], trips], strict=True):
            if inner := iteration.entering(loop.body, number):
                self._block(loop.body, inner, (_LATER_DEPTH if number else depth) - 1)
            self._fence(following != number + 1 and loop in self._fencing)
        self._edges += is_nest

    def _access(self, access: MemoryAccess, iteration: Iteration) -> None:
        pipe = _STORES if access.footprint.writes else _LOADS
        placed = StaticAccess(self._context, access, pipe, iteration, access.op)
        if placed.writes:
            self._stores[placed.base][placed] = self._edges
            self._engine.feed(placed.relative())
        elif placed.base in self._stores and (store := self._store_seen(placed.relative())):
            # Some of PTOAS's own kernels pass with no barrier between loop nests, whereas
            # TileLang's examples write one.
            is_apart = self._stores[store.base][store] != self._edges
            strict = self._context.rules.memory.barriers.between_loops
            if is_apart and self._context.spelling.surface not in strict:
                reason = (
                    f"it may need a barrier after the {store.noun} at line {store.op.span.line}"
                )
                self._context.unchecked.append(Unchecked(access.op.span, reason))
                return
            if access.op not in self._faults:
                self._faults[access.op] = self._diagnostic(placed, store)
            self._fence()  # as the barrier that the help asks for would

    def _store_seen(self, load: StaticAccess) -> StaticAccess | None:
        """A store that has surely run, and whose bytes the load surely uses."""
        guards = set(load.iteration.guards)

        def has_run(store: StaticAccess) -> bool:
            return all(block in guards or block.arguments for block in store.iteration.guards)

        for store, *_ in self._engine.unordered(load):
            assert isinstance(store, StaticAccess)
            overlap = load.overlap(store) if has_run(store) else None
            if overlap and overlap[0] == Certainty.PROVED:
                return store
        # Unknown offsets stay within their buffer, and so meet any access to all of it.
        if load.buffer_size and (load.is_scattered or fills_buffer([load])):
            stores = list(filter(has_run, self._stores[load.base]))
            if load.is_scattered:
                return stores[-1] if stores and fills_buffer(stores) else None
            return next((store for store in reversed(stores) if store.is_scattered), None)
        return None

    def _diagnostic(self, load: StaticAccess, store: StaticAccess) -> Diagnostic:
        place = f" of {named(load.base, '')}" if load.base and load.base.name else ""
        detail = f"the {load.noun} reads bytes{place} that a {store.noun} wrote"
        numbers = dict(store.loops)
        if any(numbers.get(loop, number) != number for loop, number in load.loops):
            counters = [loop.body.arguments[0] for loop, number in load.loops if number]
            detail = f"{when(load.iteration, counters)}{detail} in an earlier iteration"
        syntax = _BARRIERS.get(self._context.spelling.surface, _BARRIERS["ir"])
        help = f"write `{syntax.format(self._kinds[0])}` before the {load.noun}"
        label = Label(store.op.span, "they are written here")
        fault = finding(self._context, "missing-barrier", load.op, label, detail=detail, help=help)
        return fault.within(self._scope) if self._scope else fault
