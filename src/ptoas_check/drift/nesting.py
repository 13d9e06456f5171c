"""Moves an op, and all that follows it, into a loop, a branch or a function."""

from collections.abc import Callable, Sequence
from functools import partial

from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.ir.builder import Builder

#: Inserts an op and its followers inside some control flow, which may carry the given results.
Nesting = Callable[[Builder, Sequence[Operation], Sequence[Value]], None]


def nest(op: Operation, nesting: Nesting, is_legal: bool) -> None:
    """Nests `op`. An illegal op's result is not carried, as only IR text would give it a type."""
    block = op.block
    assert block is not None
    builder, at = Builder(block), block.operations.index(op)
    *moved, terminator = block.operations[at:]
    del block.operations[at:]
    builder.target = op.target
    nesting(builder, moved, _registers(op.results) if is_legal else [])
    builder.insert(terminator)


def _in_loop(
    builder: Builder, ops: Sequence[Operation], results: Sequence[Value], conditional: bool = False
) -> None:
    """Nests in a loop that carries the op's first register, so a change of type is a fault."""
    op, zero = ops[0], builder.constant(0)
    inits = [register for register in _registers(op.operands) if register.producer][:1]
    with builder.for_loop(zero, builder.constant(2), builder.constant(1), inits) as loop:
        counter, *carried = loop.body.arguments
        _substitute([op], dict(zip(inits, carried, strict=True)))
        yielded = [*results, *carried][: len(carried)]
        if conditional:
            test = builder.compare("sgt", counter, zero)
            branch = builder.if_else(test, [value.type for value in carried])
            with builder.inside(branch.blocks[0]):
                _fill(builder, ops, "scf.yield", yielded)
            with builder.inside(branch.blocks[1]):
                builder.create("scf.yield", carried)
            ops, yielded = (), branch.results
        _fill(builder, ops, "scf.yield", yielded)
    for init, result in zip(inits, loop.results, strict=True):
        assert init.producer  # the register goes back to where it was loaded from
        builder.create("pto.vmi.vstore", [result, *init.producer.operands])


def _in_function(builder: Builder, ops: Sequence[Operation], _: Sequence[Value]) -> None:
    """Nests in a function. It makes the constants again, and takes other values as arguments."""
    caller = builder.block.parent
    assert caller is not None and caller.block is not None
    free = dict.fromkeys(value for op in ops for value in op.operands if value.producer not in ops)
    constants = [op for value in free if (op := value.producer) and op.name == "arith.constant"]
    inner = {v: Value(v.type, v.name) for v in free if v.producer not in constants}
    arguments = list(inner)
    with (
        builder.inside(caller.block),
        builder.function("step", inner.values(), {"sym_visibility": "private"}) as callee,
    ):
        for op in constants:
            inner[op.results[0]] = builder.value(op.name, (), op.results[0].type, op.attributes)
        _substitute(ops, inner)
        _fill(builder, ops, "func.return", ())
    builder.call(callee, arguments)


def _registers(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.kind == "vreg"]


def _substitute(ops: Sequence[Operation], replacements: dict[Value, Value]) -> None:
    for op in ops:
        op.operands = [replacements.get(value, value) for value in op.operands]


def _fill(builder: Builder, ops: Sequence[Operation], end: str, values: Sequence[Value]) -> None:
    for op in ops:
        builder.insert(op)
    builder.create(end, values)


NESTINGS: dict[str, Nesting] = {
    "in a loop": _in_loop,
    "in a branch": partial(_in_loop, conditional=True),
    "in a function": _in_function,
}
