"""Checks a Python file's kernels without running it, and without either frontend."""

import sys

from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static import project
from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, UnreadableError

MAX_PYTHON_CHARACTERS = 4 * 1024 * 1024


def check_python(source: Source, settings: Settings, *, as_script: bool = True) -> Report:
    """Checks a file. Raises `UnreadableError` only for text past a limit."""
    if isinstance(file := parse_kernels(source, settings), Report):
        return file
    from ptoas_check.frontends.static.driver import Driver
    from ptoas_check.frontends.static.evaluator import Evaluator

    return Driver(Evaluator(file, settings)).run(as_script)


def parse_kernels(source: Source, settings: Settings) -> PythonFile | Report:
    """Parses a file, or returns its final report if it has no kernels or does not parse."""
    path, text = source.path, source.text
    if not project.mentions_frontend(text) and not project.imports_kernels(path, text):
        return Report(path, source=text)
    if len(text) > MAX_PYTHON_CHARACTERS:
        limit = MAX_PYTHON_CHARACTERS >> 20
        raise UnreadableError(f"it is past the limit of {limit} MiB of Python")
    try:
        file = PythonFile(path, text)
    except SyntaxError as error:
        return Report(path, (syntax_fault(error, path, settings.load_rules()),), source=text)
    except (RecursionError, MemoryError):
        raise UnreadableError("it is nested too deeply for Python to parse") from None
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    has_ops = project.mentions_vector_ops(text, settings.load_rules().builders)
    return file if has_ops or project.imports_kernels(path, text) else Report(path, source=text)


def syntax_fault(error: SyntaxError, path: str, rules: Rules) -> Diagnostic:
    """Describes a syntax error. The help names the running Python: a later one may accept it."""
    span = Span(path, error.lineno or 1, max(error.offset or 1, 1))
    running = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    help = f"mend the statement; if its syntax is newer than {running}, run with a later Python"
    return diagnostic(rules, "syntax", span, help=help, reason=error.msg)
