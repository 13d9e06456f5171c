"""Reads from the `layout` table how one op, with its own types and attributes, treats layouts."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings, Evaluator, Tree
from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.types import Layout

if TYPE_CHECKING:
    from ptoas_check.rules.entries import BehaviourEntry, Guarded

WEAK, REMATERIALIZE, FOLD, SINK = "weak-producers", "rematerialize", "fold", "sink"


class Row(NamedTuple):
    """The layout of an op's operands, and that of its results. A side that it lacks is `None`."""

    source: Layout | None
    result: Layout | None


class PlanSeed(NamedTuple):
    phase: int
    kind: str
    layout: Layout


class PlanLimit(NamedTuple):
    on_operands: bool
    rule: str
    detail: str
    help: str | None
    #: The op compiles, and gives wrong numbers.
    is_hazard: bool


class Plan:
    """A behaviour with its conditions settled; `rules/schema/layout.py` explains the fields."""

    def __init__(self, behaviour: "BehaviourEntry", bindings: Bindings, rows: list[Row]) -> None:
        self.name = behaviour["name"]
        self.bindings = bindings
        self.rows = rows
        self.by_source = _grouped(rows, [row.source for row in rows])
        self.by_result = _grouped(rows, [row.result for row in rows])
        self.transfers = behaviour["transfers"]
        self.combines = behaviour["combines"]
        self.replaced = behaviour["replaced"]
        self.pure = behaviour["pure"]
        self.ignores = behaviour["ignores"]
        self.never_reads = behaviour["never_reads"]
        self.ties_masks = behaviour["ties_masks"]
        self.lanes = behaviour["lanes"]
        self.seeds: list[PlanSeed] = []
        self.limits: dict[Row, PlanLimit] = {}
        #: The rule sets that no longer have the op's faults, of one rule or of all.
        self.mended: list[tuple[str | None, Sequence[str]]] = []
        self.fallback: Layout | None = None
        self.rewritten_by: frozenset[str] = frozenset()
        self.chained = False
        #: The width of the op's own lanes, or 0 if it has only masks.
        self.bits = 0

    def mended_in(self, rule: str) -> list[str]:
        return [name for code, versions in self.mended if code in (None, rule) for name in versions]

    def fails_in(self, row: Row) -> bool:
        return row in self.limits and not self.limits[row].is_hazard


class _Unknown(Exception):
    """A condition depends on something that is not known of the op."""


class Planner:
    """The table as it stands for one version and one language."""

    def __init__(self, rules: Rules, version: str, surface: str) -> None:
        self._surface = surface
        self.rules, self.version, self._table = rules, version, rules.layout
        self._layouts = {name: Layout(**fields) for name, fields, _ in self._table["layouts"]}
        self.summaries = {self._layouts[name]: text for name, _, text in self._table["layouts"]}
        self.default = next(iter(self.summaries), Layout("contiguous"))
        self._granularities = {each["bits"]: name for name, each in rules.granularities.items()}
        #: The widest granularity, which a mask gets if nothing gives it one.
        self.default_bits: int = max(self._granularities, default=0)
        # By the identity of the table's trees, which is far cheaper than their content.
        self._evaluators: dict[int, Evaluator] = {}
        self._plans: dict[Hashable, Plan | None] = {}

    @cached_property
    def equal_versions(self) -> list[str]:
        """The rule sets for which the table reads as it does for this one."""
        behaviours = self._table["behaviours"].values()
        entries = chain.from_iterable(chain.from_iterable(map(_guarded, behaviours)))
        ranges = {
            *(behaviour["versions"] for behaviour in behaviours),
            *(entry[0] for entry in entries),
        }
        return [
            other
            for other in self._table["versions"]
            if all((other in span) == (self.version in span) for span in ranges)
        ]

    def of_op(self, name: str, bindings: Bindings) -> Plan | None:
        """`None` if the table does not cover the op, or too little is known of it."""
        rule, aliases = self.rules.op(name), self._table["legacy_names"]
        listed = [self._table["behaviours"][key] for key in self._table["by_op"].get(name, ())]
        listed = [behaviour for behaviour in listed if self.version in behaviour["versions"]]
        bindings = {**bindings, "version": self.version}
        if is_legacy := bool(rule and rule.legacy):
            bindings.update({new: bindings[old] for old, new in aliases.items() if old in bindings})
        try:
            if not self._holds(self._table["when"], bindings):
                return None
            for behaviour in listed:
                scope = {**dict.fromkeys(behaviour["arguments"], ABSENT), **bindings}
                if behaviour["name"] in self._table["inserted"].values() and "T" not in scope:
                    scope.update(T=scope.get("G"), U=scope.get("H"))
                if (is_legacy and behaviour is listed[-1]) or self._holds(behaviour["when"], scope):
                    plan = self.of_behaviour(behaviour["name"], scope)
                    if plan and is_legacy:
                        plan.replaced = False
                    return plan
        except _Unknown:
            pass
        return None

    def inserted(self, kind: str, lanes: int, bits: int, to_bits: int = 0) -> Plan | None:
        """The plan of an op that the compiler adds, on lanes of `bits`."""
        if (key := (kind, lanes, bits, to_bits)) not in self._plans:
            source, result = map(self._granularities.get, (bits, to_bits))
            name, bindings = (
                self._table["inserted"].get(kind),
                {"N": lanes, "T": source, "U": result},
            )
            self._plans[key] = self.of_behaviour(name, bindings) if name else None
        return self._plans[key]

    def is_inserted(self, plan: Plan, *kinds: str) -> bool:
        return plan.name in map(self._table["inserted"].get, kinds)

    def has_limits(self, plan: Plan) -> bool:
        """Whether the behaviour has a limit under any conditions."""
        return bool(self._table["behaviours"][plan.name]["limits"])

    def with_granularity(self, plan: Plan, bits: int) -> Plan:
        """The plan of an op that makes a mask, once that has its granularity `G`."""
        if (key := (plan, bits)) not in self._plans:
            bindings = {**plan.bindings, "G": self._granularities.get(bits)}
            self._plans[key] = self.of_behaviour(plan.name, bindings)
        return self._plans[key] or plan

    def needs_all_lanes(self, plan: Plan, layout: Layout | None) -> bool:
        """Whether the op's code has a mask with every lane on, if its first register is in `L`."""
        tree = self._table["behaviours"][plan.name]["all_lanes_mask"]
        return self._evaluate(tree, {**plan.bindings, "L": layout}) is True

    def own_mask(self, plan: Plan, layout: Layout) -> int:
        """The first lanes for which the op's code makes a mask, if its register is in `layout`."""
        tree = self._table["behaviours"][plan.name]["own_mask"]
        return self._evaluate(tree, {**plan.bindings, "L": layout}) or 0

    def combined(self, producer: Plan, user: Plan) -> Plan | None:
        if (key := (producer, user)) not in self._plans:
            own = {name: value for name, value in user.bindings.items() if value is not ABSENT}
            name = user.combines.get(producer.name)
            self._plans[key] = (
                self.of_behaviour(name, {**producer.bindings, **own}) if name else None
            )
        return self._plans[key]

    def of_behaviour(self, name: str, bindings: Bindings) -> Plan | None:
        behaviour = self._table["behaviours"][name]
        try:
            groups, seeds, limits = (
                [
                    entry
                    for versions, when, entry in listed
                    if self.version in versions and self._holds(when, bindings)
                ]
                for listed in _guarded(behaviour)
            )
        except _Unknown:
            return None
        bits = self.bits(bindings.get("T"))
        named = self._cast_rows(bits, bindings) if behaviour["casts"] else []
        named += [row for group in groups for row in group]
        rows = [Row(*map(self._layouts.get, row)) for row in dict.fromkeys(named)]
        if not rows and name not in self._table["inserted"].values():
            return None
        plan = Plan(behaviour, bindings, rows)
        plan.bits, plan.fallback = bits, self._layouts.get(behaviour["fallback"] or "")
        for phase, kind, layout in seeds:
            first = rows[0].source if kind.endswith("use") else rows[0].result
            plan.seeds.append(
                PlanSeed(phase, kind, self._layouts.get(layout) or first or self.default)
            )
        for on, names, rule, detail, help, surfaces in limits:
            if surfaces and self._surface not in surfaces:
                continue
            is_hazard = self.rules.rule(rule).stage == "hazard"
            limit = PlanLimit(on == "operands", rule, detail, help, is_hazard)
            layouts = [self._layouts[name] for name in names]
            for row in rows:
                if (row.source if limit.on_operands else row.result) in layouts:
                    plan.limits.setdefault(row, limit)
        self._settle(plan, behaviour)
        return plan

    def bits(self, name: str | None) -> int:
        """The width of an element or a granularity, or 0."""
        known = self.rules.elements.get(name or "") or self.rules.granularities.get(name or "")
        return int(known["bits"]) if known else 0

    def registers(self, layout: Layout, lanes: int, bits: int) -> int:
        """How many physical registers a value takes."""
        if layout.slots:
            return -(-lanes // layout.slots)
        parts = layout.factor or 1
        part_bits = -(-lanes // parts) * layout.lane_stride * bits
        return parts * -(-part_bits // int(self.rules.constants["REGISTER_BITS"]))

    def placement(self, layout: Layout, lanes: int, bits: int) -> Iterator[tuple[int, list[int]]]:
        """The lanes of each physical register, and its place among those of its part."""
        constants, parts = self.rules.constants, layout.factor or 1
        size = layout.slots or constants["REGISTER_BITS"] // (bits * layout.lane_stride)
        block = constants["BLOCK_BITS"] // bits if layout.kind == "block_deinterleaved" else 1
        for part in range(parts):
            own = [lane for lane in range(lanes) if lane // block % parts == part]
            yield from enumerate(own[first : first + size] for first in range(0, len(own), size))

    def _cast_rows(self, bits: int, bindings: Bindings) -> list[tuple[str, str]]:
        # An op with no `U` gives the widest lanes.
        result = self.bits(bindings["U"]) if "U" in bindings else self.default_bits
        narrow, wide = sorted((bits, result))
        rows = self._table["widening"].get(wide // narrow, ()) if narrow else ()
        return [row if bits < result else row[::-1] for row in rows]

    def _settle(self, plan: Plan, behaviour: "BehaviourEntry") -> None:
        def is_true(tree: Tree) -> bool:
            return self._evaluate(tree, plan.bindings) is True

        passes = behaviour["rewritten_by"].items()
        plan.rewritten_by = frozenset(name for name, when in passes if is_true(when))
        plan.mended = [
            (rule, versions) for versions, when, rule in behaviour["mended"] if is_true(when)
        ]
        plan.chained = is_true(behaviour["chained"])

    def _evaluate(self, tree: Tree, bindings: Bindings) -> Any:
        if (evaluator := self._evaluators.get(id(tree))) is None:
            evaluator = self._evaluators[id(tree)] = self.rules.evaluators.build(tree)
        return evaluator(bindings)

    def _holds(self, tree: Tree, bindings: Bindings) -> bool:
        if (holds := self._evaluate(tree, bindings)) is None:
            raise _Unknown
        return bool(holds)


def _guarded(behaviour: "BehaviourEntry") -> "tuple[Guarded, ...]":
    return behaviour["rows"], behaviour["seeds"], behaviour["limits"]


def _grouped(rows: list[Row], keys: Iterable[Layout | None]) -> dict[Layout | None, list[Row]]:
    groups: dict[Layout | None, list[Row]] = {}
    for key, row in zip(keys, rows, strict=True):
        groups.setdefault(key, []).append(row)
    return groups
