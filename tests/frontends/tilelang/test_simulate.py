"""`simulate` and `pytest --ptoas-cpu`, with the real TileLang and torch."""

import doctest
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest

import ptoas_check
from ptoas_check import IllegalKernelError
from ptoas_check.validator.diagnostics.error import CannotRunError
from tests.frontends.kernels import execute
from tests.frontends.lowering import built, tl
from tests.frontends.programs import TILELANG
from tests.support import CHECKOUT, write

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(bool(find_spec("torch_npu")), reason="torch_npu is installed")

PAGE = CHECKOUT / "docs/simulate.md"
KERNELS = """\
import tilelang
import tilelang.ascend.language as T

def head(dtype="float32"):
    n = T.dynamic("n")
    @T.prim_func
    def main(Y: T.Tensor((2 * n,), dtype), X: T.Tensor((n,), dtype)):
        with T.Kernel(1):
            for i in T.serial(n):
                Y[i] = X[i]
    return main

def sigmoid(dtype="float16"):
    @T.prim_func
    def main(X: T.Tensor((4,), dtype), Y: T.Tensor((4,), dtype)):
        with T.Kernel(1):
            for i in T.serial(4):
                Y[i] = T.sigmoid(X[i])
    return main

lazy = tilelang.jit(head, out_idx=0)

@tilelang.jit(target="pto")
def eager(X):
    n = T.const("n")
    X: T.Tensor[[n], "int32"]
    Y = T.empty((n,), "int32")
    with T.Kernel(n) as core:
        Y[core] = X[core] + core
    return Y

def external(times=1):
    @T.prim_func
    def main(X: T.Tensor((1,), "float32")):
        with T.Kernel(1):
            X[0] = T.call_extern("float32", "mystery", X[0]) * times
    return main

def scalar(dtype):
    @T.prim_func
    def main(Y: T.Tensor((1,), "int32"), value: T.dtype(dtype)):
        with T.Kernel(1):
            Y[0] = value
    return main

def doubling(times):
    @T.prim_func
    def main(X: T.Tensor((64,), "float32")):
        with T.Kernel(1):
            x = T.alloc_shared((64,), "float32")
            T.copy(X, x)
            with T.SimdVF():
                value = T.simd.alloc_var("float32")
                value = T.simd.vld(x[0])
                for _ in T.serial(times):
                    value = T.simd.vadd(value, value)
                T.simd.vsts(x[0], value)
            T.copy(x, X)
    return main

@T.prim_func
def mapped(X: T.Tensor((1,), "int32")):
    T.annotate_host_mapped_buffers(X)
    with T.Kernel(1):
        X[0] = 7
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(tl.env, "TILELANG_CACHE_DIR", str(tmp_path / "cache"))
    return execute(tmp_path, KERNELS)


@pytest.fixture
def simulating():
    with ptoas_check.simulate():
        yield


def test_an_output_is_allocated_and_shows_what_was_not_written(kernels, simulating):
    kernel = kernels["lazy"]()
    y = kernel(torch.arange(3.0).npu())
    assert (y[:3].tolist(), y[3:].isnan().tolist(), y.is_npu) == ([0, 1, 2], [True] * 3, True)
    with pytest.raises(ValueError, match="takes 1 input, not 2"):
        kernel(y, y)


@pytest.mark.parametrize(
    ("target", "word"), [(None, "__global__"), ("ascend", "__global__"), ("pto", "@pto.jit")]
)
def test_a_kernel_is_lowered_for_the_target_that_a_device_picks(kernels, simulating, target, word):
    kernel = tl.compile(kernels["head"](), target=target, out_idx=0)
    assert word in kernel.get_kernel_source()
    assert kernel(torch.ones(1).npu())[0] == 1


def test_a_call_is_validated_as_on_a_device(kernels, simulating):
    kernel = kernels["lazy"]("int32")
    with pytest.raises(ValueError, match="`X` must hold int32, but it holds float32"):
        kernel(torch.ones(2).npu())
    with pytest.raises(ValueError, match="`X` must be on the device"):
        kernel(torch.ones(2, dtype=torch.int32))


def test_a_mapped_buffer_is_pinned_host_memory(kernels, simulating):
    kernel = tl.compile(kernels["mapped"])
    kernel(pinned := torch.zeros(1, dtype=torch.int32, pin_memory=True))
    assert pinned.item() == 7
    with pytest.raises(ValueError, match="`X` must be pinned"):
        kernel(torch.zeros(1, dtype=torch.int32))


@pytest.mark.parametrize(("dtype", "value"), [("uint32", 5), ("int32", np.int64(5))])
def test_only_the_ctypes_launcher_refuses_some_scalars(kernels, simulating, dtype, value):
    function = kernels["scalar"](dtype)
    assert tl.compile(function, target="pto", out_idx=0)(value).item() == 5
    with pytest.raises(ValueError, match='execution_backend="pto" cannot pass'):
        tl.compile(function, target="pto", out_idx=0, execution_backend="pto")(value)


def test_the_ctypes_launcher_takes_a_stream_but_no_expression_as_a_size(kernels, simulating):
    x, y = torch.ones(1).npu().view(torch.uint32), torch.zeros(2, dtype=torch.int32).npu()
    function = kernels["head"]("int32")
    tl.compile(function, execution_backend="cython")(y, x, stream=0, skip_tensor_validation=True)
    assert y[0] == 0x3F800000
    with pytest.raises(ValueError, match="cannot size the output `Y`"):
        tl.compile(function, out_idx=0, execution_backend="cython")(x)


def test_a_launch_on_another_stream_says_what_is_not_checked(kernels, simulating):
    kernel, x = tl.compile(kernels["sigmoid"]("float32"), out_idx=1), torch.zeros(4).npu()
    with torch.npu.Stream(), pytest.warns(ptoas_check.KernelWarning, match="between streams"):
        assert kernel(x).tolist() == [0.5] * 4


def test_arguments_are_written_in_place(kernels, simulating):
    y = torch.zeros(6, dtype=torch.bfloat16).npu()
    (kernel,) = tl.par_compile([kernels["head"]("bfloat16")], target="pto", executor="process")
    kernel(y[2:].npu(), torch.ones(2, dtype=torch.bfloat16).npu())
    assert y.tolist() == [0, 0, 1, 1, 0, 0]


@pytest.mark.slow
def test_a_tuned_function_runs_and_keeps_no_kernel(kernels, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # the tuner writes a log
    tuned = tl.autotune(configs=[{"dtype": "float32"}])(tl.jit(kernels["sigmoid"], out_idx=1))
    with ptoas_check.simulate():
        x = torch.randn(4).npu()
        torch.testing.assert_close(tuned()(x), x.sigmoid())
    assert (tuned._tuner_cache, tl.autotuner.AutoTuner._memory_cache) == ({}, {})


@pytest.mark.slow
def test_a_benchmark_gives_the_estimate_and_launches_once(kernels, simulating):
    x, kernel = torch.ones(64).npu(), tl.compile(function := kernels["doubling"](10))
    cycles = ptoas_check.profile(function).vector_cycles
    assert tl.profiler.do_bench(lambda: kernel(x)) == pytest.approx(cycles / 1e6)
    assert x[0] == 2**10


@pytest.mark.slow
def test_the_tuner_picks_the_fewest_cycles(kernels, simulating, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    configs = [{"times": times} for times in (9, 8, 10)]
    assert tl.autotune(configs=configs)(tl.jit(kernels["doubling"]))().config == {"times": 8}


def test_the_nan_trap_stops_at_an_overflow(kernels):
    with ptoas_check.simulate(trap_nan=True), pytest.raises(IllegalKernelError, match="non-finite"):
        tl.compile(kernels["doubling"](10))(torch.full((64,), 1e37).npu())


def test_an_illegal_kernel_is_refused_when_it_is_compiled(tmp_path, simulating):
    with pytest.raises(IllegalKernelError, match="lane-count"):
        tl.compile(built(tmp_path, TILELANG["size"]), target="pto")


def test_what_cannot_run_compiles_and_is_refused_when_it_is_called(kernels, simulating):
    kernel = tl.compile(kernels["external"]())
    with pytest.raises(CannotRunError, match="not-implemented"):
        kernel(torch.zeros(1).npu())


@pytest.mark.slow
def test_the_tuner_passes_on_why_no_configuration_ran(kernels, simulating, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CannotRunError):
        tl.autotune(configs=[{"times": 2}, {"times": 3}])(tl.jit(kernels["external"]))()


@pytest.mark.slow
def test_a_second_compilation_runs_no_pass(kernels, simulating, monkeypatch, tmp_path):
    monkeypatch.setenv("PTOAS_CHECK_CACHE_DIR", str(tmp_path / "ours"))
    lowerings, lower = [], tl.lower
    monkeypatch.setattr(tl, "lower", lambda *a, **k: lowerings.append(1) or lower(*a, **k))

    def passes_run(dtype="float32", **options):
        lowerings.clear()
        kernel = tl.compile(kernels["head"](dtype), out_idx=0, **options)
        assert kernel(torch.ones(1, dtype=getattr(torch, dtype)).npu())[0] == 1
        return bool(lowerings)

    assert (passes_run(), passes_run()) == (True, False)
    assert passes_run("int32")
    assert passes_run(target="pto")
    assert passes_run(pass_configs={"tirx.disable_vectorize": True})
    monkeypatch.setenv("TILELANG_DISABLE_CACHE", "1")
    assert passes_run()


def test_a_block_outlasts_an_earlier_one_of_another_thread(kernels):
    is_inside, may_go_on = threading.Event(), threading.Event()

    def later():
        with ptoas_check.simulate():
            is_inside.set()
            may_go_on.wait()
            return kernels["lazy"]()(torch.ones(1).npu())[0].item()

    with ThreadPoolExecutor(1) as pool:
        with ptoas_check.simulate():
            result = pool.submit(later)
            is_inside.wait()
        may_go_on.set()
    assert (result.result(), torch.npu.is_available()) == (1, False)


def test_everything_is_undone_and_tilelang_caches_nothing(kernels, tmp_path):
    eager, was_cached = kernels["eager"], tl.env.is_cache_enabled()
    with pytest.raises(KeyError), ptoas_check.simulate():
        with ptoas_check.simulate():
            pass
        assert eager(torch.ones(3, dtype=torch.int32).npu()).tolist() == [1, 2, 3]
        raise KeyError
    assert (eager._kernel_cache, tl.env.is_cache_enabled()) == ({}, was_cached)
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []
    assert not (torch.npu.is_available() or find_spec("torch_npu"))


@pytest.mark.slow
def test_the_page(project, monkeypatch):
    monkeypatch.setattr(type(tl.env), "is_print_on_compilation_enabled", lambda _: False)
    kernel, test = re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)
    write(project / "double.py", kernel)
    write(project / "test_double.py", test)
    command = [sys.executable, "-m", "pytest", "--ptoas-cpu", "test_double.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "1 passed" in done.stdout, "CPU" in done.stdout) == (0, True, True)
    outcome = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert (outcome.failed, outcome.attempted > 3) == (0, True)
