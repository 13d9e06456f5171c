"""Words a syntax error. The syntax may be right, but newer than the Python that is running."""

from __future__ import annotations

import re
import sys

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.source import Sources

#: The version, the feature, and patterns for the line and for the parser's message.
_FEATURES = (
    ((3, 11), "`except*`", r"\s*except\s*\*", ""),
    ((3, 11), "`*` in a subscript", r".*\w\[([^\[\]()]*,)?\s*\*\w", "invalid syntax"),
    ((3, 12), "the `type` statement", r"\s*type\s+\w+\s*(\[.*\])?\s*=", ""),
    ((3, 12), "a list of type parameters", r"\s*(async\s+)?(def|class)\s+\w+\s*\[", ""),
    (
        (3, 12),
        "an f-string with its own quotes in a field",
        r""".*\b[rR]?[fF][rR]?(["'])(?:(?!\1).)*\{(?:(?!\1)[^}])*\1.*\}""",
        "",
    ),
    (
        (3, 12),
        "an f-string with a backslash or a comment in a field",
        "",
        "f-string expression part",
    ),
    (
        (3, 12),
        "an f-string with a line break in a field",
        r""".*\b[rR]?[fF][rR]?["'].*\{\s*$""",
        "unterminated",
    ),
    ((3, 14), "a template string", r""".*(?<![\w"'\\])[rR]?[tT][rR]?["']""", "invalid syntax"),
    ((3, 14), "`except` with several types and no brackets", "", "multiple exception types"),
)


def syntax_fault(error: SyntaxError, path: str, sources: Sources, rules: Rules) -> Diagnostic:
    """Names the version of Python that the faulty line seems to need, if that is the cause."""
    span = Span(path, error.lineno or 1, max(error.offset or 1, 1))
    found = diagnostic(rules, "syntax", span, reason=error.msg)
    line = sources.line(path, span.line) or ""
    for version, feature, written, message in _FEATURES:
        if sys.version_info < version and message in error.msg and re.match(written, line[:400]):
            needed, running = ("{}.{}".format(*each) for each in (version, sys.version_info))
            return found._replace(
                message=f"{feature} needs Python {needed}, and ptoas-check is running on {running}",
                help=f"run ptoas-check with Python {needed} or later",
            )
    return found
