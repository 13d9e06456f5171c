"""The one engine: checks op records, infers their results, and gathers what it finds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.table import OpRule, short_name
from ptoas_check.validator.diagnostics.explain import Explainer
from ptoas_check.validator.diagnostics.filters import Filter
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Span, Unchecked, in_source_order
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.diagnostics.suggest.derivation import with_derivation
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.layout.analysis import Flow
from ptoas_check.validator.layout.plans import Plan, Planner
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Sources
from ptoas_check.validator.verify.match import Finding, Operand, Query
from ptoas_check.validator.verify.unknowns import what_is_unknown
from ptoas_check.validator.verify.verifier import Fault, OpVerifier, Verdict


class Outcome:
    """What is known of all ops that have the same name, types and attributes."""

    __slots__ = ("all_active", "plain", "plan", "rule", "verdict")

    def __init__(self, rule: OpRule, verdict: Verdict, plain: bool, plan: Plan | None) -> None:
        self.rule = rule
        self.verdict = verdict
        #: Nothing to report and nothing unknown, as for nearly every op.
        self.plain = plain
        makes_mask = any(type and type.kind == "mask" for type in verdict.results)
        self.all_active = rule.all_active(verdict.bindings) if makes_mask else None
        self.plan = plan


class Checker:
    """Checks the ops of one file or one trace, which must come producers first.

    `check` returns an op's own faults at once. `finish` returns those and the faults that need
    the whole program.
    """

    def __init__(
        self, settings: Settings, spelling: Spelling = IR, sources: Sources | None = None
    ) -> None:
        self.settings = settings
        self.rules = settings.load_rules()
        self.unchecked: list[Unchecked] = []
        self._verifier, self._planner, self._outcomes = _shared_work(settings, spelling.surface)
        self._explainer = Explainer(self._verifier, spelling)
        self._filter = Filter(settings, sources or Sources())
        self._flow = Flow(self._planner, self._explainer)
        self._found: list[Diagnostic] = []
        self._unless_unused: list[tuple[Operation, Diagnostic]] = []
        self._reported_types: set[Hashable] = set()
        self._poisoned: set[Value] = set()

    def check(self, op: Operation, key: Hashable = None) -> list[Diagnostic]:
        """Judges `op` and fills in its results. A result that follows a fault becomes unknown.

        `key`, if given, must stand for the op's name, roles, attributes and types.
        """
        rule = self.rules.op(op.name)
        if rule is None:
            return self.report([self._unknown_op(op)])
        if key is None:
            types = tuple([value.type for value in (*op.operands, *op.results)])
            key = (op.name, op.roles, types, tuple(op.attributes.items()), op.declares_results)
        facts = [
            (value.constant, value.runtime, value.room)
            for role in rule.valued
            if (value := op.operand(role))
        ]
        key = (key, op.target, *facts)
        outcome = self._outcomes.get(key)
        if outcome is None:
            outcome = self._outcomes[key] = self._outcome(rule, op)
        if not op.declares_results:
            _fill_results(op, outcome.verdict)
        if outcome.all_active is not None:
            op.results[-1].constant = outcome.all_active
        if outcome.plain:
            self._flow.add(op, outcome.plan)
            return []
        return self._report_op(op, outcome)

    def declare(self, value: Value, span: Span) -> list[Diagnostic]:
        """Checks a type that is written out: an argument's, a variable's or an annotation's."""
        faults = self._verifier.type_faults(value.type)
        return self.report(
            self._explainer.of_type(value, Fault(finding, "error"), span, None)
            for finding in faults
            if self._is_news(value, finding)
        )

    def is_illegal(self, type: Type | None) -> bool:
        return bool(self._verifier.type_faults(type))

    def keep(self, value: Value) -> None:
        """Notes a use that no op record shows, such as a loop's yield or an unknown call."""
        self._flow.keep(value)

    def report(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Adds diagnostics, and returns those that the settings and comments let through."""
        kept = [self._with_way_through(found) for found in self._filter.apply(diagnostics)]
        self._found += kept
        return kept

    def finish(self) -> tuple[Diagnostic, ...]:
        self.end_function()
        return in_source_order(self._found)

    def end_function(self) -> None:
        """Finds the faults between the ops so far, whose values no later op may use."""
        self.report(self._flow.unmasked_lanes())
        live = self._flow.take_live()
        used = {op for op, _ in live} if self._unless_unused else set()
        for op, found in self._unless_unused:
            if op not in used:
                note = "nothing uses its result, so the compiler may drop it first"
                found = found._replace(severity="warning", notes=(*found.notes, note))
            self.report([found])
        self._unless_unused.clear()
        if self.settings.stage == "lowering" and self._verifier.has_flow:
            self.report(self._flow.layout_faults(live))
        self._flow.forget_kept()

    def _with_way_through(self, found: Diagnostic) -> Diagnostic:
        if found.severity == "warning" and found.versions:
            note = self.rules.rule(found.code).way_through
            return found._replace(notes=(*found.notes, note)) if note else found
        return found

    def _outcome(self, rule: OpRule, op: Operation) -> Outcome:
        verifier = self._verifier
        operands = tuple(
            Operand(value.type, value.constant, value.runtime, value.room)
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
        return Outcome(rule, verdict, plain, self._plan(rule, verdict, types))

    def _plan(self, rule: OpRule, verdict: Verdict, types: Iterable[Type | None]) -> Plan | None:
        """The flow tables hold for ops that their versions take, with layouts left open."""
        if set(verdict.taken_by).isdisjoint(self.rules.flow["versions"]):
            return None
        if any(type and type.is_laid_out for type in types):
            return None
        return self._planner.of_op(rule.name, verdict.bindings)

    def _report_op(self, op: Operation, outcome: Outcome) -> list[Diagnostic]:
        verdict = outcome.verdict
        found = list(self._type_diagnostics(op, outcome))
        types = [value.type for value in (*op.operands, *op.results)]
        illegal = {
            (each.field, each.part) for type in types for each in self._verifier.type_faults(type)
        }
        for fault in verdict.faults:
            if (
                fault.finding.stage == "lowering"
                and (fault.finding.field, fault.finding.part) in illegal
            ):
                continue
            explained = self._explainer.of_op(op, fault, verdict.signature, verdict.result_roles)
            if fault.severity == "error" and self._only_in_some_lowering(fault, verdict):
                self._unless_unused.append((op, explained))
            else:
                found.append(explained)
        refused = not verdict.taken_by and any(
            fault.finding.stage in ("verifier", "spec") for fault in verdict.faults
        )
        follows_fault = not self._poisoned.isdisjoint(op.operands)
        if refused or follows_fault or illegal:
            self._poisoned.update(op.results)
            self._flow.add(op, None)
        else:
            self._flow.add(op, outcome.plan)
            target = op.target or self.settings.target
            if reason := what_is_unknown(outcome.rule, op, verdict.results, target):
                self.unchecked.append(Unchecked(op.span, reason))
        if refused and not op.declares_results:
            for value in op.results:
                value.type = None
        return self.report(found)

    def _only_in_some_lowering(self, fault: Fault, verdict: Verdict) -> bool:
        """Whether it is a limit of some version's lowering, which never sees an unused op."""
        late = fault.finding.stage == "lowering"
        return late and not self._verifier.always_refused(fault.finding, verdict.signature)

    def _type_diagnostics(self, op: Operation, outcome: Outcome) -> Iterator[Diagnostic]:
        type_faults = self._verifier.type_faults
        inherited = set()
        for value in (*op.operands, *op.results):
            is_result = value.producer is op
            for finding in type_faults(value.type):
                fault = (finding.code, finding.part)
                fresh = fault not in inherited if is_result else fault not in self._reported_types
                inherited.add(fault)
                if fresh and value.type and self._is_news(value, finding):
                    span = op.span_of(value.type)
                    found = self._explainer.of_type(value, Fault(finding, "error"), span, op)
                    if is_result:
                        found = with_derivation(
                            found, op, outcome.rule, outcome.verdict, self._explainer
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
        self._flow.add(op, None)
        found = diagnostic(self.rules, "unknown-op", op.span, op=f"`{name}`", reason=suggestion)
        return found._replace(related=tuple(op.context()))


_MOST_SHARED_OUTCOMES = 50_000
_Work = tuple[OpVerifier, Planner, dict[Hashable, Outcome]]
_SHARED: dict[Hashable, _Work] = {}


def _shared_work(settings: Settings, surface: str) -> _Work:
    """Files repeat each other's questions, so checkers with equal settings share the answers."""
    rules = settings.load_rules()
    key = (rules, settings.profile, settings.ptoas, settings.stage, settings.target, surface)
    if key not in _SHARED or len(_SHARED[key][2]) > _MOST_SHARED_OUTCOMES:
        _SHARED[key] = OpVerifier(rules, settings, surface), Planner(rules), {}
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
