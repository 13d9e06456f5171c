"""Whatever a frontend fails to follow, a legal kernel gets no error, and the check ends."""

import random

import pytest

from benchmarks.workloads import generic_module, nested_loops
from ptoas_check import Settings, load_rules
from ptoas_check.validator.ir import OPAQUE, Operation, Value
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.source import Source
from tests.support import CHECKOUT, check_program
from tests.validator.kernels import Kernel


def fused_load():
    k = Kernel()
    slots = k.load(2, "f32", stride=k.number(None), group=2)
    k.store(k.op("vbrc", slots, gives=[(128, "f32")], group=2))
    return k.text()


KERNELS = {
    "softmax": (CHECKOUT / "examples/backend/softmax.pto").read_text(encoding="utf-8"),
    "mixed ops": generic_module(40, seed=3),
    "accumulators": nested_loops(2, functions=1),
    "a fused load": fused_load(),
}


def hide(op, at, type):
    """Passes an operand through code that is not followed."""
    hidden = Operation(OPAQUE, [op.operands[at]], (), {}, [Value(type)], op.span)
    hidden.block = op.block
    op.block.operations.insert(op.block.operations.index(op), hidden)
    op.operands = [*op.operands[:at], *hidden.results, *op.operands[at + 1 :]]


@pytest.mark.slow
@pytest.mark.parametrize("ptoas", ["0.60", "next"])
@pytest.mark.parametrize("text", KERNELS.values(), ids=KERNELS)
def test_an_operand_that_is_not_followed_causes_no_error(text, ptoas):
    def read():
        return read_program(Source("k.pto", text), load_rules())

    generator, settings = random.Random(0), Settings(ptoas=ptoas)
    assert check_program(read(), settings).errors == ()
    for number, original in enumerate(read().walk()):
        for at, value in enumerate(original.operands):
            partly = value.type._replace(**{generator.choice(["lanes", "element"]): None})
            for type in (None, partly):
                hide((program := read()).walk()[number], at, type)
                assert check_program(program, settings).errors == (), (original, at, type)
