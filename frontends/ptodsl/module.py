"""Reads a traced MLIR module as our IR, at the author's lines and with the author's names."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.runtime.call_sites import indexed_file
from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import TERMINATORS, Operation, Program
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.source import Source


class TracedCall(NamedTuple):
    """One call of a PTODSL function during a trace."""

    site: Site
    #: The op that the translator built, if the rules cover the call.
    op: Operation | None = None


def region_key(op: Any) -> Hashable:
    """Identifies an MLIR op with regions. PTODSL builds a branch anew once it knows its results."""
    key: Hashable = op.operands[0] if op.name == "scf.if" else op
    return key


def read_module(
    module: Any,
    calls: Mapping[Hashable, Sequence[TracedCall]],
    names: Mapping[Any, str],
    rules: Rules,
) -> Program:
    """Reads a module. `calls` has the calls by their MLIR location, or by `region_key`."""
    program = read_program(Source("<traced>", str(module)), rules)
    if program.diagnostics:
        return program
    built: Counter[Hashable] = Counter()
    unlocated: list[Operation] = []
    call = next(iter(calls.values()))[0]
    for op, traced in _paired(program.sections[0], [module.operation], names):
        unlocated.append(op)
        key = region_key(traced) if op.regions else str(traced.location)
        if made_here := calls.get(key):
            # A line that runs many times, as in an unrolled loop, builds its ops in that order.
            call = made_here[min(built[key, op.name], len(made_here) - 1)]
            built[key, op.name] += 1
            _place(unlocated, call.site)
            if call.op and call.op.name == op.name:
                _copy_spelling(call.op, op)
        elif op.name in TERMINATORS:
            _place(unlocated, call.site)
    _place(unlocated, call.site)
    return program


def _paired(
    ops: Iterable[Operation], traced: Iterable[Any], names: Mapping[Any, str]
) -> Iterator[tuple[Operation, Any]]:
    """Pairs each op with its MLIR op, and names its values. The text may lack a terminator."""
    for op, original in zip(ops, traced, strict=False):
        blocks = [block for region in original.regions for block in region.blocks]
        ours = [*op.results, *(value for block in op.blocks for value in block.arguments)]
        theirs = [*original.results, *(value for block in blocks for value in block.arguments)]
        for value, raw in zip(ours, theirs, strict=False):
            value.name = names.get(raw)
        yield op, original
        for block, other in zip(op.blocks, blocks, strict=False):
            inner = (view.operation for view in other.operations)
            yield from _paired(block.operations, inner, names)


def _place(ops: list[Operation], site: Site) -> None:
    """Gives a call's location to the preceding ops that have none, such as an operator's."""
    for op in ops:
        op.span, op.labels = site.span, site.callers
        if op.name == "scf.for" and (counter := op.body.arguments[0].name):
            _place_at_statement(op, counter)
    ops.clear()


def _place_at_statement(loop: Operation, counter: str) -> None:
    """Moves a loop from a call in its body to the `for` statement that binds its counter."""
    places = [loop.span, *(label.span for label in loop.labels)]
    for depth, place in enumerate(places):
        file = indexed_file(place.path)
        if file and (node := file.enclosing_loop(place.line, counter)):
            loop.span, loop.labels = file.span(node.iter), loop.labels[depth:]
            return


def _copy_spelling(written: Operation, op: Operation) -> None:
    texts = dict(zip(written.roles, map(written.name_of, written.operands), strict=True))
    op.spelling, op.operand_names = written.spelling, [texts.get(role) for role in op.roles]
    for value, known in zip(op.results, written.results, strict=False):
        value.name, value.origin = known.name or value.name, known.origin
