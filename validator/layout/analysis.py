"""The faults that lie between ops. It gathers op records, and judges them as a whole at the end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain

from ptoas_check.validator.diagnostics.explain import Explainer
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.assignment import assign_layouts
from ptoas_check.validator.layout.conflicts import Clash, certain_clashes, chosen_clashes
from ptoas_check.validator.layout.graph import Graph, closed_nodes
from ptoas_check.validator.layout.masks import Granularities, observed_drops
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.layout.wording import Wording

Steps = list[tuple[Operation, Plan | None]]


class Flow:
    def __init__(self, planner: Planner, explainer: Explainer) -> None:
        self._planner = planner
        self._wording = Wording(planner, explainer)
        self._steps: Steps = []
        self._kept: set[Value] = set()

    def add(self, op: Operation, plan: Plan | None) -> None:
        """`plan` is `None` for an op that is faulty, or that the tables do not cover."""
        self._steps.append((op, plan))

    def keep(self, value: Value) -> None:
        self._kept.add(value)

    def forget_kept(self) -> None:
        self._kept.clear()

    def take_live(self) -> Steps:
        """Hands over the ops gathered so far, less those that the compiler drops as unused."""
        used, live = set(self._kept), []
        for step in reversed(self._steps):
            op, plan = step
            if op.results and used.isdisjoint(op.results):
                continue
            live.append(step)
            if plan and plan.ignores:
                pairs = zip(op.roles, op.operands, strict=True)
                used.update([value for role, value in pairs if role not in plan.ignores])
            else:
                used.update(op.operands)
        self._steps = []
        return live[::-1]

    def unmasked_lanes(self) -> Iterator[Diagnostic]:
        readers: dict[Operation, Operation] = {}
        for op, reader in observed_drops(self._steps):
            readers.setdefault(op, reader)
        return map(self._wording.dropped_mask, readers, readers.values())

    def layout_faults(self, live: Steps) -> Iterator[Diagnostic]:
        granularities = Granularities(live)
        yield from map(self._wording.width_clash, granularities.clashes)
        bits = granularities.bits()
        if granularities.clashes or _is_settled(live, bits):
            return
        nodes = Graph(live, self._kept, bits, self._planner).nodes
        assign_layouts(nodes, self._planner.default)
        if not (chosen := list(chosen_clashes(nodes, self._planner))):
            return
        # Beside anything unknown the compiler may choose otherwise, so only the certain is said.
        closed = closed_nodes(nodes)
        certain = certain_clashes([node for node in nodes if node not in closed], self._planner)
        sure = chain((clash for clash in reversed(chosen) if clash.node in closed), certain)
        yield from map(self._wording.clash, _independent(sure))


def _is_settled(steps: Steps, mask_bits: Mapping[Value, int]) -> bool:
    """Whether the default layout suits every op, and no mask must change its granularity."""
    plans = [plan for _, plan in steps if plan]
    widths = {*mask_bits.values(), *(plan.bits for plan in plans)} - {0}
    return all(plan.content for plan in plans) and (not mask_bits or len(widths) == 1)


def _independent(clashes: Iterator[Clash]) -> Iterator[Clash]:
    """One clash for each op, and for each claim that went wrong."""
    seen: set[object] = set()
    for clash in clashes:
        involved = {clash.node.op, clash.wire, clash.cause, clash.wire.cause} - {None}
        if seen.isdisjoint(involved):
            yield clash
        seen |= involved
