"""Reads from the `layout` table how one op, with its own types and attributes, treats layouts."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ptoas_check.rules.evaluate import ABSENT, Bindings
from ptoas_check.rules.table import OpRule, Rules
from ptoas_check.validator.ir import Layout

if TYPE_CHECKING:
    from ptoas_check.rules.schema import layout

WEAK, REMATERIALIZE, FOLD, SINK = "weak-producers", "rematerialize", "fold", "sink"
_Entry = TypeVar("_Entry", bound="layout.RowsModel | layout.SeedModel | layout.LimitModel")


class Row(NamedTuple):
    """The layout of an op's operands, and that of its results. A side that it lacks is `None`."""

    source: Layout | None
    result: Layout | None


class Plan:
    """A behaviour with its conditions settled; `rules/schema/layout.py` explains the fields."""

    def __init__(
        self, behaviour: "layout.BehaviourModel", bindings: Bindings, planner: "Planner"
    ) -> None:
        self.behaviour, self.bindings, self._planner = behaviour, bindings, planner
        self.is_replaced = behaviour.replaced
        #: False if a condition depends on something that is not known of the op.
        self.is_decided = True
        passes = behaviour.rewritten_by.items()
        self.rewritten_by = {name for name, when in passes if when(bindings)}
        #: The width of the op's own lanes, or 0 if it has only masks.
        self.bits = planner.bits(bindings.get("T"))
        pairs = self._cast_rows() if behaviour.casts else []
        pairs += [pair for group in self._applicable(behaviour.rows) for pair in group.pairs]
        self.rows = [Row(*map(planner.layouts.get, pair)) for pair in dict.fromkeys(pairs)]
        self.by_source: dict[Layout | None, list[Row]] = {}
        self.by_result: dict[Layout | None, list[Row]] = {}
        for row in self.rows:
            self.by_source.setdefault(row.source, []).append(row)
            self.by_result.setdefault(row.result, []).append(row)
        self.fallback = planner.layouts.get(behaviour.fallback or "")
        seeds = self._applicable(behaviour.seeds) if self.rows else ()
        self.seeds = [(seed, self._seeded_layout(seed)) for seed in seeds]
        self.limits: dict[Row, layout.LimitModel] = {}
        for limit in self._applicable(behaviour.limits):
            rows = self.by_source if limit.on == "operands" else self.by_result
            if not limit.surfaces or planner.surface in limit.surfaces:
                for name in limit.layouts or planner.layouts:
                    for row in rows.get(planner.layouts[name], ()):
                        self.limits.setdefault(row, limit)

    def mended_in(self, rule: str) -> Iterator[str]:
        """The rule sets that no longer have the op's faults of this rule."""
        for mended in self.behaviour.mended:
            if mended.rule in (None, rule) and mended.when(self.bindings):
                yield from mended.versions

    def _applicable(self, entries: Sequence[_Entry]) -> list[_Entry]:
        current = [entry for entry in entries if self._planner.version in entry.versions]
        outcomes = [entry.when(self.bindings) for entry in current]
        self.is_decided &= None not in outcomes
        return list(compress(current, outcomes))

    def _cast_rows(self) -> list[tuple[str, str]]:
        planner, bindings = self._planner, self.bindings
        # An op with no `U` gives the widest lanes.
        result = planner.bits(bindings["U"]) if "U" in bindings else planner.default_bits
        narrow, wide = sorted((self.bits, result))
        rows = planner.table.widening.get(wide // narrow, ()) if narrow else ()
        return [row if self.bits < result else row[::-1] for row in rows]

    def _seeded_layout(self, seed: "layout.SeedModel") -> Layout:
        first = self.rows[0].source if seed.kind.endswith("use") else self.rows[0].result
        return self._planner.layouts.get(seed.layout or "") or first or self._planner.default


class Planner:
    """The table as it stands for one version and one language."""

    def __init__(self, rules: Rules, version: str, surface: str = "ir") -> None:
        self.rules, self.table, self.version, self.surface = rules, rules.layout, version, surface
        self.layouts = {named.name: Layout(**named.structure) for named in self.table.layouts}
        self.summaries = {self.layouts[named.name]: named.summary for named in self.table.layouts}
        self.default = next(iter(self.summaries), Layout("contiguous"))
        self._granularities = {entry.bits: name for name, entry in rules.granularities.items()}
        #: The widest granularity, which a mask gets if nothing gives it one.
        self.default_bits = max(self._granularities, default=0)
        self.inserted, self.combined = cache(self._inserted), cache(self._combined)
        self.with_granularity = cache(self._with_granularity)

    @cached_property
    def equal_versions(self) -> list[str]:
        """The rule sets for which the table reads as it does for this one."""

        def entries(version: str) -> list[bool]:
            return [version in span for span in self.table.version_ranges]

        return [other for other in self.table.versions if entries(other) == entries(self.version)]

    def of_op(self, rule: OpRule, bindings: Bindings) -> Plan | None:
        """The op's plan; `None` if the table does not cover the op, or too little is known."""
        table, bindings = self.table, {**bindings, "version": self.version}
        listed = [table.behaviours[name] for name in rule.behaviours]
        listed = [behaviour for behaviour in listed if self.version in behaviour.versions]
        aliases = table.legacy_names.items() if rule.legacy else ()
        bindings.update({new: bindings[old] for old, new in aliases if old in bindings})
        for behaviour in listed if table.when(bindings) else ():
            scope = {**dict.fromkeys(behaviour.arguments, ABSENT), **bindings}
            if behaviour.name in table.inserted.values() and "T" not in scope:
                scope.update(T=scope.get("G"), U=scope.get("H"))
            holds = (rule.legacy and behaviour is listed[-1]) or behaviour.when(scope)
            if holds is None:
                break
            if holds:
                plan = self._plan(behaviour.name, scope)
                if plan and rule.legacy:
                    plan.is_replaced = False
                return plan
        return None

    def _inserted(
        self, kind: "layout.Inserted", lanes: int, bits: int, to_bits: int = 0
    ) -> Plan | None:
        """The plan of an op that the compiler adds, on lanes of `bits`."""
        source, result = map(self._granularities.get, (bits, to_bits))
        return self._plan(self.table.inserted.get(kind), {"N": lanes, "T": source, "U": result})

    def _with_granularity(self, plan: Plan, bits: int) -> Plan:
        """The plan of an op that makes a mask, once that has its granularity `G`."""
        bindings = {**plan.bindings, "G": self._granularities.get(bits)}
        return self._plan(plan.behaviour.name, bindings) or plan

    def _combined(self, producer: Plan, user: Plan) -> Plan | None:
        """The plan of the op that the compiler makes of these two, if it does."""
        own = {name: value for name, value in user.bindings.items() if value is not ABSENT}
        name = user.behaviour.combines.get(producer.behaviour.name)
        return self._plan(name, {**producer.bindings, **own})

    def _plan(self, behaviour: str | None, bindings: Bindings) -> Plan | None:
        plan = Plan(self.table.behaviours[behaviour], bindings, self) if behaviour else None
        may_lack_rows = behaviour in self.table.inserted.values()
        return plan if plan and plan.is_decided and (plan.rows or may_lack_rows) else None

    def is_hazard(self, limit: "layout.LimitModel | None") -> bool:
        """Whether an op that passes `limit` compiles, and gives wrong numbers."""
        return limit is not None and self.rules.rule(limit.rule).stage == "hazard"

    def bits(self, name: str | None) -> int:
        """The width of an element or a granularity, or 0."""
        known = self.rules.elements.get(name or "") or self.rules.granularities.get(name or "")
        return known.bits if known else 0


planner_for = lru_cache(maxsize=16)(Planner)
