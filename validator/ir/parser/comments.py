"""Puts the comments of a file into its program, for a pass whose output should keep them."""

from bisect import bisect_right
from collections import defaultdict

from ptoas_check.validator.ir.core import TERMINATORS, VERBATIM, Operation, Program
from ptoas_check.validator.ir.parser.scanner import comments
from ptoas_check.validator.ir.parser.syntax import ParsedOperation


def insert_comments(program: Program) -> None:
    """Adds each comment as a `VERBATIM` op: after the op on its line, or before the next op.

    A terminator stays last. A program that was not read from text is left as it is.
    """
    ops = [op for op in program.walk() if isinstance(op, ParsedOperation)]
    if not ops:
        return
    source, starts = ops[0].source, [op.start for op in ops]
    before: dict[Operation | None, list[Operation]] = defaultdict(list)
    after: dict[Operation, list[Operation]] = defaultdict(list)
    for comment in comments(source.text):
        if comment[0].startswith("// -----"):
            continue
        at, span = bisect_right(starts, comment.start()), source.span(*comment.span())
        last = ops[at - 1] if at else None
        op = Operation(VERBATIM, (), (), {"text": comment[0].rstrip()}, [], span)
        if not last or last.regions or source.span(last.end, last.end).line < span.line:
            before[ops[at] if at < len(ops) else None].append(op)
        elif last.name in TERMINATORS:
            before[last].append(op)
        else:
            op.attributes = {**op.attributes, "trailing": True}
            after[last].append(op)
    lists = [*program.sections, *(block.operations for op in ops for block in op.blocks)]
    for listed in lists:
        merged = []
        for op in listed:
            for line in (*before.get(op, ()), op, *after.get(op, ())):
                line.block = op.block
                merged.append(line)
        listed[:] = merged
    program.sections[-1] += before[None]
