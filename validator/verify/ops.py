"""Checks each op of the rules file as it is built or read, and infers its results."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ptoas_check.rules.table import VMI_PREFIX, short_name
from ptoas_check.validator.analysis.calls import is_private
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.diagnostics.model import Diagnostic, Span, Unchecked
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir import OPAQUE, Operation, Value
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.outcome import MASK_KINDS, Outcome, shared_outcomes

if TYPE_CHECKING:
    from ptoas_check.validator.diagnostics.explain import Explainer

_MOST_SHARED = 50_000
_UNUSED = "nothing uses its result, so the compiler may drop it first"


class OpChecker:
    """Checks ops one at a time. Each op must come after the producers of its operands."""

    def __init__(self, settings: Settings, spelling: Spelling) -> None:
        self.settings = settings
        self.rules = settings.load_rules()
        unfiltered = settings._replace(select=(), ignore=())
        self.verifier, self._shared = shared_outcomes(self.rules, unfiltered, spelling.surface)
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        self._spelling = spelling
        self.unchecked: list[Unchecked] = []
        #: The outcomes of the ops that some version takes, and that use no faulty value.
        self.outcomes: dict[Operation, Outcome] = {}
        #: The other ops that have been checked.
        self.rejected: set[Operation] = set()
        #: The faults that depend on what uses the op's results.
        self.unless_unused: dict[Operation, list[Diagnostic]] = {}
        self._reported_types: set[Hashable] = set()
        self._poisoned: set[Value] = set()

    @cached_property
    def _explainer(self) -> "Explainer":
        """Imported late, since a clean file needs neither the wording nor the repairs."""
        from ptoas_check.validator.diagnostics.explain import Explainer

        return Explainer(self.verifier, self._spelling)

    def check(self, op: Operation, scalars: Scalars, key: Hashable = None) -> list[Diagnostic]:
        """Fills in the op's results and defaults. A result that follows a fault becomes unknown.

        `key`, if given, must stand for the op's name, roles, attributes and types.
        """
        rule = self.rules.op(op.name)
        if rule is None:
            return [self._unknown_op(op)]
        if key is None:
            types = tuple([value.type for value in (*op.operands, *op.results)])
            key = (op.name, op.roles, types, tuple(op.attributes.items()), op.declares_results)
        facts = {}
        for role in rule.valued:
            if role in op.roles:
                facts[role] = self._facts(op.operands[op.roles.index(role)], scalars)
        key = (key, op.target, *facts.values())
        outcome = self._shared.get(key)
        if outcome is None:
            outcome = self._shared[key] = Outcome(self.verifier, rule, self._query(op, facts))
        if not op.declares_results:
            _fill_results(op, outcome)
        if outcome.verdict.defaults:
            op.attributes = {**op.attributes, **outcome.verdict.defaults}
        if outcome.plain:
            self.outcomes[op] = outcome
            return []
        return self._report_op(op, outcome)

    def is_missing(self, name: str) -> bool:
        """Whether a name without a rule is surely no op."""
        return self.verifier.is_measured and self.rules.is_complete_for(name)

    def declare(self, value: Value, span: Span) -> list[Diagnostic]:
        faults = self.verifier.type_verdict(value.type)
        self._reported_types.update((fault.finding.code, fault.finding.part) for fault in faults)
        return [
            self._explainer.of_type(value, fault, span, None, is_chosen=True) for fault in faults
        ]

    def deferred(
        self, op: Operation, users: Sequence[Operation] = (), is_live: bool = True
    ) -> Iterator[Diagnostic]:
        """The faults of lowering in `op`. Lowering never sees an op that is not live."""
        faults, outcome = self.unless_unused.pop(op, []), self.outcomes.get(op)
        user = users[0] if len(users) == 1 else None
        # An opaque user may be the op that this one is fused into.
        if outcome and outcome.may_fuse and user and user.name in (outcome.rule.fuses_into, OPAQUE):
            made = user.results[0].type if user.results and not user.is_opaque else None
            query = outcome.verdict.query._replace(fused=made and made.lanes)
            fused = self.outcomes[op] = Outcome(self.verifier, outcome.rule, query)
            faults = self._explained(op, fused)
        for diagnostic in faults:
            if diagnostic.severity == "error" and not is_live:
                yield diagnostic._replace(severity="warning").with_note(_UNUSED)
            else:
                yield diagnostic

    def _facts(self, value: Value, scalars: Scalars) -> "_Facts":
        if value.kind == "tile":
            return None, False, scalars.tile_capacity(value)
        if value.kind in MASK_KINDS:
            made = self.outcomes.get(value.producer) if value.producer else None
            return made.all_active if made else None, False, None
        return scalars.constant(value), scalars.is_runtime(value), None

    def _query(self, op: Operation, facts: "Mapping[str, _Facts]") -> Query:
        operands = tuple(
            Operand(value.type, *facts.get(role, ()))
            for role, value in zip(op.roles, op.operands, strict=True)
        )
        written = tuple(value.type for value in op.results)
        target = op.target or self.settings.target
        return Query(op.roles, operands, op.attributes, written, op.declares_results, target)

    def _report_op(self, op: Operation, outcome: Outcome) -> list[Diagnostic]:
        diagnostics = list(self._type_diagnostics(op, outcome)) if outcome.has_type_faults else []
        for fault, explained in zip(outcome.faults, self._explained(op, outcome), strict=True):
            # The compiler drops a private function that nothing calls before it lowers anything.
            may_drop = fault.finding.stage == "lowering" and any(map(is_private, op.ancestors()))
            if outcome.may_fuse or may_drop or outcome.needs_use(fault):
                self.unless_unused.setdefault(op, []).append(explained)
            else:
                diagnostics.append(explained)
        if outcome.is_refused or outcome.is_illegal or not self._poisoned.isdisjoint(op.operands):
            self._reject(op)
        else:
            self.outcomes[op] = outcome
            if reason := outcome.why_unchecked(op):
                self.unchecked.append(Unchecked(op.span, reason))
        if outcome.is_refused and not op.declares_results:
            for value in op.results:
                value.type = None
        return diagnostics

    def _explained(self, op: Operation, outcome: Outcome) -> list[Diagnostic]:
        noted = zip(outcome.faults, outcome.notes, strict=True)
        return [self._explainer.of_op(op, outcome.rule, outcome.verdict, *pair) for pair in noted]

    def _type_diagnostics(self, op: Operation, outcome: Outcome) -> Iterator[Diagnostic]:
        inherited, signature = set(), outcome.verdict.signature
        sized = {
            name for pattern in signature.results.values() for _, name in pattern.variables[:1]
        }
        for value in (*op.operands, *op.results):
            is_result = value.producer is op
            for fault in self.verifier.type_verdict(value.type):
                key = (fault.finding.code, fault.finding.part)
                fresh = key not in inherited if is_result else key not in self._reported_types
                inherited.add(key)
                if fresh and value.type:
                    self._reported_types.add(key)
                    is_chosen = is_result and not sized.isdisjoint(signature.given)
                    span = op.span_of(value.type)
                    diagnostic = self._explainer.of_type(value, fault, span, op, is_chosen)
                    if is_result:
                        diagnostic = self._explainer.derived(
                            diagnostic, op, outcome.rule, outcome.verdict
                        )
                    yield diagnostic

    def _reject(self, op: Operation) -> None:
        self.rejected.add(op)
        self._poisoned.update(op.results)

    def _unknown_op(self, op: Operation) -> Diagnostic:
        from ptoas_check.validator.diagnostics.suggest.operands import unknown_op

        self._reject(op)
        is_logical = op.name.startswith(VMI_PREFIX)
        names = (name for name in self.rules.op_names if name.startswith(VMI_PREFIX) == is_logical)
        known = map(short_name, names)
        diagnostic = unknown_op(self.rules, short_name(op.name), known, op.span, self._spelling)
        return diagnostic._replace(related=tuple(op.context()))


#: An operand's constant value, whether it is surely not constant, and a tile's capacity.
_Facts = tuple[float | None, bool, int | None]


def _fill_results(op: Operation, outcome: Outcome) -> None:
    results = outcome.verdict.results
    op.results += [Value() for _ in results[len(op.results) :]]
    for value, type in zip(op.results, results, strict=True):
        value.type, value.producer = type, op
