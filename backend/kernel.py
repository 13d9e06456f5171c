"""The backend's input: a program that `check` has passed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ptoas_check.backend.a2a3.tiles import TARGETS
from ptoas_check.backend.errors import Fault
from ptoas_check.backend.statements import functions_of
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import IllegalKernelError, Report, Span
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.ir.parser.syntax import Program
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, UnreadableError
from ptoas_check.validator.text import check_program


def is_buffer(type: Type | None) -> bool:
    """A pointer, or a memref whose elements are adjacent."""
    if type is None or type.kind != "memref":
        return type is not None and type.kind == "ptr"
    return "strided" not in type.text and "affine_map" not in type.text


def is_kernel(function: Operation) -> bool:
    return not function.attributes.keys().isdisjoint(("pto.kernel", "pto.aicore", "pto.entry"))


class Kernel(NamedTuple):
    """A legal program, with the warnings that it earned."""

    program: Program
    report: Report
    settings: Settings

    @property
    def hardware(self) -> Hardware:
        targets = {op.target or self.settings.target for op in functions_of(self.program)}
        rules, unaligned = self.settings.load_rules(), self.settings.ptoas != "0.60"
        return Hardware.of(rules, not targets.isdisjoint(TARGETS), unaligned)

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """Turns a fault into a diagnostic at its op. No setting or comment can silence one."""
        try:
            yield
        except Fault as fault:
            source, op = self.program.source, fault.op
            span = op.span if op else Span(source.path, 1)
            found = diagnostic(self.settings.load_rules(), fault.code, span, reason=fault.reason)
            found = found._replace(
                help=fault.help or found.help, related=tuple(op.context()) if op else ()
            )
            raise IllegalKernelError([found], source.text) from None


def checked_kernel(source: Source, settings: Settings) -> Kernel:
    if source.path.lower().endswith(".py"):
        raise UnreadableError(f"{source.path} is Python; give the IR that it compiles to")
    program, report = check_program(source, settings)
    if not report.ok:
        raise IllegalKernelError(report.diagnostics, source.text)
    return Kernel(program, report, settings)
