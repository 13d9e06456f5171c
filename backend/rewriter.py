"""Walks a program in the order of its text, replacing some ops and copying all else as written."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable

from ptoas_check.backend.builder import Builder, Scope, Ssa
from ptoas_check.backend.errors import blaming
from ptoas_check.backend.facts import Facts
from ptoas_check.backend.printer import Insertion, Output, Piece
from ptoas_check.backend.statements import blocks, type_of
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import Block, ParsedOperation, Program
from ptoas_check.validator.ir.types import Type


class Rewriter(ABC):
    def __init__(self, program: Program, text: str) -> None:
        """`text` is what gets copied. Its offsets are those of the program's source."""
        self.program = program
        self.builder = Builder()
        self.facts = Facts(program)
        self._text = text
        self._copied = 0
        self._pieces: list[Piece] = []
        self._depths: dict[Value, int] = {}
        self._kept: dict[Value, Ssa] = {}

    @abstractmethod
    def replace(self, op: ParsedOperation) -> bool:
        """Builds what goes in place of `op`, or returns False to keep it after what it built."""

    def respell(
        self, text: str, op: ParsedOperation | None, block: Block | None
    ) -> Iterable[Piece]:
        """A stretch of the text of an op that is kept, up to the next op inside it, in `block`."""
        return [text]

    def scope_for(self, op: ParsedOperation) -> Scope:
        """The scope of a block of `op`."""
        return Scope(op.name.startswith("scf.") or op.name == "pto.vecscope", False)

    def finish(self, block: Block) -> None:  # noqa: B027 (few rewriters need it)
        """Builds what goes after the last op of a block."""

    def rewrite(self) -> Output:
        for section in self.program.sections:
            for op in section:
                self._copy(op.start, None, None)
                self._visit(op)
        self._copy(len(self._text), None, None)
        return Output(self._pieces, self._text)

    def kept(self, value: Value, type: Type | None = None) -> Ssa:
        """A value of the input that the output has too."""
        if value not in self._kept:
            known = type or type_of(value)
            ssa = Ssa(known, self._depths[value], value.name, multiple=self.facts.multiple(value))
            ssa.constant = self.facts.constant(value)
            self._kept[value] = ssa
        return self._kept[value]

    def _visit(self, op: ParsedOperation) -> None:
        builder = self.builder
        self._insert_at(op, self._indent(op))
        with blaming(op):
            self._depths.update(dict.fromkeys(op.results, builder.depth))
            if self.replace(op):
                self._copied = op.end
                return
            for block in blocks(op):
                self._visit_block(op, block)
            self._copy(op.end, op, None)
            if op.name == "arith.constant" and op.results and op.results[0].name:
                self._adopt(op.results[0])

    def _visit_block(self, holder: ParsedOperation, block: Block) -> None:
        scope = self.scope_for(holder)
        self._depths.update(dict.fromkeys(block.arguments, self.builder.depth + 1))
        for op in block.operations:
            self._copy(op.start, holder, block if op is block.operations[0] else None)
            with self.builder.inside(scope):
                self._visit(op)
        if block.operations:
            last = block.operations[-1]
            with self.builder.inside(scope):
                self._append_to(last, block)

    def _append_to(self, last: ParsedOperation, block: Block) -> None:
        pending = self.builder.scopes[-1].pending = []
        self.finish(block)
        if pending:
            indent = self._indent(last)
            self._pieces += [f"\n{indent}", Insertion(last, indent, pending)]

    def _insert_at(self, op: ParsedOperation, indent: str) -> None:
        self.builder.origin = op
        pending = self.builder.scopes[-1].pending = []
        self._pieces.append(Insertion(op, indent, pending))

    def _adopt(self, value: Value) -> None:
        if self.facts.constant(value) is not None:
            self.builder.adopt(self.kept(value))

    def _copy(self, end: int, op: ParsedOperation | None, block: Block | None) -> None:
        self._pieces += self.respell(self._text[self._copied : end], op, block)
        self._copied = end

    def _indent(self, op: ParsedOperation) -> str:
        before = self._text[self._text.rfind("\n", 0, op.start) + 1 : op.start]
        return before[: len(before) - len(before.lstrip())]
