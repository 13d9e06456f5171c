"""Works out once, for all equal ops, what their nodes in the graph look like."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import NO_LAYOUT, Layout, Type
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.verify.match import Operand
from ptoas_check.validator.verify.outcome import Outcome

_MASKS = ("mask", "physical_mask")
REGISTERS = ("vreg", "physical_vreg", *_MASKS)
_MOST_OUTLINES = 50_000


class OpOutline(NamedTuple):
    """What all ops with one outcome share."""

    plan: Plan
    #: The positions of the op's registers, and of the mask that the compiler drops.
    registers: tuple[int, ...]
    dropped: int | None
    #: For each result that is a register: its position, and the fields of its `Register`.
    results: tuple[tuple[int, bool, int, int, Layout | None], ...]
    accesses_memory: bool
    is_relayout: bool
    identity: Hashable


class Outlines:
    """Caches the outline of each outcome, under one version."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.reading_masks = frozenset(planner.rules.layout["reading_masks"])
        self._known: dict[Hashable, OpOutline | None] = {}
        self._identities: dict[Hashable, int] = {}

    def of(
        self, op: Operation, outcome: Outcome, all_active: bool | None = False
    ) -> OpOutline | None:
        """`all_active` is whether the op's mask has every lane on."""
        key = outcome if all_active is False else (outcome, all_active)
        if key not in self._known:
            if len(self._known) > _MOST_OUTLINES:
                self._known.clear()
            self._known[key] = self._outline(op, outcome, all_active)
        return self._known[key]

    def fields(self, type: Type) -> tuple[bool, int, int, Layout | None]:
        layout = None if type.layout == NO_LAYOUT else type.layout
        if layout and layout.slots:
            layout = layout._replace(factor=0)  # it is the lane count
        is_mask = type.kind in _MASKS
        bits = self.planner.bits(type.granularity if is_mask else type.element)
        return is_mask, type.lanes or 0, bits, layout

    def _outline(
        self, op: Operation, outcome: Outcome, all_active: bool | None
    ) -> OpOutline | None:
        planner, types = self.planner, [type for type in outcome.types if type]
        if planner.version in outcome.refused_by:
            return None
        operands = dict(zip(op.roles, outcome.types, strict=False))
        masks = {r: Operand(t, all_active) for r, t in operands.items() if t and t.kind == "mask"}
        # Python writes no layouts, so there a result's is never bound.
        plan = planner.of_op(op.name, {"L": NO_LAYOUT, **outcome.verdict.bindings, **masks})
        layouts = {self.fields(type)[-1] for type in types if type.is_virtual}
        if plan is None or not layouts <= {None, *planner.summaries}:
            return None
        patterns = outcome.verdict.signature.operands
        kinds = [
            type.kind if type else patterns[role].kind if role in patterns else "vreg"
            for role, type in zip(op.roles, outcome.types, strict=False)
        ]
        dropped = next((at for at, role in enumerate(op.roles) if role in plan.ignores), None)
        registers = [at for at, kind in enumerate(kinds) if kind in REGISTERS and at != dropped]
        made = outcome.types[len(op.roles) :]
        results = [(at, *self.fields(t)) for at, t in enumerate(made) if t and t.is_virtual]
        if None in made or not all(lanes for _, _, lanes, _, _ in results):
            return None
        identity = (op.name, frozenset(op.attributes.items()), made)
        return OpOutline(
            plan,
            registers=tuple(registers),
            dropped=dropped,
            results=tuple(results),
            accesses_memory=bool(outcome.rule.effects and outcome.rule.effects.accesses),
            is_relayout=planner.is_inserted(plan, "relayout", "mask_relayout"),
            identity=self._identities.setdefault(identity, len(self._identities)),
        )


def is_register(value: Value) -> bool:
    return value.type is not None and value.type.kind in REGISTERS


@lru_cache(maxsize=16)
def outlines_for(rules: Rules, version: str, surface: str = "ir") -> Outlines:
    return Outlines(Planner(rules, version, surface))
