"""Finds what would have been legal in place of a faulty part, by trying each value."""

from collections.abc import Iterable, Sequence
from typing import Any

from ptoas_check.rules.table import Check, Rules, Signature
from ptoas_check.validator.verify.match import Finding
from ptoas_check.validator.verify.verifier import OpVerifier


def legal_values(
    verifier: OpVerifier, signature: Signature, finding: Finding, target: str | None
) -> tuple[Any, ...]:
    """The values that every version takes; if there are none, those of the refusing version."""
    if finding.check is None:
        return finding.expected
    candidates = tuple(_candidates(verifier.rules, signature, finding))
    for versions in (verifier.versions, (finding.bindings["version"],)):
        legal = tuple(
            value
            for value in candidates
            if value != finding.part
            and all(
                _allows(
                    signature, verifier.checks(signature, version, target), finding, version, value
                )
                for version in versions
            )
        )
        if legal:
            return legal
    return ()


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
        kind = rules.elements[finding.part]["kind"] if finding.part in rules.elements else None
        return [name for name, element in rules.elements.items() if element["kind"] == kind]
    by_field: dict[str | None, Iterable[str]] = {
        "element": rules.elements,
        "space": rules.spaces,
        "granularity": rules.granularities,
    }
    return by_field.get(finding.field, ())


def _allows(
    signature: Signature, checks: Sequence[Check], finding: Finding, version: str, value: object
) -> bool:
    assert finding.check is not None
    bindings = {**finding.bindings, "version": version, finding.check.subject: value}
    changed = {finding.check.subject}
    for name, derive, reads in signature.lets:
        if changed.intersection(reads):
            changed.add(name)
            bindings[name] = derive(bindings)
    # A check that also reads something else may be cured there, as a mask can be made anew.
    relevant = (
        check
        for check in checks
        if check.subject in changed
        and version not in check.unknown_in
        and (check.code == finding.code or changed.issuperset(check.reads))
    )
    return not any(check.holds(bindings) is False for check in relevant)
