"""Works out once, for all equal ops, what their nodes in the graph look like."""

from functools import lru_cache

from ptoas_check.validator.ir import NO_LAYOUT, Layout, Type
from ptoas_check.validator.layout.graph import REGISTERS, NodeKind
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.verify.match import Operand
from ptoas_check.validator.verify.outcome import MASK_KINDS, Outcome


class OpOutline:
    """What the nodes of all ops with one outcome share."""

    def __init__(self, outcome: Outcome, plan: Plan, planner: Planner) -> None:
        verdict, behaviour, effects = outcome.verdict, plan.behaviour, outcome.rule.effects
        roles, patterns = verdict.query.roles, verdict.signature.operands
        self.plan = plan
        inserted = planner.table.inserted
        relayouts = inserted.get("relayout"), inserted.get("mask_relayout")
        self.kind: NodeKind = "relayout" if behaviour.name in relayouts else "op"
        #: The positions of the mask that the compiler drops, and of the op's other registers.
        self.dropped = next((roles.index(r) for r in behaviour.ignores if r in roles), None)
        self.operands = []
        for at, (role, type) in enumerate(zip(roles, outcome.types, strict=False)):
            kind = type.kind if type else patterns[role].kind if role in patterns else "vreg"
            if kind in REGISTERS and at != self.dropped:
                self.operands.append(at)
        #: For each result that is a register: its position, and the fields of its `Register`.
        self.results = [
            (at, register_fields(type, planner))
            for at, type in enumerate(verdict.results)
            if type and type.is_virtual
        ]
        accesses = bool(effects and effects.accesses)
        self.reads = accesses and bool(self.results)
        # For all that the compiler knows, an impure op that it does not replace may write.
        self.writes = not (self.results if accesses else behaviour.pure or plan.is_replaced)
        attributes = {**verdict.query.attributes, **verdict.defaults}
        identity = frozenset((outcome.rule.name, verdict.results, *attributes.items()))
        self.identity = identity if behaviour.pure and self.results else None


@lru_cache(maxsize=50_000)
def outline_of(outcome: Outcome, planner: Planner, is_full: bool | None) -> OpOutline | None:
    """`is_full` is whether the op's mask has every lane on. `None` if the op is not modelled."""
    verdict = outcome.verdict
    if planner.version in outcome.refused_by or None in verdict.results:
        return None
    layouts = {register_fields(t, planner)[-1] for t in outcome.types if t and t.is_virtual}
    lacks_lanes = any(type and type.is_virtual and not type.lanes for type in verdict.results)
    if lacks_lanes or not layouts <= {None, *planner.summaries}:
        return None
    operands = zip(verdict.query.roles, outcome.types, strict=False)
    masks = {role: Operand(t, is_full) for role, t in operands if t and t.kind == "mask"}
    # Python writes no layouts, so there a result's is never bound.
    plan = planner.of_op(outcome.rule, {"L": NO_LAYOUT, **verdict.bindings, **masks})
    return OpOutline(outcome, plan, planner) if plan else None


def register_fields(type: Type, planner: Planner) -> tuple[bool, int, int, Layout | None]:
    layout = None if type.layout == NO_LAYOUT else type.layout
    if layout and layout.slots:
        layout = layout._replace(factor=0)  # it is the lane count
    is_mask = type.kind in MASK_KINDS
    bits = planner.bits(type.granularity if is_mask else type.element)
    return is_mask, type.lanes or 0, bits, layout
