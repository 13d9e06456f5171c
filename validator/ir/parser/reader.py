"""Reads IR text into a `Program`. The checker, the backend and the editor all use this reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Span
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser import scanner
from ptoas_check.validator.ir.parser.headers import declared_arguments, header_values
from ptoas_check.validator.ir.parser.locations import Locations
from ptoas_check.validator.ir.parser.scanner import ALIAS, BARE_OPS, NAME, OP_NAME, RESULTS, STRING
from ptoas_check.validator.ir.parser.scopes import EarlyUse, Scopes
from ptoas_check.validator.ir.parser.statement import Statements
from ptoas_check.validator.ir.parser.syntax import (
    Block,
    ParsedOperation,
    Program,
    Region,
    Syntax,
    Unit,
)
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.source import Source

_SPACE = re.compile(r"\s*")
_OPENING = re.compile(
    rf'(?:({RESULTS})\s*=\s*)?(?:"({OP_NAME})"|({OP_NAME}|(?:{"|".join(BARE_OPS)})\b))'
)
_ONE_LINE = re.compile(
    rf'\s*((?:({NAME}) = |({RESULTS}) = |)("?[a-z]+\.[^\n]{{0,1000}}))\n' + scanner.NEXT_STATEMENT
)
_USE = re.compile(rf"({NAME}(?:#\d+)?)")
_USE_OR_STRING = re.compile(rf"{STRING}|({NAME}(?:#\d+)?)")
_RESULT = re.compile(rf"({NAME})(?::(\d{{1,9}}))?")
_ALIAS = re.compile(rf"({ALIAS})\s*=")
_LABEL = re.compile(r"\^([\w$.\-]+)\s*(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?\s*:")
_LOCATION = re.compile(r"\sloc\(")
_TARGET = re.compile(r'pto\.target_arch"?\s*=\s*"(\w+)"')
_ISOLATED = ("builtin.module", "func.func")
_REGION_HOLDERS = (*_ISOLATED, "scf.", "pto.vecscope", "pto.strict_vecscope", "pto.section.")


def read_program(source: Source, rules: Rules) -> Program:
    """Raises `UnreadableError` only past a limit; a syntax error is one of the diagnostics."""
    program = Program(source, [], [])
    text = scanner.without_comments(source.text)
    splits = scanner.splits(source.text)
    for start, limit in zip([0, *splits], [*splits, len(text)], strict=True):
        reader = _Reader(source, text, limit, rules)
        try:
            program.sections.append(reader.section(start))
            program.diagnostics.extend(reader.faults)
        except scanner.StructureError as error:
            span = source.span(error.offset, min(error.offset + 1, limit))
            program.diagnostics.append(diagnostic(rules, "syntax", span, reason=str(error)))
    return program


class _Reader:
    def __init__(self, source: Source, text: str, limit: int, rules: Rules) -> None:
        self.faults: list[Diagnostic] = []
        self._unit = Unit(source, Locations(source.path))
        self._text = text
        self._limit = limit
        self._rules = rules
        self._statements = Statements(rules)
        self._scopes = Scopes()
        # By its text without names: a statement's op, syntax and, if it has one, result type.
        self._one_liners: dict[str, tuple[str, Syntax, Type | None]] = {}
        self._target: str | None = None
        self._depth = 0

    def section(self, start: int) -> list[ParsedOperation]:
        blocks = [Block(None, [])]
        end = self._blocks(start, blocks)
        if end < self._limit:
            raise scanner.StructureError("`}` closes nothing", end)
        self._undefined(self._scopes.leave_region(None, ordered=False))
        return [op for block in blocks for op in block.operations]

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
                at = self._alias(alias)
            elif text.startswith("{-#", at) and (end := text.find("#-}", at, limit)) > 0:
                at = end + 3
            else:
                found = text[at : min(at + 30, limit)].split("\n")[0].strip()
                raise scanner.StructureError(f"`{found}` does not start an operation", at)

    def _repeated_statements(self, at: int, block: Block) -> int:
        """The fast path: one-line statements that differ from an earlier one only in names."""
        text, limit, unit, target = self._text, self._limit, self._unit, self._target
        one_liners, scopes, append = self._one_liners, self._scopes, block.operations.append
        visible = scopes.visible
        while line := _ONE_LINE.match(text, at, limit):
            _, result, results, rest = line.groups()
            location = None
            if rest[-1:] == ")" and (cut := rest.find(" loc(")) >= 0:
                rest, location = rest[:cut], rest[cut + 5 : -1]
            shape, uses = _without_names(rest)
            known = one_liners.get(shape)
            if known is None or (location and location.count("(") != location.count(")")):
                break
            try:
                operands = [visible[use] for use in uses]
            except KeyError:
                break
            (start, at), (name, syntax, only_type) = line.span(1), known
            op = ParsedOperation(name, operands, syntax, unit, start, at, location, target)
            if result and only_type and result not in visible:
                op.results.append(value := Value(only_type, result, op))
                scopes.define(result, value, block)
                append(op)
            else:
                self._add(op, result or results or "", block)
        return at

    def _statement(self, opening: re.Match[str], block: Block) -> int:
        results, generic = opening[1] or "", opening[2] is not None
        name = opening[2] or BARE_OPS.get(opening[3], opening[3])
        holds = name.startswith(_REGION_HOLDERS)
        brackets: list[int] = []
        stop = scanner.scan(self._text, opening.end(), self._limit, brackets, holds)
        header_end, rest = stop.offset, self._text[opening.end() : stop.offset]
        arguments: list[Value] = []
        regions: list[Region] = []
        if not generic and (stop.at_region or name == "func.func"):
            arguments, defined = header_values(name, rest, self._scopes, self._statements)
        else:
            defined = set()
        outer_target = self._target
        while stop.at_region:
            if name.startswith(VMI_PREFIX):
                raise scanner.StructureError("this is not a list of attributes", stop.offset)
            if name == "builtin.module" and (target := _TARGET.search(rest)):
                self._target = target[1]
            regions.append([Block(None, [] if regions else arguments)])
            end = self._region(name, stop.offset, regions[-1], block)
            stop = scanner.scan(self._text, end, self._limit, brackets, holds and not generic)
            rest += " " + self._text[end : stop.offset]
        self._target = outer_target
        rest, location = _without_location(rest)
        shape, uses = rest, []
        if "%" in rest:
            uses = [use for use in _USE_OR_STRING.findall(rest) if use and use not in defined]
            shape = _USE_OR_STRING.sub(lambda found: "%" if found[1] else found[0], rest)
        key = self._text[opening.start(3 - generic) - generic : opening.end()] + shape
        syntax = self._statements.read(name, generic, shape)
        if not regions and name != "func.func" and "\n" not in shape and not syntax.fault:
            types = syntax.result_types or ()
            self._one_liners[key] = name, syntax, types[0] if len(types) == 1 else None
        op = ParsedOperation(
            name, [], syntax, self._unit, opening.start(), stop.offset, location, self._target
        )
        op.regions, op.header_end = regions, header_end
        op.operands = [self._use(use, op, position, block) for position, use in enumerate(uses)]
        self._add(op, results, block)
        self._adopt(op)
        return stop.offset

    def _region(self, holder: str, brace: int, blocks: Region, outer: Block) -> int:
        self._depth += 1
        scanner.refuse_nesting(self._depth)
        scopes = self._scopes
        if holder in _ISOLATED:
            self._scopes = Scopes()
        else:
            scopes.enter_region()
        self._define_arguments(blocks[0], brace)
        end = self._blocks(brace + 1, blocks)
        if end == self._limit:
            raise scanner.StructureError("this `{` is never closed; is the file cut short?", brace)
        self._undefined(self._scopes.leave_region(outer, ordered=holder != "builtin.module"))
        self._scopes = scopes
        self._depth -= 1
        return end + 1

    def _adopt(self, op: ParsedOperation) -> None:
        """Completes what could not be known while the op's regions were being read."""
        if op.name == "builtin.module" and op.syntax.generic:
            if isinstance(target := op.attributes.get("pto.target_arch"), str):
                for inner in op.walk():
                    inner.target = inner.target or target
        elif op.name.startswith("scf.") and op.regions and not op.syntax.generic:
            arguments = op.regions[0][0].arguments
            if op.name == "scf.for" and arguments:
                counter = op.syntax.listed_types or (Type("scalar", element="index"),)
                types = (counter[0], *(op.syntax.result_types or ()))
            else:
                types = op.syntax.listed_types if op.name == "scf.while" else ()
            for argument, type in zip(arguments, types, strict=False):
                argument.type = type

    def _label(self, label: re.Match[str], blocks: Region) -> int:
        block = Block(label[1], declared_arguments(label[2] or "", self._statements))
        first = blocks[0]
        if len(blocks) == 1 and not (first.label or first.operations or first.arguments):
            blocks.clear()
        blocks.append(block)
        self._define_arguments(block, label.start())
        return label.end()

    def _define_arguments(self, block: Block, at: int) -> None:
        for argument in block.arguments:
            if not self._scopes.define(argument.name or "", argument, block):
                self._fault("value-redefined", self._unit.source.span(at, at + 1), argument.name)

    def _alias(self, alias: re.Match[str]) -> int:
        end = scanner.scan(self._text, alias.end(), self._limit, [], False).offset
        value = self._text[alias.end() : end].strip()
        if value.startswith("loc("):
            self._unit.locations.aliases[alias[1]] = value
        else:
            self._statements.define_alias(alias[1], value)
            self._one_liners.clear()
        return end

    def _use(self, name: str, user: ParsedOperation, position: int, block: Block) -> Value:
        visible = self._scopes.visible
        if value := visible.get(name) or visible.get(name.removesuffix("#0")):
            return value
        self._scopes.use_early(EarlyUse(name, user, position), block)
        return Value(name=name)

    def _add(self, op: ParsedOperation, results: str, block: Block) -> None:
        syntax = op.syntax
        types = syntax.result_types
        block.operations.append(op)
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
            if op.name.startswith(VMI_PREFIX) and not op.syntax.fault:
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
        op.syntax = Syntax(op.syntax.head, op.syntax.generic)  # so that the engine passes over it

    def _undefined(self, uses: list[EarlyUse]) -> None:
        first_uses = {use.name: use for use in reversed(uses)}
        for name, use in first_uses.items():
            self._fault("undefined-value", use.user.span, name, tuple(use.user.context()))

    def _fault(
        self, code: str, span: Span, name: str | None, related: tuple[Label, ...] = ()
    ) -> None:
        found = diagnostic(self._rules, code, span, value=f"`{name}`")
        self.faults.append(found._replace(value=name, related=related))


# Printed IR numbers the values of each function anew, so whole statements recur.
@lru_cache(maxsize=1 << 13)
def _without_names(text: str) -> tuple[str, list[str]]:
    pieces = _USE.split(text)
    return "%".join(pieces[::2]), pieces[1::2]


def _without_location(text: str) -> tuple[str, str | None]:
    """Splits off a trailing `loc(...)`; those of a function's arguments are inside brackets."""
    if text.endswith(")"):
        depth = counted = 0
        for found in _LOCATION.finditer(text):
            between = text[counted : found.start()]
            depth, counted = depth + between.count("(") - between.count(")"), found.start()
            if not depth:
                return text[: found.start()], text[found.end() : -1]
    return text, None
