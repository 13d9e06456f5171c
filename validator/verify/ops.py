"""Checks each op of the rules file as it is built or read, and infers its results."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.table import OpRule, short_name
from ptoas_check.validator.diagnostics.explain import Explainer
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Span, Unchecked
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest.derivation import with_derivation
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.scalars import Scalars
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.verify.match import Finding, Operand, Query
from ptoas_check.validator.verify.unknowns import what_is_unknown
from ptoas_check.validator.verify.verifier import Fault, OpVerifier, Verdict


class Outcome:
    """What is known of all ops that have the same name, types and attributes.

    They share one, also across files, so an analysis can cache what it derives from it.
    """

    __slots__ = ("all_active", "plain", "rule", "types", "verdict")

    def __init__(
        self, rule: OpRule, verdict: Verdict, types: tuple[Type | None, ...], plain: bool
    ) -> None:
        self.rule = rule
        self.verdict = verdict
        #: Those of the operands, and then those of the results.
        self.types = types
        #: Nothing to report and nothing unknown, as for nearly every op.
        self.plain = plain
        makes_mask = any(type and type.kind == "mask" for type in verdict.results)
        #: For an op that makes a mask, whether every lane is surely on.
        self.all_active = rule.all_active(verdict.bindings) if makes_mask else None


class OpChecker:
    """Ops must come producers first."""

    def __init__(self, settings: Settings, spelling: Spelling) -> None:
        self.settings = settings
        self.rules = settings.load_rules()
        self.verifier, self._outcomes = _shared_work(settings, spelling.surface)
        self.explainer = Explainer(self.verifier, spelling)
        self.unchecked: list[Unchecked] = []
        #: The ops that some version takes, and that follow no fault.
        self.outcomes: dict[Operation, Outcome] = {}
        #: Errors that are only warnings if nothing uses the op's results.
        self.unless_unused: dict[Operation, list[Diagnostic]] = {}
        self._reported_types: set[Hashable] = set()
        self._poisoned: set[Value] = set()

    def check(self, op: Operation, scalars: Scalars, key: Hashable = None) -> list[Diagnostic]:
        """Fills in the op's results. One that follows a fault becomes unknown.

        `key`, if given, must stand for the op's name, roles, attributes and types.
        """
        rule = self.rules.op(op.name)
        if rule is None:
            return [self._unknown_op(op)]
        if key is None:
            types = tuple([value.type for value in (*op.operands, *op.results)])
            key = (op.name, op.roles, types, tuple(op.attributes.items()), op.declares_results)
        facts = [_facts(value, scalars) for role in rule.valued if (value := op.operand(role))]
        key = (key, op.target, *facts)
        outcome = self._outcomes.get(key)
        if outcome is None:
            outcome = self._outcomes[key] = self._outcome(rule, op, scalars)
        if not op.declares_results:
            _fill_results(op, outcome.verdict)
        if outcome.all_active is not None:
            op.results[-1].constant = outcome.all_active
        if outcome.plain:
            self.outcomes[op] = outcome
            return []
        return self._report_op(op, outcome)

    def declare(self, value: Value, span: Span) -> list[Diagnostic]:
        return [
            self.explainer.of_type(value, Fault(finding, "error"), span, None)
            for finding in self.verifier.type_faults(value.type)
            if self._is_news(value, finding)
        ]

    def deferred(self, op: Operation, live: Collection[Operation]) -> Iterator[Diagnostic]:
        """The faults of lowering in `op`, which never sees an op that is not `live`."""
        note = "nothing uses its result, so the compiler may drop it first"
        for found in self.unless_unused.pop(op, ()):
            unused = found._replace(severity="warning", notes=(*found.notes, note))
            yield found if op in live else unused

    def with_way_through(self, found: Diagnostic) -> Diagnostic:
        if found.severity == "warning" and found.versions:
            note = self.rules.rule(found.code).way_through
            return found._replace(notes=(*found.notes, note)) if note else found
        return found

    def _outcome(self, rule: OpRule, op: Operation, scalars: Scalars) -> Outcome:
        verifier = self.verifier
        operands = tuple(
            Operand(value.type, *_facts(value, scalars))
            if role in rule.valued
            else Operand(value.type)
            for role, value in zip(op.roles, op.operands, strict=True)
        )
        written = tuple(value.type for value in op.results)
        target = op.target or self.settings.target
        query = Query(op.roles, operands, op.attributes, written, op.declares_results, target)
        verdict = verifier.verdict(rule, query)
        results = _completed(written, verdict.results)
        if results != written and any(map(verifier.type_faults, results)):
            # Judged again as IR would be, where the bad type is written out.
            verdict = verifier.verdict(rule, query._replace(results=results))
        verdict = verdict._replace(results=results)
        types = (*(operand.type for operand in operands), *results)
        known = what_is_unknown(rule, op, results, target) is None
        plain = known and not verdict.faults and not any(map(verifier.type_faults, types))
        return Outcome(rule, verdict, types, plain)

    def _report_op(self, op: Operation, outcome: Outcome) -> list[Diagnostic]:
        verdict = outcome.verdict
        found = list(self._type_diagnostics(op, outcome))
        types = [value.type for value in (*op.operands, *op.results)]
        illegal = {
            (each.field, each.part) for type in types for each in self.verifier.type_faults(type)
        }
        for fault in verdict.faults:
            if (
                fault.finding.stage == "lowering"
                and (fault.finding.field, fault.finding.part) in illegal
            ):
                continue
            explained = self.explainer.of_op(op, fault, verdict.signature, verdict.result_roles)
            if fault.severity == "error" and self._only_in_some_lowering(fault, verdict):
                self.unless_unused.setdefault(op, []).append(explained)
            else:
                found.append(explained)
        refused = not verdict.taken_by and any(
            fault.finding.stage in ("verifier", "spec") for fault in verdict.faults
        )
        follows_fault = not self._poisoned.isdisjoint(op.operands)
        if refused or follows_fault or illegal:
            self._poisoned.update(op.results)
        else:
            self.outcomes[op] = outcome
            target = op.target or self.settings.target
            if reason := what_is_unknown(outcome.rule, op, verdict.results, target):
                self.unchecked.append(Unchecked(op.span, reason))
        if refused and not op.declares_results:
            for value in op.results:
                value.type = None
        return found

    def _only_in_some_lowering(self, fault: Fault, verdict: Verdict) -> bool:
        """Whether it is a limit of some version's lowering, which never sees an unused op."""
        late = fault.finding.stage == "lowering"
        return late and not self.verifier.always_refused(fault.finding, verdict.signature)

    def _type_diagnostics(self, op: Operation, outcome: Outcome) -> Iterator[Diagnostic]:
        type_faults = self.verifier.type_faults
        inherited = set()
        for value in (*op.operands, *op.results):
            is_result = value.producer is op
            for finding in type_faults(value.type):
                fault = (finding.code, finding.part)
                fresh = fault not in inherited if is_result else fault not in self._reported_types
                inherited.add(fault)
                if fresh and value.type and self._is_news(value, finding):
                    span = op.span_of(value.type)
                    found = self.explainer.of_type(value, Fault(finding, "error"), span, op)
                    if is_result:
                        found = with_derivation(
                            found, op, outcome.rule, outcome.verdict, self.explainer
                        )
                    yield found

    def _is_news(self, value: Value, finding: Finding) -> bool:
        """One wrong constant gives one error, however many values it reaches."""
        fault = (finding.code, finding.part)
        self._reported_types.add(fault)
        if value.origin is None:
            return True
        news = (key := (*fault, value.origin.span)) not in self._reported_types
        self._reported_types.add(key)
        return news

    def _unknown_op(self, op: Operation) -> Diagnostic:
        name = short_name(op.name)
        suggestion = did_you_mean(name, map(short_name, self.rules.op_names))
        self._poisoned.update(op.results)
        found = diagnostic(self.rules, "unknown-op", op.span, op=f"`{name}`", reason=suggestion)
        return found._replace(related=tuple(op.context()))


_MOST_SHARED_OUTCOMES = 50_000
_Work = tuple[OpVerifier, dict[Hashable, Outcome]]
_SHARED: dict[Hashable, _Work] = {}


def _shared_work(settings: Settings, surface: str) -> _Work:
    """Files repeat each other's questions, so checkers with equal settings share the answers."""
    rules = settings.load_rules()
    key = (rules, settings.profile, settings.ptoas, settings.stage, settings.target, surface)
    if key not in _SHARED or len(_SHARED[key][1]) > _MOST_SHARED_OUTCOMES:
        _SHARED[key] = OpVerifier(rules, settings, surface), {}
    return _SHARED[key]


def _completed(
    written: tuple[Type | None, ...], inferred: tuple[Type | None, ...]
) -> tuple[Type | None, ...]:
    """The written types, with what they leave open taken from the inferred ones."""
    completed = list(inferred)
    for at, (type, guess) in enumerate(zip(written, inferred, strict=False)):
        if type and guess and type.kind == guess.kind:
            completed[at] = type.completed_by(guess)
        elif type:
            completed[at] = type
    return (*completed, *written[len(inferred) :])


def _fill_results(op: Operation, verdict: Verdict) -> None:
    op.results += [Value() for _ in verdict.results[len(op.results) :]]
    for value, type in zip(op.results, verdict.results, strict=True):
        value.type, value.producer = type, op


def _facts(value: Value, scalars: Scalars) -> tuple[float | None, bool, int | None]:
    if value.type and value.type.kind == "tile":
        return None, False, scalars.tile_capacity(value)
    return scalars.constant(value), scalars.is_runtime(value), None
