"""Loads of what a store of the same scope wrote."""

import pytest

from ptoas_check import Settings, check_text
from tests.validator.memory.programs import (
    BARRIER,
    END,
    SCOPE,
    at,
    branch,
    buffer,
    findings,
    kernel,
    load,
    loop,
    mask,
    ones,
    only,
    report,
    store,
)

MISSING = "missing-barrier"
START = f"{at('p', 0)} {at('out', 8192)} {SCOPE}", ones("x")
READ = load("y", "p"), store("y", "out")


def lines(*body, start=START, **options):
    found = findings(*start, *body, END, **options)
    assert {code for code, _ in found} <= {MISSING}
    return [line for _, line in found]


def test_it_points_at_both_and_its_repair_works():
    found = only(*START, store("x", "p"), *READ, END)
    assert (found.code, found.line, found.related[0].span.line) == (MISSING, 4, 3)
    assert found.help == f"write `{BARRIER}` before the load"
    assert lines(store("x", "p"), BARRIER, *READ) == []


@pytest.mark.parametrize(
    ("kind", "orders"), [("VV_ALL", True), ("VLD_VST", False), ("VST_LD", False)]
)
def test_the_barrier_must_be_of_the_right_kind(kind, orders):
    assert lines(store("x", "p"), f'pto.mem_bar "{kind}"', *READ) == [5] * (not orders)


def test_one_barrier_is_asked_for_once():
    reads = load("y", "p"), load("z", "p", 64), store("y", "out"), store("z", "out", 64)
    assert lines(store("x", "p"), store("x", "p", 64), *reads) == [5]


def test_only_bytes_that_overlap_count():
    assert lines(store("x", "p", 64), *READ) == []
    assert lines(store("x", "p", 56), *READ) == [4]
    half = mask("m", 32), store("x", "p", mask="m")
    assert lines(*half, load("y", "p", 32), store("y", "out")) == []
    assert lines(at("q", 128), store("x", "q"), *READ) == [5]


def test_lanes_that_nothing_uses_do_not_count():
    assert (
        lines(store("x", "p", 32), load("y", "p"), mask("m", 32), store("y", "out", mask="m")) == []
    )


def test_a_new_scope_needs_no_barrier():
    assert lines(store("x", "p"), END, SCOPE, *READ) == []


@pytest.mark.parametrize(
    ("read", "written", "is_missing"),
    [
        ("i * 64", "i * 64", False),
        ("0", "0", True),
        ("i * 64", "i * 64 + 192", True),
        ("i * 64 + 64", "i * 64", False),
    ],
)
def test_from_one_iteration_to_the_next(read, written, is_missing):
    body = load("y", "p", read), store("y", "p", written), END
    assert lines(loop("i", 8), *body) == [4] * is_missing
    assert lines(loop("i", 8), BARRIER, *body) == []


def test_it_names_the_iteration():
    body = (
        loop("i", "n"),
        loop("j", 4),
        load("y", "p", "j * 64"),
        store("y", "p", "j * 64"),
        END,
        END,
    )
    assert only(*START, *body, END, arguments="%n: index").detail == (
        "when `%i` is 1, the load reads bytes that a store wrote in an earlier iteration"
    )


def test_run_time_addresses_count_where_they_are_surely_the_same():
    options = {"arguments": "%n: index, %k: index"}
    assert lines(store("x", "p", "n"), load("y", "p", "n + 8"), READ[1], **options) == [4]
    assert lines(store("x", "p", "n"), load("y", "p", "k"), READ[1], **options) == []


def test_branches_that_exclude_each_other_do_not_count():
    options = {"arguments": "%n: index"}
    assert lines(branch("n < 4"), store("x", "p"), "} else {", *READ, END, **options) == []
    assert lines(branch("n < 4"), store("x", "p"), *READ, END, **options) == [5]
    assert lines(store("x", "p"), branch("n < 4"), BARRIER, END, *READ, **options) == []


def scatter(indices):
    types = "vreg<64xf32>, ptr<f32, ub>, vreg<64xi32>, mask<64xpred>"
    return f"pto.vmi.vscatter %x, %p, %{indices}, %m : {types}"


def gather(indices):
    types = "ptr<f32, ub>, vreg<64xi32>, mask<64xpred> -> vreg<64xf32>"
    return f"%y = pto.vmi.vgather %p, %{indices}, %m : {types}", READ[1]


def ramp(name, first):
    constant = f"%{name}_first = arith.constant {first} : i32"
    return f"{constant} %{name} = pto.vmi.vci %{name}_first : i32 -> vreg<64xi32>"


LOADED = [
    f"{at(f'{name}_ub', 4096 + n, 'i32')} {load(name, f'{name}_ub', element='i32')}"
    for name, n in (("a", 0), ("b", 256))
]


def test_gathers_and_scatters_count_where_their_indices_must_meet():
    full = mask("m", 64)
    assert lines(full, ramp("a", 0), ramp("b", 63), scatter("a"), *gather("b")) == [7]
    assert lines(full, ramp("a", 0), ramp("b", 64), scatter("a"), *gather("b")) == []
    assert lines(full, *LOADED, scatter("a"), *gather("a")) == [7]
    assert lines(full, *LOADED, scatter("a"), *gather("b")) == []


@pytest.mark.parametrize(("size", "is_missing"), [(64, True), (128, False)])
def test_unknown_indices_meet_an_access_to_the_whole_buffer(size, is_missing):
    start = f"{buffer('p', size)} {at('out', 8192)} {SCOPE}", ones("x"), mask("m", 64), LOADED[0]
    assert lines(store("x", "p"), *gather("a"), start=start) == [6] * is_missing
    assert lines(scatter("a"), *READ, start=start) == [6] * is_missing


def test_later_versions_insert_the_barrier():
    body = *START, store("x", "p"), *READ, END
    assert report(*body, ptoas="next").diagnostics == ()
    assert only(*body, ptoas="any").versions == ("0.60",)


def test_between_loop_nests_in_ir_it_is_counted_as_unchecked():
    found = report(*START, loop("i", 4), store("x", "p", "i * 64"), END, *READ, END)
    assert (found.diagnostics, [place.span.line for place in found.unchecked]) == ((), [6])


def test_no_release_of_ptoas_helps_a_kernel_that_meets_ascend_c():
    text = kernel(*START, store("x", "p"), *READ, END)
    (found,) = check_text(text, settings=Settings(ptoas="next", compiler="ascend")).diagnostics
    assert (found.code, found.notes) == (MISSING, ())
