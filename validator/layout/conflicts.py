"""Finds where layouts do not fit: under the compiler's own choice, or under any choice at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ptoas_check.validator.layout.graph import Node, Use, Wire
from ptoas_check.validator.layout.plans import Flaw, Planner, Row


class Clash(NamedTuple):
    """`node` cannot be emitted, because `wire` has `layout`."""

    node: Node
    wire: Wire
    layout: str
    #: The layout that it needs the wire in, if a move there is all that is missing.
    needed: str = ""
    #: The op that brought about the layout, or the need.
    cause: Node | None = None
    flaw: Flaw | None = None


def chosen_clashes(nodes: list[Node], planner: Planner) -> Iterator[Clash]:
    """Works back from the stores, as an op may be emitted anew in each layout asked of it."""
    demands: dict[Wire, dict[str, Use]] = {}
    for node in reversed(nodes):
        plan = node.plan
        as_chosen = not node.outputs
        for wire in node.outputs:
            asked = demands.pop(wire, {})
            as_chosen |= wire.read
            for layout, use in asked.items():
                row = None if layout == wire.layout else _rebuilt(wire, layout, asked, planner)
                if row is None:
                    as_chosen = True
                    if not _can_move(wire, wire.layout, layout, planner):
                        yield Clash(use.node, wire, wire.layout, layout, use.cause)
                    continue
                if flaw := plan.flawed.get(row):
                    yield Clash(node, wire, layout, cause=use.cause, flaw=flaw)
                for operand in node.inputs:
                    # An operand that is moved already can go on from there.
                    onward = _can_move(operand.wire, operand.layout, row.taken, planner)
                    source = operand.wanted if operand.wanted and onward else row.taken
                    demands.setdefault(operand.wire, {}).setdefault(source, use)
        if as_chosen:
            for use in node.inputs:
                demands.setdefault(use.wire, {}).setdefault(use.layout, use)
            if clash := _misfit(node):
                yield clash


def _rebuilt(wire: Wire, layout: str, asked: dict[str, Use], planner: Planner) -> Row | None:
    """The row in which the compiler emits the wire's producer anew, to give `layout`."""
    node = wire.producer
    rows, when = node.plan.making.get(layout, ()), node.plan.rebuilt
    if len(rows) != 1 or when == "never" or layout in node.plan.not_rebuilt_in:
        return None
    if when == "if_uses_agree" and (len(asked) > 1 or wire.read):
        return None
    movable = (_can_move(use.wire, use.layout, rows[0].taken, planner) for use in node.inputs)
    return None if when == "if_source_moves" and not all(movable) else rows[0]


def _misfit(node: Node) -> Clash | None:
    """What is wrong with the layouts that an op's own operands and results ended up in."""
    plan = node.plan
    made = node.outputs[0].layout if node.outputs else ""
    fitting = plan.making.get(made, ())
    for use in sorted(node.inputs, key=_is_mask):
        row = Row(use.layout, made)
        if (flaw := plan.flawed.get(row)) or not fitting:
            return Clash(node, use.wire, use.layout, cause=use.cause or use.wire.cause, flaw=flaw)
        if row not in fitting:
            cause = node.outputs[0].cause if node.outputs else None
            return Clash(node, use.wire, use.layout, fitting[0].taken, cause)
    for wire in node.outputs:
        flaw = plan.flawed.get(Row("", made))
        if flaw or wire.layout != made or not fitting:
            return Clash(node, wire, wire.layout, cause=wire.cause, flaw=flaw)
    return None


def _is_mask(use: Use) -> bool:
    return use.wire.value.type is not None and use.wire.value.type.kind == "mask"


def certain_clashes(nodes: list[Node], planner: Planner) -> Iterator[Clash]:
    """Works forward with every layout that a value could have; an unknown value has them all."""
    possible: dict[Wire, tuple[str, ...]] = {}
    for node in nodes:
        sound = [row for row in node.plan.rows if row not in node.plan.flawed]
        for use in node.inputs:
            wire, layouts = use.wire, possible.get(use.wire)
            if layouts is None or not sound:
                continue
            fitting = [
                row
                for row in sound
                if any(_can_move(wire, layout, row.taken, planner) for layout in layouts)
            ]
            if not fitting:
                layout = wire.layout if wire.layout in layouts else layouts[0]
                rows = node.plan.taking.get(layout)
                flaw = node.plan.flawed.get(rows[0]) if rows else None
                yield Clash(node, wire, layout, "" if flaw else sound[0].taken, flaw=flaw)
            sound = fitting
        if sound:
            made = tuple(dict.fromkeys(row.made for row in sound))
            possible.update(dict.fromkeys(node.outputs, made))


def _can_move(wire: Wire, source: str, result: str, planner: Planner) -> bool:
    type = wire.value.type
    if source == result or type is None or type.lanes is None:
        return True
    return (source, result) in planner.moves(type.kind, type.lanes, wire.bits)
