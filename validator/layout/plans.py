"""Reads off the flow tables how one op, with its own types and attributes, treats layouts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ptoas_check.rules.evaluate import Bindings, Tree
from ptoas_check.rules.table import Rules

IN, OUT = "in", "out"


class Row(NamedTuple):
    """The layout of an op's operands, and that of its results. A side that it lacks is empty."""

    taken: str
    made: str


class Claim(NamedTuple):
    rank: int
    side: str
    layout: str
    yields: bool


class Flaw(NamedTuple):
    side: str
    layouts: tuple[str, ...]
    detail: str
    help: str | None


class Plan(NamedTuple):
    """A behaviour with its conditions settled; `rules/flow_model.py` explains the fields."""

    behaviour: str
    bindings: Bindings
    #: The width of the op's own lanes, or 0 if it has only masks.
    bits: int
    rows: tuple[Row, ...]
    #: The rows for each layout of the operands, and for each layout of the results.
    taking: Mapping[str, tuple[Row, ...]]
    making: Mapping[str, tuple[Row, ...]]
    flawed: Mapping[Row, Flaw]
    claims: tuple[Claim, ...]
    fallback: str | None
    passive: bool
    rebuilt: str
    not_rebuilt_in: frozenset[str]
    ignores: list[str]
    absorbs: Mapping[str, str]
    lanes: str
    partial: bool
    joins_masks: bool
    #: It works in the default layout and asks for no other, so alone it causes no fault.
    content: bool
    by_width: dict[int, Plan]


class _Unknown(Exception):
    """A condition hangs on something that the op record leaves open."""


class Planner:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._tables = rules, rules.flow
        self.layouts: Mapping[str, str] = self._tables["layouts"]
        self.default = next(iter(self.layouts), "")
        self._moves: dict[tuple[str, int, int], frozenset[tuple[str, str]]] = {}
        self._mask_casts: dict[tuple[int, int, int], Plan | None] = {}
        self._granularities = {each["bits"]: name for name, each in rules.granularities.items()}

    def of_op(self, name: str, bindings: Bindings) -> Plan | None:
        """`None` if the tables do not cover the op, or too little is known of it."""
        try:
            if self._holds(self._tables["when"], bindings):
                for behaviour in self._tables["by_op"].get(name, ()):
                    if self._holds(self._tables["behaviours"][behaviour]["when"], bindings):
                        return self.of_behaviour(behaviour, bindings)
        except _Unknown:
            pass
        return None

    def of_mask_cast(self, lanes: int, bits: int, wanted: int) -> Plan | None:
        if (key := (lanes, bits, wanted)) not in self._mask_casts:
            source, result = map(self._granularities.get, (bits, wanted))
            name, bindings = self._tables["mask_cast"], {"N": lanes, "T": source, "U": result}
            self._mask_casts[key] = name and self.of_behaviour(name, bindings)
        return self._mask_casts[key]

    def of_use(self, plan: Plan, bits: int) -> Plan:
        """A mask that is made anew for each user gets that user's granularity `G`."""
        if "G" not in plan.bindings:
            return plan
        if bits not in plan.by_width:
            bindings = {**plan.bindings, "G": self._granularities.get(bits)}
            plan.by_width[bits] = self.of_behaviour(plan.behaviour, bindings) or plan
        return plan.by_width[bits]

    def of_behaviour(self, name: str, bindings: Bindings) -> Plan | None:
        written = self._tables["behaviours"][name]
        try:
            groups, claims, flaws, exceptions = (
                [entry for when, entry in written[key] if self._holds(when, bindings)]
                for key in ("rows", "claims", "flaws", "not_rebuilt_in")
            )
        except _Unknown:
            return None
        rows = tuple(dict.fromkeys(Row(*row) for group in groups for row in group))
        if not rows:
            return None
        flawed = {
            row: flaw
            for flaw in map(Flaw._make, reversed(flaws))
            for row in rows
            if (row.taken if flaw.side == IN else row.made) in flaw.layouts
        }
        first = {IN: rows[0].taken, OUT: rows[0].made}
        claims = [Claim(rank, side, at or first[side], yields) for rank, side, at, yields in claims]
        settled: dict[str, Any] = {
            "rows": rows,
            "claims": tuple(claims),
            "not_rebuilt_in": frozenset().union(*exceptions),
            "partial": self._evaluate(written["partial"], bindings) is True,
        }
        return Plan(
            behaviour=name,
            bindings=bindings,
            bits=self.bits(bindings.get("T")),
            taking=_grouped(rows, (row.taken for row in rows)),
            making=_grouped(rows, (row.made for row in rows)),
            flawed=flawed,
            by_width={},
            content=not (written["rebuilt"] == "per_use" and written["flaws"])
            and all(claim.layout == self.default for claim in claims)
            and any({*row} <= {self.default, ""} and row not in flawed for row in rows),
            **{key: settled.get(key, written[key]) for key in written.keys() & Plan._fields},
        )

    def moves(self, kind: str, lanes: int, bits: int) -> frozenset[tuple[str, str]]:
        """The pairs of layouts that the compiler can move a register or a mask between."""
        if (key := (kind, lanes, bits)) not in self._moves:
            bindings = {"N": lanes, "T": self._granularities.get(bits)}
            self._moves[key] = frozenset(
                pair
                for one, other, when in self._tables["moves"][kind]
                if self._evaluate(when, bindings) is not False
                for pair in ((one, other), (other, one))
            )
        return self._moves[key]

    def bits(self, element: str | None) -> int:
        known = self._rules.elements.get(element or "")
        return int(known["bits"]) if known else 0

    def _evaluate(self, tree: Tree, bindings: Bindings) -> Any:
        return self._rules.evaluators.build(tree)(bindings)

    def _holds(self, tree: Tree, bindings: Bindings) -> bool:
        if (holds := self._evaluate(tree, bindings)) is None:
            raise _Unknown
        return bool(holds)


def _grouped(rows: tuple[Row, ...], keys: Iterable[str]) -> dict[str, tuple[Row, ...]]:
    groups: dict[str, tuple[Row, ...]] = {}
    for key, row in zip(keys, rows, strict=True):
        groups[key] = (*groups.get(key, ()), row)
    return groups
