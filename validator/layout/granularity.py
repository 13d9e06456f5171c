"""Mirrors `vmi-mask-granularity-assignment` and `vmi-layout-rematerialize-weak-producers`."""

from collections.abc import Hashable, Iterator

from ptoas_check.validator.ir import Operation
from ptoas_check.validator.layout.graph import Breach, Classes, Edge, Node, Register
from ptoas_check.validator.layout.plans import WEAK, Planner


def assign_granularities(nodes: list[Node], planner: Planner) -> Iterator[Breach]:
    """A computed mask has the width of its lanes, and masks that are tied share one."""
    classes = Classes()
    widths: dict[Register, tuple[int, Operation]] = {}
    masks: dict[Register, None] = {}
    for node in nodes:
        if not (own := [register for register in node.registers if register.is_mask]):
            continue
        masks.update(dict.fromkeys(own))
        for mask in own:
            if bits := mask.bits or (node.plan.bits if node.plan and mask.producer is node else 0):
                widths.setdefault(classes.root(mask), (bits, node.op))
        for mask in own[1:] if node.ties else ():
            first, other = classes.root(own[0]), classes.root(mask)
            needs, has = widths.get(first), widths.get(other)
            if needs and has and needs[0] != has[0]:
                blamed = has[1] if needs[1] is node.op else needs[1]
                yield Breach("granularity-conflict", node.op, mask, has[0], needs[0], blamed)
            elif first is not other:
                classes.parents[other] = first
                if has:
                    widths.setdefault(first, has)
    unknown = {classes.root(mask) for mask in masks if mask.is_open}
    for mask in masks:
        if (root := classes.root(mask)) in widths:
            mask.bits = widths[root][0]
        elif root in unknown:
            mask.is_open = True
        else:
            mask.bits = planner.default_bits


def cast_masks(nodes: list[Node], planner: Planner) -> list[Node]:
    """Gives each op its masks at the width of its own lanes."""
    result = []
    for node in nodes:
        if node.plan and node.plan.bits:
            for use in node.operands:
                if use.register.is_mask and use.register.bits != node.plan.bits:
                    result += _cast(use, node.plan.bits, planner)
        result.append(node)
    return result


def _cast(use: Edge, bits: int, planner: Planner) -> list[Node]:
    mask, cast = use.register, use.register.copy(use.register.layout)
    cast.bits = bits
    if mask.producer and mask.producer.is_rewritten_by(WEAK):
        node = mask.producer.clone([], cast)
    elif plan := mask.bits and planner.inserted("mask_cast", mask.lanes, mask.bits, bits):
        node = Node("op", use.node.op, [mask], [cast], plan)
    else:
        mask.is_open = True
        return []
    use.set(cast)
    return [node]


def split_weak_producers(nodes: list[Node], planner: Planner) -> list[Node]:
    """Gives each user but the newest its own copy of an op that can be made in any layout."""
    result = []
    for node in nodes:
        result.append(node)
        if not (node.plan and WEAK in node.plan.rewritten_by):
            continue
        made = node.results[0]
        if made.is_mask and node.plan.behaviour.limits:
            node.plan = planner.with_granularity(node.plan, made.bits)
        if len(made.uses) < 2:
            continue
        users: dict[Hashable, list[Edge]] = {}
        for use in made.uses:
            # All that enters a loop has one user, and so has all that a block yields.
            tied = use.node.kind == "phi" and (use.node.op, use.node.operands.index(use))
            users.setdefault(tied or use.node, []).append(use)
        *others, newest = users.values()
        made.is_open = newest[0].node.kind == "opaque"
        for uses in others:
            copy = made.copy(made.layout)
            copy.is_open = uses[0].node.kind == "opaque"
            result.append(node.clone(node.inputs, copy))
            for use in uses:
                use.set(copy)
    return result
