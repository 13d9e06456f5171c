"""Checks a Python file's kernels without running it, and without either frontend."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from ptoas_check.frontends.static.project import imports_kernels, mentions_frontend
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Report, Span, Unchecked
from ptoas_check.validator.settings import Settings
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
    from ptoas_check.frontends.common.syntax import PythonFile
    from ptoas_check.frontends.static.evaluator import Evaluator

    try:
        file = PythonFile(source.path, source.text)
    except SyntaxError as error:
        return _syntax_error(source, settings, error), ()
    except (RecursionError, MemoryError):
        raise UnreadableError("it is nested too deeply for Python to parse") from None
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    evaluator = Evaluator(file, settings)
    evaluator.hints = {} if with_hints else None
    evaluator.run(as_script)
    return _report(source, evaluator), _hints(evaluator)


def _syntax_error(source: Source, settings: Settings, error: SyntaxError) -> Report:
    span = Span(source.path, error.lineno or 1, max(error.offset or 1, 1))
    found = diagnostic(settings.load_rules(), "syntax", span, reason=error.msg)
    return Report(source.path, (found,), source=source.text)


def _report(source: Source, evaluator: Evaluator) -> Report:
    from ptoas_check.frontends.common.relocate import seen_from

    sessions = [library.session for library in evaluator.libraries.values()]
    found = seen_from(source.path, (each for session in sessions for each in session.finish()))
    gaps: dict[Span, Unchecked] = {}
    for gap in (*(each for s in sessions for each in s.unchecked), *evaluator.abandoned):
        gaps.setdefault(gap.span, gap)
    here = tuple(each for each in found if each.span.path == source.path)
    return Report(source.path, here, tuple(sorted(gaps.values())), source.text)


def _hints(evaluator: Evaluator) -> tuple[TypeHint, ...]:
    import ast

    from ptoas_check.frontends.common.scalars import is_register

    if not evaluator.hints or not evaluator.libraries:
        return ()
    dialect = max(
        evaluator.libraries.values(), key=lambda each: len(each.session.used)
    ).session.spelling
    hints = []
    for node, values in evaluator.hints.items():
        texts = dict.fromkeys(dialect.type(v.type) for v in values if v.type and is_register(v))
        if not texts:
            continue
        name, span = node.arg if isinstance(node, ast.arg) else node.id, evaluator.file.span(node)
        span = span._replace(end_line=span.line, end_column=span.column + len(name))
        known = [text for text in texts if "?" not in text]
        defines = isinstance(node, ast.arg) or isinstance(node.ctx, ast.Store)
        hints.append(TypeHint(span, name, " | ".join(known or texts), defines))
    return tuple(sorted(hints))
