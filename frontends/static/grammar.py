"""Recognises syntax that is right, but newer than the Python that is running."""

from __future__ import annotations

import re
import sys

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


def newer_syntax(error: SyntaxError, line: str) -> tuple[str, str] | None:
    """The version of Python that the faulty line seems to need, and the feature that it uses."""
    for version, feature, written, message in _FEATURES:
        if sys.version_info < version and message in error.msg and re.match(written, line[:400]):
            return "{}.{}".format(*version), feature
    return None
