"""What a run warns of, and what it must not."""

import re
import warnings

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, Settings, load_rules, lower, run
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.frontends.runtime.reporter import KernelWarning
from ptoas_check.running import load
from tests import support
from tests.backend.harness import SETTINGS, fault, kernel

GM, UB, VECTOR = "ptr<f32, gm>", "ptr<f32, ub>", "vreg<64xf32>"
NEXT = Settings(ptoas="next")
X = np.arange(128, dtype=np.float32)
SETUP = (
    "%i0 = arith.constant 0 : i64 %i1 = arith.constant 1 : i64 %size = arith.constant 256 : i64 "
    f"%ub = pto.castptr %i0 : i64 -> {UB} %next = pto.castptr %size : i64 -> {UB}"
)
BURST = "%size nburst(%i1, %size, %size)"
COPY_IN = f"pto.mte_gm_ub %in, %ub, %i0, {BURST} : {GM}, {UB}, i64, i64, i64, i64, i64"
COPY_OUT = f"pto.mte_ub_gm %ub, %out, {BURST} : {UB}, {GM}, i64, i64, i64, i64"
LOAD = f"%x = vmi.vload %ub[%c0] : {UB} -> {VECTOR}"
STORE = f"vmi.vstore %x, %ub[%c0] : {VECTOR}, {UB}"


def flag(action, source, destination, event=0):
    return f"pto.{action}_flag[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID{event}>]"


def flags(*pipes):
    return f"{flag('set', *pipes)} {flag('wait', *pipes)}"


def lock(pipe, number, op):
    return f'pto.get_buf "PIPE_{pipe}", {number}, 0\n{op}\npto.rls_buf "PIPE_{pipe}", {number}, 0'


def program(*body):
    """The body starts on line 4."""
    return kernel(f"%in: {GM}, %out: {GM}", SETUP, *body)


def warned(action, *arguments, **options):
    """The result, and the code and line of each warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = action(*arguments, **options)
    assert all(each.category is KernelWarning for each in caught)
    return result, [(re.search(r"\[(.*?)\]", str(it.message))[1], it.lineno) for it in caught]


def warnings_of(*body, settings=NEXT, **options):
    return warned(run, program(*body), X, 0 * X, settings=settings, **options)[1]


@pytest.mark.parametrize(
    "body",
    [
        [COPY_IN, flags("MTE2", "V"), LOAD, STORE, flags("V", "MTE3"), COPY_OUT],
        [COPY_IN, "pto.barrier <PIPE_ALL>", COPY_OUT],
        [COPY_IN, flags("MTE2", "V"), flags("V", "MTE3"), COPY_OUT],
        [COPY_IN, flags("MTE2", "S"), COPY_OUT],
        [COPY_IN, flag("wait", "MTE2", "MTE3"), flag("set", "MTE2", "MTE3"), COPY_OUT],
        [lock("MTE2", 3, COPY_IN), lock("MTE3", 3, COPY_OUT)],
        [
            COPY_IN,
            "pto.set_flag_dyn[<PIPE_MTE2>, <PIPE_V>, %c1]",
            flag("wait", "MTE2", "V", 1),
            LOAD,
        ],
        [
            COPY_IN,
            flags("MTE2", "V"),
            COPY_IN.replace("%ub", "%next"),
            LOAD.replace("64x", "128x"),
        ],
        [
            COPY_IN,
            flags("MTE2", "V"),
            f"pto.vecscope {{ %s = pto.load_scalar %ub[%c0] : {UB} -> f32 }}",
        ],
    ],
    ids=["flags", "barrier", "chain", "scalar", "early", "locks", "dynamic", "tail", "scope"],
)
def test_ordered_pipes_get_no_warning(body):
    assert warnings_of(*body) == []


@pytest.mark.parametrize(
    "body",
    [
        [COPY_IN, LOAD],
        [COPY_IN, flags("MTE2", "V"), LOAD, STORE, COPY_OUT],
        [COPY_IN, flag("set", "MTE2", "V"), LOAD],
        [flag("set", "MTE2", "V"), COPY_IN, flag("wait", "MTE2", "V"), LOAD],
        [COPY_IN, flags("V", "MTE2"), LOAD],
        [COPY_IN, flags("MTE2", "MTE3"), LOAD],
        [COPY_IN, "pto.barrier <PIPE_MTE2>", LOAD],
        [COPY_IN, flags("MTE2", "V"), f"%s = pto.load_scalar %ub[%c5] : {UB} -> f32"],
        [lock("MTE2", 3, COPY_IN), 'pto.get_buf "PIPE_MTE3", 4, 0', COPY_OUT],
        [
            f"{LOAD}\nvmi.vstore %x, %ub[%c56] : {VECTOR}, {UB}",
            COPY_OUT,
        ],
    ],
    ids=[
        *("none", "second", "no wait", "early set", "reversed", "other pipe", "one pipe"),
        *("scalar", "other lock", "last bytes"),
    ],
)
def test_a_read_of_what_another_pipe_wrote(body):
    assert warnings_of(*body) == [("pipe-race", 3 + len("\n".join(body).splitlines()))]


MASK = "mask<64xpred>"
#: The first half of `%x` is ordered after its copy, and the second half is not.
HALF_ORDERED = (
    f"{COPY_IN} {flags('MTE2', 'V')} {COPY_IN.replace('%ub', '%next')}",
    LOAD.replace("%c0", "%c32"),
    "%n = arith.index_cast %active : i64 to index",
    f"%m = vmi.create_mask %n : index -> {MASK} %y = vmi.vbrc %s : f32 -> {VECTOR}",
)
STORE_ALL = f"vmi.vstore %z, %ub[%c128] : {VECTOR}, {UB}"


@pytest.mark.parametrize("lowers", [False, True], ids=["vmi", "lowered"])
@pytest.mark.parametrize(("active", "races"), [(32, False), (33, True)])
@pytest.mark.parametrize(
    "use",
    [
        [f"vmi.vstore %x, %ub[%c128], %m : {VECTOR}, {UB}, {MASK}"],
        [f"%z = vmi.vsel %m, %x, %y : {MASK}, {VECTOR}, {VECTOR} -> {VECTOR}", STORE_ALL],
        [f"%z = vmi.vmul %x, %y, %m : {VECTOR}, {VECTOR}, {MASK} -> {VECTOR}", STORE_ALL],
        [
            f"%sum = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %y) -> ({VECTOR}) {{",
            f"%b = vmi.vadd %a, %x : {VECTOR}, {VECTOR} -> {VECTOR} scf.yield %b : {VECTOR} }}",
            f"%top = vmi.vcmax %sum, %m {{group = 1}} : {VECTOR}, {MASK} -> vreg<1xf32>",
            f"vmi.vstore %top, %ub[%c128] : vreg<1xf32>, {UB}",
        ],
    ],
    ids=["store", "select", "masked op", "carried and reduced"],
)
def test_later_lanes_of_a_load_race_only_if_they_are_used(use, active, races, lowers):
    text = kernel(f"%in: {GM}, %active: i64, %s: f32", SETUP, *HALF_ORDERED, *use)
    text = lower(text, settings=NEXT) if lowers else text
    found = warned(run, text, X, active, 1.0, settings=NEXT)[1]
    assert [code for code, _ in found] == ["pipe-race"] * races
    assert all(re.search("vload|vlds", text.split("\n")[line - 1]) for _, line in found)


@pytest.mark.parametrize(
    ("load", "racing"),
    [
        (
            f'%z, %odd = vmi.vload %ub[%c0] {{dist_mode = "dintlv"}} : {UB} -> {VECTOR}, {VECTOR}',
            32,
        ),
        (f"%z = vmi.vload %ub[%c0], %c16 {{group = 8}} : {UB} -> {VECTOR}", 32),
        (f"%z = vmi.vload %ub[%c56] : {UB} -> {VECTOR}", 8),
    ],
    ids=["deinterleaved", "grouped", "offset"],
)
def test_the_first_racing_lane_of_each_kind_of_load(load, racing):
    def storing(count):
        mask = f"%m = vmi.create_mask %c{count} : index -> {MASK}"
        store = f"vmi.vstore %z, %ub[%c128], %m : {VECTOR}, {UB}, {MASK}"
        return warnings_of(HALF_ORDERED[0], load, mask, store, settings=SETTINGS)

    assert (storing(racing), storing(racing + 1)) == ([], [("pipe-race", 5)])


def test_a_wait_with_no_set_is_one_warning():
    body = [COPY_IN, flag("set", "MTE2", "V", 1), flag("wait", "MTE2", "V"), LOAD]
    assert warnings_of(*body) == [("unmatched-wait", 6)]


def test_a_loop_that_waits_more_often_than_it_sets():
    loop = f"scf.for %i = %c0 to %c3 step %c1 {{\n{flag('wait', 'V', 'MTE2')}\n}}"
    assert warnings_of(flag("set", "V", "MTE2"), loop) == [("unmatched-wait", 6)]


OWN_ROW = (
    "%core = pto.get_block_idx %row = arith.index_cast %core : i64 to index",
    "%at = arith.muli %row, %c64 : index",
    f"%from = pto.addptr %in, %at : {GM} -> {GM} %to = pto.addptr %out, %at : {GM} -> {GM}",
    COPY_IN.replace("%in", "%from"),
    flags("MTE2", "MTE3"),
    COPY_OUT.replace("%out", "%to"),
)


def test_each_core_runs_with_its_index_and_its_own_steps():
    (_, out), found = warned(run, program(*OWN_ROW), X, 0 * X, cores=2, max_steps=30)
    assert (out.tolist(), found) == (X.tolist(), [])


def test_asking_for_the_index_with_no_count():
    assert warnings_of(*OWN_ROW) == [("core-count", 4)]
    assert warnings_of(*OWN_ROW, cores=1) == []


def test_a_fault_names_its_core():
    assert "on core 2" in fault(run, program(*OWN_ROW), X, X, cores=3).message


def test_the_grid_of_a_function_is_the_default():
    text = program(*OWN_ROW).replace(") {", ") attributes {ptoas_check.cores = 2} {", 1)
    assert run(text, X, 0 * X)[1].tolist() == X.tolist()


def test_cores_that_write_the_same_bytes():
    body = [COPY_IN, flags("MTE2", "MTE3"), COPY_OUT]
    assert warnings_of(*body, cores=2) == [("core-race", 6)]
    assert warnings_of(*body, COPY_OUT, cores=1) == []


def test_atomic_copies_add_up_and_are_no_race():
    body = ["pto.set_atomic_f32 pto.set_atomic_add", COPY_IN, flags("MTE2", "MTE3"), COPY_OUT]
    (_, out), found = warned(run, program(*body), X, 0 * X + 1, cores=3)
    assert (out[:64].tolist(), found) == ((3 * X[:64] + 1).tolist(), [])


@pytest.mark.parametrize("poison", [False, True])
def test_each_core_finds_ub_fresh(poison):
    body = [*OWN_ROW[:3], OWN_ROW[5], "pto.barrier <PIPE_ALL>", COPY_IN]
    _, out = run(program(*body), X + 1, X, cores=2, poison=poison)
    np.testing.assert_array_equal(out, np.nan if poison else 0)


UNALIGNED = (
    "%n = arith.fptosi %s : f32 to i64 %at = arith.index_cast %n : i64 to index",
    LOAD.replace("%c0", "%at"),
)


def test_alignment_that_only_some_versions_need():
    body = [f"%s = pto.load_scalar %in[%c3] : {GM} -> f32", *UNALIGNED]
    assert warnings_of(*body) == []
    assert warnings_of(*body, settings=Settings()) == [("misaligned-access", 6)]
    error = fault(run, program(*body), X, X, settings=Settings(ptoas="0.60"))
    assert (error.code, error.line) == ("misaligned-access", 6)


def test_floats_for_a_pointer_to_integers():
    text = kernel("%p: ptr<i32, gm>")
    assert warned(run, text, X)[1] == [("argument-type", 1)]
    assert warned(run, text, X.view(np.int32))[1] == []


def test_the_warnings_of_the_checker_come_once():
    loaded, found = warned(load, support.HAZARDOUS.replace("constant 3", "constant 4"))
    assert found == [("unaligned-offset", 4), ("unaligned-offset", 6)]
    assert warned(loaded.run, X, X)[1]
    assert warned(loaded.run, X, X)[1] == []


def test_settings_and_comments_apply():
    assert warnings_of(COPY_IN, LOAD, settings=Settings(ignore=("pipe-race",))) == []
    assert warnings_of(COPY_IN, f"{LOAD}  // ptoas-check: ignore[pipe-race]") == []
    with pytest.raises(IllegalKernelError, match=r"error\[pipe-race\]"):
        warnings_of(COPY_IN, LOAD, settings=Settings(warnings_as_errors=True))


def test_the_command_warns_and_succeeds(tmp_path):
    path = support.write(tmp_path / "k.pto", program(COPY_IN, COPY_OUT))
    np.savez(tmp_path / "in.npz", in0=X, in1=0 * X)
    options = ["--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--cores", 2]
    done = support.run("run", path, *options)
    assert done.status == 0
    assert re.findall(r"warning\[(.*)\]", done.err) == ["pipe-race", "core-race"]
    assert np.load(tmp_path / "out.npz")["out1"].view("f4")[:64].tolist() == X[:64].tolist()


@pytest.mark.parametrize(
    ("code", "cores"),
    [
        *(("pipe-race", None), ("unmatched-wait", None), ("core-race", 2)),
        *(("core-count", None), ("argument-type", None)),
    ],
)
def test_the_examples_of_the_rules(code, cores):
    rule = load_rules().rule(code)
    for example, expected in ((rule.passes, []), (rule.fails, [code])):
        loaded = load(whole_program(example, load_rules()))
        arguments = [X if is_buffer(each.type) else 1 for each in loaded.parameters]
        assert sorted({it for it, _ in warned(loaded.run, *arguments, cores=cores)[1]}) == expected
