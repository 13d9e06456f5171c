"""A pass over a program that replaces some ops in place and keeps all others."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ptoas_check.backend.errors import blaming
from ptoas_check.backend.folding import FoldingBuilder, Scope
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.validator.ir.core import Block, Operation, Program, Value


class Rewriter(ABC):
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.builder = FoldingBuilder(hardware.rules)

    @abstractmethod
    def replace(self, op: Operation) -> bool:
        """Builds what goes in place of `op`, or returns False to keep it after what it built."""

    def scope_for(self, op: Operation, block: Block) -> Scope:
        return Scope(block, op.name.startswith("scf.") or op.name == "pto.vecscope")

    def finish(self, block: Block) -> None:  # noqa: B027 (few rewriters need it)
        """Builds what goes after the last op of a block."""

    def rewrite(self, program: Program) -> Program:
        """The result takes over the ops of `program`."""
        sections = []
        for ops in program.sections:
            top = Block()
            self._rebuild(Scope(top), ops)
            self._remove_dead_ops(top, set())
            sections.append(top.operations)
        return program._replace(sections=sections)

    def _rebuild(self, scope: Scope, ops: list[Operation]) -> None:
        builder, scope.block.operations = self.builder, []
        with builder.scoped(scope):
            for op in ops:
                builder.span, builder.labels, builder.target = op.span, op.context(), op.target
                builder.name = op.results[0].name if op.results else None
                with blaming(op):
                    if self.replace(op):
                        continue
                builder.insert(op)
                if op.name == "arith.constant":
                    builder.adopt(op)
                for block in op.blocks:
                    self._rebuild(self.scope_for(op, block), block.operations)
            self.finish(scope.block)

    def _remove_dead_ops(self, block: Block, used: set[Value]) -> None:
        """Backwards, so that every use of a value is seen before its definition."""
        live = []
        for op in reversed(block.operations):
            if op not in self.builder.removable or not used.isdisjoint(op.results):
                live.append(op)
                used.update(op.operands)
                for inner in reversed(op.blocks):
                    self._remove_dead_ops(inner, used)
        block.operations = live[::-1]
