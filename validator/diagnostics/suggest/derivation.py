"""Finds repairs for a result whose illegal type the op itself has derived."""

from collections.abc import Collection, Iterator, Sequence

from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir import Operation, Type
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier, Verdict


def derivation_repairs(
    op: Operation, rule: OpRule, verdict: Verdict, verifier: OpVerifier, spelling: Spelling
) -> Iterator[str]:
    """A repair for each choice of the author: a count, the result's element, the source."""
    source, result = op.operands[0], verdict.results[0]
    if result is None or source.type is None or source.type.lanes is None:
        return
    lanes, counts = source.type.lanes, verifier.rules.sets.get("lanes", ())
    operands = tuple(Operand(value.type) for value in op.operands)
    asked = Query(op.roles, operands, op.attributes, (result._replace(lanes=None),))

    def legal(query: Query) -> Type | None:
        tried = verifier.verdict(rule, query)
        made = tried.results[0]
        is_sound = made and made.lanes and not tried.faults and not verifier.type_faults(made)
        return made if is_sound else None

    for name, value in op.attributes.items():
        if type(value) is int:
            choices = [
                count
                for count in sorted(counts)
                if legal(asked._replace(attributes={**op.attributes, name: count}))
            ]
            yield from _regrouping(spelling.argument(op.name, name), value, choices, lanes, counts)
    # Elements of the result's own kind and sign come first.
    families = {name: (e.kind, e.sign) for name, e in verifier.rules.elements.items()}
    kind, sign = families.get(result.element or "", (None, None))
    usable = filter(spelling.has_element, families)
    for element in sorted(usable, key=lambda e: (families[e][0] != kind, families[e][1] != sign)):
        wanted = result._replace(lanes=None, element=element)
        if element != source.type.element and (made := legal(asked._replace(results=(wanted,)))):
            yield f"make the result {spelling.type(made)}, and whatever uses it too"
            break
    producer = source.producer and verifier.rules.op(source.producer.name)
    if producer and producer.explain:
        return  # the source's lanes are derived too, so the author cannot choose them
    for count in sorted(counts, key=lambda count: (count < lanes, abs(count - lanes))):
        resized = tuple(Operand(v.type and v.type._replace(lanes=count)) for v in op.operands)
        if legal(asked._replace(operands=resized)):
            name = op.name_of(source) or ""
            rest = "mask off the lanes that were added" if count > lanes else "repeat for the rest"
            yield f"start from {count} lanes{name and f' of `{name}`'}, and {rest}"
            break


def _regrouping(
    name: str, given: int, legal: Sequence[int], lanes: int, counts: Collection[int]
) -> Iterator[str]:
    """Offers an exact split of the source, or else more groups. Fewer would change the result."""
    for count in reversed(legal):
        pieces, rest = divmod(given, count)
        if pieces > 1 and not rest and lanes % pieces == 0 and (size := lanes // pieces) in counts:
            yield f"split the source into {pieces} pieces of {size} lanes, each with {name}={count}"
            return
    if more := [count for count in legal if count > given]:
        yield f"use {name}={more[0]}, and mask off the groups that were added"
