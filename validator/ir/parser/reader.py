"""Reads IR text into a `Program`. The checker, the backend and the editor all use this reader."""

import re

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import VERBATIM, Block, Operation, Program, Region, Value, walk
from ptoas_check.validator.ir.dialects import assembly_of
from ptoas_check.validator.ir.parser import scanner
from ptoas_check.validator.ir.parser.aliases import Aliases, without_location
from ptoas_check.validator.ir.parser.brackets import first_bracket, first_group
from ptoas_check.validator.ir.parser.control import declarations
from ptoas_check.validator.ir.parser.links import ISOLATED, Linker
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.scanner import BARE_OPS, NAME, STRING, USE, StructureError
from ptoas_check.validator.ir.parser.statement import read_statement
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.source import Source

_VISIBLE = re.compile(r"\S")
_USE_OR_STRING = re.compile(rf"{STRING}|{USE}")
_RESULT = re.compile(rf"({NAME})(?::(\d{{1,9}}))?")
_CONFLICT = re.compile(r"\n(?=<<<<<<<|>>>>>>>)")
_COLON = re.compile(r"\s*:")
_REGION_HOLDERS = (*ISOLATED, "scf.", "pto.vecscope", "pto.strict_vecscope", "pto.section.")


def read_program(source: Source, rules: Rules) -> Program:
    """Raises `UnreadableError` only past a limit; a syntax error is one of the diagnostics."""
    sections, faults = [], []
    code = scanner.without_comments(source.text)
    for section in scanner.sections(source.text, code):
        reader = _SectionReader(source, code, section, rules)
        try:
            sections.append(reader.read())
            faults += reader.faults
        except StructureError as error:
            span = source.span(error.offset, min(error.offset + 1, section.limit))
            faults.append(diagnostic(rules, "syntax", span, reason=str(error)))
    return Program(source, sections, faults)


class _SectionReader:
    """Reads one section of `code`, the text without its comments.

    A method that reads a construct returns the offset after it.
    """

    def __init__(self, source: Source, code: str, section: scanner.Section, rules: Rules) -> None:
        self.faults: list[Diagnostic] = []
        self._source, self._text, self._rules = source, code, rules
        self._start, self._limit, self._is_dump = section
        self._aliases = Aliases(source.path)
        self._linker = Linker(rules, self.faults)
        self._depth = 0

    def read(self) -> list[Operation]:
        if marker := _CONFLICT.search(self._text, self._start, self._limit):
            raise StructureError("this marks a merge conflict that is not resolved", marker.end())
        with self._linker.inside(blocks := [Block()], "builtin.module", None):
            if (end := self._blocks(self._start, blocks)) < self._limit:
                raise StructureError("`}` closes nothing", end)
        top = [op for block in blocks for op in block.operations]
        self._linker.link_calls(ops := walk(top), self._is_dump)
        for op in ops:
            arch = op.attributes.get("pto.target_arch")
            if op.name == "builtin.module" and isinstance(arch, str):
                op.target = arch
            elif parent := op.parent:
                op.target = parent.target
        return top

    def _blocks(self, at: int, blocks: Region) -> int:
        """Reads statements into `blocks`, up to a closing brace or the limit."""
        text, limit = self._text, self._limit
        while (first := _VISIBLE.search(text, at, limit)) and first[0] != "}":
            opening = scanner.OPENING.match(text, at := first.start(), limit)
            if opening and opening.lastgroup in ("generic", "custom"):
                at = self._statement(opening, blocks[-1])
            elif opening and opening["label"]:
                at = self._label(opening, blocks)
            elif opening and not self._depth:
                at = self._alias(opening, blocks[-1])
            elif text.startswith("{-#", at) and (end := text.find("#-}", at, limit)) > 0:
                at = self._verbatim(at, end + 3, blocks[-1])
            else:
                words = text[at : min(at + 30, limit)].split("\n")[0].strip()
                raise StructureError(f"`{words}` does not start an operation", at)
        return first.start() if first else limit

    def _statement(self, opening: re.Match[str], block: Block) -> int:
        generic = opening["generic"] is not None
        name = opening["generic"] or BARE_OPS.get(opening["custom"], opening["custom"])
        holds_regions = name.startswith(_REGION_HOLDERS)
        brackets: list[int] = []
        end, at_region = scanner.scan(
            self._text, opening.end(), self._limit, brackets, holds_regions
        )
        text, bounds = self._text[opening.end() : end], [opening.start(), end]
        arguments: list[Value] = []
        if not generic and (at_region or name == "func.func"):
            arguments = self._header_values(name, text, opening.start())
        regions: list[Region] = []
        while at_region:
            regions.append([Block([] if regions else arguments)])
            after = self._region(name, end, regions[-1], block)
            end, at_region = scanner.scan(
                self._text, after, self._limit, brackets, holds_regions and not generic
            )
            text += " " + self._text[after:end]
            bounds += [after, end]
        text, location = without_location(text)
        declared = {argument.name for argument in arguments}
        tokens = _USE_OR_STRING.findall(text)
        uses = [token for token in tokens if token[0] == "%" and token not in declared]
        shape = _USE_OR_STRING.sub(lambda token: "%" if token[0][0] == "%" else token[0], text)
        shape, results = self._aliases.expanded(shape), _result_names(opening, end)
        syntax = read_statement(name, generic, shape, len(uses), len(results), self._rules)
        op = ParsedOperation(syntax, results, self._source, self._aliases, bounds, location)
        self._linker.link_operands(block.append(op), uses)
        self._linker.define(op.results, op)
        if regions:
            _adopt(op, regions)
        if syntax.fault:
            code, reason = syntax.fault
            self.faults.append(diagnostic(self._rules, code, op, reason=reason))
        return end

    def _header_values(self, op: str, header: str, at: int) -> list[Value]:
        """The arguments of the op's first region."""
        if op.endswith(".func"):
            arguments = first_group(header, first_bracket("(", header))
            return self._declared(arguments[0] if arguments else "", at)
        # `%i = %start` defines `%i`. So does a new name in the header of an op of unknown syntax.
        names = (
            name
            for name, index, assigned in re.findall(rf"({NAME})(#\d+)?(\s*=)?", header)
            if assigned or not (assembly_of(op, self._rules) or index or self._linker.lookup(name))
        )
        return [Value(name=name) for name in dict.fromkeys(names)]

    def _declared(self, text: str, at: int) -> list[Value]:
        try:
            return declarations(self._aliases.expanded(text), self._rules)
        except TermError as error:
            raise StructureError(str(error), at) from None

    def _region(self, holder: str, brace: int, blocks: Region, outer: Block) -> int:
        if holder.startswith(VMI_PREFIX):
            raise StructureError("this is not a list of attributes", brace)
        self._depth += 1
        scanner.refuse_nesting(self._depth)
        with self._linker.inside(blocks, holder, outer):
            self._linker.define(blocks[0].arguments, self._source.span(brace, brace + 1))
            if (end := self._blocks(brace + 1, blocks)) == self._limit:
                raise StructureError("this `{` is never closed; is the file cut short?", brace)
        self._depth -= 1
        return end + 1

    def _label(self, label: re.Match[str], blocks: Region) -> int:
        at = label.start()
        listed, end = first_group(self._text, label.end()) or ("", label.end())
        if not (colon := _COLON.match(self._text, end, self._limit)):
            raise StructureError("a block's arguments end in `):`", at)
        first = blocks[0]
        if len(blocks) == 1 and not (first.label or first.operations or first.arguments):
            blocks.clear()
        blocks.append(Block(self._declared(listed, at), None, label["label"]))
        self._linker.define(blocks[-1].arguments, self._source.span(at, at + 1))
        return colon.end()

    def _alias(self, alias: re.Match[str], block: Block) -> int:
        end, _ = scanner.scan(self._text, alias.end(), self._limit, [], False)
        fits = self._aliases.define(alias["alias"], self._text[alias.end() : end].strip())
        return end if fits else self._verbatim(alias.start(), end, block)

    def _verbatim(self, start: int, end: int, block: Block) -> int:
        text, span = self._text[start:end], self._source.span(start, end)
        block.append(Operation(VERBATIM, (), (), {"text": text}, [], span))
        return end


def _result_names(opening: re.Match[str], end: int) -> list[str]:
    """`%a, %r:2` names `%a`, `%r#0` and `%r#1`."""
    names: list[str] = []
    for name, size in _RESULT.findall(opening["results"] or ""):
        if not 0 < (count := int(size or 1)) <= end - opening.start() - len(names):
            raise StructureError(f"`{name}` cannot stand for {count} results", opening.start())
        names += [name] if count == 1 else [f"{name}#{at}" for at in range(count)]
    return names


def _adopt(op: ParsedOperation, regions: list[Region]) -> None:
    """Gives an op its regions, and completes what was not known while they were being read."""
    syntax, first = op.syntax, regions[0][0]
    if syntax.generic and op.name == "func.func" and not (first.label or first.operations):
        return  # a declaration
    if syntax.generic and op.name == "scf.index_switch":
        regions = [*regions[1:], regions[0]]  # the default goes last, as in the custom form
    op.regions = regions
    for block in op.blocks:
        block.parent = op
    if not syntax.generic and op.name in ("scf.for", "scf.while"):
        # The counter of `scf.for` has the type of the step, which the initial values follow.
        types = syntax.operand_types[2:] if op.name == "scf.for" else syntax.operand_types
        for argument, type in zip(first.arguments, types, strict=False):
            argument.type = type
