"""Each kind of help line, when followed, leaves a clean kernel that gives the right numbers."""

import numpy as np
import pytest

import ptoas_check
from tests.validator.sync.programs import (
    END,
    SETTINGS,
    branch,
    check,
    compute,
    copy_in,
    copy_out,
    kernel,
    lock,
    loop,
    pair,
    pipeline,
    post,
    repaired,
    wait,
    without,
)

OUT = pair("V_MTE3", 5), copy_out()
BACK = "prime in", "wait free", "set free", "drain in"
#: The statements, words of the help, and how many tiles the kernel should copy.
FAULTY = {
    "forward flag": ([copy_in(), compute(), *OUT], 'EVENT_ID0"]` after line 2', 1),
    "free id": ([pair("MTE2_V"), copy_in(), compute(), *OUT], "EVENT_ID1", 1),
    "no free id": (
        [*(pair("MTE2_V", id) for id in range(8)), copy_in(), compute(), *OUT],
        "PIPE_ALL",
        1,
    ),
    "out of a branch": ([branch("0 < n"), copy_in(), END, compute(), *OUT], "after the block", 1),
    "backward flag": (without(pipeline(5), *BACK), "to prime it", 5),
    "backward flag, any count": (without(pipeline("n"), *BACK), "to drain it", 5),
    "across branches": (
        [loop("i", 2), branch("i == 0"), copy_in(), "} else {", compute(), END, END, *OUT],
        "` and `",
        1,
    ),
    "barrier": ([copy_in(), pair("MTE2_V"), compute(), *OUT, copy_out()], "<PIPE_MTE3>", 1),
    "missing wait": ([copy_in(), post("MTE2_V", 2), compute(), *OUT], "nothing here waits", 1),
    "late wait": ([copy_in(), post("MTE2_V"), compute(), wait("MTE2_V"), *OUT], "move the wait", 1),
    "missing set": ([copy_in(), wait("MTE2_V"), compute(), *OUT], "or remove the wait", 1),
    "priming": (without(pipeline("n"), "prime in"), "to prime it", 5),
    "priming and draining": (without(pipeline("n", 3), "prime out", "drain out"), "to drain it", 5),
    "set in a loop": (without(pipeline(5, 1), "set free"), "after the block", 5),
    "wait in a loop": (without(pipeline(5, 1), "wait sent"), "wait_flag", 5),
    "set after its wait": (
        [copy_in(), wait("MTE2_V"), compute(), post("MTE2_V"), *OUT],
        "move the set",
        1,
    ),
    "draining": (without(pipeline(5), "drain in"), "or remove the set", 5),
    "second set": ([post("MTE2_V"), copy_in(), pair("MTE2_V"), compute(), *OUT], "remove one", 1),
}


def assert_copies(text, tiles):
    assert check(text).diagnostics == ()
    source = np.arange(1, 513, dtype=np.float32)
    result = ptoas_check.run(text, source, 0 * source, 5, 0, settings=SETTINGS)[1]
    np.testing.assert_array_equal(result, np.where(source <= tiles * 64, source, 0))


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.slow
def test_in_ir(name):
    statements, words, tiles = FAULTY[name]
    text = kernel("", *statements)
    (found,) = check(text).diagnostics
    assert words in found.help
    assert_copies(repaired(text, found.help), tiles)


def guarded(statement):
    return f"{branch('i < 3')} {statement} {END}"


def with_ids(id):
    """A loop of one buffer, whose first flag has another id in each iteration."""
    return pipeline(5, 1) | {"set full": post("MTE2_V", id), "wait full": wait("MTE2_V", id)}


LOOP = pipeline(5, 1)
LOCKED = {
    "copy in": f"{lock('get', 'MTE2')} {copy_in()} {lock('rls', 'MTE2')}",
    "compute": f"{lock('get', 'V')} {compute()}",
    "release": lock("rls", "V"),
    "copy out": " ".join(OUT),
}
#: A help that gives no code to insert: the faulty kernel, the one that follows it, and its tiles.
IN_WORDS = {
    "the same guards as its set": (LOOP | {"wait full": guarded(LOOP["wait full"])}, LOOP, 5),
    "the same id and guards": (LOOP | {"set full": guarded(LOOP["set full"])}, LOOP, 5),
    "the same pipes and id": (LOOP | {"set full": post("MTE2_V", 1)}, LOOP, 5),
    "below 8, for example with a remainder": (with_ids("i * 3"), with_ids("(i * 3) % 8"), 5),
    "release lock 0 on V after the work": (LOCKED | {"release": ""}, LOCKED, 1),
}


@pytest.mark.parametrize("words", IN_WORDS)
def test_in_words(words):
    faulty, mended, tiles = IN_WORDS[words]
    assert words in check(kernel(*faulty.values())).diagnostics[0].help
    assert_copies(kernel(*mended.values()), tiles)


PTODSL = """\
from ptodsl import pto

def both(source, destination):
    pto.set_flag(source, destination, event_id=0)
    pto.wait_flag(source, destination, event_id=0)

@pto.jit(target="a5", backend="vpto", mode="explicit", kernel_kind="vector")
def kernel(x: pto.ptr(pto.f32, "gm"), n: pto.i32):
    tile = pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub"))
    for i in range(n):
        pto.mte_gm_ub(pto.addptr(x, i * 64), tile, 0, 256, nburst=(1, 256, 256))
        both("MTE2", "V")
        with pto.vecscope():
            pto.vmi.vstore(pto.vmi.vabs(pto.vmi.vload(tile, 0, size=64)), tile, 0)
        both("V", "MTE3")
        pto.mte_ub_gm(tile, pto.addptr(x, i * 64), 256, nburst=(1, 256, 256))
"""
TILELANG = """\
import tilelang
import tilelang.ascend.language as T

@tilelang.jit(target="pto", pass_configs={tilelang.PassConfigKey.TL_ENABLE_AUTO_SCHEDULE: False})
def build():
    @T.prim_func
    def kernel(X: T.Tensor((256,), "float32")):
        with T.Kernel(1):
            tile = T.alloc_shared((64,), "float32")
            for i in T.serial(4):
                T.copy(X[i * 64 : i * 64 + 64], tile)
                T.ascend_set_flag("MTE2_V", 0)
                T.ascend_wait_flag("MTE2_V", 0)
                with T.SimdVF():
                    T.vmi.vstore(T.vmi.vabs(T.vmi.vload(tile[0], size=64)), tile[0])
                T.ascend_set_flag("V_MTE3", 0)
                T.ascend_wait_flag("V_MTE3", 0)
                T.copy(tile, X[i * 64 : i * 64 + 64])
    return kernel
"""


def static(text):
    return ptoas_check.check_text(text, path="kernel.py", settings=SETTINGS)


@pytest.mark.parametrize(
    ("text", "call"),
    [
        (PTODSL, 'pto.set_flag("MTE3", "MTE2", event_id=0)'),
        (TILELANG, 'T.ascend_set_flag("MTE3_MTE2", 0)'),
    ],
    ids=["ptodsl", "tilelang"],
)
def test_in_python(text, call):
    (found,) = static(text).diagnostics
    assert (found.code, found.line) == ("pipe-race", 11)
    assert call in found.help
    report = static(repaired(text, found.help))
    assert (report.diagnostics, report.unchecked) == ((), ())


def test_a_flag_in_a_python_helper_is_reported_at_the_call():
    (found,) = static(
        PTODSL.replace("pto.set_flag(source, destination, event_id=0)", "pass")
    ).diagnostics
    assert (found.code, found.line, found.related[0].span.line) == ("unmatched-wait", 12, 5)


def test_source_that_tilelang_will_schedule_needs_no_flags():
    assert static(TILELANG.replace("SCHEDULE: False", "SCHEDULE: True")).diagnostics == ()


def test_flags_beside_the_scheduler_are_counted():
    assert len(static(TILELANG.replace("SCHEDULE: False", "SCHEDULE: True")).unchecked) == 1


def test_the_call_of_a_factory_is_no_place_for_a_flag():
    text = TILELANG.replace("build()", "build(count)").replace("(4)", "(count)") + "build(4)\n"
    (found,) = static(text).diagnostics
    assert static(repaired(text, found.help)).diagnostics == ()


def test_a_wrong_id_points_at_the_set():
    (found,) = check(kernel(copy_in(), post("MTE2_V", 1), wait("MTE2_V", 2), compute())).diagnostics
    assert found.help.startswith("the set at line 2 has no wait")
