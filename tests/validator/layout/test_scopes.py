"""Registers that live across what ends a vector scope."""

import pytest

from tests.validator.kernels import Kernel, Name

BARRIER = "pto.barrier <PIPE_ALL>"
FLAG = 'pto.set_flag["PIPE_V", "PIPE_MTE3", "EVENT_ID0"]'
CROSSING = [("scope-crossing", "vstore")]


@pytest.mark.parametrize(
    ("between", "faults"),
    [
        (BARRIER, CROSSING),
        (FLAG, CROSSING),
        ("pto.barrier_sync [<TLOAD>]", CROSSING),
        ('pto.mem_bar "VST_VLD"', []),
        ("pto.barrier <PIPE_V>", []),
        ("pto.barrier_sync [<TVEC>]", []),
    ],
)
def test_a_loaded_register_ends_with_its_scope(between, faults):
    k = Kernel()
    value = k.op("vexp", k.load(64, "f32"))
    k.line(between)
    k.store(value)
    assert k.faults() == faults


def scalar_load(k, table, name):
    k.line(f"{name} = pto.load_scalar {table.text}[{k.number(0).text}] : {table.type} -> f32")
    return Name(name, "f32")


@pytest.mark.parametrize(
    ("before", "between", "used", "faults"),
    [
        (False, True, {"%between"}, [("scope-crossing", "vmuls")]),
        (True, False, {"%before"}, []),
        (False, True, set(), []),  # it is dropped
        (True, True, {"%before", "%between"}, []),  # it is merged with the first
        (True, True, {"%between"}, [("scope-crossing", "vmuls")]),
    ],
)
def test_a_scalar_load_that_remains_ends_the_scope(before, between, used, faults):
    k = Kernel()
    table, mask = k.pointer("f32"), k.mask(64, 64)
    scalars = [scalar_load(k, table, "%before")] if before else []
    value = k.load(64, "f32")
    scalars += [scalar_load(k, table, "%between")] if between else []
    for scalar in scalars:
        value = k.op("vmuls", value, scalar, mask) if scalar.text in used else value
    k.store(value)
    assert k.faults() == faults


def test_asking_for_the_core_ends_the_scope():
    k = Kernel()
    value = k.load(64, "f32")
    k.line("%core = pto.get_block_idx")
    k.line("%row = arith.index_cast %core : i64 to index")
    k.store(value, offset=k.arith("muli", Name("%row", "index"), 64))
    assert k.faults() == CROSSING


def test_a_dma_ends_the_scope_and_both_ends_are_shown():
    k = Kernel()
    source, to, size = k.pointer("f32", "gm"), k.pointer("f32"), k.number(256, "i64").text
    value = k.load(64, "f32")
    k.line(
        f"pto.mte_gm_ub {source.text}, {to.text}, {k.number(0, 'i64').text}, {size}"
        f" nburst({size}, {size}, {size}) : {source.type}, {to.type}, i64, i64, i64, i64, i64"
    )
    k.store(value)
    (found,) = k.found()
    assert [k.op_at(label.span) for label in found.related] == ["vload", "mte_gm_ub"]
    assert [each.severity for each in k.found("any")] == ["warning"]


def test_what_needs_no_memory_is_computed_again():
    k = Kernel()
    value, mask = k.op("vexp", k.repeat(64, "f32")), k.mask(64, 9)
    k.line(BARRIER)
    k.store(value, mask)
    assert k.faults() == []


@pytest.mark.parametrize("is_outside", [True, False])
def test_nothing_is_computed_again_inside_a_loop_with_a_barrier(is_outside):
    k = Kernel()
    mask = k.mask(64, 9) if is_outside else None

    def body(_):
        k.line(BARRIER)
        k.store(k.load(64, "f32"), mask or k.mask(64, 9))

    k.loop(body)
    assert k.faults() == CROSSING * is_outside


def test_an_accumulator_cannot_go_round_a_barrier():
    k = Kernel()

    def body(_, total):
        k.line(BARRIER)
        return k.op("vadd", total, k.load(64, "f32"))

    k.store(k.loop(body, k.load(64, "f32")))
    assert {code for code, _ in k.faults()} == {"scope-crossing"}


@pytest.mark.parametrize("is_scoped", [True, False])
def test_the_mask_of_an_unmasked_store_is_shared_with_later_blocks(is_scoped):
    k = Kernel()
    k.line("pto.vecscope {" * is_scoped)
    k.store(k.load(64, "f32"))
    k.line("}" * is_scoped)

    def body(_):
        k.line(BARRIER)
        k.store(k.load(64, "f32"))

    k.loop(body)
    assert k.faults() == ([] if is_scoped else CROSSING)


def test_nothing_enters_a_scope_that_is_written_out():
    k = Kernel()
    mask = k.mask(64, 9)
    k.line("pto.vecscope {")
    k.store(k.load(64, "f32"), mask)
    k.line("}")
    assert k.faults() == CROSSING


def test_no_barrier_stands_in_a_scope_that_is_written_out():
    k = Kernel()
    k.line("pto.vecscope {")
    k.store(k.load(64, "f32"))
    k.line(BARRIER + "\n}")
    assert k.faults() == [("sync-in-scope", "barrier")]


@pytest.mark.parametrize(("outside", "faults"), [(None, []), ("f32", []), ("f16", CROSSING)])
def test_a_mask_is_made_anew_for_narrow_lanes(outside, faults):
    k = Kernel()
    mask = k.mask(128, 9)
    if outside:
        k.store(k.load(128, outside), mask)

    def body(_):
        k.line(BARRIER)
        k.store(k.load(128, "f16"), mask)

    k.loop(body)
    assert k.faults() == faults


def test_an_empty_scope_still_ends_the_one_before_it():
    k = Kernel()
    value = k.load(64, "f32")
    k.line("pto.vecscope {\n}")
    k.store(value)
    assert k.faults() == CROSSING


def test_an_isolated_scope_shares_no_mask():
    k = Kernel()
    to, start = k.store(k.load(64, "f32")), k.number(0)
    k.line(f"pto.strict_vecscope({to.text}, {start.text}) {{\n^bb0(%p: {to.type}, %i: index):")
    inner, at = to._replace(text="%p"), Name("%i", "index")
    k.store(k.load(64, "f32", source=inner, offset=at), to=inner, offset=at)
    k.line(f"}} : ({to.type}, index) -> ()")
    assert k.faults() == []


@pytest.mark.parametrize(
    ("outside", "inside", "is_shared"),
    [
        ((64, "f32", 64), (128, "f32", None), True),  # a full mask, and that of an unmasked store
        ((256, "f32", 253), (64, "f32", 61), True),  # the last register of one is the other
        ((128, "f16", None), (256, "f16", 200), True),
        ((64, "f32", 9), (64, "f32", 10), False),
        ((64, "f32", 9), (128, "f16", 9), False),
    ],
)
def test_masks_are_merged_register_by_register(outside, inside, is_shared):
    k = Kernel()

    def copy(lanes, element, active):
        k.store(k.load(lanes, element), active and k.mask(lanes, active))

    copy(*outside)
    k.line("pto.vecscope {")
    copy(*inside)
    k.line("}")
    assert [found.code for found in k.found()] == ["scope-crossing"] * is_shared
    for found in k.found():
        assert "the compiler uses it again here" in [label.text for label in found.related]


@pytest.mark.parametrize(
    ("lanes", "element", "active", "faults"),
    [
        (128, "f32", None, CROSSING),
        (128, "f32", 100, []),
        (64, "f32", None, []),
        (256, "f16", None, []),  # made anew, at the width of its user
    ],
)
def test_a_run_time_mask_of_several_registers_is_not_made_again(lanes, element, active, faults):
    k = Kernel()
    mask = k.mask(lanes, active)
    k.line(BARRIER)
    k.store(k.load(lanes, element), mask)
    assert k.faults() == faults


def test_a_mask_that_is_never_applied_crosses_nothing():
    k = Kernel()
    mask = k.mask(64, 64)
    k.line("pto.vecscope {")
    for half in k.op("vintlv", k.load(64, "f32"), k.load(64, "f32"), mask, gives=[(64, "f32")] * 2):
        k.store(half)
    k.line("}")
    assert k.faults() == []


@pytest.mark.parametrize(
    ("is_nested", "is_scoped", "fails"), [(1, 0, True), (1, 1, False), (0, 0, False)]
)
def test_no_scope_is_inferred_around_branches_that_only_choose(is_nested, is_scoped, fails):
    k = Kernel()
    n = k.number(None)
    k.line("pto.vecscope {" * is_scoped)
    one, other = k.load(64, "f32"), k.load(64, "f32")

    def inner():
        return k.branch(k.arith("cmpi ne,", n, 2), lambda: one, other) if is_nested else one

    k.store(k.branch(k.arith("cmpi ne,", n, 0), inner, other))
    k.line("}" * is_scoped)
    assert {(it.code, "`vecscope`" in it.help) for it in k.found()} == (
        {("scope-crossing", True)} if fails else set()
    )


@pytest.mark.parametrize(
    ("before", "inside", "faults"),
    [
        ((64, "f16"), (64, "f16"), CROSSING),
        ((64, "ui8"), (64, "ui8"), CROSSING),
        ((1, "f32"), (1, "f32"), CROSSING),
        ((4, "f32"), (4, "f32"), CROSSING),
        ((64, "f16"), (64, "f32"), []),
        ((1, "f32"), (64, "f32"), []),
    ],
)
def test_stores_of_part_of_a_register_share_their_predicate(before, inside, faults):
    k = Kernel()
    k.store(k.load(*before))

    def body(_):
        k.line(BARRIER)
        k.store(k.load(*inside))

    k.loop(body)
    assert k.faults() == faults


@pytest.mark.parametrize(
    ("computes", "faults"),
    [
        (lambda n: ("addi", n, 1), CROSSING),
        (lambda n: ("addi", n, 0), []),  # it folds
        (lambda n: ("muli", n, 2), []),  # it may be merged with the one before the branch
    ],
)
def test_a_branch_that_computes_a_number_ends_the_scope(computes, faults):
    k = Kernel()
    n, value = k.number(None), k.load(64, "f32")
    k.arith("muli", n, 2)
    row = k.branch(k.argument("i1"), lambda: k.arith(*computes(n)), n)
    k.store(value, offset=k.arith("muli", row, 64))
    assert k.faults() == faults


@pytest.mark.parametrize(
    ("test", "other", "shares_else", "faults"),
    [
        ("inside", 3, True, CROSSING),
        ("before", 3, True, []),
        ("before", 3, False, CROSSING),
        ("inside", None, False, []),
        ("same", 3, False, []),
        ("inside", 2, False, []),
    ],
)
def test_nested_branches_that_choose_a_number(test, other, shares_else, faults):
    """The verdicts are those of PTOAS 0.60."""
    k = Kernel()
    n, outer, before = k.number(None), k.argument("i1"), k.argument("i1")
    chosen, value = k.number(other or n), k.load(64, "f32")

    def inner():
        condition = {"before": before, "same": outer}.get(test) or k.arith("cmpi ne,", n, 2)
        return k.branch(condition, lambda: n, chosen)

    row = k.branch(outer, inner, chosen if shares_else else k.number(None))
    k.store(value, offset=k.arith("muli", row, 64))
    assert k.faults() == faults


@pytest.mark.parametrize(("rounds", "faults"), [(3, []), (None, CROSSING)])
def test_a_loop_that_may_not_run_chooses_a_number(rounds, faults):
    k = Kernel()
    n, value = k.number(None), k.load(64, "f32")
    row = k.loop(lambda *_: n, k.number(3), rounds=rounds)
    k.store(value, offset=k.arith("muli", row, 64))
    assert k.faults() == faults
