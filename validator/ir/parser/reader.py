"""Reads IR text into a `Program`. The checker, the backend and the editor all use this reader."""

import re
from collections.abc import Iterable, Sequence

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Span
from ptoas_check.validator.ir.assembly import assembly_of
from ptoas_check.validator.ir.core import VERBATIM, Block, Operation, Program, Region, Value
from ptoas_check.validator.ir.parser import scanner
from ptoas_check.validator.ir.parser.aliases import Aliases, without_location
from ptoas_check.validator.ir.parser.brackets import first_group, outside_brackets
from ptoas_check.validator.ir.parser.control import declarations
from ptoas_check.validator.ir.parser.lines import HOLE, Lines
from ptoas_check.validator.ir.parser.links import Unlinked, adopt_regions, link_branches, link_calls
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.scanner import ALIAS, BARE_OPS, NAME, OP_NAME, RESULTS, STRING
from ptoas_check.validator.ir.parser.scopes import EarlyUse, Scopes
from ptoas_check.validator.ir.parser.statement import read_statement
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Syntax, Unit
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.source import Source

_SPACE = re.compile(r"\s*")
_OPENING = re.compile(
    rf'(?:({RESULTS})\s*=\s*)?(?:"({OP_NAME})"|({OP_NAME}|(?:{"|".join(BARE_OPS)})\b))'
)
_USE_OR_STRING = re.compile(rf"{STRING}|({NAME}(?:#\d+)?)")
_NAME_AND_ROLE = re.compile(rf"({NAME})(#\d+)?(\s*=)?")
_ARGUMENT = re.compile(rf"({NAME})(?=\s*:)")
_RESULT = re.compile(rf"({NAME})(?::(\d{{1,9}}))?")
_ALIAS = re.compile(rf"({ALIAS})\s*=")
_LABEL = re.compile(r"\^([\w$.\-]+)\s*(?:(\([^()]*\))\s*:|(?=\()|:)")
_COLON = re.compile(r"\s*:")
_TARGET = re.compile(r'pto\.target_arch"?\s*=\s*"(\w+)"')
_ISOLATED = ("builtin.module", "func.func")
_REGION_HOLDERS = (*_ISOLATED, "scf.", "pto.vecscope", "pto.strict_vecscope", "pto.section.")


def read_program(source: Source, rules: Rules) -> Program:
    """Raises `UnreadableError` only past a limit; a syntax error is one of the diagnostics."""
    sections, faults = [], []
    lines = Lines(source)
    for section in scanner.sections(source.text, lines.text):
        reader = _Reader(source, lines, section, rules)
        try:
            sections.append(reader.read())
            faults += reader.faults
        except scanner.StructureError as error:
            span = source.span(error.offset, min(error.offset + 1, section.limit))
            faults.append(diagnostic(rules, "syntax", span, reason=str(error)))
    return Program(source, sections, faults)


class _Reader:
    def __init__(
        self, source: Source, lines: Lines, section: scanner.Section, rules: Rules
    ) -> None:
        self.faults: list[Diagnostic] = []
        self._unit = Unit(source, Aliases(source.path))
        self._lines, self._text = lines, lines.text
        self._last_line = lines.number(section.limit)
        self._section = section
        self._limit = section.limit
        self._rules = rules
        self._scopes = Scopes()
        # By a line's shape: its statement's syntax, its indent, and the type of any result.
        self._known_shapes: dict[str, tuple[Syntax, int, Type | None]] = {}
        self._calls: list[Operation] = []
        self._target: str | None = None
        self._has_branches = False
        self._depth = 0

    def read(self) -> list[Operation]:
        scanner.refuse_conflict_markers(self._text, self._section.start, self._limit)
        top = Block()
        end = self._blocks(self._section.start, blocks := [top])
        if end < self._limit:
            raise scanner.StructureError("`}` closes nothing", end)
        self._undefined(self._scopes.leave_region(None, ordered=False))
        self._unlinked(link_calls(top, self._calls, not self._section.is_dump))
        return top.operations if blocks == [top] else [op for b in blocks for op in b.operations]

    def _blocks(self, at: int, blocks: Region) -> int:
        """Reads statements into `blocks` up to a closing brace or the limit, and returns where."""
        text, limit = self._text, self._limit
        while True:
            at = self._repeated_statements(at, blocks[-1])
            space = _SPACE.match(text, at, limit)
            assert space is not None
            at = space.end()
            if at == limit or text[at] == "}":
                return at
            if opening := _OPENING.match(text, at, limit):
                at = self._statement(opening, blocks[-1])
            elif label := _LABEL.match(text, at, limit):
                at = self._label(label, blocks)
            elif not self._depth and (alias := _ALIAS.match(text, at, limit)):
                at = self._alias(alias, blocks[-1])
            elif text.startswith("{-#", at) and (end := text.find("#-}", at, limit)) > 0:
                at = self._verbatim(at, end + 3, blocks[-1])
            else:
                found = text[at : min(at + 30, limit)].split("\n")[0].strip()
                raise scanner.StructureError(f"`{found}` does not start an operation", at)

    def _repeated_statements(self, at: int, block: Block) -> int:
        """The fast path: whole lines that differ from an earlier statement only in names."""
        lines, unit, target, scopes = self._lines, self._unit, self._target, self._scopes
        if (number := lines.after(at)) is None:
            return at
        shapes, starts, names, firsts = lines.shapes, lines.starts, lines.names, lines.first_names
        known_shapes, visible, append = self._known_shapes, scopes.visible, block.operations.append
        last_line, is_complete = self._last_line, lines.is_complete
        while number < last_line and is_complete[number]:
            location = None
            if (known := known_shapes.get(shape := shapes[number])) is None:
                shape, location = without_location(shape)
                if location is None or HOLE in location or not (known := known_shapes.get(shape)):
                    break
            syntax, indent, result_type = known
            first = firsts[number] + (result_type is not None)
            try:
                operands = [visible[use] for use in names[first : firsts[number + 1]]]
            except KeyError:
                break
            end = starts[number + 1] - 1
            op = ParsedOperation(
                operands, syntax, unit, starts[number] + indent, end, location, target
            )
            if result_type is not None:
                value = Value(result_type, name := names[first - 1], op)
                if "#" in name or not scopes.define(name, value, block):
                    break
                op.results.append(value)
            op.block = block
            append(op)
            at, number = end, number + 1
        return at

    def _remember(self, op: ParsedOperation, results: str) -> None:
        """Lets the fast path take other lines like this op's, if it is alone on its own."""
        lines = self._lines
        if (
            op.syntax.fault
            or op.name in ("func.func", "func.call")
            or len(op.results) != bool(results)
        ):
            return
        number = lines.number(op.start)
        start, shape = lines.starts[number], lines.shapes[number]
        is_alone = lines.after(op.end) == number + 1 and not self._text[start : op.start].strip()
        has_types = all(result.type for result in op.results)
        if is_alone and has_types and shape.count(HOLE) == len(op.operands) + len(op.results):
            type = op.results[0].type if op.results else None
            self._known_shapes[without_location(shape)[0]] = op.syntax, op.start - start, type

    def _statement(self, opening: re.Match[str], block: Block) -> int:
        results, generic = opening[1] or "", opening[2] is not None
        name = opening[2] or BARE_OPS.get(opening[3], opening[3])
        holds = name.startswith(_REGION_HOLDERS)
        brackets: list[int] = []
        stop = scanner.scan(self._text, opening.end(), self._limit, brackets, holds)
        rest = self._text[opening.end() : stop.offset]
        arguments: list[Value] = []
        if not generic and (stop.at_region or name == "func.func"):
            arguments = self._header_values(name, rest, opening.start())
        regions: list[Region] = []
        extents, outer_target = [], self._target
        while stop.at_region:
            if name.startswith(VMI_PREFIX):
                raise scanner.StructureError("this is not a list of attributes", stop.offset)
            if name == "builtin.module" and (target := _TARGET.search(rest)):
                self._target = target[1]
            regions.append([Block([] if regions else arguments)])
            end = self._region(name, stop.offset, regions[-1], block)
            extents.append((stop.offset, end))
            stop = scanner.scan(self._text, end, self._limit, brackets, holds and not generic)
            rest += " " + self._text[end : stop.offset]
        self._target = outer_target
        rest, location = without_location(rest)
        shape, uses = rest, []
        if "%" in rest:
            defined = {argument.name for argument in arguments}
            uses = [use for use in _USE_OR_STRING.findall(rest) if use and use not in defined]
            shape = _USE_OR_STRING.sub(lambda found: "%" if found[1] else found[0], rest)
        syntax = read_statement(name, generic, self._unit.aliases.expanded(shape), self._rules)
        op = ParsedOperation(
            [], syntax, self._unit, opening.start(), stop.offset, location, self._target
        )
        if uses:
            op.operands = [self._use(use, op, position, block) for position, use in enumerate(uses)]
        if regions:
            op.extents = extents
            adopt_regions(op, regions)
        elif name == "func.call":
            self._calls.append(op)
        elif syntax.successors:
            self._has_branches = True
        self._add(op, results, block)
        if not regions:
            self._remember(op, results)
        return stop.offset

    def _header_values(self, op: str, header: str, at: int) -> list[Value]:
        """The arguments of the op's first region."""
        if op.endswith(".func"):
            lists = (
                header[a + 1 : b - 1] for mark, a, b in outside_brackets(header) if mark == "("
            )
            return self._declared(next(lists, ""), at)
        # `%i = %start` defines `%i`. So does a new name in the header of an op of unknown syntax.
        names = (
            name
            for name, index, assigned in _NAME_AND_ROLE.findall(header)
            if assigned
            or not (assembly_of(op, self._rules) or index or name in self._scopes.visible)
        )
        return [Value(name=name) for name in dict.fromkeys(names)]

    def _declared(self, text: str, at: int) -> list[Value]:
        try:
            pieces = _ARGUMENT.split(self._unit.aliases.expanded(text))
            declared = declarations("%".join(pieces[::2]), self._rules)
        except TermError as error:
            raise scanner.StructureError(str(error), at) from None
        names = pieces[1::2] if len(pieces) // 2 == len(declared) else [None] * len(declared)
        values = []
        for (type, attributes), name in zip(declared, names, strict=True):
            values.append(value := Value(type, name))
            if attributes:
                value.attributes = attributes
        return values

    def _region(self, holder: str, brace: int, blocks: Region, outer: Block) -> int:
        self._depth += 1
        scanner.refuse_nesting(self._depth)
        scopes, calls, is_module = self._scopes, self._calls, holder == "builtin.module"
        if holder in _ISOLATED:
            self._scopes, self._calls = Scopes(), [] if is_module else calls
        else:
            scopes.enter_region()
        self._define_arguments(blocks[0], brace)
        end = self._blocks(brace + 1, blocks)
        if end == self._limit:
            raise scanner.StructureError("this `{` is never closed; is the file cut short?", brace)
        if unserved := self._scopes.leave_region(outer, ordered=not is_module):
            self._undefined(unserved)
        if is_module:
            self._unlinked(link_calls(blocks[0], self._calls, is_whole=True))
        elif self._has_branches:
            self._unlinked(link_branches(blocks))
        self._scopes, self._calls = scopes, calls
        self._depth -= 1
        return end + 1

    def _label(self, label: re.Match[str], blocks: Region) -> int:
        listed, end = (label[2] or "()")[1:-1], label.end()
        if not label[0].endswith(":"):  # its arguments hold brackets of their own
            group = first_group(self._text, end)
            if not (group and (colon := _COLON.match(self._text, group[1], self._limit))):
                raise scanner.StructureError("a block's arguments end in `):`", label.start())
            listed, end = group[0], colon.end()
        block, first = Block(self._declared(listed, label.start()), None, label[1]), blocks[0]
        if len(blocks) == 1 and not (first.label or first.operations or first.arguments):
            blocks.clear()
        blocks.append(block)
        self._define_arguments(block, label.start())
        return end

    def _define_arguments(self, block: Block, at: int) -> None:
        for argument in block.arguments:
            if argument.name and not self._scopes.define(argument.name, argument, block):
                self._fault("value-redefined", self._unit.source.span(at, at + 1), argument.name)

    def _alias(self, alias: re.Match[str], block: Block) -> int:
        end = scanner.scan(self._text, alias.end(), self._limit, [], False).offset
        value = self._text[alias.end() : end].strip()
        if not value.startswith("loc("):
            self._known_shapes.clear()
        fits = self._unit.aliases.define(alias[1], value)
        return end if fits else self._verbatim(alias.start(), end, block)

    def _verbatim(self, start: int, end: int, block: Block) -> int:
        text, span = self._text[start:end], self._unit.source.span(start, end)
        block.append(Operation(VERBATIM, (), (), {"text": text}, [], span))
        return end

    def _use(self, name: str, user: Operation, position: int, block: Block) -> Value:
        visible = self._scopes.visible
        if value := visible.get(name) or visible.get(name.removesuffix("#0")):
            return value
        self._scopes.use_early(EarlyUse(name, user, position), block)
        return Value(name=name)

    def _add(self, op: ParsedOperation, results: str, block: Block) -> None:
        syntax = op.syntax
        types = syntax.result_types
        block.append(op)
        if syntax.fault:
            self._unreadable(op, *syntax.fault)
        if results or types:
            self._add_results(op, results, types, block)

    def _add_results(
        self, op: ParsedOperation, results: str, types: Sequence[Type] | None, block: Block
    ) -> None:
        groups = [(name, int(size or 1)) for name, size in _RESULT.findall(results)]
        count = sum(size for _, size in groups)
        if count > op.end - op.start:
            raise scanner.StructureError("it names more results than it can have", op.start)
        if not results:  # results need no names
            op.results = [Value(type, None, op) for type in types or ()]
            return
        if types is not None and len(types) != count:
            if op.syntax.roles is not None:
                self._unreadable(op, "syntax", f"it names {count} results and types {len(types)}")
            types = None
        for name, size in groups:
            for index in range(size):
                type = types[len(op.results)] if types else None
                value = Value(type, name if size == 1 else f"{name}#{index}", op)
                op.results.append(value)
                # `%r` and `%r#0` are one value.
                if not self._scopes.define(f"{name}#{index}" if index else name, value, block):
                    self._fault("value-redefined", op.span, name)

    def _unreadable(self, op: ParsedOperation, code: str, reason: str) -> None:
        short_name = op.name.removeprefix(VMI_PREFIX)
        found = diagnostic(self._rules, code, op.span, reason=f"`{short_name}`: {reason}")
        self.faults.append(found._replace(related=tuple(op.context())))
        op.syntax, op.roles = Syntax(op.name, op.syntax.head, op.syntax.generic), ()
        op.syntax.fault = code, reason

    def _undefined(self, uses: list[EarlyUse]) -> None:
        first_uses = {use.name: use for use in reversed(uses)}
        self._unlinked(Unlinked("undefined-value", use.user, n) for n, use in first_uses.items())

    def _unlinked(self, faults: Iterable[Unlinked]) -> None:
        for code, op, name in faults:
            self._fault(code, op.span, name, tuple(op.context()))

    def _fault(self, code: str, span: Span, name: str, related: tuple[Label, ...] = ()) -> None:
        found = diagnostic(self._rules, code, span, value=f"`{name}`")
        self.faults.append(found._replace(value=name, related=related))
