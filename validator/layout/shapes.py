"""Works out once, for all equal ops, what their nodes in the graph look like."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple, Protocol

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.types import NO_LAYOUT, Layout, Type
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.verify.match import Operand
from ptoas_check.validator.verify.verifier import Verdict

_MASKS = ("mask", "physical_mask")
REGISTERS = ("vreg", "physical_vreg", *_MASKS)
POINTERS = ("ptr", "memref")
_MOST_SHAPES = 50_000


class Outcome(Protocol):
    """What the op checker found. Equal ops share one."""

    verdict: Verdict
    #: Those of the operands, and then those of the results.
    types: tuple[Type | None, ...]
    all_active: bool | None


class Shape(NamedTuple):
    """What all ops with one outcome share."""

    plan: Plan
    #: The positions of its registers, its other operands, and the mask that it drops.
    registers: tuple[int, ...]
    scalars: tuple[int, ...]
    dropped: int | None
    #: For each result that is a register: its position, and the fields of its `Register`.
    results: tuple[tuple[int, bool, int, int, Layout | None], ...]
    accesses_memory: bool
    identity: Hashable


class Shapes:
    """Caches the shape of each outcome, under one version."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.reading_masks = frozenset(planner.rules.flow["reading_masks"])
        self._known: dict[Hashable, Shape | None] = {}
        self._identities: dict[Hashable, int] = {}

    def of(self, op: Operation, outcome: Outcome, all_active: bool | None = False) -> Shape | None:
        """`all_active` is said of the op's mask."""
        key = outcome if all_active is False else (outcome, all_active)
        if key not in self._known:
            if len(self._known) > _MOST_SHAPES:
                self._known.clear()
            self._known[key] = self._shape(op, outcome, all_active)
        return self._known[key]

    def fields(self, type: Type) -> tuple[bool, int, int, Layout | None]:
        layout = None if type.layout == NO_LAYOUT else type.layout
        if layout and layout.slots:
            layout = layout._replace(factor=0)  # it is the lane count
        is_mask = type.kind in _MASKS
        bits = self.planner.bits(type.granularity if is_mask else type.element)
        return is_mask, type.lanes or 0, bits, layout

    def _shape(self, op: Operation, outcome: Outcome, all_active: bool | None) -> Shape | None:
        planner, types = self.planner, [type for type in outcome.types if type]
        if planner.version not in outcome.verdict.taken_by:
            return None
        operands = dict(zip(op.roles, outcome.types, strict=False))
        masks = {r: Operand(t, all_active) for r, t in operands.items() if t and t.kind == "mask"}
        plan = planner.of_op(op.name, {**outcome.verdict.bindings, **masks})
        layouts = {self.fields(type)[-1] for type in types if type.is_virtual}
        if plan is None or not layouts <= {None, *planner.summaries}:
            return None
        registers, scalars, dropped = [], [], None
        signature = outcome.verdict.signature
        for at, role in enumerate(op.roles):
            if role in plan.ignores:
                dropped = at
            elif ((type := outcome.types[at]) and type.is_virtual) or (
                type is None and signature.operands[role].kind in REGISTERS
            ):
                registers.append(at)
            else:
                scalars.append(at)
        made = outcome.types[len(op.roles) :]
        results = [(at, *self.fields(t)) for at, t in enumerate(made) if t and t.is_virtual]
        if None in made or not all(lanes for _, _, lanes, _, _ in results):
            return None
        identity = (op.name, frozenset(op.attributes.items()), made)
        number = self._identities.setdefault(identity, len(self._identities))
        in_memory = "S" in plan.bindings or any(type.kind in POINTERS for type in types)
        return Shape(plan, (*registers,), (*scalars,), dropped, (*results,), in_memory, number)


@lru_cache(maxsize=8)
def shapes_for(rules: Rules, version: str) -> Shapes:
    return Shapes(Planner(rules, version))
