"""Links ops to their regions, calls to their functions, and branches to their blocks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptoas_check.validator.ir.core import Block, Operation, Region, Successor, link_call, walk
from ptoas_check.validator.ir.parser.syntax import ParsedOperation


class Unlinked(NamedTuple):
    code: str
    op: Operation
    name: str


def link_calls(module: Block, calls: Sequence[Operation], is_whole: bool) -> Iterator[Unlinked]:
    """`calls` are those inside the module, and in no module nested in it."""
    functions: dict[str | None, Operation] = {}
    for op in module.operations:
        if op.name == "func.func" and functions.setdefault(op.symbol, op) is not op and op.symbol:
            yield Unlinked("value-redefined", op, f"@{op.symbol}")
    for call in calls:
        if call.symbol and (function := functions.get(call.symbol)):
            link_call(call, function)
        elif call.symbol and is_whole:
            yield Unlinked("undefined-value", call, f"@{call.symbol}")


def link_branches(region: Region) -> Iterator[Unlinked]:
    blocks = {block.label: block for block in region}
    for op in (block.terminator for block in region):
        if isinstance(op, ParsedOperation) and (targets := op.syntax.successors):
            missing = [label for label, _ in targets if label not in blocks]
            yield from (Unlinked("undefined-value", op, f"^{label}") for label in missing)
            if not missing:
                op.successors = [Successor(blocks[label], passed) for label, passed in targets]


def adopt_regions(op: ParsedOperation, regions: list[Region]) -> None:
    """Completes what could not be known while the op's regions were being read."""
    syntax, first = op.syntax, regions[0][0]
    if syntax.generic and op.name == "func.func" and not (first.label or first.operations):
        return  # a declaration
    if syntax.generic and op.name == "scf.index_switch":
        regions = [*regions[1:], regions[0]]  # the default goes last, as in the custom form
    op.regions = regions
    for region in regions:
        for block in region:
            block.parent = op
    if syntax.generic and isinstance(target := op.attributes.get("pto.target_arch"), str):
        for inner in walk([op]) if op.name == "builtin.module" else ():
            inner.target = inner.target or target
    elif not syntax.generic and op.name in ("scf.for", "scf.while"):
        types = syntax.operand_types[2 * (op.name == "scf.for") :]
        for argument, type in zip(first.arguments, types, strict=False):
            argument.type = type
