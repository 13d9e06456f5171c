"""Words a Python syntax error."""

import sys

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Span


def syntax_fault(error: SyntaxError, path: str, rules: Rules) -> Diagnostic:
    """The help names the running Python, since the syntax may be right for a later one."""
    span = Span(path, error.lineno or 1, max(error.offset or 1, 1))
    running = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    help = f"mend the statement; if its syntax is newer than {running}, run with a later Python"
    return diagnostic(rules, "syntax", span, reason=error.msg)._replace(help=help)
