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
POINTERS = ("ptr", "memref")
_MOST_SHAPES = 50_000


class Shape(NamedTuple):
    """What all ops with one outcome share."""

    plan: Plan
    #: The positions of its registers, of those that are masks for narrow lanes, and of the mask
    #: that it drops.
    registers: tuple[int, ...]
    narrow_masks: tuple[int, ...]
    dropped: int | None
    #: For each result that is a register: its position, and the fields of its `Register`.
    results: tuple[tuple[int, bool, int, int, Layout | None], ...]
    accesses_memory: bool
    is_relayout: bool
    #: With nothing but such ops, every layout and every granularity is the default.
    is_plain: bool
    identity: Hashable


class Shapes:
    """Caches the shape of each outcome, under one version."""

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.reading_masks = frozenset(planner.rules.flow["reading_masks"])
        scopes = planner.rules.flow["scopes"]
        #: The ops that end a vector scope, or are one.
        self.boundaries = {*scopes["explicit"], *scopes["outside"], *scopes["boundaries"]}
        self.known: dict[Hashable, Shape | None] = {}
        self._identities: dict[Hashable, int] = {}

    def of(self, op: Operation, outcome: Outcome, all_active: bool | None = False) -> Shape | None:
        """`all_active` is said of the op's mask."""
        key = outcome if all_active is False else (outcome, all_active)
        if key not in self.known:
            if len(self.known) > _MOST_SHAPES:
                self.known.clear()
            self.known[key] = self._shape(op, outcome, all_active)
        return self.known[key]

    def fields(self, type: Type) -> tuple[bool, int, int, Layout | None]:
        layout = None if type.layout == NO_LAYOUT else type.layout
        if layout and layout.slots:
            layout = layout._replace(factor=0)  # it is the lane count
        is_mask = type.kind in _MASKS
        bits = self.planner.bits(type.granularity if is_mask else type.element)
        return is_mask, type.lanes or 0, bits, layout

    def _shape(self, op: Operation, outcome: Outcome, all_active: bool | None) -> Shape | None:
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
        is_narrow = 0 < plan.bits < planner.default_bits
        return Shape(
            plan,
            registers=tuple(registers),
            narrow_masks=tuple(at for at in registers if is_narrow and kinds[at] == "mask"),
            dropped=dropped,
            results=tuple(results),
            accesses_memory=any(kind in POINTERS for kind in kinds),
            is_relayout=planner.is_inserted(plan, "relayout", "mask_relayout"),
            is_plain=plan.is_plain
            and not any(type.is_laid_out for type in types)
            and not (is_narrow and any(is_mask for _, is_mask, *_ in results)),
            identity=self._identities.setdefault(identity, len(self._identities)),
        )


def is_register(value: Value) -> bool:
    return value.type is not None and value.type.kind in REGISTERS


@lru_cache(maxsize=16)
def shapes_for(rules: Rules, version: str, surface: str = "ir") -> Shapes:
    return Shapes(Planner(rules, version, surface))
