"""Checks vector scopes: they do not nest, their captures fit, and ops that need one have one."""

from collections.abc import Iterator

from ptoas_check.validator.analysis.effects import opens_scope, scope_of
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir import Operation

_OPENS = ("opens", "isolates")


def analyse(context: Context) -> Iterator[Diagnostic]:
    for op in context.ops:
        if (place := scope_of(op, context.rules)) in (*_OPENS, "written"):
            yield from _faults(context, op, place)
        if place == "isolates" and op.regions:
            yield from _capture_faults(context, op)


def _faults(context: Context, op: Operation, place: str | None) -> Iterator[Diagnostic]:
    scope = next((outer for outer in op.ancestors() if opens_scope(outer, context.rules)), None)
    if scope and place in _OPENS and context.settings.stage == "lowering":
        reason = "stands inside another vector scope"
        help = "keep its body, and drop the inner scope"
    elif not scope and place == "written" and context.spelling is IR:
        # A Python function may be called from inside a scope, so only IR is held to this.
        reason = "must stand inside a vector scope that is written out"
        help = "put it, and the vector ops that it serves, inside one `pto.vecscope`"
    else:
        return
    name = f"`{op.spelling or context.spelling.op(op.name)}`"
    opening = [Label(scope.span, "the scope opens here")] if scope else []
    yield diagnostic(context.rules, "op-placement", op, *opening, help=help, op=name, reason=reason)


def _capture_faults(context: Context, scope: Operation) -> Iterator[Diagnostic]:
    """An isolated scope sees each captured value as a block argument of the same type."""
    for value, argument in zip(scope.operands, scope.body.arguments, strict=False):
        if value.type and argument.type and value.type != argument.type:
            given, used = map(context.spelling.type, (value.type, argument.type))
            words = {"value": f"`{value.name}`", "given": given, "other_given": used}
            yield diagnostic(context.rules, "type-mismatch", scope.span, **words)
