"""Finds what would have been legal in place of a faulty part, by trying each value."""

from collections.abc import Iterable
from typing import Any

from ptoas_check.rules.table import Rules, Signature
from ptoas_check.validator.verify.match import Finding
from ptoas_check.validator.verify.verifier import OpVerifier


def legal_values(
    verifier: OpVerifier, signature: Signature, finding: Finding, target: str | None
) -> tuple[Any, ...]:
    """The values that every version takes; if there are none, those of the refusing version."""
    if finding.check is None:
        return finding.expected
    refusing, subject = finding.bindings["version"], finding.check.subject

    def is_legal(value: object, version: str) -> bool:
        bindings, changed = {**finding.bindings, "version": version, subject: value}, {subject}
        for name, derive, reads in signature.lets:
            if changed.intersection(reads):
                changed.add(name)
                bindings[name] = derive(bindings)
        # A check that also reads something else may be cured there, as a mask can be made anew.
        relevant = (
            check
            for check in verifier.checks(signature, version, target)
            if check.subject in changed
            and version not in check.unknown_in
            and (check.code == finding.code or changed.issuperset(check.reads))
        )
        return value != finding.part and not any(
            check.holds(bindings) is False for check in relevant
        )

    values = list(_candidates(verifier.rules, signature, finding))
    everywhere = [
        value for value in values if all(is_legal(value, version) for version in verifier.versions)
    ]
    return tuple(everywhere or (value for value in values if is_legal(value, refusing)))


def _candidates(rules: Rules, signature: Signature, finding: Finding) -> Iterable[Any]:
    domain, _ = signature.attributes.get(finding.subject, (None, None))
    if finding.field is None and isinstance(domain, tuple):
        return domain
    if finding.field is None and domain == "text":
        texts = (value for members in rules.sets.values() for value in members)
        return dict.fromkeys(value for value in texts if isinstance(value, str))
    if finding.field == "lanes" or (finding.field is None and domain == "count"):
        return rules.sets.get("lanes", ())
    if finding.field == "element" and finding.stage == "hazard":
        # The op works already, so only numbers of the same kind are of use.
        kind = rules.elements[finding.part].kind if finding.part in rules.elements else None
        return [name for name, element in rules.elements.items() if element.kind == kind]
    by_field: dict[str | None, Iterable[str]] = {
        "element": rules.elements,
        "space": rules.spaces,
        "granularity": rules.granularities,
    }
    return by_field.get(finding.field, ())
