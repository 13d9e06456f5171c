"""Completes a program around a tile op or a physical op, so that Python can say the same."""

from __future__ import annotations

from ptoas_check.drift.writer import BUFFER_BYTES
from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import I64, Type, ptr

_ALL_LANES = {"pattern": "PAT_ALL"}


def add_plumbing(function: Operation, rules: Rules) -> None:
    """Makes the tiles and physical registers that were arguments, and stores physical results."""
    function.attributes = {**function.attributes, "pto.kernel": True}
    body, builder = function.body, Builder()
    builder.target = function.target
    (*ops, end), arguments = body.operations, list(body.arguments)

    def place(element: str | None) -> list[Value]:
        return [body.add_argument(Value(ptr(element, "ub"))), builder.constant(0)]

    for number, argument in enumerate(arguments):
        match argument.type:
            case Type(kind="tile"):
                made = builder.create(
                    "pto.alloc_tile", [builder.constant(number * BUFFER_BYTES, I64)]
                )
            case Type(kind="physical_vreg", element=element):
                made = builder.create("pto.vlds", place(element))
            case Type(kind="physical_mask", granularity=bits) if rules.op(f"pto.pset_{bits}"):
                made = builder.create(f"pto.pset_{bits}", attributes=_ALL_LANES)
            case Type(text="!pto.align"):
                made = builder.create("pto.init_align")
            case _:
                continue
        made.results, argument.producer = [argument], made
        body.arguments.remove(argument)
    for op in ops:
        builder.insert(op)
    for result in (result for op in ops for result in op.results):
        match result.type:
            case Type(kind="physical_vreg", element=str(element)) if element in rules.elements:
                bits = f"b{min(rules.elements[element]['bits'], 32)}"
                type = Type("physical_mask", granularity=bits)
                mask = builder.value(f"pto.pset_{bits}", (), type, _ALL_LANES)
                builder.create("pto.vsts", [result, *place(element), mask])
            case Type(kind="physical_mask"):
                builder.create("pto.psts", [result, *place("ui32")], attributes={"dist": "NORM"})
    body.operations = []
    for op in (*builder.top.operations, end):
        body.append(op)
