"""Reads the parts of a statement that the reader leaves as text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from ptoas_check.validator.ir.core import Dense, Value, Verbatim
from ptoas_check.validator.ir.parser.syntax import Block, ParsedOperation, Program
from ptoas_check.validator.ir.types import Type

TERMINATORS = frozenset(("func.return", "scf.yield", "scf.condition"))

_CLAUSE = re.compile(r"(\w+)\s*(?:\(([%,\s]*)\)|=\s*(\[[%,\s]*\]|%))|%")
_LAYOUT = re.compile(r"strided|affine_map")


def token(op: ParsedOperation, attribute: str) -> str:
    """An op's mode: its quoted word, or the attribute that holds it in the generic form."""
    quoted = re.search(r'"(\w+)"', op.syntax.head)
    return quoted[1] if quoted else str(op.attributes[attribute])


def clauses(op: ParsedOperation) -> list[tuple[str, list[Value]]]:
    """The operands by the clause that holds them, as in `nburst(%, %)` or `sizes = [%, %]`.

    An operand outside any clause has the name "".
    """
    remaining = iter(op.operands)
    return [
        (clause[1] or "", [next(remaining) for _ in range(clause[0].count("%"))])
        for clause in _CLAUSE.finditer(op.syntax.head)
    ]


def named_operands(op: ParsedOperation, names: Sequence[str]) -> dict[str, list[Value]]:
    """The operands of each of these clauses, which are the segments of the generic form."""
    if not op.syntax.generic:
        written = dict(clauses(op))
        return {name: written.get(name, []) for name in names}
    sizes, remaining = op.attributes["operandSegmentSizes"], iter(op.operands)
    if not isinstance(sizes, tuple) or isinstance(sizes, Dense | Verbatim):
        raise TypeError("the segment sizes are not a list")
    segments = (list(itertools.islice(remaining, size)) for size in sizes)
    return dict(zip(names, segments, strict=True))


def pipes_and_event(op: ParsedOperation) -> list[str]:
    """The names in a flag or a barrier, however they are spelt: `["MTE2", "V", "ID0"]`."""
    written = " ".join([op.syntax.head, *map(str, op.attributes.values())])
    return re.findall(r"\b(?:PIPE|EVENT)_(\w+)", written)


def result_type(op: ParsedOperation) -> Type:
    return (op.syntax.result_types or ())[0]


def type_of(value: Value) -> Type:
    """`addptr` may abbreviate its types, and gives that of its pointer."""
    while value.type is None and value.producer and value.producer.name == "pto.addptr":
        value = value.producer.operands[0]
    if value.type is None:
        raise TypeError(f"the type of {value.name} is not known")
    return value.type


def blocks(op: ParsedOperation) -> list[Block]:
    return [block for region in op.regions for block in region]


def is_virtual(type: Type | None) -> bool:
    return type is not None and type.is_virtual


def is_buffer(type: Type) -> bool:
    """A pointer, or a memref whose elements are adjacent."""
    return type.kind == "ptr" or (type.kind == "memref" and not _LAYOUT.search(type.text))


def functions_of(program: Program) -> list[ParsedOperation]:
    """The functions that have a body."""
    return [op for op in program.walk() if op.name == "func.func" and op.regions]


def parameters(function: ParsedOperation) -> list[Value]:
    return function.regions[0][0].arguments


def is_kernel(function: ParsedOperation) -> bool:
    return not function.attributes.keys().isdisjoint(("pto.kernel", "pto.aicore", "pto.entry"))
