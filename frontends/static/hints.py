"""Finds the types of the names that hold registers in a Python file, for an editor to show."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.check import parse_kernels
from ptoas_check.frontends.static.driver import Driver
from ptoas_check.frontends.static.evaluator import Evaluator
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.kernel import KernelValue, Variable
from ptoas_check.validator.diagnostics.model import Report, Span
from ptoas_check.validator.ir import Value
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source


class TypeHint(NamedTuple):
    """A name that holds a register or a mask."""

    span: Span
    name: str
    type_text: str
    #: Whether the name is assigned here.
    definition: bool


def analyse_python(source: Source, settings: Settings) -> tuple[Report, tuple[TypeHint, ...]]:
    """Returns the report of `check_python`, and the hints in source order."""
    if isinstance(file := parse_kernels(source, settings), Report):
        return file, ()
    evaluator = _HintingEvaluator(file, settings)
    return Driver(evaluator).run(as_script=True), tuple(sorted(evaluator.hints()))


class _HintingEvaluator(Evaluator):
    def __init__(self, file: PythonFile, settings: Settings) -> None:
        super().__init__(file, settings)
        self._registers: dict[ast.Name | ast.arg, list[tuple[Value, Trace]]] = {}

    def hint(self, node: ast.Name | ast.arg, value: object) -> None:
        if isinstance(value, Variable) and isinstance(getattr(node, "ctx", None), ast.Store):
            value = value.load()
        if self.scope.file is self.file and isinstance(value, KernelValue) and value.is_register:
            self._registers.setdefault(node, []).append((value.value, self.trace))

    def hints(self) -> Iterator[TypeHint]:
        for node, held in self._registers.items() if self.findings.sessions else ():
            spelling = (held[0][1].session or self.findings.sessions[0]).spelling
            texts = dict.fromkeys(spelling.type(value.type) for value, _ in held if value.type)
            name, span = node.arg if isinstance(node, ast.arg) else node.id, self.file.span(node)
            span = span._replace(end_line=span.line, end_column=span.column + len(name))
            known = [text for text in texts if "?" not in text]
            defines = isinstance(node, ast.arg) or isinstance(node.ctx, ast.Store)
            yield TypeHint(span, name, " | ".join(known or texts), defines)
