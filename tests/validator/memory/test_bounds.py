"""Accesses that pass the end of a buffer or of UB, and addresses that are not known."""

import re

import numpy as np
import pytest

from ptoas_check import run
from tests.validator.memory.programs import (
    BARRIER,
    END,
    add,
    at,
    branch,
    buffer,
    copy_in,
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

UB = 256 * 1024
OVERRUN = "out-of-bounds"


def test_a_store_past_its_buffer_is_an_error_that_names_the_iteration():
    found = only(buffer("b", 256), ones("x"), loop("row", 8), store("x", "b", "row * 32"), END)
    assert (found.code, found.severity, found.line) == (OVERRUN, "error", 4)
    assert "when `%row` is 7, the store reaches elements 224 to 287 of `%b`" in found.message


@pytest.mark.parametrize(
    ("rows", "columns", "offset"),
    [(8, 32, "i * 32"), (3, 104, "i * 104 + j * 64"), (1, 104, "j * 64"), (3, 64, "i * 64 + 8")],
)
def test_the_mask_that_the_help_names_gives_the_numbers_meant(rows, columns, offset):
    """The kernel doubles a buffer in place, so a lane that is stored twice shows."""

    def doubling(count=None):
        nest = loop("i", rows), loop("j", -(-columns // 64))
        tail = [mask("m", count)] if count else []
        body = load("x", "b", offset), add("y", "x", "x"), *tail
        return *nest, BARRIER, *body, store("y", "b", offset, mask=count and "m"), END, END

    help = only(buffer("b", rows * columns), *doubling()).help
    count = re.search(r"`create_mask` of (.*) lanes", help)[1].replace("%", "")
    assert findings(buffer("b", rows * columns), *doubling(count)) == []
    data = np.arange(rows * columns + 64, dtype=np.float32)
    (result,) = run(kernel(*doubling(count), arguments="%b: ptr<f32, ub>"), data.copy())
    meant = data.copy()
    meant[8 if offset.endswith("+ 8") else 0 : rows * columns] *= 2
    np.testing.assert_array_equal(result, meant)


@pytest.mark.parametrize("trips", [32, 1_000_000])
@pytest.mark.parametrize("condition", ["i == 12", "i * 3 == 36", "i // 4 == 3"])
def test_the_one_iteration_that_a_condition_names_is_found(trips, condition):
    def stores(size):
        body = loop("i", trips), branch(condition), store("x", "b", "i * 64"), END, END
        return report(buffer("b", size), ones("x"), *body)

    (found,) = stores(13 * 64 - 32).diagnostics
    assert (found.severity, "`%i` is 1" in found.message) == ("error", True)
    assert (stores(16 * 64).diagnostics, stores(16 * 64).unknown_addresses) == ((), ())


def test_a_misaligned_store_in_one_iteration_is_found():
    body = loop("i", 32), branch("i == 13"), store("x", "b", "i * 4"), END, END
    assert findings(buffer("b", 1024), ones("x"), *body) == [("unaligned-offset", 5)]


@pytest.mark.parametrize(
    ("trips", "condition"), [("n", "i == 12"), (1_000_000, "i * i % 1000003 == 1000002")]
)
def test_iterations_that_are_not_searched_are_counted(trips, condition):
    body = loop("i", trips), branch(condition), store("x", "b", "i * 64"), END, END
    found = report(buffer("b", 128), ones("x"), *body, arguments="%n: index")
    assert (found.diagnostics, len(found.unknown_addresses)) == ((), 1)


def test_a_fault_at_the_sixth_call_is_found():
    helper = "func.func private @put(%p: ptr<f32, ub>) {", ones("x"), store("x", "p"), "return", END
    calls = [
        f"{at(f'p{n}', address)} func.call @put(%p{n}) : (ptr<f32, ub>) -> ()"
        for n, address in enumerate([0] * 5 + [UB])
    ]
    assert [code for code, _ in findings(*calls, more=helper)] == [OVERRUN]


def test_what_depends_on_an_unknown_value_or_may_be_harmless_is_a_warning():
    def severity(*body):
        return only(buffer("b", 100), ones("x"), *body, arguments="%n: index").severity

    overrun = store("x", "b", 64)
    assert severity(loop("i", "n"), overrun, END) == "error"
    assert severity(branch("n < 1"), overrun, END) == "error"
    assert severity(store("x", "b"), branch("n < 1"), overrun, END) == "warning"
    assert severity(store("x", "b", 40)) == "warning"  # it ends in the padding of its last block
    assert severity(at("p", 0), load("y", "b", 64), store("y", "p")) == "warning"


@pytest.mark.parametrize(
    ("active", "overruns"),
    [
        ("36", False),
        ("37", True),
        ("100 - i * 64", False),
        ("min(104 - i * 64, 64)", True),
        ("n", False),
    ],
)
def test_tail_masks_count(active, overruns):
    body = buffer("b", 100), ones("x"), loop("i", 2), mask("m", active)
    found = findings(*body, store("x", "b", "i * 64", mask="m"), END, arguments="%n: index")
    assert found == [(OVERRUN, 5)] * overruns


@pytest.mark.parametrize(
    ("condition", "overruns"),
    [("i < 3", False), ("i < 4", True), ("i < n", False), ("n < 1", True), ("i == 3", True)],
)
def test_a_condition_may_keep_a_store_inside(condition, overruns):
    body = buffer("b", 192), ones("x"), loop("i", 4), branch(condition), store("x", "b", "i * 64")
    assert findings(*body, END, END, arguments="%n: index") == [(OVERRUN, 5)] * overruns


@pytest.mark.parametrize(
    ("offset", "overruns"),
    [
        ("i * 256 + j * 64", False),
        ("i * 256 + j * 72", True),
        ("768 - i * 256 + j * 72", True),
        ("i * 256 - j * 8", True),
        ("(i * 4 + j) % 2 * 968", True),
    ],
)
def test_every_corner_of_a_nest_is_tried(offset, overruns):
    body = buffer("b", 1024), ones("x"), loop("i", 4), loop("j", 4), store("x", "b", offset)
    assert findings(*body, END, END) == [(OVERRUN, 5)] * overruns


def test_a_loop_of_unknown_length_is_held_to_its_first_iteration():
    def stores(size):
        body = buffer("b", size), ones("x"), loop("i", "n"), store("x", "b", "i * 64"), END
        return report(*body, arguments="%n: index")

    assert [found.code for found in stores(32).diagnostics] == [OVERRUN]
    assert stores(64).diagnostics == ()
    assert [each.span.line for each in stores(64).unknown_addresses] == [4]


def test_groups_and_indices_reach_further_than_their_start():
    rows = store("x", "b", 0, 128, rest=", $(256) {group = 2}")
    assert findings(buffer("b", 320), ones("x", 128), rows) == []
    assert findings(buffer("b", 319), ones("x", 128), rows) == [(OVERRUN, 3)]
    ramp = "%first = arith.constant 40 : i32 %at = pto.vmi.vci %first : i32 -> vreg<64xi32>"
    types = "vreg<64xf32>, ptr<f32, ub>, vreg<64xi32>, mask<64xpred>"
    scatter = f"pto.vmi.vscatter %x, %b, %at, %m : {types}"
    assert findings(buffer("b", 100), ones("x"), ramp, mask("m", 60), scatter) == []
    assert findings(buffer("b", 100), ones("x"), ramp, mask("m", 61), scatter) == [(OVERRUN, 5)]


TAIL = buffer("a", 100), buffer("b", 128), load("x", "a", 64), add("y", "x", "x")


def largest(active, source="y"):
    reduce = f"%z = pto.vmi.vcmax %{source}, %m : vreg<64xf32>, mask<64xpred> -> vreg<1xf32>"
    return mask("m", active), reduce, store("z", "b", 0, 1)


def test_a_load_past_its_buffer_is_a_fault_only_where_those_lanes_are_used():
    assert findings(*TAIL, mask("m", 36), store("y", "b", mask="m")) == []
    assert findings(*TAIL, *largest(36)) == []
    assert findings(*TAIL, store("y", "b")) == [(OVERRUN, 3)]
    found = only(*TAIL, *largest(64))
    assert (found.line, found.related[0].span.line) == (3, 6)
    assert found.help == "mask the reduction with a `create_mask` of 36 lanes"


def test_a_select_drops_the_lanes_from_outside():
    types = "mask<64xpred>, vreg<64xf32>, vreg<64xf32> -> vreg<64xf32>"
    for operands, expected in (("%y, %one", []), ("%one, %y", [(OVERRUN, 3)])):
        select = f"%s = pto.vmi.vsel %tail, {operands} : {types}"
        assert findings(*TAIL, ones("one"), mask("tail", 36), select, *largest(64, "s")) == expected


def test_lanes_from_outside_are_followed_through_an_accumulator():
    head = "%sum = scf.for %i = $(0) to $(2) step $(1) iter_args(%acc = %one) -> (vreg<64xf32>) {"
    body = load("x", "a", "i * 64"), add("y", "acc", "x"), "scf.yield %y : vreg<64xf32>", END
    assert findings(*TAIL[:2], ones("one"), head, *body, *largest(64, "sum")) == [(OVERRUN, 5)]


def test_one_missing_mask_gives_one_finding():
    body = buffer("a", 100), buffer("b", 100), load("x", "a", 64), store("x", "b", 64)
    assert findings(*body) == [(OVERRUN, 4)]


@pytest.mark.parametrize(
    ("address", "code"), [(UB - 8192 - 256, None), (UB - 8192, "ub-capacity"), (UB - 224, OVERRUN)]
)
def test_stores_and_copies_stay_below_the_top_of_ub(address, code):
    assert findings(at("p", address), ones("x"), store("x", "p")) == [(code, 3)] * bool(code)
    copy = at("p", address), copy_in("p", 128, 2, 128)
    assert findings(*copy, arguments="%gm: ptr<f32, gm>") == [(code, 2)] * bool(code)


def test_an_unknown_address_is_counted_apart_from_unchecked_ops():
    body = at("p", 0), load("x", "p", "n"), store("x", "q"), store("x", "p", 4096)
    found = report(*body, arguments="%n: index, %q: ptr<f32, ub>")
    assert (found.diagnostics, found.unchecked) == ((), ())
    assert [(each.span.line, each.reason) for each in found.unknown_addresses] == [
        (2, "its address depends on `%n`"),
        (3, "its address depends on `%q`"),
    ]


def calling_with_eight_rows(*helper):
    """The helper gets a buffer of four rows as `%q`, a row as `%j`, and a run-time flag."""
    call = "func.call @helper(%b, %i, %flag) : (ptr<f32, ub>, index, i1) -> ()"
    head = "func.func private @helper(%q: ptr<f32, ub>, %j: index, %flag: i1) {"
    more = [head, ones("x"), *helper, "return", END]
    return report(buffer("b", 256), loop("i", 8), call, END, arguments="%flag: i1", more=more)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["cf.cond_br $(j < 4), ^inside, ^done", "^inside:"], ["cf.br ^done", "^done:"]),
        (
            [
                "%both = scf.if %flag -> (i1) {",
                "scf.yield $(j < 4) : i1",
                "} else {",
                "scf.yield %flag : i1",
                END,
                "scf.if %both {",
            ],
            [END],
        ),
    ],
    ids=["early return", "short-circuit and"],
)
def test_a_guard_that_passes_through_a_terminator_may_keep_a_store_inside(before, after):
    checked = calling_with_eight_rows(*before, store("x", "q", "j * 64"), *after)
    assert not checked.diagnostics
    assert ["condition" in place.reason for place in checked.unknown_addresses] == [True]


def test_a_store_before_the_first_branch_of_a_function_surely_runs():
    checked = calling_with_eight_rows(store("x", "q", "j * 64"), "cf.br ^done", "^done:")
    assert [(fault.code, fault.severity) for fault in checked.diagnostics] == [(OVERRUN, "error")]


@pytest.mark.parametrize(
    ("rows", "narrow", "cast", "offset"),
    [
        ((0, 5), "arith.andi $(0 < i), $(1 < 2) : i1", "extsi %narrow : i1", "(i + wide) * 64"),
        ((128, 256), "arith.index_cast %i : index to i8", "extui %narrow : i8", "wide // 64 * 64"),
    ],
)
@pytest.mark.parametrize(("elements", "codes"), [(256, []), (192, [OVERRUN])])
def test_a_cast_extends_a_narrow_integer_with_its_own_sign(
    rows, narrow, cast, offset, elements, codes
):
    checked = report(
        buffer("b", elements),
        ones("x"),
        loop("i", rows[1], start=rows[0]),
        f"%narrow = {narrow}",
        f"%extended = arith.{cast} to i32",
        "%wide = arith.index_cast %extended : i32 to index",
        store("x", "b", offset),
        END,
    )
    assert [fault.code for fault in checked.diagnostics] == codes
    assert not checked.unknown_addresses


def test_a_flag_in_memory_may_differ_from_one_call_to_the_next():
    guard = [
        at("state", 0, "i32"),
        "%left = pto.load_scalar %state[$(0)] : ptr<i32, ub> -> i32",
        "%count = arith.index_cast %left : i32 to index",
        branch("0 < count"),
    ]
    checked = calling_with_eight_rows(*guard, store("x", "q", "j * 64"), END)
    assert [fault.code for fault in checked.diagnostics if fault.code == OVERRUN] == []
    assert ["condition" in place.reason for place in checked.unknown_addresses] == [True]


@pytest.mark.parametrize(
    ("other_uses", "severity"), [([], "error"), ([ones("y"), store("y", "b")], "warning")]
)
def test_a_branch_in_a_callee_does_not_hold_the_callers_uses_of_the_buffer(other_uses, severity):
    helper = [
        "func.func private @helper(%q: ptr<f32, ub>, %flag: i1) {",
        *("scf.if %flag {", ones("x"), store("x", "q", 256), END, "return", END),
    ]
    call = "func.call @helper(%b, %flag) : (ptr<f32, ub>, i1) -> ()"
    fault = only(buffer("b", 256), *other_uses, call, arguments="%flag: i1", more=helper)
    assert (fault.code, fault.severity) == (OVERRUN, severity)
