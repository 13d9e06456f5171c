"""Verifies one op under every rule set in the settings, and infers its results."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings
from ptoas_check.rules.table import Check, OpRule, Rules, Signature
from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.model import Severity
from ptoas_check.validator.ir import NO_ATTRIBUTES, Attribute, Type
from ptoas_check.validator.settings import ANY_COMPILER, ASCEND, PTO, Settings
from ptoas_check.validator.verify.match import Finding, Match, Operand, Query, choose_case

_EVERYWHERE = "every known version of PTOAS has this limit"
_ONE_COMPILER = 'this holds for target="{}" only'


class OpFault(NamedTuple):
    finding: Finding
    severity: Severity
    #: The versions that have the fault, unless that is all of those checked.
    versions: tuple[str, ...] = ()
    #: The one compiler that has the fault, where the kernel may meet either.
    compiler: str | None = None


class Verdict(NamedTuple):
    query: Query
    signature: Signature
    faults: tuple[OpFault, ...]
    result_roles: tuple[str, ...]
    results: tuple[Type | None, ...]
    bindings: Bindings
    #: The rule sets that have no fault with the op.
    taken_by: tuple[str, ...]
    #: Whether one of those rule sets may have a fault that the rules do not know.
    is_open: bool
    #: The attributes that the author's frontend adds.
    defaults: Mapping[str, Attribute]


class OpVerifier:
    """Judges ops without their names and places, so that equal queries can share one verdict.

    Ascend C has one rule set: the checks of the newest version that hold in every version. Where
    the compiler is not known, `ASCEND` judges an op beside the rule sets, as one more of them.
    """

    def __init__(self, rules: Rules, settings: Settings, surface: str) -> None:
        self.rules = rules
        self.settings = settings
        self.surface = surface
        self._is_ascend, newest = settings.compiler == ASCEND, rules.timeline.versions[-1]
        self._newest = rules.timeline.equivalents[newest]
        self._asked = newest if self._is_ascend else settings.ptoas
        #: The rule sets that the settings ask about.
        self.versions = rules.timeline.select(self._asked)
        self._judges = (*self.versions, *([ASCEND] if settings.compiler == ANY_COMPILER else []))
        measured = {name for name, version in rules.versions.items() if version.evidence == "run"}
        #: Whether every rule set that is asked about was run, and not only read.
        self.is_measured = measured.issuperset(self.versions)
        language = rules.surfaces.get(surface)
        self._lenient_flags = language.set_if_named if language else ()
        self._with_defaults = language.with_defaults if language else {}
        self._every_version = tuple(dict.fromkeys(rules.timeline.equivalents.values()))
        self._checks: dict[tuple[int, str, str | None], tuple[Signature, list[Check]]] = {}
        self.type_verdict = cache(self._type_verdict)
        self._match_type = cache(partial(self._type_matches, versions=self.versions))
        self._sound = cache(self._without_illegal_parts)

    def checks(self, signature: Signature, version: str, target: str | None) -> list[Check]:
        """The checks that the settings switch on, the verifier's before the lowering's."""
        key = (id(signature), version, target)
        if key not in self._checks:
            compiler = ASCEND if self._is_ascend or version == ASCEND else PTO
            enabled = [
                check
                for check in signature.checks
                if (
                    version in (*check.versions, *check.unknown_in)
                    if compiler == PTO
                    else self._is_everywhere(check.versions)
                )
                and (check.stage != "lowering" or self.settings.stage == "lowering")
                and (check.profiles is None or self.settings.profile in check.profiles)
                and (check.targets is None or target in check.targets)
                and (check.surfaces is None or self.surface in check.surfaces)
                and (check.compilers is None or compiler in check.compilers)
            ]
            self._checks[key] = signature, sorted(enabled, key=lambda c: c.stage == "lowering")
        return self._checks[key][1]

    def scope(self, holds: Collection[str], unknown: Collection[str] = ()) -> Scope | None:
        """How to report a fault that the rule sets `holds` have, or `None` if none is asked for."""
        scope = self._release_scope(holds, unknown)
        if scope is None or self.settings.compiler == PTO or self._is_everywhere(holds):
            return scope
        note = "; ".join(filter(None, [_ONE_COMPILER.format(PTO), scope.note]))
        return None if self._is_ascend else scope._replace(severity="warning", note=note)

    def type_rule(self, type: Type) -> Signature | None:
        return self.rules.types.get(type.kind)

    def type_faults(self, type: Type | None) -> tuple[Finding, ...]:
        """The findings that make a type illegal in every rule set."""
        faults = self.type_verdict(type)
        return tuple(fault.finding for fault in faults if fault.severity == "error")

    def is_open_type(self, type: Type | None) -> bool:
        """Whether it is not known, for some rule set, if the type exists."""
        return any(match.is_open for match in self._match_type(type).values())

    def verdict(self, rule: OpRule, query: Query) -> Verdict:
        """The faults of the op itself. What is wrong with a type is unknown to the op's rules."""
        operands = (operand._replace(type=self._sound(operand.type)) for operand in query.operands)
        results = tuple(map(self._sound, query.results))
        query = query._replace(operands=tuple(operands), results=results)
        matches = {judge: self._match(rule, query, judge) for judge in self._judges}
        taken_by = tuple(version for version, match in matches.items() if not match.is_refused)
        chosen = matches[(taken_by or self.versions)[0]]
        inferred = {matches[version].results(): None for version in taken_by}
        given = chosen.query.attributes
        return Verdict(
            query,
            chosen.signature,
            tuple(self._faults(matches)),
            tuple(chosen.result_roles),
            tuple(map(_agreed, *inferred)) if len(inferred) > 1 else chosen.results(),
            chosen.bindings,
            taken_by,
            any(matches[version].is_open for version in taken_by),
            {name: given[name] for name in given if name not in query.attributes} or NO_ATTRIBUTES,
        )

    def op_note(self, rule: OpRule, query: Query, fault: OpFault) -> str | None:
        """Says whether an op's fault persists, is gone or is not known in the other versions."""
        if fault.compiler or self._is_ascend:
            return fault.compiler and _ONE_COMPILER.format(fault.compiler)
        matches = {version: self._match(rule, query, version) for version in self._every_version}
        # A physical op that no compiler is blamed for runs into a limit of the hardware.
        is_of_ptoas = rule.is_logical or (fault.finding.check and fault.finding.check.compilers)
        is_limit = is_of_ptoas and fault.finding.stage == "lowering" and len(matches) > 1
        return self._note(matches, fault) or (_EVERYWHERE if is_limit else None)

    def type_note(self, type: Type, fault: OpFault) -> str | None:
        return self._note(self._type_matches(type, self._every_version), fault)

    def always_refused(self, finding: Finding, signature: Signature) -> bool:
        """Whether a fault of lowering is known to hold in every version, and not just in some."""
        assert finding.check is not None
        for version in self._every_version:
            bindings = {**finding.bindings, "version": version}
            for name, derive, _ in signature.lets:
                bindings[name] = derive(bindings)
            if version not in finding.check.versions or finding.check.holds(bindings) is not False:
                return False
        return True

    def _is_everywhere(self, holds: Collection[str]) -> bool:
        return all(version in holds for version in self._every_version)

    def _release_scope(self, holds: Collection[str], unknown: Collection[str] = ()) -> Scope | None:
        return self.rules.timeline.scope(self._asked, tuple(holds), tuple(unknown))

    def _type_verdict(self, type: Type | None) -> tuple[OpFault, ...]:
        return tuple(self._faults(self._match_type(type)))

    def _without_illegal_parts(self, type: Type | None) -> Type | None:
        unknown: dict[str, Any] = {fault.field or "": None for fault in self.type_faults(type)}
        return type and type._replace(**unknown)

    def _type_matches(self, type: Type | None, versions: Collection[str]) -> dict[str, Match]:
        matches = {}
        if type and (signature := self.type_rule(type)):
            query = Query(tuple(signature.operands), (Operand(type),), {}, ())
            for version in versions:
                match = matches[version] = Match(signature, query, version)
                match.bind_arguments(None)
                match.run(self.checks(signature, version, None))
        return matches

    def _match(self, rule: OpRule, query: Query, judge: str) -> Match:
        version = self._newest if judge == ASCEND else judge
        if rule.name in self._with_defaults:
            query = self._as_built(rule, query, version)
        case = choose_case(rule, query, version)
        match = Match(case or rule.common, query, version)
        held_as = judge
        if version in rule.unknown_in or (case and version in case.unknown_in):
            match.is_open = True
        elif version not in rule.versions and not (self._is_ascend or judge == ASCEND):
            named = self.rules.timeline.named(rule.versions)
            match.add(Finding("op-version", "", expected=named))
            # An op that this version lacks is still held to its own rules.
            held_as = next(iter(rule.versions), version)
        match.lenient_flags = self._lenient_flags
        match.bind_arguments(rule)
        match.bind_results(settled=case is not None)
        match.run(self.checks(match.signature, held_as, query.target))
        return match

    def _as_built(self, rule: OpRule, query: Query, version: str) -> Query:
        """The query, with the attributes that this version's frontend adds by default."""
        functions = (entry for entry in self._with_defaults[rule.name] if version in entry.versions)
        if not (function := next(functions, None)):
            return query
        source = query.operands[0].type if query.operands else None
        result = query.results[0] if query.results else None
        bindings = {
            **dict.fromkeys(rule.common.attributes, ABSENT),
            **query.attributes,
            "version": version,
            "T": source and source.element,
            "U": result and result.element,
            "N": result and result.lanes,
        }
        added = {}
        for name, default in function.defaults.items():
            if name not in query.attributes and (applies := default.when(bindings)) is not False:
                added[name] = default.value(bindings) if applies else None
        return query._replace(attributes={**query.attributes, **added})

    def _faults(self, matches: Mapping[str, Match]) -> Iterator[OpFault]:
        findings: dict[tuple[str, str, str | None], tuple[Finding, list[str]]] = {}
        for version, match in matches.items():
            for finding in match.findings:
                findings.setdefault(finding[:3], (finding, []))[1].append(version)
        if not findings:
            return
        refused = all(match.is_refused for match in matches.values())
        refusals = [seen for finding, seen in findings.values() if finding.stage != "hazard"]
        # Judges that refuse an op for different reasons still leave no way to compile it.
        unanimous = any(set(seen) == matches.keys() for seen in refusals)
        for finding, seen in findings.values():
            scope = self._release_scope(seen)
            versions = scope.versions if scope else ()
            is_of_ptoas = ASCEND in matches and ASCEND not in seen
            compiler = PTO if is_of_ptoas else ASCEND if seen == [ASCEND] else None
            is_partial = bool(versions or compiler)
            if finding.stage != "hazard" and refused and not (is_partial and unanimous):
                yield OpFault(finding, "error", versions, compiler)
            elif finding.stage != "hazard" or not refused or finding.check is None:
                yield OpFault(finding, "warning", versions, compiler)

    def _note(self, matches: Mapping[str, Match], fault: OpFault) -> str | None:
        finding = fault.finding
        holds = [
            version
            for version, match in matches.items()
            if any(other[:3] == finding[:3] for other in match.findings)
            # A version that was not asked about is no way out if it refuses for another reason.
            or (match.is_refused and finding.stage != "hazard" and version not in self.versions)
        ]
        scope = self._release_scope(holds, [name for name in matches if matches[name].is_open])
        return scope.note if scope else None


def _agreed(first: Type | None, *others: Type | None) -> Type | None:
    """A result's type, with the parts unknown on which the versions disagree."""
    if first is None or any(other is None or other.kind != first.kind for other in others):
        return None
    columns = zip(first, *filter(None, others), strict=True)
    return Type._make(parts[0] if len(set(parts)) == 1 else None for parts in columns)
