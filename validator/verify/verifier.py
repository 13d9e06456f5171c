"""Verifies one op under every rule set in the settings, and infers its results."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ptoas_check.rules.evaluate import ABSENT, Bindings
from ptoas_check.rules.table import PATTERN_FIELDS, Check, OpRule, Rules, Signature
from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.model import Severity
from ptoas_check.validator.ir.core import NO_ATTRIBUTES, Attribute
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import ANY_COMPILER, ASCEND, PTO, Settings
from ptoas_check.validator.verify.match import Finding, Match, Operand, Query, choose_case

_EVERYWHERE = "every known version of PTOAS has this limit"
_ONE_COMPILER = 'this holds for target="{}" only'


class Fault(NamedTuple):
    finding: Finding
    severity: Severity
    #: The versions that have the fault, unless that is all of those checked.
    versions: tuple[str, ...] = ()
    #: The one compiler that has the fault, where the kernel may meet either.
    compiler: str | None = None


class Verdict(NamedTuple):
    query: Query
    signature: Signature
    faults: tuple[Fault, ...]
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
    the compiler is not known, an op is judged for both, and only what both refuse is an error.
    """

    def __init__(self, rules: Rules, settings: Settings, surface: str) -> None:
        self.rules = rules
        self.settings = settings
        self.surface = surface
        #: The rule sets that the settings ask about.
        self.versions = rules.timeline.select(settings.ptoas)
        self._compiler = ASCEND if settings.compiler == ASCEND else PTO
        if self._compiler == ASCEND:
            self.versions = (rules.timeline.equivalents[rules.timeline.versions[-1]],)
        self._ascend = (
            OpVerifier(rules, settings._replace(compiler=ASCEND), surface)
            if settings.compiler == ANY_COMPILER
            else None
        )
        #: The surface's entry in the rules file; IR has none.
        self.language: Mapping[str, Any] = rules.surfaces.get(surface, {})
        self._every_version = tuple(dict.fromkeys(rules.timeline.equivalents.values()))
        self._type_verdicts: dict[Type, tuple[Fault, ...]] = {}
        self._open_types: set[Type] = set()
        self._sound_types: dict[Type | None, Type | None] = {None: None}
        self._checks: dict[tuple[int, str, str | None], tuple[Signature, list[Check]]] = {}
        self._type_rules = {kind: rules.type(kind) for kind in PATTERN_FIELDS}
        self._functions: dict[str, list[Mapping[str, Any]]] = {}
        for entries in self.language.get("functions", {}).values():
            for entry in entries:
                self._functions.setdefault(entry["op"], []).append(entry)

    def checks(self, signature: Signature, version: str, target: str | None) -> list[Check]:
        """The checks that the settings switch on, the verifier's before the lowering's."""
        key = (id(signature), version, target)
        if key not in self._checks:
            enabled = [
                check
                for check in signature.checks
                if (version in check.versions or version in check.unknown_in)
                and (check.stage != "lowering" or self.settings.stage == "lowering")
                and (check.profiles is None or self.settings.profile in check.profiles)
                and (check.targets is None or target in check.targets)
                and (check.surfaces is None or self.surface in check.surfaces)
                and (check.compilers is None or self._compiler in check.compilers)
                and (self._compiler == PTO or self._is_everywhere(check.versions))
            ]
            self._checks[key] = signature, sorted(enabled, key=lambda c: c.stage == "lowering")
        return self._checks[key][1]

    def scope(self, holds: Collection[str], unknown: Collection[str] = ()) -> Scope | None:
        """How to report a fault that the rule sets `holds` have, or `None` if none is asked for."""
        is_everywhere = self._is_everywhere(holds)
        if self._compiler == ASCEND:
            return Scope("error", (), None) if is_everywhere else None
        scope = self._release_scope(holds, unknown)
        if scope and self._ascend and not is_everywhere:
            note = "; ".join(filter(None, [_ONE_COMPILER.format(PTO), scope.note]))
            return scope._replace(severity="warning", note=note)
        return scope

    def type_rule(self, type: Type) -> Signature | None:
        return self._type_rules.get(type.kind)

    def type_verdict(self, type: Type | None) -> tuple[Fault, ...]:
        if type is None:
            return ()
        if type not in self._type_verdicts:
            matches = self._type_matches(type, self.versions)
            self._type_verdicts[type] = tuple(self._faults(matches))
            if any(match.is_open for match in matches.values()):
                self._open_types.add(type)
        return self._type_verdicts[type]

    def type_faults(self, type: Type | None) -> tuple[Finding, ...]:
        """The findings that make a type illegal in every rule set."""
        return tuple(
            fault.finding for fault in self.type_verdict(type) if fault.severity == "error"
        )

    def is_open_type(self, type: Type | None) -> bool:
        """Whether it is not known, for some rule set, if the type exists."""
        self.type_verdict(type)
        return type in self._open_types

    def verdict(self, rule: OpRule, query: Query) -> Verdict:
        """The faults of the op itself. What is wrong with a type is unknown to the op's rules."""
        verdict = self._own_verdict(rule, self._sound_query(query))
        return _for_both(verdict, self._ascend.verdict(rule, query)) if self._ascend else verdict

    def _own_verdict(self, rule: OpRule, query: Query) -> Verdict:
        matches = {version: self._match(rule, query, version) for version in self.versions}
        taken_by = tuple(version for version, match in matches.items() if not match.is_refused)
        chosen = matches[(taken_by or self.versions)[0]]
        inferred = {matches[version].results(): None for version in taken_by}
        results = (
            tuple(map(_agreed, *inferred)) if len(inferred) > 1 else next(iter(inferred), None)
        )
        given = chosen.query.attributes
        return Verdict(
            query,
            chosen.signature,
            tuple(self._faults(matches)),
            tuple(chosen.result_roles),
            chosen.results() if results is None else results,
            chosen.bindings,
            taken_by,
            any(matches[version].is_open for version in taken_by),
            {name: given[name] for name in given if name not in query.attributes} or NO_ATTRIBUTES,
        )

    def op_note(self, rule: OpRule, query: Query, fault: Fault) -> str | None:
        """Says whether an op's fault persists, is gone or is not known in the other versions."""
        if fault.compiler:
            return _ONE_COMPILER.format(fault.compiler)
        matches = {version: self._match(rule, query, version) for version in self._every_version}
        check = fault.finding.check
        # A physical op that no compiler is blamed for runs into a limit of the hardware.
        is_of_ptoas = rule.is_logical or bool(check and check.compilers)
        is_limit = (
            is_of_ptoas and fault.finding.stage == "lowering" and len(self.rules.versions) > 1
        )
        return self._note(matches, fault) or (_EVERYWHERE if is_limit else None)

    def type_note(self, type: Type, fault: Fault) -> str | None:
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
        if self._compiler == ASCEND:
            return None
        return self.rules.timeline.scope(self.settings.ptoas, tuple(holds), tuple(unknown))

    def _sound_query(self, query: Query) -> Query:
        sound = self._sound
        if all(sound(operand.type) is operand.type for operand in query.operands):
            operands = query.operands
        else:
            operands = tuple(
                operand._replace(type=sound(operand.type)) for operand in query.operands
            )
        return query._replace(operands=operands, results=tuple(map(sound, query.results)))

    def _sound(self, type: Type | None) -> Type | None:
        """The type, with its illegal parts unknown."""
        if type not in self._sound_types:
            unknown: dict[str, Any] = {
                finding.field or "": None for finding in self.type_faults(type)
            }
            self._sound_types[type] = type._replace(**unknown) if type and unknown else None
        return self._sound_types[type] or type

    def _type_matches(self, type: Type | None, versions: Collection[str]) -> dict[str, Match]:
        matches = {}
        if type and (signature := self.type_rule(type)):
            query = Query(tuple(signature.operands), (Operand(type),), {}, ())
            for version in versions:
                match = matches[version] = Match(signature, query, version)
                match.bind_arguments(None)
                match.run(self.checks(signature, version, None))
        return matches

    def _match(self, rule: OpRule, query: Query, version: str) -> Match:
        if rule.name in self._functions:
            query = self._as_built(rule, query, version)
        case = choose_case(rule, query, version)
        match = Match(case or rule.common, query, version)
        held_as = version
        if version in rule.unknown_in or (case and version in case.unknown_in):
            match.is_open = True
        elif version not in rule.versions and self._compiler == PTO:
            named = self.rules.timeline.named(rule.versions)
            match.add(Finding("op-version", "", expected=named))
            # An op that this version lacks is still held to its own rules.
            held_as = next(iter(rule.versions), version)
        match.lenient_flags = self.language.get("set_if_named", ())
        match.bind_arguments(rule)
        match.bind_results(settled=case is not None)
        match.run(self.checks(match.signature, held_as, query.target))
        return match

    def _as_built(self, rule: OpRule, query: Query, version: str) -> Query:
        """The query, with the attributes that this version's frontend adds by default."""
        entries = (entry for entry in self._functions[rule.name] if version in entry["versions"])
        defaults = next((entry["defaults"] for entry in entries if entry["defaults"]), None)
        if not defaults:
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
        build, added = self.rules.evaluators.build, {}
        for name, (value, when) in defaults.items():
            if name not in query.attributes and (applies := build(when)(bindings)) is not False:
                added[name] = build(value)(bindings) if applies else None
        return query._replace(attributes={**query.attributes, **added})

    def _faults(self, matches: Mapping[str, Match]) -> Iterator[Fault]:
        findings: dict[tuple[str, str, str | None], tuple[Finding, list[str]]] = {}
        for version, match in matches.items():
            for finding in match.findings:
                findings.setdefault(finding[:3], (finding, []))[1].append(version)
        if not findings:
            return
        refused = all(match.is_refused for match in matches.values())
        refusals = [seen for finding, seen in findings.values() if finding.stage != "hazard"]
        # Versions that refuse an op for different reasons still leave no way to compile it.
        unanimous = any(set(seen) == matches.keys() for seen in refusals)
        for finding, seen in findings.values():
            scope = self._release_scope(seen)
            versions = scope.versions if scope else ()
            if finding.stage != "hazard" and refused and (not versions or not unanimous):
                yield Fault(finding, "error", versions)
            elif finding.stage != "hazard" or not refused or finding.check is None:
                yield Fault(finding, "warning", versions)

    def _note(self, matches: Mapping[str, Match], fault: Fault) -> str | None:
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


def _for_both(pto: Verdict, ascend: Verdict) -> Verdict:
    """The verdict for a kernel that may meet either compiler."""
    verdicts = {PTO: pto, ASCEND: ascend}
    seen = [{fault.finding[:3] for fault in verdict.faults} for verdict in verdicts.values()]
    shared, both_refuse = seen[0] & seen[1], not (pto.taken_by or ascend.taken_by)
    faults = [fault for fault in pto.faults if fault.finding[:3] in shared]
    if not both_refuse:
        faults = [fault._replace(severity="warning") for fault in faults]
    # Compilers that refuse an op for different reasons still leave no way to compile it.
    stays_error = both_refuse and not faults
    faults += [
        fault._replace(severity=fault.severity if stays_error else "warning", compiler=compiler)
        for compiler, verdict in verdicts.items()
        for fault in verdict.faults
        if fault.finding[:3] not in shared
    ]
    taker = ascend if ascend.taken_by and not pto.taken_by else pto
    return taker._replace(faults=tuple(faults), is_open=pto.is_open or ascend.is_open)


def _agreed(first: Type | None, *others: Type | None) -> Type | None:
    """A result's type, with the parts unknown on which the versions disagree."""
    if first is None or any(other is None or other.kind != first.kind for other in others):
        return None
    columns = zip(first, *filter(None, others), strict=True)
    return Type._make(parts[0] if len(set(parts)) == 1 else None for parts in columns)
