"""A pass over a program that replaces some ops in place and keeps all others."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence

from ptoas_check.backend.errors import faults_at
from ptoas_check.backend.folding import FoldingBuilder
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.validator.analysis.users import sweep
from ptoas_check.validator.ir import Block, Operation, Program, walk


class Rewriter(ABC):
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.builder = FoldingBuilder(hardware.rules)

    @abstractmethod
    def replace(self, op: Operation) -> bool:
        """Builds what goes in place of `op`, or returns False to keep it after what it built."""

    def rewrite(self, program: Program) -> Program:
        """The result reuses the ops of `program`, which is no longer valid."""
        sections = []
        for ops in program.sections:
            top = Block()
            self._rebuild(top, ops)
            remove_dead_ops([top], self.builder.removable)
            sections.append(top.operations)
        return program._replace(sections=sections)

    def _rebuild(self, block: Block, ops: list[Operation]) -> None:
        builder, block.operations = self.builder, []
        with builder.inside(block):
            for op in ops:
                builder.span, builder.labels, builder.target = op.span, op.context(), op.target
                builder.name = op.results[0].name if op.results else None
                with faults_at(op):
                    if self.replace(op):
                        continue
                builder.insert(op)
                if op.name == "arith.constant":
                    builder.adopt(op)
                for inner in op.blocks:
                    self._rebuild(inner, inner.operations)


def remove_dead_ops(blocks: Sequence[Block], removable: Container[Operation]) -> None:
    """Removes the `removable` ops whose results nothing uses, or only other such ops."""
    ops = walk(op for block in blocks for op in block.operations)
    live = set(sweep(ops, removable.__contains__))
    for block in (*blocks, *(block for op in live for block in op.blocks)):
        block.operations = [op for op in block.operations if op in live]
