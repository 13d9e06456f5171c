"""Takes VMI out of the text that is no op: alias definitions and comments."""

from __future__ import annotations

import re

from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.parser.scanner import ALIAS, STRING

_COMMENT_OR_STRING = re.compile(rf"{STRING}|//.*")
_USE = re.compile(rf"{STRING}|//.*|{ALIAS}")
_DEFINITION = re.compile(
    rf"{STRING}|//.*|({ALIAS})\s*=\s*({ALIAS}(?:\s*<(?:[^<>]|<[^<>]*>)*>)?)[ \t]*\n?"
)


def without_vmi_comments(text: str) -> str:
    """Blanks the comments that name VMI ops, which are gone. Every offset still holds."""

    def blank(found: re.Match[str]) -> str:
        stale = found[0].startswith("//") and VMI_PREFIX in found[0]
        return "//".ljust(len(found[0])) if stale else found[0]

    return _COMMENT_OR_STRING.sub(blank, text)


class VmiAliases:
    """The aliases that VMI types are written with."""

    def __init__(self) -> None:
        self._all: dict[str, str] = {}

    def without_definitions(self, text: str) -> str:
        """Learns and drops the VMI aliases in `text`, which lies between top-level ops."""

        def learn(found: re.Match[str]) -> str:
            if found[1] and VMI_PREFIX in (value := self.expanded(found[2])):
                self._all[found[1]] = value
                return ""
            return found[0]

        return _DEFINITION.sub(learn, text)

    def expanded(self, text: str) -> str:
        if not self._all:
            return text
        return _USE.sub(lambda found: self._all.get(found[0], found[0]), text)
