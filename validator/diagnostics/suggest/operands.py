"""Help for an operand of the wrong kind or length, and for an op that does not exist."""

from collections.abc import Iterable
from typing import NamedTuple

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.table import OpRule, Rules, full_name
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, ReplaceCall, Span, WrapOperand
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.verify.match import Finding

_BROADCAST = full_name("vbrc")


class Advice(NamedTuple):
    help: str
    repair: ReplaceCall | WrapOperand | None = None


def unknown_op(
    rules: Rules, name: str, known: Iterable[str], span: Span, spelling: Spelling, where: str = ""
) -> Diagnostic:
    """`known` are the names that the author could have meant; `where` is like ` in TileLang`."""
    use, help = rules.missing_ops.get(name, (None, None))
    reason = where if use or help else where + did_you_mean(name, known)
    fault = diagnostic(rules, "unknown-op", span, op=f"`{name}`", reason=reason)
    if use:
        repair = None if spelling is IR else ReplaceCall(use)
        return fault._replace(help=f"use `{use}`", repair=repair)
    return fault._replace(help=help or fault.help)


def operand_advice(
    rules: Rules, rule: OpRule, op: Operation, finding: Finding, spelling: Spelling
) -> Advice | None:
    if finding.check or rules.op(_BROADCAST) is None:
        return None
    if finding.code == "operand-kind" and finding.expected == ("vreg",):
        advice = _for_scalar(rule, op, finding.subject, spelling)
    elif finding.code == "lane-mismatch":
        advice = _for_short_register(rules, op, (finding.subject, finding.other or ""), spelling)
    else:
        return None
    return advice and advice._replace(repair=None) if spelling is IR else advice


def _for_scalar(rule: OpRule, op: Operation, role: str, spelling: Spelling) -> Advice | None:
    value = op.operand(role)
    types = [
        operand.type for operand in op.operands if operand.type and operand.type.kind == "vreg"
    ]
    if not (value and value.type and types and value.type.kind in ("scalar", "other")):
        return None
    if rule.scalar_form and role == rule.operands[1]:
        function, has_mask = spelling.op(rule.scalar_form), len(op.operands) > 2
        help = f"use `{function}`, which takes a scalar{'' if has_mask else ' and then a mask'}"
        return Advice(help, ReplaceCall(function) if has_mask else None)
    if value.type.kind != "scalar" and "bare" not in value.type.text:
        return None
    function, (register, *_) = spelling.op(_BROADCAST), types
    if value.type.element == register.element and register.lanes:
        repair = WrapOperand(role, function, f"size={register.lanes}")
        return Advice(f"broadcast it to {register.lanes} lanes with `{function}`", repair)
    typed = f"make it {spelling.element(register.element)}, and " if register.element else ""
    return Advice(f"{typed}broadcast it with `{function}`")


def _for_short_register(
    rules: Rules, op: Operation, roles: Iterable[str], spelling: Spelling
) -> Advice | None:
    """Advice for a reduction's result that is used with a whole register."""
    sized = [
        (value.type.lanes, role, op.name_of(value) or spelling.argument(op.name, role))
        for role in roles
        if (value := op.operand(role)) and value.type and value.type.kind == "vreg"
        if value.type.lanes
    ]
    if len(sized) != 2:
        return None
    (short, role, name), (long, _, _) = sorted(sized)
    if short not in rules.sets.get("short_lanes", ()) or long % short:
        return None
    function = spelling.op(_BROADCAST)
    help = f"broadcast `{name}` to {long} lanes with `{function}`"
    if short == 1:
        return Advice(help, WrapOperand(role, function, f"size={long}"))
    return Advice(f"if it holds one value for each group, {help} and `group={short}`")
