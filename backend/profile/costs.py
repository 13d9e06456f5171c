"""Reads from the rules what one instruction costs."""

from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.ir import Operation


class Timing(NamedTuple):
    """`rules.schema.cost` describes the fields."""

    ports: tuple[int, ...]
    latency: int
    forwarding: int
    in_flight: int | None
    unit: str | None
    interval: int
    is_measured: bool
    touches_memory: bool = False
    is_barrier: bool = False
    #: The numbers of plain instructions that refine the result, step by step.
    refined: tuple[int, ...] = ()


class Costs(dict[Operation, Timing | None]):
    """The timing of each op, or `None` for an op that is no vector instruction."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.pipeline = rules, rules.pipeline
        #: The timing of an instruction of which nothing is known.
        self.plain = self._priced(self.pipeline.default_family)

    def __missing__(self, op: Operation) -> Timing | None:
        self[op] = timing = self._timing(op)
        return timing

    def _timing(self, op: Operation) -> Timing | None:
        rule, effects = self.rules.op(op.name), effects_of(op, self.rules)
        types = [value.type for value in (*op.operands, *op.results) if value.type]
        registers = [type for type in types if type.kind.startswith("physical")]
        if rule is None or op.regions or not (rule.cost or registers):
            return None
        timing = self.plain
        if cost := rule.cost:
            if self.pipeline.families[cost.family].ports is None:
                return None
            elements = filter(None, (self.rules.elements.get(it.element or "") for it in registers))
            is_half = any(element.kind == "float" and element.bits == 16 for element in elements)
            timing = self._priced(cost.family, (is_half and cost.half_latency) or cost.latency)
            refined = cost.refined.get(str(op.attributes.get("precision")), ())
            timing = timing._replace(refined=tuple(refined))
        return timing._replace(
            touches_memory=bool(effects and effects.accesses),
            is_barrier=bool(effects and effects.sync),
        )

    def _priced(self, family_name: str, measured: int | None = None) -> Timing:
        family = self.pipeline.families[family_name]
        group = self.pipeline.ports[family.ports or ""]
        return Timing(
            tuple(group.numbers),
            measured or family.latency,
            family.forwarding,
            group.in_flight,
            family.unit,
            family.interval,
            is_measured=bool(measured),
        )

    def loads(self, timing: Timing) -> dict[str, float]:
        """For how many cycles one instruction keeps each group of ports, and its unit, busy."""
        held = max(1.0, timing.latency / timing.in_flight) if timing.in_flight else 1.0
        loads = {
            name: held / len(group.numbers)
            for name, group in self.pipeline.ports.items()
            if set(timing.ports) <= set(group.numbers)
        }
        for name, cycles in self.loads(self.plain).items() if timing.refined else ():
            loads[name] = loads.get(name, 0) + cycles * sum(timing.refined)
        return loads | ({timing.unit: timing.interval / len(timing.ports)} if timing.unit else {})
