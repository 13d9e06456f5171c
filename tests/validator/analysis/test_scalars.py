"""The analysis of integers and addresses."""

import pytest

from ptoas_check import load_rules
from ptoas_check.validator.analysis.affine import Address, Affine
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import I16, I32, I64, INDEX, Value, ptr
from ptoas_check.validator.ir.builder import Builder

POINTER = ptr("f32", "ub")


@pytest.fixture
def scalars():
    return Scalars(load_rules())


@pytest.fixture
def build():
    """Builds inside a kernel, whose arguments are `build.n` and `build.pointer`."""
    builder = Builder()
    builder.n, builder.pointer = Value(INDEX, "n"), Value(POINTER, "pointer")
    with builder.function("kernel", [builder.n, builder.pointer]):
        yield builder


def op(build, name, *operands):
    return build.arith(name, *(build.constant(n) if isinstance(n, int) else n for n in operands))


def loop(build, start, stop, step=1, inits=()):
    bounds = (build.constant(n) if isinstance(n, int) else n for n in (start, stop, step))
    return build.for_loop(*bounds, inits)


def test_constants_fold_as_their_types_wrap(build, scalars):
    assert scalars.constant(op(build, "floordivsi", op(build, "subi", 3, 10), 2)) == -4
    assert scalars.constant(build.arith("muli", *[build.constant(300, I16)] * 2)) == 24464
    assert scalars.constant(op(build, "divsi", 1, 0)) is None


def test_terms_cancel(build, scalars):
    twice = op(build, "muli", build.n, 2)
    assert scalars.affine(op(build, "addi", twice, 5)) == Affine(5, ((build.n, 2),))
    assert scalars.constant(op(build, "subi", twice, op(build, "shli", build.n, 1))) == 0


def test_an_address_counts_bytes_from_its_base(build, scalars):
    moved = build.addptr(build.addptr(build.pointer, build.n), build.constant(3))
    assert scalars.address(moved) == Address(build.pointer, Affine(12, ((build.n, 4),)))
    absolute = build.value("pto.castptr", [build.constant(4096, I64)], POINTER)
    assert scalars.address(absolute) == Address(None, Affine(4096))


def test_a_long_chain_needs_no_recursion(build, scalars):
    value = build.n
    for _ in range(5000):
        value = op(build, "addi", value, 1)
    assert scalars.affine(value) == Affine(5000, ((build.n, 1),))


def test_multiples(build, scalars):
    by_four, by_eight = op(build, "muli", build.n, 4), op(build, "muli", build.n, 24)
    assert scalars.multiple(op(build, "addi", by_eight, 16)) == 8
    assert scalars.multiple(op(build, "muli", by_four, by_eight)) == 32
    assert scalars.multiple(op(build, "minsi", by_four, by_eight)) == 4
    assert scalars.multiple(op(build, "andi", build.n, -16)) == 16
    assert scalars.multiple(build.pointer) == 32
    address = build.cast(build.n, I64)
    assert scalars.multiple(build.value("pto.castptr", [address], POINTER)) == 1
    assert (
        scalars.multiple(build.value("pto.castptr", [address], POINTER, {"pto.alignment": 64}))
        == 64
    )


def test_a_callee_s_pointer_is_as_aligned_as_its_callers_make_it(build, scalars):
    with Builder().function("callee", [argument := Value(POINTER)]) as callee:
        pass
    calls = [build.call(callee, [build.addptr(build.pointer, build.constant(n))]) for n in (8, 2)]
    assert scalars.multiple(argument) == 8
    assert not scalars.is_runtime(argument)
    assert [scalars.in_call(call).address(argument).bytes.offset for call in calls] == [32, 8]


def test_counters_and_carried_values_have_ranges_and_iterations(build, scalars):
    with loop(build, 2, 11, 4, [build.constant(100)]) as iterations:
        counter, left = iterations.body.arguments
        tail = op(build, "minsi", left, 64)
        build.create("scf.yield", [op(build, "subi", left, 40)])
    assert scalars.trip_count(iterations) == 3
    assert scalars.bounds(scalars.affine(counter)) == (2, 10)
    assert scalars.bounds(scalars.affine(left).plus(scalars.affine(counter), -1)) == (10, 98)
    assert (scalars.multiple(counter), scalars.multiple(left)) == (2, 4)
    assert [scalars.in_iteration(iterations, n).constant(tail) for n in range(3)] == [64, 60, 20]
    assert scalars.constant(tail) is None


def test_a_remainder_is_bounded_though_its_loop_is_not(build, scalars):
    with loop(build, 0, build.n) as iterations:
        counter = iterations.body.arguments[0]
    assert scalars.bounds(scalars.affine(counter)) is None
    assert scalars.bounds(scalars.affine(op(build, "remsi", counter, 2))) == (0, 1)
    assert scalars.bounds(scalars.affine(op(build, "remsi", build.n, 2))) is None


def test_an_inner_loop_may_depend_on_the_outer_iteration(build, scalars):
    with loop(build, 0, 4) as outer, loop(build, 0, outer.body.arguments[0]) as inner:
        pass
    assert scalars.trip_count(inner) is None
    assert scalars.in_iteration(outer, 3).trip_count(inner) == 3


def test_a_known_condition_picks_its_value(build, scalars):
    with loop(build, 0, 2) as iterations:
        is_first = build.compare("eq", iterations.body.arguments[0], build.constant(0))
        picked = op(build, "select", is_first, 7, 9)
        branch = build.if_else(is_first, [INDEX])
        for block, number in zip(branch.blocks, (1, 2), strict=True):
            with build.inside(block):
                build.create("scf.yield", [build.constant(number)])
    found = [
        [scalars.in_iteration(iterations, n).constant(v) for v in (picked, *branch.results)]
        for n in (0, 1)
    ]
    assert found == [[7, 1], [9, 2]]


@pytest.mark.parametrize(("stop", "is_runtime"), [(1, False), (2, True)])
def test_only_what_cannot_be_folded_is_a_run_time_value(build, scalars, stop, is_runtime):
    with loop(build, 0, stop) as iterations:
        assert scalars.is_runtime(iterations.body.arguments[0]) is is_runtime
    assert scalars.is_runtime(build.cast(build.n, I32))
    assert not scalars.is_runtime(build.opaque([], [INDEX]).results[0])
