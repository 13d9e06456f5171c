"""The vector scopes of the output, which no register may enter or leave."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from ptoas_check import Settings, lower
from tests.backend.harness import assert_same, fault, kernel, run_lowered

POINTER, VECTOR, MASK = "ptr<f32, ub>", "vreg<128xf32>", "mask<128xpred>"
BARRIER = "pto.barrier <PIPE_ALL>"
X = np.arange(384, dtype=np.float32)


def load(name, at=0):
    return f"%{name} = vmi.vload %p[%c{at}] : {POINTER} -> {VECTOR}"


def store(name, at):
    return f"vmi.vstore %{name}, %p[%c{at}], %m : {VECTOR}, {POINTER}, {MASK}"


def program(*body):
    mask = f"%m = vmi.create_mask %n : index -> {MASK}"
    function = kernel(f"%p: {POINTER}, %n: index, %s: f32", mask, *body)
    attributes = 'pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<vector>'
    return f"module attributes {{{attributes}}} {{ {function}}}\n"


#: A mask and a broadcast are used before a loop, after a barrier in it, and in a written scope.
SPREAD_OUT = program(
    f"%ones = vmi.vbrc %s : f32 -> {VECTOR}",
    store("ones", 0),
    "scf.for %i = %c0 to %c2 step %c1 {",
    BARRIER,
    load("x"),
    f"%y = vmi.vadd %x, %ones : {VECTOR}, {VECTOR} -> {VECTOR}",
    store("y", 128),
    "}",
    "pto.vecscope {",
    store("ones", 256),
    "}",
)


def test_each_scope_makes_its_own_masks_and_broadcasts():
    lowered = lower(SPREAD_OUT)
    scopes = re.findall(r"pto.vecscope {(.*?)\n *}", lowered, re.DOTALL)
    assert [(it.count("pto.plt_b32"), it.count("pto.vdup")) for it in scopes] == [(2, 1)] * 3
    assert (lowered.count("pto.plt_b32"), "barrier" in "".join(scopes)) == (6, False)
    want = np.where(X % 128 < 100, np.repeat([1, 2, 1], 128), X)
    assert_same(run_lowered(SPREAD_OUT, X, 100, 1.0)[0], want)


@pytest.mark.skipif(not shutil.which("ptoas"), reason="needs `ptoas` on PATH")
def test_the_real_ptoas_takes_the_scopes(tmp_path):
    (path := tmp_path / "kernel.pto").write_text(lower(SPREAD_OUT))
    command = ["ptoas", "--pto-arch=a5", "--pto-backend=vpto", "--emit-vpto", path, "-o", "-"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_scalar_made_among_vector_ops_is_there_after_the_barrier():
    text = program(
        load("x"),
        "%at = arith.muli %n, %c2 : index",
        store("x", 128),
        BARRIER,
        load("y").replace("%c0", "%at"),
        store("y", 0),
    )
    assert_same(run_lowered(text, X, 128, 0.0)[0], np.concatenate([X[256:], X[:128], X[256:]]))


@pytest.mark.parametrize(
    "settings", [Settings(), Settings(stage="verifier"), Settings(ignore=("scope-crossing",))]
)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (BARRIER, ""),
        (f"scf.for %i = %c0 to %n step %c1 {{ {BARRIER}", "}"),
        ("pto.vecscope {", "}"),
    ],
)
def test_a_loaded_register_cannot_leave_its_scope(before, after, settings):
    error = fault(lower, program(load("x"), before, store("x", 128), after), settings=settings)
    assert (error.code, error.line, "`%x`" in error.message) == ("scope-crossing", 6, True)


def test_a_barrier_of_the_vector_pipe_is_erased_and_ends_no_scope():
    text = program(load("x"), "pto.barrier <PIPE_V>", store("x", 128))
    assert ("barrier" in lower(text), lower(text).count("pto.vecscope")) == (False, 1)
    assert_same(run_lowered(text, X, 128, 0.0)[0][128:256], X[:128])


def test_what_comes_from_an_argument_is_made_inside_the_written_scope():
    body = f"%y = vmi.vadd %x, %x : {VECTOR}, {VECTOR} -> {VECTOR}", store("y", 0)
    text = kernel(f"%p: {POINTER}, %x: {VECTOR}, %m: {MASK}", "pto.vecscope {", *body, "}")
    before, _, inside = lower(text).partition("pto.vecscope")
    assert (before.count("pto.vadd"), inside.count("pto.vadd")) == (0, 2)


@pytest.mark.parametrize(
    ("attributes", "at_call", "scopes"),
    [("", "", 1), ("attributes {no_inline} ", "", 3), ("", "{no_inline} ", 3)],
)
def test_only_a_call_that_is_inlined_stands_in_a_scope(attributes, at_call, scopes):
    copy = load("x"), f"vmi.vstore %x, %p[%c128] : {VECTOR}, {POINTER}"
    callee = kernel(f"%p: {POINTER}", *copy).replace("@kernel", "@copy")
    call = f"func.call @copy(%p) {at_call}: ({POINTER}) -> ()"
    caller = kernel(f"%p: {POINTER}", *copy, call, *(line.replace("%x", "%y") for line in copy))
    lowered = lower(callee.replace(") {", f") {attributes}{{", 1) + caller)
    assert lowered.count("pto.vecscope") == scopes
