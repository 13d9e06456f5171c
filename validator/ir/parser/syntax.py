"""An op that was read from text, and what its text says."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest

from ptoas_check.rules.table import short_name
from ptoas_check.validator.diagnostics.model import Label, Span
from ptoas_check.validator.ir.core import Attribute, Operation, Value
from ptoas_check.validator.ir.parser.aliases import Aliases
from ptoas_check.validator.ir.parser.brackets import outside_brackets, split_at
from ptoas_check.validator.ir.parser.scanner import RESULTS, STRING, USE, without_comments
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.source import Source

# Directly after a name, `<{` starts the parameters of a type instead.
_PROPERTIES = re.compile(r"(?<!\w)<\{")


class Syntax:
    """What a statement says once its value names are taken out. Equal statements share one."""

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
    #: The register and mask types that a statement of another dialect spells out.
    vmi_types: tuple[Type, ...] = ()
    #: A rule code and its reason, if the statement cannot be read.
    fault: tuple[str, str] | None = None
    #: Whether the op is modelled, but not in this form.
    is_opaque = False
    #: Why the text fits no form, where only a later PTOAS could have one that fits.
    misfit: str | None = None
    #: Whether the text names the op by an alias, as `pto.addi` names `arith.addi`.
    is_alias = False

    def __init__(self, name: str, generic: bool, text: str) -> None:
        """Cuts `text`, which follows the op's name, into its head, dictionaries and signature."""
        self.name, self.generic, self.text = name, generic, text
        self.attributes: dict[str, Attribute] = {}
        #: The label of each block that a branch may go to, and the operands that go there.
        self.successors: list[tuple[str, slice]] = []
        self.dictionaries: list[str] = []
        rest, done = "", 0
        for mark, start, end in outside_brackets(text):
            if mark == "{" or _PROPERTIES.match(text, start):
                self.dictionaries.append(text[start:end].strip("<>"))
                rest += re.sub(r"\battributes\s*$", "", text[done:start])
                done = end
        head, self.signature = split_at(":", rest + text[done:])
        #: The text before the colon, with `%` for each value: `%[%], "DINTLV_B32"`.
        self.head = " ".join(head.split())

    def refuse(self, code: str, reason: str) -> None:
        self.fault = code, f"`{short_name(self.name)}`: {reason}"
        self.roles, self.operand_types, self.successors = None, (), []


class ParsedOperation(Operation):
    """An op of IR text. `bounds` has the start and end of each piece of it around its regions."""

    declares_results = True

    def __init__(
        self,
        syntax: Syntax,
        result_names: Sequence[str],
        source: Source,
        aliases: Aliases,
        bounds: Sequence[int],
        location: str | None,
    ) -> None:
        types = syntax.result_types or ()
        if result_names and len(types) != len(result_names):
            results = [Value(None, name) for name in result_names]
        else:  # results need no names
            results = [Value(type, name) for type, name in zip_longest(types, result_names)]
        self.start, self.header_end, self.end = bounds[0], bounds[1], bounds[-1]
        span = source.span(self.start, self.header_end)
        super().__init__(syntax.name, (), syntax.roles or (), syntax.attributes, results, span)
        self.syntax, self.source = syntax, source
        self._aliases, self._bounds = aliases, bounds
        #: The text inside a trailing `loc(...)`.
        self._location = location

    def span_of(self, type: Type) -> Span:
        if self.span.path != self.source.path:  # the op was placed in the Python that it came from
            return self.span
        spelt = _spelt(type).search(self.source.text, self.start, self.header_end)
        if not spelt and type.is_virtual:
            spelt = _alike(type).search(self.source.text, self.start, self.header_end)
        return self.source.span(*spelt.span()) if spelt else self.span

    def context(self) -> Sequence[Label]:
        place = self._aliases.resolve(self._location) if self._location else None
        return (*self.labels, Label(place, "written here")) if place else self.labels

    @property
    def is_opaque(self) -> bool:
        return self.syntax.is_opaque or self.syntax.fault is not None

    def written(self, name_of: Callable[[Value], str]) -> list[str]:
        """The op's text, without its results, cut at its regions, and with its values renamed."""
        uses, aliases = iter(self.operands), self._aliases
        declared = {value.name: value for block in self.blocks[:1] for value in block.arguments}

        def spelt(token: re.Match[str]) -> str:
            return name_of(declared.get(token[2]) or next(uses)) if token[2] else token[1] or " "

        extents = zip(self._bounds[::2], self._bounds[1::2], strict=True)
        pieces = [without_comments(self.source.text[start:end]) for start, end in extents]
        pieces[0] = re.sub(rf"^{RESULTS}\s*=\s*", "", pieces[0])
        expanded = (aliases.with_locations(aliases.expanded(piece)) for piece in pieces)
        return [re.sub(rf"({STRING})|({USE})|\s+", spelt, piece) for piece in expanded]

    def written_entries(self) -> dict[str, str]:
        """The text of each attribute that is still as it was read."""
        read, written = self.syntax.attributes, self.syntax.written
        return {
            name: written[name] for name in written if self.attributes.get(name) is read.get(name)
        }

    def written_location(self) -> str | None:
        return self._location and self._aliases.with_locations(self._location)


def _spelt(type: Type) -> re.Pattern[str]:
    return re.compile(r"\s*".join(map(re.escape, re.findall(r"\d+|\w+?\b|\S", str(type)))))


def _alike(type: Type) -> re.Pattern[str]:
    """A type with the same lanes and element, however it is spaced and whatever its layout."""
    part = re.escape(type.element or type.granularity or "")
    follows = r"\s*>" if type.layout is None or type.layout.kind == "none" else r"\s*,[^>]*>\s*>?"
    return re.compile(rf"!pto\.vmi\.{type.kind}\s*<\s*{type.lanes}\s*x\s*{part}{follows}")
