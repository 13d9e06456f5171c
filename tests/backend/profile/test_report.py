"""The report on whole kernels: cores, copies, UB, made-up inputs and the command."""

import json
import random
import re

import numpy as np
import pytest

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.profiling import Profile, profile
from tests.frontends.kernels import needs_tilelang
from tests.support import CHECKOUT, ILLEGAL, run, spawn, write

SOFTMAX = CHECKOUT / "examples/backend/softmax.pto"
#: Core K copies K + 1 rows in, and takes the exponential of each.
UNEVEN = """\
module attributes {pto.target_arch = "a5"} {
  func.func @kernel(%in: !pto.ptr<f32, gm>) attributes {pto.kernel} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i64
    %one = arith.constant 1 : i64
    %row = arith.constant 256 : i64
    %far = arith.constant 65536 : i64
    %rows = pto.castptr %zero : i64 -> !pto.ptr<f32, ub>
    %result = pto.castptr %far : i64 -> !pto.ptr<f32, ub>
    %core = pto.get_block_idx
    %count = arith.addi %core, %one : i64
    pto.mte_gm_ub %in, %rows, %zero, %row nburst(%count, %far, %row)
        : !pto.ptr<f32, gm>, !pto.ptr<f32, ub>, i64, i64, i64, i64, i64
    pto.barrier <PIPE_ALL>
    %end = arith.index_cast %count : i64 to index
    scf.for %at = %c0 to %end step %c1 {
      %x = pto.vmi.vload %rows[%c0] : !pto.ptr<f32, ub> -> !pto.vmi.vreg<64xf32>
      %y = pto.vmi.vexp %x : !pto.vmi.vreg<64xf32> -> !pto.vmi.vreg<64xf32>
      pto.vmi.vstore %y, %result[%c0] : !pto.vmi.vreg<64xf32>, !pto.ptr<f32, ub>
    }
    return
  }
}
"""
TILELANG = """\
import tilelang
import tilelang.ascend.language as T


@tilelang.jit
def double(width=128):
    rows = T.dynamic("rows")

    @T.prim_func
    def main(X: T.Tensor((rows, width), "float32"), Y: T.Tensor((rows, width), "float32")):
        with T.Kernel(2) as core:
            tile = T.alloc_shared((width,), "float32")
            T.annotate_buffer_versions({tile: 2})
            for row in T.Persistent([rows], 2, core, group_size=1, num_stages=2):
                T.copy(X[row, :], tile)
                with T.SimdVF():
                    for i in T.serial(width // 64):
                        T.simd.vsts(tile[i * 64], T.simd.vmuls(T.simd.vld(tile[i * 64]), 2.0))
                T.copy(tile, Y[row, :])

    return main
"""


def test_the_busiest_core_and_the_balance():
    result = profile(UNEVEN, cores=5)
    assert (result.busiest_core, result.vector_cycles) == (4, result.core_cycles[4])
    assert list(result.core_cycles) == sorted(set(result.core_cycles))
    assert result.core_bytes == (256, 512, 768, 1024, 1280)
    assert [line[1:] for line in result.traffic] == [(13, "in", 15 * 256, {256: 15})]
    assert [line.instructions for line in result.lines if line.line == 19] == [5]
    assert any("PTOAS may choose" in note for note in result.notes)


@pytest.mark.slow
def test_blocks_beyond_the_cores_of_a_device_queue():
    alone, queued = profile(UNEVEN, cores=64), profile(UNEVEN, cores=66)
    assert (len(queued.core_cycles), queued.busiest_core) == (64, 1)
    assert queued.vector_cycles > alone.core_cycles[1] + alone.core_cycles[63]


def test_the_map_of_ub_without_declared_sizes():
    result = profile(UNEVEN, cores=3)
    assert result.buffers == ((0, 768, "%rows", 1), (65536, 256, "%result", 1))
    assert result.ub_free == result.ub_bytes - 1024


def test_given_and_made_up_inputs_give_one_estimate():
    x = np.ones((2, 128), "f4")
    given, made_up = (
        profile(SOFTMAX, x, x, 2, 100),
        profile(SOFTMAX, sizes={"rows": 2, "cols": 100}),
    )
    assert given._replace(notes=()) == made_up._replace(notes=())
    assert (x == 1).all()
    assert len(made_up.notes) == len(given.notes) + 1


@pytest.mark.parametrize(
    ("sizes", "words"),
    [({"rows": 2}, 'give it with sizes={"cols": ...}'), ({"row": 2}, "did you mean `rows`")],
)
def test_a_count_is_never_guessed(sizes, words):
    with pytest.raises(ArgumentError, match=re.escape(words)):
        profile(SOFTMAX, sizes=sizes)


def test_a_fault_says_that_the_inputs_were_made_up(tmp_path):
    division = """%x0 = pto.load %in[%c0] : !pto.ptr<f32, gm> -> f32
        %n = arith.fptosi %x0 : f32 to i64
        %count = arith.divsi %one, %n"""
    text = UNEVEN.replace("%count = arith.addi %core, %one", division)
    done = run("profile", write(tmp_path / "k.pto", text))
    assert (done.status, "divides by zero" in done.err) == (1, True)
    assert "note: Inputs that were not given are zeros" in done.err


@pytest.mark.slow
def test_the_json_report(tmp_path):
    done = spawn("profile", write(tmp_path / "k.pto", UNEVEN), "--cores", 2, "--format", "json")
    report = json.loads(done.out)
    assert list(report) == ["version", *Profile._fields]
    assert report["vector_cycles"] == profile(UNEVEN, cores=2).vector_cycles
    assert report["traffic"][0]["bursts"] == {"256": 3}


def test_the_text_report(tmp_path):
    text = UNEVEN.replace("%y = pto.vmi.vexp %x", "%y = pto.vmi.vexp %x // \x1b[2J\n")
    done = run("profile", write(tmp_path / "k.pto", text), "--cores", 2)
    assert re.match(r"\d+ vector cycles, estimated on the busiest of 2 cores \(core 1\)", done.out)
    assert re.search(r" 2 +\d+\.\d% █+ +19 +%y = pto.vmi.vexp %x // \\x1b\[2J\n", done.out)
    assert "^ 768 B in, as 3 bursts of 256 B\n" in done.out
    assert re.search(r"0x10000 +256 B +·+█·+ +%result\n", done.out)
    assert "not device times" in done.out


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (ILLEGAL, 1, "error[element-type]"),
        ("", 2, "no function"),
        (SOFTMAX.read_text(encoding="utf-8"), 2, "give it with --arg rows=VALUE"),
        ((SOFTMAX.parent / "lookup.pto").read_text(encoding="utf-8"), 2, "only for A5"),
    ],
)
def test_what_cannot_be_profiled(text, status, words, tmp_path):
    done = run("profile", write(tmp_path / "k.pto", text))
    assert (done.status, done.out, words in done.err) == (status, "", True)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_kernel_gives_a_report_or_a_refusal(seed, tmp_path):
    choose = random.Random(seed)
    for _ in range(10):
        lines = UNEVEN.split("\n")
        at = choose.randrange(2, len(lines) - 4)
        number = str(choose.choice([0, -1, 3, 4096, 1 << 40]))
        lines[at] = choose.choice(["", re.sub(r"(?<=constant )\d+", number, lines[at])])
        done = run("profile", write(tmp_path / "k.pto", "\n".join(lines)), "--cores", 3)
        assert "internal error" not in done.err
        assert ("vector cycles" in done.out) == (done.status == 0)


@needs_tilelang
@pytest.mark.slow
def test_a_tilelang_kernel_needs_only_its_sizes(tmp_path):
    command = "profile", write(tmp_path / "k.py", TILELANG), "--entry", "double", "--format", "json"
    assert "give it with --arg rows=VALUE" in run(*command).err
    report = json.loads(run(*command, "--arg", "rows=5").out)
    assert report["core_bytes"] == [3 * 1024, 2 * 1024]
    assert report["buffers"] == [{"address": 0, "size": 1024, "name": "tile", "versions": 2}]
    assert [(copy["line"], copy["direction"]) for copy in report["traffic"]] == [
        (15, "in"),
        (19, "out"),
    ]
    assert [(line["line"], line["instructions"]) for line in report["lines"]] == [(16, 0), (18, 18)]
