"""A whole IR file: every op of every dialect, with its regions and the text it was read from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Span
from ptoas_check.validator.ir.core import Attribute, Operation, Value
from ptoas_check.validator.ir.parser.locations import Locations
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.source import Source


class Syntax:
    """What a statement says once its value names are taken out. Equal statements share one."""

    __slots__ = (
        "attributes",
        "fault",
        "generic",
        "head",
        "listed_types",
        "operand_types",
        "result_types",
        "roles",
        "vmi_types",
    )

    def __init__(self, head: str, generic: bool) -> None:
        #: The text between the op's name and its attributes or types, with `%` for each value:
        #: `%[%], "DINTLV_B32"`, or `% = % to % step % iter_args(% = %) -> (index)`.
        self.head = head
        self.generic = generic
        self.attributes: Mapping[str, Attribute] = {}
        #: The types after the colon and before any arrow, as they are listed.
        self.listed_types: tuple[Type, ...] = ()
        #: One type for each operand, where the statement settles that; else empty.
        self.operand_types: tuple[Type | None, ...] = ()
        #: `None` where the result types cannot be told without knowing the op.
        self.result_types: tuple[Type, ...] | None = None
        #: The role of each operand, for an op that the rules know; else `None`.
        self.roles: tuple[str, ...] | None = None
        #: The register and mask types that a statement of another dialect spells out.
        self.vmi_types: tuple[Type, ...] = ()
        #: A rule code and its reason, if the statement cannot be read.
        self.fault: tuple[str, str] | None = None


class Block:
    __slots__ = ("arguments", "label", "operations")

    def __init__(self, label: str | None, arguments: list[Value]) -> None:
        self.label = label
        self.arguments = arguments
        self.operations: list[ParsedOperation] = []


#: The blocks of one region. A function's or loop's own values are its first block's arguments.
Region = list[Block]


class Unit(NamedTuple):
    """What the ops of one `// -----` section share."""

    source: Source
    locations: Locations


class ParsedOperation(Operation):
    """An op record that was read from text. `source.text[start:end]` is the whole statement."""

    __slots__ = ("end", "header_end", "location", "regions", "start", "syntax", "unit")

    declares_results = True

    def __init__(
        self,
        name: str,
        operands: list[Value],
        syntax: Syntax,
        unit: Unit,
        start: int,
        end: int,
        location: str | None,
        target: str | None,
    ) -> None:
        # `Operation.__init__` wants a span, which is worth finding only for an op with a fault.
        self.name = name
        self.operands = operands
        self.roles = syntax.roles or ()
        self.attributes = syntax.attributes
        self.results = []
        self.target = target
        self.spelling = None
        self.syntax = syntax
        self.unit = unit
        self.start = start
        self.end = self.header_end = end
        #: The text inside a trailing `loc(...)`.
        self.location = location
        self.regions: Sequence[Region] = ()

    @property
    def span(self) -> Span:
        return self.unit.source.span(self.start, self.header_end)

    def span_of(self, type: Type) -> Span:
        source = self.unit.source
        spelt = re.compile(r"\s*".join(map(re.escape, re.findall(r"\d+|\w+?\b|\S", str(type)))))
        found = spelt.search(source.text, self.start, self.header_end)
        if not found and type.is_virtual:
            found = _first_like(type, source.text, self.start, self.header_end)
        return source.span(*found.span()) if found else self.span

    def context(self) -> Sequence[Label]:
        place = self.unit.locations.resolve(self.location) if self.location else None
        return (Label(place, "written here"),) if place else ()

    @property
    def symbol(self) -> str | None:
        """The name of a function, or of the function that a call names."""
        if named := re.search(r'@(?:"([^"]*)"|([\w$.\-]+))', self.syntax.head):
            return named[1] or named[2]
        given = self.attributes.get("sym_name") or self.attributes.get("callee")
        return None if given is None else str(getattr(given, "text", given)).lstrip("@")

    def walk(self) -> Iterator[ParsedOperation]:
        """This op and all that it holds, in source order."""
        return iter(in_source_order([self]))


def in_source_order(ops: Iterable[ParsedOperation]) -> list[ParsedOperation]:
    """The ops and all that they hold."""
    found = []
    for op in ops:
        found.append(op)
        for region in op.regions:
            for block in region:
                found += in_source_order(block.operations)
    return found


def _first_like(type: Type, text: str, start: int, end: int) -> re.Match[str] | None:
    """A type with the same lanes and element, however it is spaced and whatever its layout."""
    part = re.escape(type.element or type.granularity or "")
    follows = r"\s*>" if type.layout is None or type.layout.kind == "none" else r"\s*,[^>]*>\s*>?"
    like = rf"!pto\.vmi\.{type.kind}\s*<\s*{type.lanes}\s*x\s*{part}{follows}"
    return re.compile(like).search(text, start, end)


class Program(NamedTuple):
    source: Source
    #: The top-level ops of each `// -----` section that could be read.
    sections: list[list[ParsedOperation]]
    #: Faults of the text itself. Those of its ops are for the engine to find.
    diagnostics: list[Diagnostic]

    def walk(self) -> Iterator[ParsedOperation]:
        for section in self.sections:
            yield from in_source_order(section)
