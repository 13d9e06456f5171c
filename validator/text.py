"""Checks IR text: reads it, holds each statement to the types that it lists, and verifies it."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from ptoas_check.rules.errors import closest
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.core import Operation, Program, Value, walk
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.structure import surely_differ
from ptoas_check.validator.ir.types import Type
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
                checker.report(statements.faults(op))
        checker.report(checker.analyse(section))


class _Statements:
    """Finds the faults that only text can have, and passes the other ops on to the checker."""

    def __init__(self, checker: Checker) -> None:
        self._checker, self._rules = checker, checker.rules
        self._misused: set[tuple[Value, Type]] = set()
        self._declared: set[tuple[Operation | None, Type | None]] = set()

    def faults(self, op: ParsedOperation) -> Iterable[Diagnostic]:
        syntax, misused = op.syntax, _misused_operands(op)
        if syntax.roles is not None and len(op.operands) != len(op.roles):
            reason = f"it names {len(op.operands)} operands where it has places for {len(op.roles)}"
            return self._malformed(op, [diagnostic(self._rules, "syntax", op, reason=reason)])
        if misused or syntax.fault:
            # One mistake in a definition gives one message, however many ops use the value.
            fresh = [use for use in misused if use not in self._misused]
            self._misused.update(fresh)
            if misused and not fresh:
                self._checker.count(
                    op.span, "it uses a value as the wrong type, as an earlier op does"
                )
            return self._malformed(
                op, [self._checker.structure.mismatch(op, *use) for use in fresh]
            )
        if syntax.roles is not None and op.name not in dialects.OPS:
            return self._checker.verify(op, syntax)
        return [*self._declaration_faults(op), *self._other_faults(op)]

    def _malformed(self, op: Operation, faults: list[Diagnostic]) -> list[Diagnostic]:
        if not op.name.startswith(VMI_PREFIX):
            self._checker.malformed.add(op)
        return faults

    def _other_faults(self, op: ParsedOperation) -> list[Diagnostic]:
        checker, is_modelled = self._checker, op.name in dialects.OPS
        if op.syntax.is_opaque:
            checker.count(op.span, f"this form of `{op.name}` is not modelled")
            return []
        if is_modelled and (faults := list(checker.structure.operand_faults(op))):
            return self._malformed(op, faults)
        # The analyses follow registers through control flow and choices.
        is_followed = is_modelled and op.name.startswith(("func.", "scf.", "cf.", "arith.select"))
        kinds = {value.kind for value in (*op.operands, *op.results)}
        if kinds & {"vreg", "mask"} and not is_followed:
            return self._unmodelled_faults(op)
        is_known = is_modelled or checker.is_missing(op.name) or self._rules.family(op.name)
        if not is_known and (meant := _modelled_like(op.name, self._rules)):
            checker.count(op.span, f"`{op.name}` is not modelled, though `{meant}` is")
            return []
        return checker.verify(op)

    def _unmodelled_faults(self, op: ParsedOperation) -> list[Diagnostic]:
        """For an op of another dialect that touches a VMI value."""
        dialect, _, last = op.name.rpartition(".")
        logical = [name for name in self._rules.op_names if name.startswith(VMI_PREFIX)]
        meant = closest(op.name, logical, _NEAR_MISS)
        rule = self._rules.op(VMI_PREFIX + last)
        if rule and (not rule.legacy or dialect in ("vmi", "pto")):
            meant = rule.name
        if not meant:
            self._checker.count(op.span, f"`{op.name}` is not modelled, and it touches a VMI value")
            return []
        reason = f" on VMI values; did you mean `{meant}`?"
        return [diagnostic(self._rules, "unknown-op", op, op=f"`{op.name}`", reason=reason)]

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
