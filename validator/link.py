"""Joins modules into one. It reads their text, so no MLIR object is shared or changed."""

import os
from collections.abc import Sequence
from typing import Protocol

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Label, Report, Span
from ptoas_check.validator.ir import VERBATIM, Operation, Program
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.parser.comments import insert_comments
from ptoas_check.validator.ir.printer import print_ops
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import Source, source_of, with_bytes_escaped
from ptoas_check.validator.text import check_source

_MODULE, _TARGET = "builtin.module", "pto.target_arch"


class PtodslKernel(Protocol):
    """A PTODSL kernel, or one of its compiled specialisations."""

    def mlir_text(self) -> str: ...


def merge(*modules: str | os.PathLike[str] | PtodslKernel, settings: Settings | None = None) -> str:
    """IR text of one module that holds each of `modules`: IR text, a path or a PTODSL kernel.

    Raises `IllegalKernelError` if one is illegal, if their targets differ, or if two define the
    same public function.
    """
    if not modules:
        raise ValueError("there is nothing to merge")
    sources = [_source(module, number) for number, module in enumerate(modules, 1)]
    return with_bytes_escaped(merged(sources, settings or resolve_settings())[0])


def _source(module: object, number: int) -> Source:
    given = module.mlir_text() if hasattr(module, "mlir_text") else module
    if not isinstance(given, str | os.PathLike):
        kind = type(module).__name__
        raise TypeError(f"module {number} is a {kind}, not IR text, a path or a PTODSL kernel")
    return source_of(given, f"<module {number}>")


def merged(sources: Sequence[Source], settings: Settings) -> tuple[str, list[Report]]:
    """The text, and each input's report, which may hold warnings."""
    checked = [check_source(source, settings) for source in sources]
    for _, report in checked:
        if report.errors:
            raise IllegalKernelError(report.diagnostics, report.source)
    programs = [program for program, _ in checked]
    _refuse_conflicts(programs, rules := settings.load_rules())
    target = next((op.target for program in programs for op in program.walk() if op.target), None)
    target = target or settings.target
    builder = Builder()
    with builder.region(_MODULE, (), {_TARGET: target} if target else {}):
        for program in programs:
            # Data that no op holds must stay at the top of the file.
            for section in program.sections:
                builder.top.operations[:0] = [op for op in section if op.name == VERBATIM]
                section[:] = [op for op in section if op.name != VERBATIM]
            insert_comments(program)
            for section in program.sections:
                _add_modules(builder, section)
    text = print_ops(builder.top.operations, rules)
    return text, [report for _, report in checked]


def _add_modules(builder: Builder, ops: Sequence[Operation]) -> None:
    """Adds one input in modules of its own, so that its private names stay apart."""
    if not _are_modules(ops):
        with builder.region(_MODULE) as module:
            module.body.operations = list(ops)
        return
    for op in ops:
        if op.regions and op.attributes.keys() <= {_TARGET} and _are_modules(op.body.operations):
            _add_modules(builder, op.body.operations)  # it only groups others
        else:
            builder.insert(op)


def _are_modules(ops: Sequence[Operation]) -> bool:
    return all(op.name in (_MODULE, VERBATIM) for op in ops)


def _refuse_conflicts(programs: Sequence[Program], rules: Rules) -> None:
    def refuse(program: Program, span: Span, reason: str, *labels: Label) -> None:
        fault = diagnostic(rules, "merge-conflict", span, *labels, reason=reason)
        raise IllegalKernelError([fault], program.source.text)

    first: Operation | None = None  # the first function that has a target
    entries: dict[str, Operation] = {}
    for program in programs:
        if not (functions := [op for op in program.walk() if op.name == "func.func"]):
            refuse(program, Span(program.source.path, 1), "it holds no function")
        for op in functions:
            first = first or (op if op.target else None)
            if first and op.target not in (None, first.target):
                label = Label(first.span, f"for {first.target}")
                reason = f"`{op.symbol}` is for {op.target}, but `{first.symbol}` is {label.text}"
                refuse(program, op.span, reason, label)
        # One input may have a kernel's cube and vector halves under one name.
        public = {op.symbol: op for op in functions if op.symbol and _is_exported(op)}
        for name in filter(entries.__contains__, public):
            label = Label(entries[name].span, "first defined here")
            refuse(program, public[name].span, f"`{name}` is defined by two of the modules", label)
        entries.update(public)


def _is_exported(function: Operation) -> bool:
    """Whether a function is a public definition. Each kernel has its own PTODSL helpers."""
    attributes = function.attributes
    is_public = attributes.get("sym_visibility", "public") == "public"
    return bool(function.regions and is_public and "pto.ptodsl.callable_kind" not in attributes)
