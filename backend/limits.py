"""The limits of PTOAS that this backend lacks, and that therefore need not stop it."""

from __future__ import annotations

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


def _is_waivable(error: Diagnostic, op: Operation | None, rules: Rules) -> bool:
    """Most rules say so themselves. Two bind only where A5 has no instruction to use."""
    if op and error.code == "conversion-lowering":  # any integer can be clamped and resized
        types = (value.type for value in (op.operands[0], *op.results))
        return all(type and integer_bits(scalar(type.element or "")) for type in types)
    if op and error.code == "element-lowering":  # a gather only moves bits
        return op.name == "pto.vmi.vgather"
    return error.code in rules.codes and bool(rules.rule(error.code).way_through)
