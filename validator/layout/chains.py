"""Tries a chain of ops between a load and a store, to see whether its layouts fit."""

from collections.abc import Hashable, Iterable, Mapping

from ptoas_check.rules.table import full_name
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import ptr, scalar, vreg
from ptoas_check.validator.layout.build import GraphBuilder
from ptoas_check.validator.layout.inlining import Inlining
from ptoas_check.validator.layout.outlines import outlines_for
from ptoas_check.validator.layout.passes import layout_faults
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.outcome import Outcome
from ptoas_check.validator.verify.verifier import OpVerifier

#: An op of one operand, the element type that it gives, and its attributes.
Link = tuple[str, str, Mapping[str, str]]


class Chains:
    def __init__(self, verifier: OpVerifier) -> None:
        self._verifier = verifier
        self._outcomes: dict[Hashable, Outcome] = {}

    def passes(self, lanes: int, element: str, chain: Iterable[Link]) -> bool:
        """`lanes` is the count of the load. A `vinterpret_cast` keeps the number of bits."""
        verifier, rules = self._verifier, self._verifier.rules
        versions = [version for version in verifier.versions if version in rules.layout["versions"]]
        if verifier.settings.stage != "lowering" or not versions:
            return True
        value, offset = Value(vreg(lanes, element)), Value(scalar("index"))
        place = {"source": Value(ptr(element, None)), "offset": offset}
        ops = [_op("vload", place, {}, [value])]
        for name, result, attributes in chain:
            if full_name(name) == full_name("vinterpret_cast"):
                lanes = lanes * rules.elements[element]["bits"] // rules.elements[result]["bits"]
            source, value, element = value, Value(vreg(lanes, result)), result
            ops.append(_op(name, {"source": source}, attributes, [value]))
        stored = {"value": value, "destination": Value(ptr(element, None)), "offset": offset}
        ops.append(_op("vstore", stored, {}, []))
        outcomes = {op: outcome for op in ops if (outcome := self._outcome(op))}
        for outlines in (outlines_for(rules, version) for version in versions):
            builder = GraphBuilder(outcomes, Scalars(rules), outlines, Inlining())
            if layout_faults(builder.block(ops), outlines.planner):
                return False
        return True

    def _outcome(self, op: Operation) -> Outcome | None:
        if (rule := self._verifier.rules.op(op.name)) is None:
            return None
        operands = tuple(Operand(value.type) for value in op.operands)
        results = tuple(value.type for value in op.results)
        key = (op.name, *[value.type for value in op.operands], results, *op.attributes.items())
        if key not in self._outcomes:
            query = Query(op.roles, operands, op.attributes, results)
            self._outcomes[key] = Outcome(self._verifier, rule, query)
        return self._outcomes[key]


def _op(
    name: str, operands: dict[str, Value], attributes: Mapping[str, str], results: list[Value]
) -> Operation:
    roles, values = tuple(operands), list(operands.values())
    return Operation(full_name(name), values, roles, attributes, results, Span("", 1))
