"""Races and hangs that a run finds by itself, between pipes and between cores."""

import numpy as np
import pytest

import ptoas_check
from ptoas_check import IllegalKernelError, Settings, load_rules
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.running import load
from tests.validator.memory import programs as memory
from tests.validator.sync.programs import (
    ALL,
    END,
    branch,
    compute,
    copy_in,
    copy_out,
    kernel,
    loop,
    pair,
    peek,
    pipeline,
    post,
    run,
    wait,
    without,
)

CORE = "%id = pto.get_block_idx %core = arith.index_cast %id : i64 to index"
FILL = f"{CORE} {copy_in(to='y')} {ALL}"
VECTOR, MASK = "vreg<64xf32>", "mask<64xpred>"


def meet(source="MTE3", destination="MTE2"):
    return f"pto.set_cross_block <PIPE_{source}>, 0 pto.wait_cross_block <PIPE_{destination}>, 0"


def stops(*statements, **options):
    errors, warnings = run(kernel(*statements), **{"cores": 1, **options})
    assert warnings == []
    return [(error.code, error.line) for error in errors]


def message(*statements, **options):
    (error,), _ = run(kernel(*statements), **options)
    return error.message


@pytest.mark.parametrize(("count", "found"), [(2, []), (3, [("pipe-race", 5)])])
def test_a_write_after_a_read_stops_the_run_that_has_it(count, found):
    statements = without(pipeline("n"), "prime in", "wait free", "set free", "drain in")
    assert stops(*statements, n=count) == found


def test_a_hang_is_reported_at_the_first_wait_although_the_counts_agree():
    (error,), _ = run(kernel(*without(pipeline("n"), "prime in", "drain in")), n=4)
    assert (error.code, error.line) == ("unmatched-wait", 4)
    assert error.help.count("set_flag") == error.help.count("wait_flag") == 2


def test_a_computed_id_must_exist():
    assert "cannot take 8 for its id in the 9th" in message(
        loop("i", "n"), pair("S_V", "i"), END, n=9
    )
    assert "cannot take -1" in message(pair("S_V", "n"), n=-1)


def test_what_the_sources_leave_open_only_warns():
    errors, (warning,) = run(kernel(copy_in(), pair("MTE2_S"), compute()))
    assert errors == []
    assert "warning[pipe-race]" in warning


def test_a_comment_lets_the_run_go_on():
    assert stops(copy_in(), f"{compute()}  // ptoas-check: ignore[pipe-race]") == []
    silenced = f"{compute()}  // ptoas-check: ignore[pipe-race]"
    assert stops(copy_in(), silenced, copy_out()) == [("pipe-race", 3)]


def test_a_fragment_is_spared():
    assert stops(memory.ones("v"), memory.store("v", "x"), peek()) == []


@pytest.mark.parametrize("lowers", [False, True], ids=["vmi", "lowered"])
@pytest.mark.parametrize(("active", "races"), [(32, False), (33, True)])
@pytest.mark.parametrize("shuffles", [False, True])
def test_later_lanes_of_a_load_race_only_if_they_are_used(active, races, lowers, shuffles):
    types = f"{VECTOR}, {VECTOR}, {MASK} -> {VECTOR}, {VECTOR}"
    use = f"{memory.mask('all', 64)} %w, %rest = pto.vmi.vintlv %v, %v, %all : {types}"
    text = kernel(
        f"{copy_in(0)} {pair('MTE2_V')} {copy_in(1)}",
        memory.load("v", "x", 48 if shuffles else 32),
        use * shuffles,
        f"{memory.mask('m', 'n')} {memory.store('w' if shuffles else 'v', 'y', mask='m')}",
        f"{ALL} {copy_out()}",
    )
    text = ptoas_check.lower(text) if lowers else text
    assert [error.code for error in run(text, active)[0]] == ["pipe-race"] * races


def test_a_write_into_the_middle_of_a_load_that_is_used_whole():
    store = "%one = arith.constant 1.0 : f32 pto.store_scalar %one, %x[$(n)] : ptr<f32, ub>, f32"
    statements = copy_in(), ALL, compute(), store
    assert stops(*statements, n=37) == [("pipe-race", 4)]
    assert stops(*statements, n=64) == []


def test_cores_with_counts_ids_and_slots_of_their_own():
    statements = {**pipeline("core % 5"), "copy out": copy_out("i % 2", "core * 4 + i")}
    turned = [line.replace("remsi %i,", "remsi %turn,") for line in statements.values()]
    turned[2] += " %turn = arith.addi %i, %core : index"
    assert stops(CORE, *turned, cores=64) == []


def test_a_fault_of_one_core_names_it():
    guarded = branch("core == 66"), "} else {", pair("MTE2_V"), END
    assert message(CORE, copy_in(), *guarded, compute(), cores=70).endswith("(on core 66)")
    assert message(CORE, branch("core == 1"), post("V_S"), END, cores=2).endswith("(on core 1)")


def test_cores_that_touch_different_bytes_under_one_flag_do_not_race():
    statements = CORE, copy_in("core % 2"), peek("(core + 1) % 2 * 64")
    assert stops(*statements, cores=4, poison=False) == []


def test_two_cores_write_the_same_bytes():
    assert stops(FILL, copy_out(0, "core"), cores=100) == []
    statements = CORE, copy_in(0, "core", to="y"), ALL, copy_out(0, "core % 99")
    assert message(*statements, cores=100).startswith("core 99 writes byte 0 of ")


@pytest.mark.parametrize(
    ("between", "races"),
    [
        (ALL, True),
        (meet(), False),
        (meet("MTE2"), True),
        (meet("MTE3", "V"), True),
        (f"{meet('MTE3', 'V')} {pair('V_MTE2')}", False),
    ],
    ids=["own barrier", "meeting", "wrong source", "wrong destination", "chain"],
)
def test_a_core_reads_what_another_wrote(between, races):
    statements = FILL, copy_out(0, "core"), between, copy_in(0, "(core + 1) % 3", source="out")
    assert stops(*statements, cores=3) == [("core-race", 4)] * races


def test_a_core_overwrites_what_another_reads():
    statements = FILL, copy_in(0, "(core + 1) % 3", source="out"), ALL, copy_out(0, "core")
    assert stops(*statements, cores=3) == [("core-race", 4)]


def test_atomic_copies_do_not_race_with_each_other_but_do_with_a_read():
    adding = FILL, "pto.set_atomic_f32 pto.set_atomic_add", copy_out(), copy_out()
    assert stops(*adding, cores=3) == []
    assert stops(*adding, ALL, copy_in(source="out"), cores=3) == [("core-race", 6)]


def test_one_core_races_with_itself_in_gm():
    assert stops(FILL, copy_out(), copy_out()) == [("pipe-race", 3)]
    assert stops(FILL, copy_out(), pair("MTE3_MTE2"), copy_in(source="out")) == []
    assert stops(FILL, copy_out(), wait("V_MTE2"), copy_in(source="out")) == [("unmatched-wait", 3)]


@pytest.mark.filterwarnings("ignore::ptoas_check.KernelWarning")
@pytest.mark.parametrize("code", ["pipe-race", "unmatched-wait", "unmatched-set", "core-race"])
def test_the_examples_of_the_rules(code):
    def start(example):
        loaded = load(whole_program(example, load_rules()), settings=Settings(ptoas="0.60"))
        data = np.arange(128, dtype=np.float32)
        loaded.run(*(data.copy() if is_buffer(it.type) else 1 for it in loaded.parameters), cores=2)

    start(load_rules().rule(code).passes)
    with pytest.raises(IllegalKernelError, match=code):
        start(load_rules().rule(code).fails)
