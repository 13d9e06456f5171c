"""Tells at a glance which passes can find a fault. Most functions need few, or none."""

from typing import NamedTuple

from ptoas_check.validator.context import Context
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.layout.plans import WEAK
from ptoas_check.validator.layout.shapes import Shape, Shapes, is_register
from ptoas_check.validator.verify.outcome import Outcome

#: Ops that pass registers on, or have none.
_TRANSPARENT = frozenset(
    ("arith.constant", "func.func", "func.return", "scf.for", "scf.if", "scf.yield")
)


class Needs(NamedTuple):
    lanes: bool
    scopes: bool
    layouts: bool


def needs_of(context: Context, shapes: Shapes) -> Needs:
    outcomes, boundaries = context.outcomes, shapes.boundaries
    lanes = scopes = layouts = False
    known = shapes.known
    for op in context.ops:
        if (outcome := outcomes.get(op)) and outcome.rule.is_logical:
            if (shape := known.get(outcome) or shapes.of(op, outcome)) is None:
                layouts = True
                continue
            if shape.dropped is not None and not lanes:
                maker = outcomes.get(op.operands[shape.dropped].producer)  # type: ignore[arg-type]
                lanes = not (maker and maker.all_active)
            layouts = layouts or not _is_plain(op, outcome, shape, context, shapes)
        elif op.name in boundaries:
            scopes = True
        elif op.callee:
            scopes = layouts = True
        elif not layouts and op.name not in _TRANSPARENT:
            layouts = any(map(is_register, (*op.operands, *op.results)))
    is_lowered = context.settings.stage == "lowering"
    return Needs(lanes, scopes and is_lowered, layouts and is_lowered)


def _is_plain(
    op: Operation, outcome: Outcome, shape: Shape, context: Context, shapes: Shapes
) -> bool:
    for at in shape.narrow_masks:
        maker = op.operands[at].producer
        made = maker and maker in context.outcomes and shapes.of(maker, context.outcomes[maker])
        if not (made and WEAK in made.plan.rewritten_by):
            return False
    unmasked = shapes.of(op, outcome, True) if op.name in shapes.reading_masks else shape
    return shape.is_plain and unmasked is not None and unmasked.is_plain
