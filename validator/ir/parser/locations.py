"""Finds the place in a source file that an op's `loc(...)` names."""

from __future__ import annotations

import os
import re

from ptoas_check.validator.diagnostics.model import Span

_PLACE_OR_ALIAS = re.compile(r'"([^"\n]*)":(\d{1,9}):(\d{1,9})|(#[\w$.]+)')


class Locations:
    def __init__(self, path: str) -> None:
        self._folder = os.path.dirname(path)
        #: Filled in as the file is read: location aliases usually follow their uses.
        self.aliases: dict[str, str] = {}

    def resolve(self, location: str) -> Span | None:
        """The first file position in `location`; of a call site, that is the callee's."""
        pending, seen = [_PLACE_OR_ALIAS.finditer(location)], set()
        while pending:
            part = next(pending[-1], None)
            if part is None:
                pending.pop()
            elif not part[4]:
                return Span(self._found(part[1]), int(part[2]), max(int(part[3]), 1))
            elif part[4] not in seen:
                seen.add(part[4])
                pending.append(_PLACE_OR_ALIAS.finditer(self.aliases.get(part[4], "")))
        return None

    def _found(self, path: str) -> str:
        beside = os.path.join(self._folder, path)
        return beside if not os.path.exists(path) and os.path.exists(beside) else path
