"""How each Python frontend spells VMI: the models of `surfaces`, and their compiled form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptoas_check.rules.entry import Entry

if TYPE_CHECKING:
    from ptoas_check.rules.vocabulary import Vocabulary


class Surface(Entry):
    """One language."""


def compile_surfaces(words: Vocabulary, table: dict[str, Any]) -> dict[str, Any]:
    return {name: surface.model_dump() for name, surface in words.file.surfaces.items()}
