"""Judges one op under every PTOAS version in the settings, and infers its results."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ptoas_check.rules.evaluate import Bindings
from ptoas_check.rules.table import Check, OpRule, Rules, Signature
from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.model import Severity
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.verify.match import Finding, Match, Operand, Query, choose_case


class Fault(NamedTuple):
    finding: Finding
    severity: Severity
    #: The versions that have it, unless that is all of those checked.
    versions: tuple[str, ...] = ()


class Verdict(NamedTuple):
    signature: Signature
    faults: tuple[Fault, ...]
    result_roles: tuple[str, ...]
    results: tuple[Type | None, ...]
    bindings: Bindings
    #: The versions that have no fault with the op.
    taken_by: tuple[str, ...]


class OpVerifier:
    """Knows nothing of names and places, so that equal questions can share one verdict."""

    def __init__(self, rules: Rules, settings: Settings, surface: str) -> None:
        self.rules = rules
        self.settings = settings
        self.surface = surface
        #: The rule sets that the settings ask about.
        self.versions = rules.timeline.select(settings.ptoas)
        #: Whether the flow tables hold for any of them.
        self.has_flow = any(version in rules.flow["versions"] for version in self.versions)
        self._type_faults: dict[Type, tuple[Finding, ...]] = {}
        self._checks: dict[tuple[int, str, str | None], tuple[Signature, list[Check]]] = {}
        self._type_rules = {kind: rules.type(kind) for kind in ("vreg", "mask", "ptr")}

    def checks(self, signature: Signature, version: str, target: str | None) -> list[Check]:
        """Those that the settings switch on, the verifier's before the lowering's."""
        key = (id(signature), version, target)
        if key not in self._checks:
            enabled = [
                check
                for check in signature.checks
                if version in check.versions
                and (check.stage != "lowering" or self.settings.stage == "lowering")
                and (check.profiles is None or self.settings.profile in check.profiles)
                and (check.targets is None or target in check.targets)
                and (check.surfaces is None or self.surface in check.surfaces)
            ]
            self._checks[key] = signature, sorted(enabled, key=lambda c: c.stage == "lowering")
        return self._checks[key][1]

    def scope(self, holds: Collection[str], unknown: Collection[str] = ()) -> Scope | None:
        """How to report a fault that the rule sets `holds` have, or `None` if none is asked for."""
        return self.rules.timeline.scope(self.settings.ptoas, holds, unknown)

    def type_rule(self, type: Type) -> Signature | None:
        return self._type_rules.get(type.kind)

    def type_faults(self, type: Type | None) -> tuple[Finding, ...]:
        if type is None:
            return ()
        if type not in self._type_faults:
            findings: list[Finding] = []
            if signature := self.type_rule(type):
                version = self.versions[-1]
                query = Query(tuple(signature.operands), (Operand(type),), {}, ())
                match = Match(signature, query, version)
                match.bind_arguments(None)
                match.run(self.checks(signature, version, None))
                findings = match.findings
            self._type_faults[type] = tuple(findings)
        return self._type_faults[type]

    def verdict(self, rule: OpRule, query: Query) -> Verdict:
        """The faults of the op itself. What is wrong with a type is unknown to the op's rules."""
        operands = tuple(each._replace(type=self._sound(each.type)) for each in query.operands)
        results = tuple(map(self._sound, query.results))
        query = query._replace(operands=operands, results=results)
        matches = {version: self._match(rule, query, version) for version in self.versions}
        taken_by = tuple(version for version, match in matches.items() if not _refusals(match))
        chosen = matches[(taken_by or self.versions)[0]]
        inferred = [matches[version].results() for version in taken_by] or [chosen.results()]
        return Verdict(
            chosen.signature,
            tuple(self._faults(matches, refused=not taken_by)),
            tuple(chosen.result_roles),
            tuple(map(_agreed, *inferred)) if len(inferred) > 1 else inferred[0],
            chosen.bindings,
            taken_by,
        )

    def always_refused(self, finding: Finding, signature: Signature) -> bool:
        """Whether a fault of lowering is known to hold in every version, and not just in some."""
        assert finding.check is not None
        for version in self.rules.versions:
            bindings = {**finding.bindings, "version": version}
            for name, derive, _ in signature.lets:
                bindings[name] = derive(bindings)
            if version not in finding.check.versions or finding.check.holds(bindings) is not False:
                return False
        return True

    def _sound(self, type: Type | None) -> Type | None:
        unknown: dict[str, Any] = {fault.field or "": None for fault in self.type_faults(type)}
        return type._replace(**unknown) if type and unknown else type

    def _match(self, rule: OpRule, query: Query, version: str) -> Match:
        case = choose_case(rule, query, version)
        match = Match(case or rule.common, query, version)
        if version not in rule.versions:
            match.findings.append(Finding("op-version", "", expected=rule.versions))
        match.bind_arguments(rule)
        match.bind_results(settled=case is not None)
        # An op that this version lacks is still held to its own rules.
        held_as = version if version in rule.versions else rule.versions[0]
        match.run(self.checks(match.signature, held_as, query.target))
        return match

    def _faults(self, matches: Mapping[str, Match], refused: bool) -> Iterator[Fault]:
        found: dict[tuple[str, str, str | None], tuple[Finding, list[str]]] = {}
        for version, match in matches.items():
            for finding in match.findings:
                key = (finding.code, finding.subject, finding.field)
                found.setdefault(key, (finding, []))[1].append(version)
        refusals = [seen for finding, seen in found.values() if finding.stage != "hazard"]
        # Versions that refuse an op for different reasons still leave no way to compile it.
        unanimous = any(set(seen) == matches.keys() for seen in refusals)
        for finding, seen in found.values():
            everywhere = set(seen) == matches.keys()
            versions = () if everywhere else tuple(dict.fromkeys(seen))
            if finding.stage != "hazard" and refused and (everywhere or not unanimous):
                yield Fault(finding, "error", versions)
            elif finding.stage != "hazard" or not refused or finding.check is None:
                yield Fault(finding, "warning", versions)


def _refusals(match: Match) -> bool:
    return any(finding.stage != "hazard" for finding in match.findings)


def _agreed(first: Type | None, *others: Type | None) -> Type | None:
    """What every version infers for a result."""
    if first is None or any(other is None or other.kind != first.kind for other in others):
        return None
    columns = zip(first, *filter(None, others), strict=True)
    return Type._make(parts[0] if len(set(parts)) == 1 else None for parts in columns)
