"""Promoting variables changes no result, and carries nothing that no read can see."""

import random

import pytest

from ptoas_check import Settings, load_rules
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.ir import INDEX, Value, vreg, walk
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.printer import print_ops
from ptoas_check.validator.ir.variables import promote_variables
from tests.support import faults


def statements(builder, chance, variables, depth):
    def some_value():
        return builder.read(chance.choice(variables))

    for _ in range(chance.randint(1, 3)):
        kind = chance.choice(["write", "write", "for", "if", "while"] if depth else ["write"])
        if kind == "write":
            builder.write(
                chance.choice(variables), builder.arith("addi", some_value(), some_value())
            )
        elif kind == "for":
            with builder.for_loop(*map(builder.constant, (0, chance.randint(0, 3), 1))):
                statements(builder, chance, variables, depth - 1)
        elif kind == "if":
            for block in builder.if_else(builder.compare("slt", some_value(), some_value())).blocks:
                with builder.inside(block):
                    statements(builder, chance, variables, depth - 1)
        else:
            builder.write(count := builder.declare(INDEX, "count"), builder.constant(0))
            before, after = builder.while_loop().blocks
            with builder.inside(before):
                goes_on = builder.compare("slt", builder.read(count), builder.constant(2))
                builder.create("scf.condition", [goes_on])
            with builder.inside(after):
                statements(builder, chance, variables, depth - 1)
                builder.write(
                    count, builder.arith("addi", builder.read(count), builder.constant(1))
                )
                builder.create("scf.yield")


def execute(block, held, arguments=()):
    """Runs these few ops, with or without variables, and gives what the block yields."""
    held.update(zip(block.arguments, arguments, strict=True))
    for op in block.operations:
        given, made = [held[value] for value in op.operands], []
        if op is block.terminator:
            return given
        if op.name == "arith.constant":
            made = [op.attributes["value"]]
        elif op.name in ("arith.addi", "arith.cmpi"):
            made = [sum(given) if op.name == "arith.addi" else given[0] < given[1]]
        elif op.name in ("var.declare", "var.read"):
            made = given or [None]
        elif op.name == "var.write":
            held[op.operands[0]] = given[1]
        elif op.name == "scf.if":
            made = execute(op.blocks[not given[0]], held)
        elif op.name == "scf.for":
            made = given[3:]
            for counter in range(*given[:3]):
                made = execute(op.body, held, [counter, *made])
        else:
            goes_on, *made = execute(op.body, held, given)
            while goes_on:
                goes_on, *made = execute(op.body, held, execute(op.blocks[1], held, made))
        held.update(zip(op.results, made, strict=True))
    return []


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_keep_their_results(seed):
    builder, chance = Builder(), random.Random(seed)
    with builder.function("f", []) as function:
        variables = [builder.declare(INDEX, name) for name in "abc"]
        for number, variable in enumerate(variables, 1):
            builder.write(variable, builder.constant(number))
        statements(builder, chance, variables, 3)
        builder.create("func.return", [builder.read(each) for each in variables[:2]])
    expected = execute(function.body, {})
    promote_variables(builder.top)
    assert not [op for op in function.walk() if op.name.startswith("var.")]
    assert execute(function.body, {}) == expected
    assert faults(print_ops([function], load_rules())) == []


def test_a_temporary_is_not_carried():
    builder = Builder()
    temporary, one = builder.declare(INDEX, "t"), builder.constant(1)
    with builder.for_loop(one, one, one) as loop:
        builder.write(temporary, loop.body.arguments[0])
        use = builder.opaque([builder.read(temporary)])
    promote_variables(builder.top)
    assert (loop.results, use.operands) == ([], loop.body.arguments)
    assert len(walk(builder.top.operations)) == 3


@pytest.mark.parametrize("is_read", [False, True])
def test_a_value_escapes_its_vector_scope_only_if_it_is_read_later(is_read):
    builder = Builder()
    variable = builder.declare(INDEX, "v")
    with builder.region("pto.vecscope") as scope:
        builder.write(variable, builder.constant(1))
    if is_read:
        builder.create("func.return", [builder.read(variable)])
    promote_variables(builder.top)
    assert [op.is_opaque for op in scope.body.operations] == [False, True][: 1 + is_read]


@pytest.mark.parametrize(("lanes", "codes"), [(64, []), (None, []), (128, ["type-mismatch"])])
def test_a_variable_keeps_its_type(lanes, codes):
    checker, builder = Checker(Settings()), Builder()
    variable = builder.declare(vreg(64, "f32"), "acc")
    write = builder.create("var.write", [variable, Value(vreg(lanes, "f32"))])
    assert [found.code for found in checker.verify(write)] == codes
