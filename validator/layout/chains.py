"""Tries a chain of ops between a load and a store, to see whether it compiles."""

from collections.abc import Hashable, Iterable, Mapping

from ptoas_check.rules.table import full_name
from ptoas_check.validator.analysis.calls import Inlining
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import INDEX, Operation, Value, ptr, vreg
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.layout.build import GraphBuilder
from ptoas_check.validator.layout.passes import layout_faults
from ptoas_check.validator.layout.plans import planner_for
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
        verifier, rules, builder = self._verifier, self._verifier.rules, Builder()
        source = {"source": Value(ptr(element, None)), "offset": Value(INDEX)}
        value = builder.value(full_name("vload"), source, vreg(lanes, element))
        for name, result, attributes in chain:
            if full_name(name) == full_name("vinterpret_cast"):
                lanes = lanes * rules.elements[element].bits // rules.elements[result].bits
            element, type = result, vreg(lanes, result)
            if verifier.type_faults(type):
                return False
            value = builder.value(full_name(name), {"source": value}, type, attributes)
        destination = {"destination": Value(ptr(element, None)), "offset": Value(INDEX)}
        builder.create(full_name("vstore"), {"value": value, **destination})
        for version in verifier.versions if verifier.settings.stage == "lowering" else ():
            if version in rules.layout.versions:
                ops, planner = builder.block.operations, planner_for(rules, version)
                outcomes = {op: self._outcome(op) for op in ops if rules.op(op.name)}
                graph = GraphBuilder(outcomes, Scalars(rules), planner, Inlining()).block(ops)
                if layout_faults(graph, planner):
                    return False
        return True

    def _outcome(self, op: Operation) -> Outcome:
        operands = tuple(Operand(value.type) for value in op.operands)
        results = tuple(value.type for value in op.results)
        if (key := (op.name, operands, results, *op.attributes.items())) not in self._outcomes:
            query = Query(op.roles, operands, op.attributes, results)
            self._outcomes[key] = Outcome(self._verifier, self._verifier.rules.ops[op.name], query)
        return self._outcomes[key]
