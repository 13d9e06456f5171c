"""Checks IR text: reads it, holds each statement to the types that it lists, and verifies it."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from ptoas_check.rules.errors import closest
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir import Operation, Program, Type, Value, dialects, walk
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.structure import surely_differ
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, Sources

#: How alike two names must be for one to pass for the other, of a VMI op and of any other op.
_NEAR_MISS, _SLIP = 0.85, 0.92


def check_source(source: Source, settings: Settings) -> tuple[Program, Report]:
    """Raises `UnreadableError` only for text past a limit."""
    checker = Checker(settings, IR, Sources(source))
    program = read_program(source, checker.rules)
    checker.report(program.diagnostics)
    check_parsed(program, checker)
    return program, checker.finished_report(source)


def check_parsed(program: Program, checker: Checker) -> None:
    statements = _Statements(checker)
    for section in program.sections:
        for op in walk(section):
            if isinstance(op, ParsedOperation):
                statements.check(op)
        checker.report(checker.analyse(section))


class _Statements:
    """Finds the faults that only text can have, and passes the other ops on to the checker."""

    def __init__(self, checker: Checker) -> None:
        self._checker, self._rules = checker, checker.rules
        self._misused: set[tuple[Value, Type]] = set()
        self._declared: set[tuple[Operation | None, Type | None]] = set()

    def check(self, op: ParsedOperation) -> None:
        checker, syntax = self._checker, op.syntax
        misused = _misused_operands(op)
        if syntax.misfit and checker.is_measured:
            self._refuse(op, [diagnostic(self._rules, "syntax", op, reason=syntax.misfit)])
        elif misused or syntax.fault:
            # A mistake in a definition gives one message, however many ops use the value.
            fresh = [use for use in misused if use not in self._misused]
            self._misused.update(fresh)
            self._refuse(op, [checker.structure.mismatch(op, *use) for use in fresh])
            if misused and not fresh:
                checker.count(op.span, "it uses a value as the wrong type, as an earlier op does")
        elif syntax.roles is not None and op.name not in dialects.OPS:
            checker.report(checker.verify(op, syntax))
        else:
            checker.report(self._declaration_faults(op))
            self._check_without_rule(op)

    def _refuse(self, op: Operation, faults: Iterable[Diagnostic]) -> None:
        self._checker.report(faults)
        if not op.name.startswith(VMI_PREFIX):
            self._checker.malformed.add(op)

    def _check_without_rule(self, op: ParsedOperation) -> None:
        checker, is_modelled = self._checker, op.name in dialects.OPS
        # The analyses follow registers through control flow and choices.
        is_followed = is_modelled and op.name.startswith(("func.", "scf.", "cf.", "arith.select"))
        touches_vmi = any(value.kind in ("vreg", "mask") for value in (*op.operands, *op.results))
        is_known = is_modelled or checker.is_missing(op.name) or self._rules.family(op.name)
        if op.syntax.is_opaque:
            checker.count(op.span, f"this form of `{op.name}` is not modelled")
        elif is_modelled and (faults := list(checker.structure.operand_faults(op))):
            self._refuse(op, faults)
        elif touches_vmi and not is_followed:
            self._check_foreign(op)
        elif not is_known and (meant := _modelled_like(op.name, self._rules)):
            checker.count(op.span, f"`{op.name}` is not modelled, though `{meant}` is")
        else:
            checker.report(checker.verify(op))

    def _check_foreign(self, op: Operation) -> None:
        """Reports a foreign op on VMI values if it looks like a misspelt VMI op, or counts it."""
        dialect, _, last = op.name.rpartition(".")
        logical = [name for name in self._rules.op_names if name.startswith(VMI_PREFIX)]
        meant = closest(op.name, logical, _NEAR_MISS)
        rule = self._rules.op(VMI_PREFIX + last)
        if rule and (not rule.legacy or dialect in ("vmi", "pto")):
            meant = rule.name
        if meant:
            words = {"op": f"`{op.name}`", "reason": f" on VMI values; did you mean `{meant}`?"}
            self._checker.report([diagnostic(self._rules, "unknown-op", op, **words)])
        else:
            self._checker.count(op.span, f"`{op.name}` is not modelled, and it touches a VMI value")

    def _declaration_faults(self, op: ParsedOperation) -> Iterator[Diagnostic]:
        """Reports the VMI types that another dialect's op spells out, once in each function."""
        if not (illegal := list(filter(self._checker.is_illegal, op.syntax.vmi_types))):
            return
        function = next((holder for holder in op.lineage() if holder.name == "func.func"), None)
        declared = self._declared
        declared.update((function, value.type) for value in op.operands if value.producer)
        values = (*(value for block in op.blocks for value in block.arguments), *op.results)
        for type in illegal:
            if (function, type) not in declared:
                declared.add((function, type))
                name = next((value.name for value in values if value.type == type), None)
                yield from self._checker.declare(Value(type, name), op.span_of(type))


@lru_cache(maxsize=1 << 10)
def _modelled_like(name: str, rules: Rules) -> str | None:
    return closest(name, [*dialects.OPS, *rules.op_names], _SLIP)


def _misused_operands(op: ParsedOperation) -> list[tuple[Value, Type]]:
    """The operands that are listed with a wrong type. One without a type takes the listed one."""
    misused = []
    for value, type in zip(op.operands, op.syntax.operand_types, strict=False):
        if type and surely_differ(value.type, type):
            misused.append((value, type))
        elif type:
            value.type = type
    return misused
