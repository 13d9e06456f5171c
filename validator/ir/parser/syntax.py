"""An op that was read from text, and what its text says."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ptoas_check.validator.diagnostics.model import Label, Span
from ptoas_check.validator.ir.core import NO_ATTRIBUTES, Operation, Value
from ptoas_check.validator.ir.parser.aliases import Aliases
from ptoas_check.validator.ir.parser.scanner import NAME, RESULTS, STRING, without_comments
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.source import Source

_RESULTS = re.compile(rf"(?:{RESULTS}\s*=\s*)?")
_USE_OR_SPACE = re.compile(rf"({STRING})|({NAME}(?:#\d+)?)|\s+")


class Syntax:
    """What a statement says once its value names are taken out. Equal statements share one."""

    attributes = NO_ATTRIBUTES
    #: The text of each entry of the statement's attribute dictionaries.
    written: Mapping[str, str] = {}
    #: The types after the colon and before any arrow, as they are listed.
    listed_types: tuple[Type, ...] = ()
    #: One type for each operand, where the statement settles that; else empty.
    operand_types: tuple[Type | None, ...] = ()
    #: `None` where the result types cannot be told without knowing the op.
    result_types: tuple[Type, ...] | None = None
    #: The role of each operand, for an op that is modelled.
    roles: tuple[str, ...] | None = None
    #: The label of each block that a branch may go to, and the operands that go there.
    successors: Sequence[tuple[str, slice]] = ()
    #: The register and mask types that a statement of another dialect spells out.
    vmi_types: tuple[Type, ...] = ()
    #: A rule code and its reason, if the statement cannot be read.
    fault: tuple[str, str] | None = None
    #: Whether the op is modelled, but not in this form.
    is_opaque = False
    #: Whether the text names the op by an alias, as `pto.addi` names `arith.addi`.
    is_alias = False

    def __init__(self, name: str, head: str, generic: bool) -> None:
        self.name = name
        #: The text between the op's name and its attributes or types, with `%` for each value:
        #: `%[%], "DINTLV_B32"`, or `% = % to % step % iter_args(% = %) -> (index)`.
        self.head = head
        self.generic = generic


class Unit(NamedTuple):
    """What the ops of one `// -----` section share."""

    source: Source
    aliases: Aliases


class ParsedOperation(Operation):
    """`source.text[start:end]` is the op's whole statement."""

    declares_results = True
    #: Where the text of each region starts and ends.
    extents: Sequence[tuple[int, int]] = ()
    #: Where the author wrote the op, if the text was generated.
    place: Span | None = None

    def __init__(
        self,
        operands: list[Value],
        syntax: Syntax,
        unit: Unit,
        start: int,
        end: int,
        location: str | None,
        target: str | None,
    ) -> None:
        # `Operation.__init__` wants a span, which is worth finding only for an op with a fault.
        self.name = syntax.name
        self.operands = operands
        self.roles = syntax.roles or ()
        self.attributes = syntax.attributes
        self.results = []
        self.target = target
        self.syntax = syntax
        self.unit = unit
        self.start = start
        self.end = end
        #: The text inside a trailing `loc(...)`.
        self.location = location

    @property
    def header_end(self) -> int:
        return self.extents[0][0] if self.extents else self.end

    @property
    def span(self) -> Span:
        return self.place or self.unit.source.span(self.start, self.header_end)

    def span_of(self, type: Type) -> Span:
        if self.place:
            return self.place
        source = self.unit.source
        found = _spelt(type).search(source.text, self.start, self.header_end)
        if not found and type.is_virtual:
            found = _alike(type).search(source.text, self.start, self.header_end)
        return source.span(*found.span()) if found else self.span

    def context(self) -> Sequence[Label]:
        place = self.unit.aliases.resolve(self.location) if self.location else None
        return (*self.labels, Label(place, "written here")) if place else self.labels

    @property
    def is_opaque(self) -> bool:
        return self.syntax.is_opaque or self.syntax.fault is not None

    def written(self, name_of: Callable[[Value], str]) -> list[str]:
        text, aliases, uses = self.unit.source.text, self.unit.aliases, iter(self.operands)
        declared = {value.name: value for block in self.blocks[:1] for value in block.arguments}

        def spelt(found: re.Match[str]) -> str:
            return name_of(declared.get(found[2]) or next(uses)) if found[2] else found[1] or " "

        bounds = [self.start, *(at for extent in self.extents for at in extent), self.end]
        pieces = [
            without_comments(text[a:b]) for a, b in zip(bounds[::2], bounds[1::2], strict=True)
        ]
        pieces[0] = _RESULTS.sub("", pieces[0], 1)
        expanded = (aliases.with_locations(aliases.expanded(piece)) for piece in pieces)
        return [_USE_OR_SPACE.sub(spelt, piece) for piece in expanded]

    def written_attribute(self, name: str) -> str | None:
        is_unchanged = self.attributes[name] is self.syntax.attributes.get(name)
        return self.syntax.written.get(name) if is_unchanged else None

    def written_location(self) -> str | None:
        return self.location and self.unit.aliases.with_locations(self.location)


def _spelt(type: Type) -> re.Pattern[str]:
    return re.compile(r"\s*".join(map(re.escape, re.findall(r"\d+|\w+?\b|\S", str(type)))))


def _alike(type: Type) -> re.Pattern[str]:
    """A type with the same lanes and element, however it is spaced and whatever its layout."""
    part = re.escape(type.element or type.granularity or "")
    follows = r"\s*>" if type.layout is None or type.layout.kind == "none" else r"\s*,[^>]*>\s*>?"
    return re.compile(rf"!pto\.vmi\.{type.kind}\s*<\s*{type.lanes}\s*x\s*{part}{follows}")
