"""What a run warns of, and what it must not."""

import re
import warnings

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, Settings, load_rules, run
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.frontends.runtime.reporter import KernelWarning
from ptoas_check.running import load
from tests import support
from tests.backend.harness import fault, kernel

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


def test_each_warning_comes_once():
    loaded, found = warned(load, support.HAZARDOUS.replace("constant 3", "constant 4"))
    assert found == [("unaligned-offset", 4), ("unaligned-offset", 6)]
    assert warned(loaded.run, X, X)[1] == []
    loaded = load(program(*OWN_ROW))
    assert [warned(loaded.run, X, X)[1] for _ in range(2)] == [[("core-count", 4)], []]


def test_settings_and_comments_apply():
    assert warnings_of(*OWN_ROW, settings=Settings(ignore=("core-count",))) == []
    assert warnings_of(f"{OWN_ROW[0]}  // ptoas-check: ignore[core-count]") == []
    with pytest.raises(IllegalKernelError, match=r"error\[core-count\]"):
        warnings_of(*OWN_ROW, settings=Settings(warnings_as_errors=True))


def test_the_command_warns_and_succeeds(tmp_path):
    path = support.write(tmp_path / "k.pto", program(*OWN_ROW))
    np.savez(tmp_path / "in.npz", in0=X, in1=0 * X)
    done = support.run("run", path, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert done.status == 0
    assert re.findall(r"warning\[(.*)\]", done.err) == ["core-count"]
    assert np.load(tmp_path / "out.npz")["out1"].view("f4")[:64].tolist() == X[:64].tolist()


@pytest.mark.parametrize("code", ["core-count", "argument-type"])
def test_the_examples_of_the_rules(code):
    rule = load_rules().rule(code)
    for example, expected in ((rule.passes, []), (rule.fails, [code])):
        loaded = load(whole_program(example, load_rules()))
        arguments = [X if is_buffer(value.type) else 1 for value in loaded.parameters]
        assert sorted({seen for seen, _ in warned(loaded.run, *arguments)[1]}) == expected
