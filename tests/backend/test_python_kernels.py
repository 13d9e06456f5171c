"""`run` and `lower` on built IR, on Python kernels, and with torch tensors."""

import re
import runpy
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import IllegalKernelError, KernelWarning, Settings, UnreadableError, lower, run
from ptoas_check.backend.interpreter.launch import execute
from ptoas_check.backend.kernel import Kernel
from ptoas_check.running import load
from ptoas_check.validator.ir import Program, Value, ptr, vreg
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.source import Source
from tests import support
from tests.backend.harness import fault, kernel
from tests.frontends.ptodsl.test_releases import ODD_LANES, StandIn
from tests.support import check_program

X = np.linspace(0, 1, 128, dtype=np.float32)
TILELANG = """\
import tilelang
import tilelang.ascend.language as T

print("importing")


def double(lanes=64):
    rows = T.dynamic("rows")

    @T.prim_func
    def main(Y: T.Tensor((rows, 64), "float32"), X: T.Tensor((rows, 64), "float32")):
        with T.Kernel(rows) as core:
            row = T.alloc_shared((64,), "float32")
            T.copy(X[core, :], row)
            with T.SimdVF():
                x = T.vmi.vload(row[0], size=lanes)
                T.vmi.vstore(T.vmi.vadd(x, x), row[0])
            T.copy(row, Y[core, :])

    return main


kernel, jitted, number = double(), tilelang.jit(target="pto")(double), 3
"""


def run_built(build):
    """Builds a function of one pointer with no text, and runs it on a copy of `X`."""
    builder, pointer, data = Builder(), Value(ptr("f32", "ub")), X.copy()
    with builder.function("built", [pointer]) as function:
        build(builder, {"offset": builder.constant(0)}, pointer)
    program = Program(Source("built.py", ""), [builder.top.operations])
    execute(Kernel(program, check_program(program, Settings()), Settings()), function, [data])
    return data


def test_a_program_that_was_built_runs():
    def square(builder, at, pointer):
        x = builder.value("pto.vmi.vload", {"source": pointer, **at}, vreg(128, "f32"))
        y = builder.value("pto.vmi.vmul", {"lhs": x, "rhs": x}, x.type)
        builder.create("pto.vmi.vstore", {"value": y, "destination": pointer, **at})

    np.testing.assert_array_equal(run_built(square), X * X)


def test_an_opaque_op_is_refused():
    error = fault(run_built, lambda builder, at, pointer: builder.opaque([pointer]))
    assert (error.code, "could not be translated" in error.message) == ("not-implemented", True)


def test_what_is_no_kernel():
    with pytest.raises(TypeError, match="not of the type `int`"):
        run(3)
    with pytest.raises(UnreadableError, match="import it"):
        lower(Path(__file__))


def test_anything_with_mlir_text_is_a_ptodsl_kernel():
    class Traced:
        def mlir_text(self):
            return support.LEGAL

    np.testing.assert_allclose(run(Traced(), X, 0 * X)[1][:64], np.exp(X[:64]), rtol=1e-6)
    assert lower(Traced()) == lower(support.LEGAL)


def test_a_tile_gives_a_pointer_that_may_load_past_its_end():
    tile, pointer = "!pto.tile_buf<vec, 1x8xf32>", "ptr<f32, ub>"
    text = kernel(
        f"%p: {pointer}, %count: index",
        f"%tile = pto.alloc_tile : {tile} %q = pto.tile_buf_addr %tile : {tile} -> {pointer}",
        "%m = vmi.create_mask %count : index -> mask<64xpred>",
        f"%x = vmi.vload %p[%c8] : {pointer} -> vreg<64xf32>",
        f"vmi.vstore %x, %q[%c0], %m : vreg<64xf32>, {pointer}, mask<64xpred>",
        f'pto.mem_bar "VST_VLD" %y = vmi.vload %q[%c0] : {pointer} -> vreg<64xf32>',
        f"vmi.vstore %y, %p[%c0], %m : vreg<64xf32>, {pointer}, mask<64xpred>",
    )
    np.testing.assert_array_equal(run(text, X, 8)[0][:8], X[8:16])
    assert (fault(run, text, X, 9).code, fault(run, text, X, 9).line) == ("out-of-bounds", 6)


def negating(element):
    pointer, vector = f"ptr<{element}, ub>", f"vreg<64x{element}>"
    return kernel(
        f"%p: {pointer}, %q: {pointer}",
        f"%x = vmi.vload %p[%c0] : {pointer} -> {vector}",
        f"%y = vmi.{'vneg' if element == 'f32' else 'vinterpret_cast'} %x : {vector} -> {vector}",
        f"vmi.vstore %y, %q[%c0] : {vector}, {pointer}",
    )


@pytest.mark.parametrize(
    ("element", "name"), [("bf16", "bfloat16"), ("f8E4M3FN", "float8_e4m3fn"), ("si16", "int16")]
)
@pytest.mark.slow
def test_tensors_come_back_as_new_tensors(element, name):
    torch = pytest.importorskip("torch")
    x = torch.arange(64.0).reshape(8, 8).T.to(getattr(torch, name))
    y = torch.zeros(8, 8).to(x.dtype)
    _, result = run(negating(element), x, y)
    assert (result.dtype, result.float().tolist()) == (x.dtype, x.float().tolist())
    assert not y.float().any()


@pytest.mark.slow
def test_in_place_writes_to_views_of_one_tensor():
    torch = pytest.importorskip("torch")
    both = torch.ones(2, 64, requires_grad=True)
    load(negating("f32")).run(both[0], both[1], in_place=True)
    assert both.sum(axis=1).tolist() == [64, -64]
    with pytest.raises(ValueError, match="holds float64"):
        run(negating("f32"), both.double(), both)


@pytest.fixture
def file(tmp_path):
    pytest.importorskip("tilelang")
    return support.write(tmp_path / "k.py", TILELANG)


@pytest.mark.filterwarnings("error::ptoas_check.frontends.runtime.reporter.KernelWarning")
@pytest.mark.slow
def test_a_tilelang_kernel_runs_on_its_grid(file):
    function, x = runpy.run_path(str(file))["kernel"], X.reshape(2, 64)
    np.testing.assert_array_equal(run(function, 0 * x, x)[0], 2 * x)
    np.testing.assert_array_equal(run(lower(function), 0 * x, x, 2, cores=2)[0], 2 * x)
    with pytest.raises(ValueError, match="has a grid of 2"):
        run(function, x, x, cores=3)


@pytest.mark.parametrize("entry", ["kernel", "jitted(lanes=64)"])
@pytest.mark.slow
def test_the_command_runs_a_python_file(file, entry, tmp_path):
    np.savez(tmp_path / "in.npz", in0=0 * X.reshape(2, 64), in1=X.reshape(2, 64))
    options = ["--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    done = support.run("run", file, "--entry", entry, *options)
    assert (done.status, done.out) == (0, "")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["out0"].view("f4"), 2 * X)


@pytest.mark.parametrize(
    ("entry", "status", "words"),
    [
        (None, 2, "--entry, which runs the file"),
        ("kernal", 2, "did you mean `kernel`"),
        ("number", 2, "`number` is of the type `int`"),
        ("double(**{'lanes': 64})", 2, "literal arguments"),
        ("double(1, 2)", 2, "cannot call"),
        ("double(open('x'))", 2, "literal arguments"),
        ("double(32)", 1, "k.py:16"),
    ],
)
@pytest.mark.slow
def test_an_entry_that_gives_no_legal_kernel(file, entry, status, words):
    done = support.run("lower", file, *(["--entry", entry] if entry else []))
    assert (done.status, done.out) == (status, "")
    assert words in done.err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n1 / 0", "k.py:2: ZeroDivisionError"),
        ("raise SystemExit(0)", "k.py:1: SystemExit"),
        ("def", "SyntaxError"),
        (None, "k.py: no such file"),
        ("def kernel():\n    return 1 + ''", "k.py:2: TypeError"),
    ],
)
def test_a_python_file_that_fails(tmp_path, text, words):
    if text:
        support.write(tmp_path / "k.py", text)
    done = support.run("lower", tmp_path / "k.py", "--entry", "kernel")
    assert (done.status, words in done.err, "Traceback" in done.err) == (2, True, False)


@pytest.mark.slow
def test_a_file_of_a_package_may_have_relative_imports(tmp_path):
    support.write(tmp_path / "some_kernels/__init__.py", "ZERO = 0")
    file = support.write(tmp_path / "some_kernels/k.py", "from . import ZERO\n1 / ZERO")
    assert "k.py:2: ZeroDivisionError" in support.run("lower", file, "--entry", "kernel").err


def test_a_bug_of_ours_is_not_blamed_on_the_kernel(monkeypatch, tmp_path):
    monkeypatch.setattr("ptoas_check.backend.interpreter.arithmetic.lane_wise", None)
    with pytest.raises(TypeError):
        run(support.LEGAL, X, X)
    np.savez(tmp_path / "in.npz", in0=X, in1=X)
    path = support.write(tmp_path / "k.pto", support.LEGAL)
    done = support.run("run", path, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert (done.status, "internal error" in done.err) == (2, True)


def test_a_silenced_error_that_stops_the_run_is_reported():
    text = kernel(
        "%p: ptr<f32, ub>",
        "%x = vmi.vload %p[%c0] : ptr<f32, ub> -> vreg<64xf32>",
        "%y = vmi.vload %p[%c0] : ptr<f32, ub> -> vreg<128xf32>",
        "%z = vmi.vadd %x, %y : vreg<64xf32>, vreg<128xf32> -> vreg<64xf32>",
    )
    with pytest.raises(IllegalKernelError, match="lane-mismatch"):
        run(text, X, settings=Settings(ignore=("lane-mismatch",)))


@pytest.mark.slow
def test_the_command_shows_no_frame_of_its_own_script(tmp_path):
    script, entry = (
        Path(sys.executable).with_name("ptoas-check"),
        re.search(r"def (\w+)\(", ODD_LANES)[1],
    )
    lazy = support.write(tmp_path / "k.py", ODD_LANES.replace(f"{entry}.compile()", ""))
    done = StandIn(tmp_path).spawn(
        "run", lazy, "--entry", entry, "-o", tmp_path / "out.npz", command=[script]
    )
    assert (done.status, "lane-count" in done.err, "called here" in done.err) == (1, True, False)


CHECKED = """\
import tilelang.ascend.language as T


@T.prim_func
def main(X: T.Tensor((56,), "float32"), Y: T.Tensor((64,), "bfloat16"), live: T.int32, n: T.int32):
    with T.Kernel(1):
        x = T.alloc_shared((64,), "float32")
        y = T.alloc_shared((64,), "bfloat16")
        T.copy(X, x[:56])
        with T.SimdVF():
            top = T.vmi.vcmax(T.vmi.vload(x[0], size=64), T.vmi.create_mask(live, size=64))
            for part in T.serial(n):
                T.vmi.vstore(T.vmi.vcvt(T.vmi.vbrc(top, size=64), "bfloat16"), y[part * 64])
        T.copy(y, Y)
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("error::ptoas_check.frontends.runtime.reporter.KernelWarning")
def test_the_faults_of_a_tilelang_run_name_its_buffers(tmp_path):
    pytest.importorskip("tilelang")
    loaded = load(runpy.run_path(str(support.write(tmp_path / "k.py", CHECKED)))["main"])
    x, y = np.arange(56, dtype=np.float32), np.zeros(64, ml_dtypes.bfloat16)
    assert loaded.run(x, y, 56, 1)[1].tolist() == [55] * 64
    unwritten, overrun = fault(loaded.run, x, y, 57, 1), fault(loaded.run, x, y, 56, 2)
    assert (unwritten.line, unwritten.message) == (
        11,
        "this reads byte 224 of `x`, which nothing has written",
    )
    assert (overrun.line, overrun.message[-38:]) == (13, "bytes 128 to 255 of `y`, which has 128")
    with pytest.warns(KernelWarning, match="unspecified-result"):
        loaded.run(x + np.inf, y, 56, 1)
