"""Accesses that are not aligned, and masked stores that cannot be proved aligned."""

import pytest

from tests.validator.memory.programs import (
    END,
    at,
    branch,
    buffer,
    copy_in,
    findings,
    load,
    loop,
    mask,
    ones,
    only,
    report,
    store,
)

GM = "%gm: ptr<f32, gm>"


@pytest.mark.parametrize(
    ("offset", "detail"),
    [
        ("3", "the store starts 12 bytes into a block"),
        ("row * 100", "when `%row` is 1, the store starts 16 bytes into a block"),
        ("row // 4 * 4", "when `%row` is 4, the store starts 16 bytes into a block"),
        ("n * 8 + 1", "the store starts 4 bytes into a block"),
        ("row * 104", None),
        ("row // 2 * 8", None),
        ("row * 4 - row % 2 * 4", None),
        ("n", None),
    ],
)
def test_it_names_the_iteration_that_is_misaligned(offset, detail):
    body = at("p", 0), ones("x"), loop("row", 8), store("x", "p", offset), END
    found = report(*body, arguments="%n: index").diagnostics
    assert [(each.code, each.detail) for each in found] == [("unaligned-offset", detail)] * bool(
        detail
    )


def test_a_pointer_and_an_offset_add_up():
    moved = "%q = pto.addptr %p, $(5) : ptr<f32, ub> -> ptr<f32, ub>"
    assert findings(at("p", 0), moved, ones("x"), store("x", "q", 3)) == []
    assert findings(at("p", 0), moved, ones("x"), store("x", "q", 8)) == [("unaligned-offset", 4)]


def test_a_carried_offset_is_followed():
    head = "%last = scf.for %i = $(0) to $(4) step $(1) iter_args(%at = $(0)) -> (index) {"
    body = at("p", 0), ones("x"), head, store("x", "p", "at")
    assert findings(*body, "scf.yield $(at + 64) : index", END) == []
    assert findings(*body, "scf.yield $(at + 60) : index", END) == [("unaligned-offset", 4)]


def test_iterations_that_do_not_run_do_not_count():
    start = at("p", 0), ones("x")
    assert findings(*start, loop("row", 1), store("x", "p", "row * 4"), END) == []
    guarded = loop("row", 8), branch("row % 2 == 0"), store("x", "p", "row * 4"), END, END
    assert findings(*start, *guarded) == []


def test_a_function_is_checked_with_the_arguments_of_its_calls():
    helper = (
        "func.func private @fill(%q: ptr<f32, ub>) {",
        ones("x"),
        store("x", "q", 4),
        "return }",
    )
    call = "func.call @fill(%p) : (ptr<f32, ub>) -> ()"
    assert findings(at("p", 16), call, more=helper) == []
    found = only(at("p", 32), call, more=helper)
    assert (found.code, [label.span.line for label in found.related]) == ("unaligned-offset", [2])


def test_the_help_gives_a_shape_that_works():
    def rows_of(pitch):
        return buffer("a", 8, pitch), ones("x"), loop("r", 8), store("x", "a", f"r * {pitch}"), END

    assert (
        only(*rows_of(100)).help
        == "pad the rows of `%a`: give it the shape (8, 104), and copy only the first 100 columns"
    )
    assert findings(*rows_of(104)) == []


def test_the_help_moves_a_buffer_that_is_misplaced():
    found = only(at("p", 48), ones("x"), store("x", "p"))
    assert found.help == "put `%p` at a multiple of 32 bytes, such as 64"


BROADCAST = ', $(1) {{dist_mode = "brc", group = {}}}'


@pytest.mark.parametrize(
    ("offset", "lanes", "rest", "is_misaligned"),
    [
        (1, 1, "", False),
        (4, 8, "", True),  # a block load
        (1, 128, ' {dist_mode = "brc"}', False),
        (1, 256, BROADCAST.format(2), False),  # one broadcast for each register
        (8, 128, BROADCAST.format(8), False),  # 16 bytes, spread over the blocks
        (4, 128, BROADCAST.format(8), True),
        (8, 128, BROADCAST.format(4), True),
        (0, 256, BROADCAST.format(16), True),  # its second half starts at byte 16
    ],
)
def test_loads_need_what_their_instructions_need(offset, lanes, rest, is_misaligned):
    body = at("p", 0, "f16"), at("q", 4096, "f16"), load("x", "p", offset, lanes, "f16", rest)
    assert (
        findings(*body, store("x", "q", 0, lanes, "f16"))
        == [("unaligned-offset", 3)] * is_misaligned
    )


def test_a_short_load_is_fused_with_its_only_broadcast():
    start = at("p", 0), at("q", 4096), load("s", "p", 1, 2)
    spread = (
        "%x = pto.vmi.vbrc %s {group = 2} : vreg<2xf32> -> vreg<128xf32>",
        store("x", "q", 0, 128),
    )
    assert findings(*start, *spread) == []
    assert findings(*start, *spread, store("s", "q", 128, 2)) == [("unaligned-offset", 3)]


@pytest.mark.parametrize(
    ("lanes", "groups", "is_misaligned"), [(256, 8, True), (256, 4, False), (64, 4, False)]
)
def test_short_stores_need_a_block_only_as_one_instruction(lanes, groups, is_misaligned):
    types = f"vreg<{lanes}xf32>, mask<{lanes}xpred> -> vreg<{groups}xf32>"
    reduce = f"%y = pto.vmi.vcmax %x, %m {{group = {groups}}} : {types}"
    body = at("p", 0), load("x", "p", 0, lanes), mask("m", lanes, lanes), reduce
    assert (
        findings(*body, store("y", "p", 513, groups)) == [("unaligned-offset", 5)] * is_misaligned
    )


@pytest.mark.parametrize(("lanes", "is_misaligned"), [(64, True), (1, False)])
def test_one_group_of_a_whole_register_is_a_dense_store(lanes, is_misaligned):
    each = store("x", "q", "i", lanes, rest=", $(1) {group = 1}")
    body = at("p", 0), at("q", 4096), load("x", "p", 0, lanes), loop("i", 16), each, END
    assert findings(*body) == [("unaligned-offset", 5)] * is_misaligned


@pytest.mark.parametrize(
    ("address", "bursts", "stride", "is_misaligned"),
    [
        (16, 1, 0, True),
        (32, 1, 48, False),
        (32, 2, 48, False),
        (32, 2, 56, True),
        (32, 2, 64, False),
    ],
)
def test_copies_start_each_burst_on_a_block_unless_they_adjoin(
    address, bursts, stride, is_misaligned
):
    body = at("p", address), copy_in("p", 48, bursts, stride)
    assert findings(*body, arguments=GM, ptoas="any") == [("misaligned-access", 2)] * is_misaligned


def test_later_versions_take_unaligned_loads_and_plain_stores():
    body = at("p", 0), load("x", "p", 3), store("x", "p", 131)
    assert findings(*body, ptoas="next") == []
    assert [found.versions for found in report(*body, ptoas="any").diagnostics] == [("0.60",)] * 2


def test_an_op_that_a_version_refuses_is_not_also_misaligned_there():
    rows = store("x", "p", rest=", $(4) {group = 16}")
    assert findings(at("p", 0), ones("x"), rows, ptoas="any") == [("group-lowering", 3)]


def masked(offset, *, active=5, lanes=64, **options):
    body = ones("x", lanes), mask("m", active, lanes), loop("i", "iterations")
    arguments = "%p: ptr<f32, ub>, %n: index, %iterations: index"
    found = report(
        *body, store("x", "p", offset, lanes, mask="m"), END, arguments=arguments, **options
    )
    return [(each.code, each.severity) for each in found.diagnostics]


@pytest.mark.parametrize("offset", ["4", "n", "n * 4", "i * 4", "n * 8 + 1"])
def test_later_versions_refuse_a_masked_store_that_they_cannot_prove_aligned(offset):
    assert masked(offset, ptoas="next") == [("unproved-alignment", "error")]
    assert masked(offset, ptoas="next", stage="verifier") in ([], [("unaligned-offset", "warning")])


@pytest.mark.parametrize("offset", ["8", "n * 8", "i * 64 + n * 16", "n - n % 8", "min(n, 8) * 8"])
def test_a_masked_store_that_may_be_provable_is_no_error(offset):
    assert masked(offset, ptoas="next") == []


def test_a_short_store_under_a_full_mask_needs_no_proof():
    assert masked("n", active=4, lanes=4, ptoas="next") == []
    assert masked("n", active=3, lanes=4, ptoas="next") == [("unproved-alignment", "error")]


def test_a_refusal_by_some_versions_is_a_warning():
    assert masked("n", ptoas="any") == [("unproved-alignment", "warning")]
    assert masked("4", ptoas="any") == [("unaligned-offset", "error")]
    assert masked("n", ptoas="0.60") == []


def tile(address, rows=1):
    constant = f"%at = arith.constant {address} : i64"
    return f"{constant} %tile = pto.alloc_tile addr = %at : tile<vec, {rows}x64xf32>"


USE_OF_TILE = "%p = pto.tile_buf_addr %tile : tile<vec, 1x64xf32> -> ptr<f32, ub>"


@pytest.mark.parametrize(
    ("address", "target", "code"),
    [
        (4, "a3", "misaligned-access"),
        (-32, "a3", "out-of-bounds"),
        (196_608 - 224, "a3", "out-of-bounds"),
        (196_608 - 256, "a3", None),
        (196_608, "a5", None),
    ],
)
def test_a_tile_must_lie_on_a_block_of_ub(address, target, code):
    found = report(tile(address), USE_OF_TILE, target=target).errors
    assert [(each.code, each.line) for each in found] == [(code, 1)] * bool(code)
