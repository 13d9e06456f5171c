"""Tries a chain of ops between a load and a store, to see whether its layouts fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ptoas_check.rules.table import full_name
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import ptr, scalar, vreg
from ptoas_check.validator.layout.assignment import assign_layouts
from ptoas_check.validator.layout.conflicts import chosen_clashes
from ptoas_check.validator.layout.graph import Graph
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier

#: An op of one operand, the element type that it gives, and its attributes.
Link = tuple[str, str, Mapping[str, str]]


class Rehearsal:
    def __init__(self, verifier: OpVerifier) -> None:
        self._verifier = verifier
        self._planner = Planner(verifier.rules)

    def passes(self, lanes: int, element: str, chain: Iterable[Link]) -> bool:
        verifier = self._verifier
        if verifier.settings.stage != "lowering" or not verifier.has_flow:
            return True
        value, offset = Value(vreg(lanes, element)), Value(scalar("index"))
        place = {"source": Value(ptr(element, None)), "offset": offset}
        steps = [self._step(full_name("vload"), place, {}, [value])]
        for name, element, attributes in chain:
            source, value = value, Value(vreg(lanes, element))
            steps.append(self._step(name, {"source": source}, attributes, [value]))
        stored = {"value": value, "destination": Value(ptr(element, None)), "offset": offset}
        steps.append(self._step(full_name("vstore"), stored, {}, []))
        nodes = Graph(steps, (), {}, self._planner).nodes
        assign_layouts(nodes, self._planner.default)
        return not any(chosen_clashes(nodes, self._planner))

    def _step(
        self, name: str, operands: dict[str, Value], given: Mapping[str, str], results: list[Value]
    ) -> tuple[Operation, Plan | None]:
        op = Operation(name, list(operands.values()), tuple(operands), given, results, Span("", 1))
        if (rule := self._verifier.rules.op(name)) is None:
            return op, None
        types = tuple(Operand(value.type) for value in op.operands)
        query = Query(op.roles, types, given, tuple(value.type for value in results))
        return op, self._planner.of_op(name, self._verifier.verdict(rule, query).bindings)
