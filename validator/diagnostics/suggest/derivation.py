"""Finds legal results near an illegal one that an op has worked out itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier, Verdict


def derivation_repairs(
    op: Operation, rule: OpRule, verdict: Verdict, verifier: OpVerifier, spelling: Spelling
) -> Iterator[str]:
    """One for each thing that the author chose: a count, the result's element, the source."""
    source, result = op.operands[0], verdict.results[0]
    if result is None or source.type is None or source.type.lanes is None:
        return
    counts = verifier.rules.sets.get("lanes", ())
    operands = tuple(Operand(value.type) for value in op.operands)
    asked = Query(op.roles, operands, op.attributes, (result._replace(lanes=None),))

    def legal(query: Query) -> Type | None:
        return _legal_result(verifier, rule, query)

    for name, value in op.attributes.items():
        if type(value) is int:
            for count in sorted(counts, key=lambda count: abs(count - value)):
                if legal(asked._replace(attributes={**op.attributes, name: count})):
                    yield f"use {spelling.argument(op.name, name)}={count}"
                    break
    for element in _alike(
        verifier, result.element, filter(spelling.has_element, verifier.rules.elements)
    ):
        wanted = result._replace(lanes=None, element=element)
        if element != source.type.element and (made := legal(asked._replace(results=(wanted,)))):
            yield f"make the result {spelling.type(made)}"
            break
    lanes = source.type.lanes
    for count in sorted(counts, key=lambda count: (count < lanes, abs(count - lanes))):
        resized = tuple(Operand(v.type and v.type._replace(lanes=count)) for v in op.operands)
        if legal(asked._replace(operands=resized)):
            name = op.name_of(source) or ""
            yield f"start from {count} lanes" + (name and f" of `{name}`")
            break


def _legal_result(verifier: OpVerifier, rule: OpRule, query: Query) -> Type | None:
    verdict = verifier.verdict(rule, query)
    made = verdict.results[0]
    sound = made and made.lanes and not verdict.faults and not verifier.type_faults(made)
    return made if sound else None


def _alike(verifier: OpVerifier, element: str | None, candidates: Iterable[str]) -> list[str]:
    """Those of the same kind and sign first."""
    elements = verifier.rules.elements
    if element is None or element not in elements:
        return list(candidates)
    kind, sign = elements[element]["kind"], elements[element]["sign"]
    return sorted(
        candidates,
        key=lambda name: (elements[name]["kind"] != kind, elements[name]["sign"] != sign),
    )
