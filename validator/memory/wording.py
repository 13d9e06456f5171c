"""The words that the memory checks share."""

from collections.abc import Iterable

from ptoas_check.validator.analysis.iterations import Iteration, sources
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir import Operation, Value


def finding(
    context: Context,
    code: str,
    op: Operation,
    *labels: Label,
    reason: str = "",
    detail: str | None = None,
    help: str | None = None,
    is_proved: bool = False,
) -> Diagnostic:
    """A warning, or an error if the fault is proved and the compiler gets as far as lowering it."""
    name = f"`{op.spelling or context.spelling.op(op.name).removeprefix('tl.')}`"
    worded = diagnostic(context.rules, code, op, *labels, help=help, op=name, reason=reason)
    is_error = is_proved and context.settings.stage == "lowering" and op not in context.unreachable
    return worded._replace(severity="error" if is_error else "warning", detail=detail)


def named(value: Value | None, otherwise: str) -> str:
    return f"`{value.name}`" if value and value.name else otherwise


def when(iteration: Iteration, values: Iterable[Value]) -> str:
    """Names the iteration, as in "when `row` is 1, ", by the loops that `values` vary with."""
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
