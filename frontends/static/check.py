"""Checks a Python file's kernels without running it, and without either frontend."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.frontends.static.grammar import syntax_fault
from ptoas_check.frontends.static.project import (
    imports_kernels,
    mentions_frontend,
    mentions_vector_ops,
)
from ptoas_check.validator.diagnostics.model import Report, Span, Unchecked
from ptoas_check.validator.settings import PTO, Settings
from ptoas_check.validator.source import Source, UnreadableError

if TYPE_CHECKING:
    from ptoas_check.frontends.static.evaluator import Evaluator

MAX_PYTHON_CHARACTERS = 4 * 1024 * 1024


class TypeHint(NamedTuple):
    """A name that holds a register or a mask."""

    span: Span
    name: str
    type_text: str
    #: Whether the name is assigned here.
    definition: bool


def check_python(source: Source, settings: Settings, *, as_script: bool = True) -> Report:
    """Raises `UnreadableError` only for text past a limit."""
    return _analyse(source, settings, as_script, with_hints=False)[0]


def analyse_python(source: Source, settings: Settings) -> tuple[Report, tuple[TypeHint, ...]]:
    """The report, and the types that an editor can show."""
    return _analyse(source, settings, as_script=True, with_hints=True)


def _analyse(
    source: Source, settings: Settings, as_script: bool, with_hints: bool
) -> tuple[Report, tuple[TypeHint, ...]]:
    if not mentions_frontend(source.text) and not imports_kernels(source.path, source.text):
        return Report(source.path, source=source.text), ()
    if len(source.text) > MAX_PYTHON_CHARACTERS:
        raise UnreadableError(
            f"it is past the limit of {MAX_PYTHON_CHARACTERS >> 20} MiB of Python"
        )
    from ptoas_check.frontends.common.surface import op_names
    from ptoas_check.frontends.common.syntax import PythonFile
    from ptoas_check.frontends.static.driver import Driver
    from ptoas_check.frontends.static.evaluator import Evaluator

    try:
        file = PythonFile(source.path, source.text)
    except SyntaxError as error:
        found = syntax_fault(error, source.path, settings.load_rules())
        return Report(source.path, (found,), source=source.text), ()
    except (RecursionError, MemoryError):
        raise UnreadableError("it is nested too deeply for Python to parse") from None
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    has_ops = mentions_vector_ops(source.text, op_names(settings.load_rules()))
    if not has_ops and not imports_kernels(source.path, source.text):
        return Report(source.path, source=source.text), ()
    evaluator = Evaluator(file, settings)
    evaluator.hints = {} if with_hints else None
    gaps = Driver(evaluator).run(as_script)
    return _report(source, evaluator, gaps), _hints(evaluator)


def _report(source: Source, evaluator: Evaluator, gaps: Iterable[Unchecked]) -> Report:
    from ptoas_check.frontends.common.relocate import relocated

    sessions, found = (
        evaluator.findings.sessions,
        relocated(source.path, evaluator.findings.reported()),
    )
    releases = (session.settings.ptoas for session in sessions if session.settings.compiler == PTO)
    return Report(
        source.path,
        tuple(fault for fault in found if fault.span.path == source.path),
        _once_for_a_place(chain(*(session.unchecked for session in sessions), gaps)),
        source.text,
        _once_for_a_place(chain(*(session.unknown_addresses for session in sessions))),
        tuple(chain(*(session.silenced for session in sessions))),
        next(releases, None),
    )


def _once_for_a_place(gaps: Iterable[Unchecked]) -> tuple[Unchecked, ...]:
    first: dict[Span, Unchecked] = {}
    for gap in gaps:
        first.setdefault(gap.span, gap)
    return tuple(sorted(first.values()))


def _hints(evaluator: Evaluator) -> tuple[TypeHint, ...]:
    import ast

    if not evaluator.hints or not evaluator.findings.sessions:
        return ()
    spelling = max(
        evaluator.findings.sessions, key=evaluator.findings.ops_built.__getitem__
    ).spelling
    hints = []
    for node, values in evaluator.hints.items():
        texts = dict.fromkeys(spelling.type(value.type) for value in values if value.type)
        name, span = node.arg if isinstance(node, ast.arg) else node.id, evaluator.file.span(node)
        span = span._replace(end_line=span.line, end_column=span.column + len(name))
        known = [text for text in texts if "?" not in text]
        defines = isinstance(node, ast.arg) or isinstance(node.ctx, ast.Store)
        hints.append(TypeHint(span, name, " | ".join(known or texts), defines))
    return tuple(sorted(hints))
