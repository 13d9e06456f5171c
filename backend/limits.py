"""The limits of PTOAS that this backend lacks, and that therefore need not stop it."""

from collections import defaultdict
from collections.abc import Sequence

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.ir import Operation, Program


def waive_limits(report: Report, program: Program, rules: Rules) -> Report:
    """Makes the errors warnings if, in some version of PTOAS, all of them are such limits."""
    if report.ok:
        return report
    ops: dict[Span, list[Operation]] = defaultdict(list)
    for op in program.walk():
        ops[op.span].append(op)
    versions = rules.timeline.versions
    binding = [error for error in report.errors if not _is_waived(error, ops[error.span], rules)]
    if {version for error in binding for version in error.versions or versions} >= set(versions):
        return report
    warnings = (diagnostic._replace(severity="warning") for diagnostic in report.diagnostics)
    return report._replace(diagnostics=tuple(warnings))


def _is_waived(error: Diagnostic, there: Sequence[Operation], rules: Rules) -> bool:
    if not rules.may_be_waived(error.code):
        return False
    rule = rules.rule(error.code)
    if rule.way_through:
        return True
    # One line of Python may make several ops, and any of them may be the one at fault.
    ops = [op for op in there if op.name in rule.waived_at]
    return bool(ops) and all(rule.waived_at[op.name](_elements(op)) for op in ops)


def _elements(op: Operation) -> dict[str, str | None]:
    """The element types of the op's first operand and first result, as expressions name them."""
    source, result = (values[0].type if values else None for values in (op.operands, op.results))
    return {"T": source.element if source else None, "U": result.element if result else None}
