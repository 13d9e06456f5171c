"""Every value that an integer expression takes lies in its interval."""

import math
import random

import pytest

from ptoas_check import Settings
from ptoas_check.validator.analysis.intervals import Interval
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import I1, INDEX
from ptoas_check.validator.ir.builder import Builder

RULES = Settings().load_rules()
OPS = [
    "addi",
    "subi",
    "muli",
    "divsi",
    "divui",
    "floordivsi",
    "remsi",
    "remui",
    "shrsi",
    "andi",
    "ori",
    "minsi",
    "maxsi",
    "minui",
]
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "uge")


def expression(builder, counter, pick, depth):
    if not depth:
        return pick([counter, counter, builder.constant(pick([-3, 1, 2, 5, 8]))])
    lhs, rhs = (expression(builder, counter, pick, pick([0, depth - 1])) for _ in "lr")
    if (name := pick([*OPS, "select", "select"])) != "select":
        is_partial = any(word in name for word in ("div", "rem", "shr"))
        return builder.arith(name, lhs, builder.constant(pick([1, 2, 3])) if is_partial else rhs)
    test = builder.value("arith.cmpi", [lhs, rhs], I1, {"predicate": pick(PREDICATES)})
    return builder.value("arith.select", [test, pick([lhs, counter]), rhs], INDEX)


@pytest.mark.slow
def test_random_expressions_stay_in_their_intervals():
    finite = 0
    for seed in range(400):
        pick, builder = random.Random(seed).choice, Builder()
        bounds = (builder.constant(n) for n in (pick([-4, 0, 3]), 14, pick([1, 2])))
        with builder.for_loop(*bounds) as loop:
            value = expression(builder, loop.body.arguments[0], pick, 3)
        first, scalars = pick([0, 1, 2]), Scalars(RULES)
        numbers = range(first, first + pick([1, 2, 4]))
        narrowed = scalars.in_iterations(loop, Interval(numbers[0], numbers[-1]))
        interval = narrowed.interval(narrowed.affine(value))
        finite += all(map(math.isfinite, interval))
        for number in numbers:
            exact = scalars.in_iteration(loop, number).constant(value)
            assert interval.least <= exact <= interval.most or abs(exact) > 1 << 60, seed
    assert finite > 200
