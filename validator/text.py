"""Checks IR text: reads it, holds each statement to the types that it lists, and verifies it."""

from collections.abc import Iterator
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
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Syntax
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
            if isinstance(op, ParsedOperation) and (found := statements.check(op)):
                checker.report(found)
        checker.report(checker.analyse(section))


class _Statements:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._rules = checker, checker.rules
        #: Statements outside the rules that have nothing to report.
        self._plain: set[Syntax] = set()
        self._misused: set[tuple[Value, Type]] = set()
        self._declared: set[tuple[Operation | None, Type | None]] = set()

    def check(self, op: ParsedOperation) -> list[Diagnostic]:
        syntax = op.syntax
        misused = []
        for value, type in zip(op.operands, syntax.operand_types, strict=False):
            if value.type is not type and type:
                # A value whose definition did not say its type has the type of its first use.
                if surely_differ(value.type, type):
                    misused.append((value, type))
                else:
                    value.type = type
        if misused or syntax.fault:
            if not op.name.startswith(VMI_PREFIX):
                self._checker.malformed.add(op)
            # One mistake in a definition gives one message, however many ops use the value.
            fresh = [use for use in misused if use not in self._misused]
            self._misused.update(fresh)
            if misused and not fresh:
                self._skip(op, "it uses a value as the wrong type, as an earlier op does")
            return [self._checker.structure.mismatch(op, *use) for use in fresh]
        if syntax in self._plain:
            return []
        if syntax.roles is not None and op.name not in dialects.OPS:
            # A statement's values may not fit its roles, as `%a#1` of one result may not.
            return self._checker.verify(op, syntax) if len(op.operands) == len(op.roles) else []
        return list(self._other_faults(op))

    def _other_faults(self, op: ParsedOperation) -> Iterator[Diagnostic]:
        checker, syntax = self._checker, op.syntax
        illegal = [type for type in syntax.vmi_types if checker.is_illegal(type)]
        yield from self._declaration_faults(op, illegal)
        types = [value.type for value in (*op.operands, *op.results) if value.type]
        is_modelled = op.name in dialects.OPS and not syntax.is_opaque
        if is_modelled and (found := list(checker.structure.operand_faults(op))):
            checker.malformed.add(op)
            yield from found
        elif syntax.is_opaque:
            self._skip(op, f"this form of `{op.name}` is not modelled")
        elif any(type.is_virtual for type in types) and not (
            is_modelled and _carries_registers(op)
        ):
            yield from self._unmodelled_faults(op)
        elif is_modelled:
            if not illegal and len(syntax.operand_types) == len(op.operands):
                self._plain.add(syntax)
        elif checker.is_missing(op.name) or self._rules.family(op.name):
            yield from checker.verify(op)
        elif meant := _modelled_like(op.name, self._rules):
            self._skip(op, f"`{op.name}` is not modelled, though `{meant}` is")
        else:
            yield from checker.verify(op)

    def _unmodelled_faults(self, op: ParsedOperation) -> Iterator[Diagnostic]:
        """For an op of another dialect that touches a VMI value."""
        dialect, _, last = op.name.rpartition(".")
        logical = [name for name in self._rules.op_names if name.startswith(VMI_PREFIX)]
        meant = closest(op.name, logical, _NEAR_MISS)
        rule = self._rules.op(VMI_PREFIX + last)
        if rule and (not rule.legacy or dialect in ("vmi", "pto")):
            meant = rule.name
        if meant:
            words = {"op": f"`{op.name}`", "reason": f" on VMI values; did you mean `{meant}`?"}
            found = diagnostic(self._rules, "unknown-op", op.span, **words)
            yield found._replace(related=tuple(op.context()))
        else:
            self._skip(op, f"`{op.name}` is not modelled, and it touches a VMI value")

    def _skip(self, op: ParsedOperation, reason: str) -> None:
        self._checker.count(op.span, reason)

    def _declaration_faults(self, op: ParsedOperation, illegal: list[Type]) -> Iterator[Diagnostic]:
        """Reports the VMI types that another dialect's op spells out, once in each function."""
        if not illegal:
            return
        function = next((each for each in (op, *op.ancestors()) if each.name == "func.func"), None)
        declared = self._declared
        declared.update((function, value.type) for value in op.operands if value.producer)
        values = (*(each for block in op.blocks for each in block.arguments), *op.results)
        for type in illegal:
            if (function, type) not in declared:
                declared.add((function, type))
                name = next((value.name for value in values if value.type == type), None)
                yield from self._checker.declare(Value(type, name), op.span_of(type))


@lru_cache(maxsize=1 << 10)
def _modelled_like(name: str, rules: Rules) -> str | None:
    return closest(name, [*dialects.OPS, *rules.op_names], _SLIP)


def _carries_registers(op: Operation) -> bool:
    """Whether the analyses follow registers through this modelled op."""
    return op.name.startswith(("func.", "scf.", "cf.")) or op.name == "arith.select"
