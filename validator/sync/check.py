"""The static check of order: walks each kernel in each scenario, and reports its first fault."""

from collections.abc import Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Severity, Unchecked
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.sync.analysis import UNORDERED
from ptoas_check.validator.sync.events import Certainty, OrderFault, PipeAccess
from ptoas_check.validator.sync.outline import Outline
from ptoas_check.validator.sync.scenarios import Scenarios
from ptoas_check.validator.sync.signals import site
from ptoas_check.validator.sync.walk import Walk

#: The faults that code which was not walked may cure, by priming or draining a flag.
_OPEN_ENDED = ("stuck", "early", "leftover", "held")


def order_faults(context: Context, function: Operation) -> Iterator[Diagnostic]:
    """The function's first fault that is not silenced. Without one, unjudged ops are counted."""
    outline = Outline(context)
    scenarios = Scenarios(context, outline, function)
    unchecked = dict.fromkeys(outline.unplaced[:1], "it is not known which bytes it touches")
    walks: list[Walk] = []
    for scenario in scenarios:
        walks.append(walk := Walk(outline, function, scenario))
        unchecked |= walk.unchecked
        if walk.steps < 0:
            break
    firsts = [(walk.engine.finding, walk) for walk in walks if walk.engine.finding]
    rest = [(finding, walk) for walk in walks for finding in walk.engine.findings.values()]
    firsts.sort(key=lambda pair: _rank(pair[0]))
    rest.sort(key=lambda pair: pair[0].rank)
    for at, (finding, walk) in enumerate(firsts + rest):
        op, kind, earlier = finding.event.op, finding.kind, finding.earlier
        others = [
            other.engine.finding if at < len(firsts) else other.engine.findings.get((op, kind))
            for other in walks
            if op in other.reached
        ]
        is_always = all(other and other.certainty >= finding.certainty for other in others)
        if kind in _OPEN_ENDED and not function.is_kernel:
            unchecked.setdefault(op, "the function's caller is not known")
        elif isinstance(earlier, PipeAccess) and (
            finding.certainty == Certainty.UNKNOWN
            or scenarios.decide(earlier, finding.event)
            or walk.skips_between(earlier, finding.event)
        ):
            unchecked.setdefault(op, f"it may race with line {earlier.op.span.line}")
        elif not is_always and scenarios.are_guesses:
            unchecked.setdefault(op, "it depends on values that are not known")
        elif not is_always and [other.kind for other in others if other].count("id") == 1:
            # An id that follows a counter limits the count, as an address does.
            unchecked.setdefault(op, "its id exists only while the loop is short")
        elif not (kind == "early" and walk.unchecked):
            from ptoas_check.validator.sync.wording import Wording

            engines = [other.engine for other in (walk, *walks)]
            wording = Wording(engines, context.ops, context.rules, context.spelling.surface)
            condition = "" if is_always else scenarios.describe(walk.inputs)
            text = wording.describe(finding, condition)
            is_proved = is_always and finding.certainty == Certainty.PROVED
            severity: Severity = "error" if is_proved and not scenarios.are_guesses else "warning"
            # A flag in a Python helper is reported at the helper's call, which gives it its pipes.
            span = op.span if isinstance(earlier, PipeAccess) else site(op)
            calls = (Label(op.span, "the op is here"), *op.context())
            related = (*text.related, *(label for label in calls if label.span != span))
            fault = diagnostic(context.rules, text.code, span, help=text.help, **text.words)
            yield (fault := fault._replace(severity=severity, related=related))
            if context.is_reported(fault):
                return
    for op, reason in unchecked.items():
        context.unchecked.append(Unchecked(op.span, f"{UNORDERED}: {reason}"))


def _rank(finding: OrderFault) -> tuple[bool, int, bool, int]:
    """A fault in a loop says more than what it causes outside the loop, at another count."""
    kind, event = finding.kind, finding.event
    line = site(event.op).line * (-1 if kind == "leftover" else 1)
    return kind == "id", -finding.certainty, not event.loops, line
