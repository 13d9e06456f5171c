"""The static check of order: walks each kernel in each scenario, and reports its first fault."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ptoas_check.validator.analysis.iterations import sources
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Severity, Span, Unchecked
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import Certainty, Finding, Mismatch, Race
from ptoas_check.validator.sync.outline import Outline
from ptoas_check.validator.sync.repairs import Repairs, site
from ptoas_check.validator.sync.scenarios import Scenario, Scenarios
from ptoas_check.validator.sync.signals import has_flags
from ptoas_check.validator.sync.static_access import StaticAccess
from ptoas_check.validator.sync.walk import LostError, Walker
from ptoas_check.validator.sync.wording import describe

#: The budget of all the walks of one function: a fixed part, and a part for each op.
_STEPS, _STEPS_PER_OP = 60_000, 200
_KERNEL_MARKS = ("pto.kernel", "pto.aicore", "pto.entry")
#: The faults that the caller of a function may cure, by priming or draining its flags.
_OPEN_ENDED = ("stuck", "early", "leftover", "held")


class _Trial(NamedTuple):
    scenario: Scenario
    engine: Engine
    reached: set[Operation]
    finding: Finding | None
    is_complete: bool


def order_faults(context: Context) -> Iterator[Diagnostic]:
    functions = [op for op in context.roots if op.name == "func.func" and op.regions]
    if roots := [op for op in functions if not (op.callers or _is_left_to_compiler(context, op))]:
        outline = Outline(context)
        for function in roots:
            yield from _FunctionCheck(context, outline, function).faults()


def _is_left_to_compiler(context: Context, function: Operation) -> bool:
    """TileLang's scheduler places flags. So does the lowering for A2 and A3, if there are none."""
    if function.attributes.get("tl.scheduled"):
        return True
    is_a2a3 = (function.target or context.settings.target) in context.rules.tile_targets
    return is_a2a3 and not has_flags(context.ops, context.rules)


def _rank(finding: Finding) -> tuple[bool, int, bool, Span]:
    """A fault in a loop says more than what it causes after the loop, at another count.

    An id that runs out of range may need a count that the kernel never has, so it comes last.
    """
    return _is_id(finding), -finding.certainty, not finding.event.loops, site(finding.event.op)


def _is_id(finding: Finding) -> bool:
    return isinstance(finding.fault, Mismatch) and finding.fault.kind == "id"


class _FunctionCheck:
    def __init__(self, context: Context, outline: Outline, function: Operation) -> None:
        self._context, self._outline, self._function = context, outline, function
        self._scenarios = Scenarios(context, outline, function)
        self._walker = Walker(context, outline, function, _STEPS + _STEPS_PER_OP * len(context.ops))
        self._unchecked: dict[Operation, str] = {}

    def faults(self) -> list[Diagnostic]:
        trials = [self._trial(scenario) for scenario in self._scenarios]
        failed = [(trial.finding, trial) for trial in trials if trial.finding]
        found = None
        for finding, trial in sorted(failed, key=lambda it: _rank(it[0])):
            if found := self._diagnostic(finding, trial, trials):
                break
        for op, reason in () if found else self._unchecked.items():
            reason = f"the order between pipes is not checked: {reason}"
            self._context.unchecked.append(Unchecked(op.span, reason))
        return [found] if found else []

    def _trial(self, scenario: Scenario, skips: bool = True) -> _Trial:
        walker, lost = self._walker, None
        try:
            walker.walk(scenario, skips)
        except LostError as error:
            lost = error
        engine, finding = walker.engine, walker.engine.finding
        for op, other in engine.undecided.items():
            reason = f"it may touch the same bytes as line {other.span.line}"
            self._unchecked.setdefault(op, reason)
        if lost:
            self._unchecked.setdefault(lost.op, lost.reason)
        if finding and isinstance(finding.fault, Mismatch) and finding.fault.kind in _OPEN_ENDED:
            if self._function.attributes.keys().isdisjoint(_KERNEL_MARKS):
                self._unchecked.setdefault(finding.event.op, "the function's caller is not known")
                finding = None
            elif lost and finding.certainty < Certainty.PROVED:
                finding = None
        return _Trial(scenario, engine, walker.reached, finding, not (lost or walker.has_skipped))

    def _diagnostic(
        self, finding: Finding, trial: _Trial, trials: list[_Trial]
    ) -> Diagnostic | None:
        """An error needs a proved fault in every scenario that reaches the op."""
        op = finding.event.op
        reaching = [other.finding for other in trials if op in other.reached]
        is_always = all(other and other.certainty >= finding.certainty for other in reaching)
        is_guess = (
            self._scenarios.are_guesses
            or self._function.attributes.get("tl.scheduled", False) is None
        )
        # An id that follows a counter, like an address, limits the count to what the author allows.
        is_limit = _is_id(finding) and sum(bool(it and _is_id(it)) for it in reaching) == 1
        if not is_always and (is_guess or is_limit or self._depends_on_strides(finding)):
            self._unchecked.setdefault(op, "it depends on values that are not known")
            return None
        if not any(other.finding and other.is_complete for other in trials):
            # Iterations that were skipped are not proved to change nothing.
            again = self._trial(trial.scenario, skips=False)
            if again.is_complete and not again.finding:
                return None
            is_guess = is_guess or not again.finding
            finding, trial = (again.finding, again) if again.finding else (finding, trial)
        is_error = is_always and finding.certainty == Certainty.PROVED and not is_guess
        context = self._context
        engines = [other.engine for other in (trial, *trials)]
        repairs = Repairs(engines, context.ops, context.rules, context.spelling.surface)
        text = describe(finding, repairs, "" if is_always else self._condition(trial.scenario))
        # A flag in a Python helper is reported at the helper's call, which gives it its pipes.
        span = op.span if isinstance(finding.fault, Race) else site(op)
        calls = [it for it in (Label(op.span, "the op is here"), *op.context()) if it.span != span]
        found = diagnostic(context.rules, text.code, span, **text.words)
        severity: Severity = "error" if is_error else "warning"
        return found._replace(severity=severity, help=text.help, related=(*text.related, *calls))

    def _depends_on_strides(self, finding: Finding) -> bool:
        """Whether a race in GM may come from a value that was chosen for the sake of a loop."""
        if not isinstance(race := finding.fault, Race):
            return False
        accesses = [it.access for it in (race.earlier, race.later) if isinstance(it, StaticAccess)]
        used = sources((it for access in accesses for it in access.inputs), self._context.scalars)
        is_chosen = used is None or not used.isdisjoint(self._scenarios.inputs)
        return is_chosen and accesses[0].footprint.space == "gm"

    def _condition(self, scenario: Scenario) -> str:
        """Such as ", when `n` is 2"."""
        parts = []
        for value in self._scenarios.inputs:
            line = (value.producer or self._function).span.line
            name = f"`{value.name}`" if value.name else f"the value from line {line}"
            parts.append(f"{name} is {scenario[value]}")
        return f", when {' and '.join(parts)}" if parts else ""
