"""Checks IR text: reads it, and hands each op that the rules know to the engine."""

from __future__ import annotations

from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Report
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Program, in_source_order
from ptoas_check.validator.ir.scalars import Facts
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, Sources


def check_program(source: Source, settings: Settings) -> tuple[Program, Report]:
    """Raises `UnreadableError` only for text past a limit."""
    checker = Checker(settings, IR, Sources(source))
    program = read_program(source, checker.rules)
    checker.report(program.diagnostics)
    for section in program.sections:
        _check_section(in_source_order(section), checker)
    return program, Report(source.path, checker.finish(), tuple(checker.unchecked), source.text)


def _check_section(ops: list[ParsedOperation], checker: Checker) -> None:
    facts = Facts(ops)
    declared: set[Type] = set()
    for op in ops:
        syntax = op.syntax
        agrees = True
        for value, type in zip(op.operands, syntax.operand_types, strict=False):
            if value.type is not type and type and value.type != type:
                agrees &= _reconcile(op, value, type, checker)
        # A statement's values may not fit its roles, as `%a#1` of one result may not.
        if agrees and syntax.roles is not None and len(op.operands) == len(syntax.roles):
            checker.check(op, syntax)
            continue
        facts.learn(op)
        for value in op.operands:
            checker.keep(value)
        if op.name == "func.func":
            checker.end_function()
            declared.clear()
        if syntax.vmi_types:
            _declare_types(op, checker, declared)


def _reconcile(op: ParsedOperation, value: Value, used_as: Type, checker: Checker) -> bool:
    """A value whose definition did not say its type has the type of its first use."""
    defined = value.type
    if defined is None or not _surely_differ(defined, used_as):
        value.type = used_as
        return True
    checker.report([_mismatch(op, value, defined, used_as, checker)])
    return False


def _surely_differ(defined: Type, used_as: Type) -> bool:
    if "other" in (defined.kind, used_as.kind):
        return False
    if defined.kind == used_as.kind == "memref":  # its text can be spelt in many ways
        return (defined.element, defined.space) != (used_as.element, used_as.space)
    return True


def _mismatch(
    op: ParsedOperation, value: Value, defined: Type, used_as: Type, checker: Checker
) -> Diagnostic:
    given, used = IR.type(defined), IR.type(used_as)
    words = {"value": f"`{value.name}`", "given": given, "other_given": used}
    origin = [Label(value.producer.span, f"defined as {given}")] if value.producer else []
    return diagnostic(checker.rules, "type-mismatch", op.span, **words)._replace(
        value=value.name, given=given, expected=(used,), related=(*origin, *op.context())
    )


def _declare_types(op: ParsedOperation, checker: Checker, declared: set[Type]) -> None:
    """Checks the VMI types that another dialect's op spells out, once in each function."""
    arguments = [value for region in op.regions for block in region for value in block.arguments]
    names = {value.type: value.name for value in reversed([*arguments, *op.results])}
    declared.update(value.type for value in op.operands if value.type and value.producer)
    for type in op.syntax.vmi_types:
        if type not in declared and type.is_virtual:
            declared.add(type)
            value = Value(type, names.get(type))
            if checker.is_illegal(type):
                checker.declare(value, op.span_of(type))
