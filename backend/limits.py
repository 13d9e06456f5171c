"""The limits of PTOAS that this backend lacks, and that therefore need not stop it."""

from __future__ import annotations

from collections.abc import Callable

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.model import Diagnostic, Report
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.core import Operation, Program
from ptoas_check.validator.ir.types import scalar


def waive_limits(report: Report, program: Program, rules: Rules) -> Report:
    """Makes the errors warnings if, in some version of PTOAS, all of them are such limits."""
    if report.ok:
        return report
    ops = {op.span: op for op in program.walk()}
    binding = [it for it in report.errors if not _is_waivable(it, ops.get(it.span), rules)]
    refusing = {version for it in binding for version in it.versions or rules.timeline.versions}
    if refusing.issuperset(rules.timeline.versions):
        return report
    warnings = (found._replace(severity="warning") for found in report.diagnostics)
    return report._replace(diagnostics=tuple(warnings))


def may_be_waived(code: str, rules: Rules) -> bool:
    """Whether the backend lacks the limit with this code, at some ops if not at all."""
    return code in _WAIVED_AT or (code in rules.codes and bool(rules.rule(code).way_through))


def _is_waivable(error: Diagnostic, op: Operation | None, rules: Rules) -> bool:
    if error.code in _WAIVED_AT:
        return op is not None and _WAIVED_AT[error.code](op)
    return may_be_waived(error.code, rules)


def _is_between_integers(op: Operation) -> bool:
    types = (value.type for value in (op.operands[0], *op.results))
    return all(type and integer_bits(scalar(type.element or "")) for type in types)


#: Limits that hold here too at other ops, for which A5 may have no instruction. Any integer can be
#: clamped and resized, and a gather only moves bits.
_WAIVED_AT: dict[str, Callable[[Operation], bool]] = {
    "conversion-lowering": _is_between_integers,
    "element-lowering": lambda op: op.name == "pto.vmi.vgather",
}
