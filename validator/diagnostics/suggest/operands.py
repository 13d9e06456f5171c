"""Help for an operand of the wrong kind or length, and for an op that does not exist."""

from collections.abc import Iterable

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.table import OpRule, Rules, full_name
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, ReplaceCall, Span, WrapOperand
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.verify.match import Finding

_BROADCAST = full_name("vbrc")
#: A help line, and a repair that is certain.
_Advice = tuple[str, ReplaceCall | WrapOperand | None]


def unknown_op(
    rules: Rules, name: str, known: Iterable[str], span: Span, spelling: Spelling, where: str = ""
) -> Diagnostic:
    """`known` are the names that the author could have meant; `where` is like ` in TileLang`."""
    use, help = rules.missing_ops.get(name, (None, None))
    reason = where if use or help else where + did_you_mean(name, known)
    help = f"use `{use}`" if use else help
    fault = diagnostic(rules, "unknown-op", span, help=help, op=f"`{name}`", reason=reason)
    return fault._replace(repair=ReplaceCall(use)) if use and spelling is not IR else fault


def operand_advice(
    rules: Rules, rule: OpRule, op: Operation, finding: Finding, spelling: Spelling
) -> _Advice | None:
    if finding.check or rules.op(_BROADCAST) is None:
        return None
    if finding.code == "operand-kind" and finding.expected == ("vreg",):
        return _for_scalar(rule, op, finding.subject, spelling)
    if finding.code == "lane-mismatch":
        return _for_short_register(rules, op, (finding.subject, finding.other or ""), spelling)
    return None


def _for_scalar(rule: OpRule, op: Operation, role: str, spelling: Spelling) -> _Advice | None:
    value = op.operand(role)
    register = next((operand.type for operand in op.operands if operand.kind == "vreg"), None)
    if not (value and value.type and register and value.kind in ("scalar", "other")):
        return None
    if rule.scalar_form and role == rule.operands[1]:
        function, has_mask = spelling.op(rule.scalar_form), len(op.operands) > 2
        help = f"use `{function}`, which takes a scalar{'' if has_mask else ' and then a mask'}"
        return help, ReplaceCall(function) if has_mask else None
    if value.type.kind != "scalar" and "bare" not in value.type.text:
        return None
    function = spelling.op(_BROADCAST)
    if value.type.element == register.element and register.lanes:
        repair = WrapOperand(role, function, f"size={register.lanes}")
        return f"broadcast it to {register.lanes} lanes with `{function}`", repair
    typed = f"make it {spelling.element(register.element)}, and " if register.element else ""
    return f"{typed}broadcast it with `{function}`", None


def _for_short_register(
    rules: Rules, op: Operation, roles: Iterable[str], spelling: Spelling
) -> _Advice | None:
    """Advice for a reduction's result that is used with a whole register."""
    sized = [
        (value.type.lanes, role, op.name_of(value) or spelling.argument(op.name, role))
        for role in roles
        if (value := op.operand(role)) and value.kind == "vreg" and value.type and value.type.lanes
    ]
    if len(sized) != 2:
        return None
    (short, role, name), (long, _, _) = sorted(sized)
    if short not in rules.sets.get("short_lanes", ()) or long % short:
        return None
    function = spelling.op(_BROADCAST)
    help = f"broadcast `{name}` to {long} lanes with `{function}`"
    if short == 1:
        return help, WrapOperand(role, function, f"size={long}")
    return f"if it holds one value for each group, {help} and `group={short}`", None
