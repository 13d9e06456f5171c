"""The aliases of one section: of types and attributes, and of locations."""

import os
import re

from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.parser.scanner import ALIAS, STRING

MAX_ALIAS_CHARACTERS = 1 << 16

_ALIAS = re.compile(rf"{STRING}|%[\w$.\-]+#\d+|{ALIAS}")
_LOCATION = re.compile(r"(?:\s|(?<=[}>]))loc\(")
_PLACE_OR_ALIAS = re.compile(r'"([^"\n]*)":(\d{1,9}):(\d{1,9})|(#[\w$.]+)')


class Aliases:
    def __init__(self, path: str) -> None:
        self._folder = os.path.dirname(path)
        self._texts: dict[str, str] = {}
        # Location aliases usually follow their uses, so they are looked up late.
        self._locations: dict[str, str] = {}

    def define(self, name: str, text: str) -> bool:
        """Defines an alias. Returns false instead if it is too long to expand."""
        if text.startswith("loc("):
            self._locations[name] = text[4:-1]
            return True
        expanded = self.expanded(text)
        if fits := len(expanded) <= MAX_ALIAS_CHARACTERS:
            self._texts[name] = expanded
        return fits

    def expanded(self, text: str) -> str:
        if not self._texts:
            return text
        return _ALIAS.sub(lambda match: self._texts.get(match[0], match[0]), text)

    def with_locations(self, text: str) -> str:
        """`text` with the first file position of each location alias in its place."""

        def spelt(match: re.Match[str]) -> str:
            if match[0] not in self._locations:
                return match[0]
            place = self._first_place(match[0])
            return place[0] if place else "unknown"

        return _ALIAS.sub(spelt, text) if self._locations else text

    def resolve(self, location: str) -> Span | None:
        """The first file position in `location`. For a call site, that is the callee's."""
        if not (place := self._first_place(location)):
            return None
        path, beside = place[1], os.path.join(self._folder, place[1])
        path = beside if not os.path.exists(path) and os.path.exists(beside) else path
        return Span(path, int(place[2]), max(int(place[3]), 1))

    def _first_place(self, location: str) -> re.Match[str] | None:
        pending, seen = [_PLACE_OR_ALIAS.finditer(location)], set()
        while pending:
            part = next(pending[-1], None)
            if part is None:
                pending.pop()
            elif not part[4]:
                return part
            elif part[4] not in seen:
                seen.add(part[4])
                pending.append(_PLACE_OR_ALIAS.finditer(self._locations.get(part[4], "")))
        return None


def without_location(text: str) -> tuple[str, str | None]:
    """The text before a trailing `loc(...)` that no bracket holds, and the text inside it."""
    if text.endswith(")") and "loc(" in text:
        depth = counted = 0
        for match in _LOCATION.finditer(text):
            between = text[counted : match.start()]
            depth, counted = depth + between.count("(") - between.count(")"), match.start()
            if not depth:
                return text[: match.start()], text[match.end() : -1]
    return text, None
