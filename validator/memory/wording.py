"""The words that the memory checks share."""

from collections.abc import Iterable

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.iterations import Iteration, sources
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Severity
from ptoas_check.validator.ir.core import Operation, Value


def finding(
    context: Context,
    code: str,
    op: Operation,
    *,
    reason: str = "",
    detail: str | None = None,
    help: str | None = None,
    severity: Severity = "warning",
    related: Iterable[Label] = (),
    scope: Scope | None = None,
) -> Diagnostic:
    name = op.spelling or context.spelling.op(op.name).removeprefix("tl.")
    worded = diagnostic(context.rules, code, op.span, op=f"`{name}`", reason=reason)
    return worded._replace(
        severity=severity,
        detail=detail,
        help=help or worded.help,
        related=(*related, *op.context()),
        versions=scope.versions if scope else (),
        notes=(scope.note,) if scope and scope.note else (),
    )


def named(value: Value | None, otherwise: str) -> str:
    return f"`{value.name}`" if value and value.name else otherwise


def when(iteration: Iteration, values: Iterable[Value]) -> str:
    """Such as "when `row` is 1, ", for the loops that `values` vary with."""
    relevant = sources(values, iteration.scalars)
    parts = []
    for loop, number in iteration.loops:
        counter = loop.body.arguments[0]
        if relevant is None or counter in relevant:
            value = iteration.scalars.constant(counter)
            if counter.name and value is not None:
                parts.append(f"`{counter.name}` is {value}")
            else:
                parts.append(f"the loop at line {loop.span.line} is in iteration {number + 1}")
    return f"when {' and '.join(parts)}, " if parts else ""


def call_labels(iteration: Iteration) -> list[Label]:
    return [Label(call.span, "called from here") for call in reversed(iteration.calls)]


def unit_of(access: MemoryAccess, base: Value | None, scalars: Scalars) -> tuple[int, str]:
    """What a message counts in: its size in bytes, and its name."""
    if base and access.counts_elements_of(base, scalars):
        return access.footprint.size, "elements"
    return 1, "bytes"
