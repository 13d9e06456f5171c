"""Runs the layout passes in the compiler's order."""

from collections.abc import Iterable, Iterator

from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.layout import granularity
from ptoas_check.validator.layout.assignment import assign_layouts
from ptoas_check.validator.layout.graph import Breach, Node, Register
from ptoas_check.validator.layout.plans import Planner
from ptoas_check.validator.layout.relayout import Relayouts
from ptoas_check.validator.layout.verify import certain_faults, misfits, unsupported


def layout_faults(nodes: list[Node], planner: Planner) -> list[Breach]:
    """The faults of layouts and granularities in canonical `nodes`, which are in post-order."""
    if conflicts := [*granularity.assign_granularities(nodes, planner)]:
        return conflicts
    nodes = granularity.split_weak_producers(granularity.cast_masks(nodes, planner), planner)
    # Beside anything unknown the compiler may choose otherwise, so only sure faults count.
    registers = (register for node in nodes for register in node.registers)
    unknown, nodes = _connected(nodes, (register for register in registers if register.is_open))
    faults = [*certain_faults(unknown, planner)]
    contradictions = assign_layouts(nodes, planner)
    early = [*contradictions, *misfits(nodes, planner.default)]
    _, nodes = _connected(nodes, (fault.register for fault in early))
    faults += [*early, *unsupported(Relayouts(planner).run(nodes), planner.rules)]
    return [*_independent(faults, planner)]


def _connected(nodes: list[Node], marked: Iterable[Register]) -> tuple[list[Node], list[Node]]:
    """The nodes that ops connect to a marked register, however distantly, and the other nodes."""

    def around(registers: Iterable[Register]) -> list[Node]:
        return [node for value in registers for node in (value.producer, *value.users) if node]

    reached = set(reachable(around(marked), lambda node: around(node.registers)))
    inside = [node for node in nodes if node in reached]
    return inside, [node for node in nodes if node not in reached]


def _independent(faults: list[Breach], planner: Planner) -> Iterator[Breach]:
    """Keeps one error for each op, each value, and each seed that went wrong."""
    seen: set[object] = set()
    for fault in faults:
        if planner.is_hazard(fault.limit):
            yield fault
            continue
        involved = {fault.op, fault.register.value, fault.other, fault.register.cause} - {None}
        if seen.isdisjoint(involved):
            yield fault
        seen |= involved
