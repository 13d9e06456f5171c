"""Puts each run of vector ops into a `pto.vecscope`, which no register can enter or leave.

`ptoas` would infer the scopes, but only after it has merged equal masks across them, and then it
often fails. A register that comes from no memory is rematerialised in each scope that uses it.
"""

import copy
import enum
from collections.abc import Iterator, Sequence

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.rewriting import remove_dead_ops
from ptoas_check.backend.vpto.emitter import ALIGN
from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.calls import Inlining
from ptoas_check.validator.analysis.effects import effects_of, is_pure, opens_scope
from ptoas_check.validator.analysis.traversal import inputs_first
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.ir import (
    TERMINATORS,
    VERBATIM,
    Block,
    Operation,
    Program,
    Value,
    walk,
)
from ptoas_check.validator.layout.driver import scope_crossings

#: Adjacent ops, and whether they share a vector scope.
_Segment = tuple[bool, list[Operation]]


class _Place(enum.IntEnum):
    """Where an op may stand. An op that holds or calls others takes the greatest of theirs."""

    #: Computes scalars or pointers and has no effect, so it may stand on either side.
    SCALAR = 0
    VECTOR = 1
    #: Ends a run: a barrier, a flag, a DMA, a scope, or any other op with an effect.
    BOUNDARY = 2


def _is_register(value: Value) -> bool:
    return value.kind in ("physical_vreg", "physical_mask") or value.type == ALIGN


def _has_registers(op: Operation) -> bool:
    return any(map(_is_register, (*op.operands, *op.results)))


def _is_rematerialisable(op: Operation | None, rules: Rules) -> bool:
    return op is not None and is_pure(op, rules) and all(v.type != ALIGN for v in op.results)


def form_scopes(program: Program, removable: set[Operation], rules: Rules) -> None:
    """Forms the scopes, and drops the `removable` ops that rematerialisation leaves unused."""
    formation = _ScopeFormation(removable, rules)
    left = [function for function in program.functions if not formation.run(function)]
    if crossings := list(scope_crossings(left, rules)):
        # A shared mask may cross too, but a loaded register is what the author can mend.
        user, value = min(crossings, key=lambda use: _is_rematerialisable(use[1].producer, rules))
        words = {"value": f"`{value.name}`", "other": "the end of its vector scope"}
        raise Fault("scope-crossing", "", user, words=words)


class _ScopeFormation:
    def __init__(self, removable: set[Operation], rules: Rules) -> None:
        self._rules, self._removable, self._inlining = rules, removable, Inlining()
        self._places: dict[Operation, _Place] = {}

    def run(self, function: Operation) -> bool:
        """Returns False if it leaves the scopes of this function for `ptoas` to infer."""
        is_closed = self._is_closed(function)
        for block in self._blocks(function):
            self._rematerialise_in(block)
        remove_dead_ops(function.blocks, self._removable)
        segments = {
            block: [part for segment in self._segments(block) for part in self._split(*segment)]
            for block in self._blocks(function)
            if not opens_scope(block.parent, self._rules)
        }
        users = Users(function.walk())
        scopes = (ops for parts in segments.values() for is_scope, ops in parts if is_scope)
        if not is_closed or any(_has_results(ops, users) for ops in scopes):
            return False
        for block, parts in segments.items():
            block.operations = []
            for is_scope, ops in parts:
                for op in [_scope_around(ops)] if is_scope else ops:
                    block.append(op)
        return True

    def _is_closed(self, function: Operation) -> bool:
        """Whether scopes can be formed here without knowing what `ptoas` inlines or merges."""
        if any(self._place(call) < _Place.BOUNDARY for call in function.callers):
            return False
        if any(map(_is_register, function.body.arguments)):
            return False
        return not any(
            op.successors or (op.name.startswith("func.") and _has_registers(op))
            for block in self._blocks(function)
            for op in block.operations
            if op is block.terminator or self._place(op) == _Place.BOUNDARY
        )

    def _place(self, op: Operation) -> _Place:
        if op not in self._places:
            self._places[op] = _Place.BOUNDARY  # the place of a recursive call
            self._places[op] = self._classify(op)
        return self._places[op]

    def _classify(self, op: Operation) -> _Place:
        holder = op.callee if op.callee and self._inlining.inlines(op) else op
        if holder is not op or (op.regions and op.name.startswith("scf.")):
            inner = [self._place(op) for block in holder.blocks for op in block.operations]
            return max([*inner, _Place.VECTOR if _has_registers(op) else _Place.SCALAR])
        if op.regions or op.name == "func.call":
            return _Place.BOUNDARY
        if op.name in TERMINATORS or op.name == VERBATIM:
            return _Place.SCALAR
        effects = effects_of(op, self._rules)
        is_fence = effects and effects.sync and effects.sync.kind == "fence"
        if _has_registers(op) or is_fence or (effects and effects.scope in ("inside", "written")):
            return _Place.VECTOR
        return _Place.SCALAR if is_pure(op, self._rules) else _Place.BOUNDARY

    def _blocks(self, holder: Operation) -> Iterator[Block]:
        """The blocks that hold runs, and the bodies of the author's scopes; outer ones first."""
        for block in holder.blocks:
            inner = [op for op in block.operations if self._place(op) == _Place.BOUNDARY]
            yield block
            for op in () if opens_scope(holder, self._rules) else inner:
                yield from self._blocks(op)

    def _segments(self, block: Block) -> list[_Segment]:
        """Cuts a block into runs of ops that could share a scope, and the ops between them."""
        if opens_scope(block.parent, self._rules):
            return [(True, block.operations)]
        segments = list[_Segment]()
        for op in block.operations:
            is_run = self._place(op) < _Place.BOUNDARY and op.name not in TERMINATORS
            if not segments or (segments[-1][0] != is_run and not _is_trailing_comment(op)):
                segments.append((is_run, []))
            segments[-1][1].append(op)
        return segments

    def _rematerialise_in(self, block: Block) -> None:
        segments, block.operations = self._segments(block), []
        for is_run, ops in segments:
            copies: dict[Value, Value] = {}
            inside = dict.fromkeys(walk(ops) if is_run else ())
            for op in inside:
                for value in filter(_is_register, op.operands):
                    if value.producer not in inside and value not in copies:
                        self._rematerialise(value, block, copies)
                op.operands = [copies.get(value, value) for value in op.operands]
            block.operations += ops

    def _rematerialise(self, register: Value, block: Block, copies: dict[Value, Value]) -> None:
        """Appends copies of the vector ops that make `register`, if none of them reads memory."""

        def inputs(value: Value) -> list[Value]:
            op = value.producer
            operands = op.operands if op and _is_rematerialisable(op, self._rules) else ()
            return [v for v in reversed(operands) if _is_vector_made(v) and v not in copies]

        makers = dict.fromkeys(value.producer for value in inputs_first([register], inputs))
        if not all(_is_rematerialisable(op, self._rules) for op in makers):
            return
        for op in filter(None, makers):
            clone = block.append(copy.copy(op))
            clone.operands = [copies.get(value, value) for value in op.operands]
            clone.results = [Value(value.type, value.name, clone) for value in op.results]
            copies.update(zip(op.results, clone.results, strict=True))
            self._removable.add(clone)

    def _split(self, is_run: bool, ops: list[Operation]) -> list[_Segment]:
        """Splits a run into the ops before, in and after its scope. Most scalar ops stay out."""
        positions = [at for at, op in enumerate(ops) if self._place(op) == _Place.VECTOR]
        if not (is_run and positions):
            return [(False, ops)]
        first, end = positions[0], positions[-1] + 1
        end += end < len(ops) and _is_trailing_comment(ops[end])
        before, made = ops[:first], set[Value]()
        inside = place = list[Operation]()
        for op in ops[first:end]:
            if not _is_trailing_comment(op):
                is_scalar = op.name != VERBATIM and self._place(op) == _Place.SCALAR
                is_free = is_scalar and all(made.isdisjoint(user.operands) for user in op.walk())
                place = before if is_free else inside
            place.append(op)
            made.update(op.results if place is inside else ())
        return [(False, before), (True, inside), (False, ops[end:])]


def _is_trailing_comment(op: Operation) -> bool:
    return op.name == VERBATIM and bool(op.attributes.get("trailing"))


def _is_vector_made(value: Value) -> bool:
    """A register, or the count that `plt` leaves. A function's arguments are in every scope."""
    if value.owner and value.owner.name == "func.func":
        return False
    return _is_register(value) or bool(value.producer and _has_registers(value.producer))


def _scope_around(ops: Sequence[Operation]) -> Operation:
    scope = Operation("pto.vecscope", (), (), {}, [], ops[0].span, target=ops[0].target)
    body = scope.add_region()
    for op in ops:
        body.append(op)
    return scope


def _has_results(ops: Sequence[Operation], users: Users) -> bool:
    """Whether a value that these ops make is used by any other op."""
    inside = set(walk(ops))
    return not all(inside.issuperset(users.of_results(op)) for op in ops)
