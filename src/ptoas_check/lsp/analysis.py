"""Checks one version of an open document, and finds the types of its names."""

import re
from collections.abc import Iterator

from ptoas_check.api import Language, unreadable
from ptoas_check.frontends.static.hints import TypeHint, analyse_python
from ptoas_check.validator.diagnostics.model import Report, internal_error
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.ir.parser.scanner import NAME
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, UnreadableError, refuse_unreadable
from ptoas_check.validator.text import check_source

_VALUE = re.compile(rf"{NAME}(?:#\d+)?")
_ASSIGNED = re.compile(r"(\s*)(?:([\w, ]+?)\s*=(?!=))?")
_MOST_BROKEN_LINES = 3


class Analysis:
    """The report on a text. A crash of the check is reported too, so the server lives on."""

    def __init__(self, source: Source, language: Language, settings: Settings) -> None:
        self.source, self.language, self.settings = source, language, settings
        self._ops: list[Operation] = []
        self._python_hints: list[TypeHint] = []
        try:
            refuse_unreadable(source.text)
            if language == "ir":
                program, self.report = check_source(source, settings)
                self._ops = program.walk()
            else:
                self.report, self._python_hints = _analyse_half_typed(source, settings)
        except UnreadableError as error:
            self.report = unreadable(source.path, error, settings)
        except Exception as error:
            self.report = Report(source.path, (internal_error(source.path, error),))

    def hints(self, first: int, last: int) -> Iterator[TypeHint]:
        """Yields the typed names between two lines, and perhaps more."""
        yield from self._python_hints
        start, end = self.source.offset(first, 1), self.source.offset(last + 1, 1)
        for op in self._ops:
            if isinstance(op, ParsedOperation) and op.start <= end and start <= op.header_end:
                yield from _named_in(op, self.source)


def _analyse_half_typed(source: Source, settings: Settings) -> tuple[Report, list[TypeHint]]:
    """Checks Python. Lines that do not parse are stubbed, so that other names keep their types."""
    report, hints = analyse_python(source, settings)
    latest, lines, broken = report, source.text.split("\n"), set()
    for _ in range(_MOST_BROKEN_LINES):
        line = next((error.line for error in latest.errors if error.code == "syntax"), None)
        if line is None or line > len(lines):
            break
        broken.add(line)
        start = _ASSIGNED.match(lines[line - 1])
        assert start is not None
        lines[line - 1] = start[1] + (f"{start[2]} = unknown" if start[2] else "pass")
        latest, hints = analyse_python(Source(source.path, "\n".join(lines)), settings)
    return report, [hint for hint in hints if hint.span.line not in broken]


def _named_in(op: ParsedOperation, source: Source) -> Iterator[TypeHint]:
    arguments = op.regions[0][0].arguments if op.regions else []
    values = {value.name: value for value in (*op.operands, *arguments, *op.results)}
    for match in _VALUE.finditer(source.text, op.start, op.header_end):
        if (value := values.get(match[0])) and value.type:
            # Only a register or a mask is worth a label, and a function spells out its own.
            is_new = value.producer is op or (value in arguments and op.name != "func.func")
            labelled = is_new and value.type.kind.endswith(("vreg", "mask"))
            yield TypeHint(source.span(*match.span()), match[0], IR.type(value.type), labelled)
