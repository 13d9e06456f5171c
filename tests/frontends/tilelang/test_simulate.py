"""`simulate` and `pytest --ptoas-cpu`, with the real TileLang and torch."""

import doctest
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

import ptoas_check
from ptoas_check import IllegalKernelError
from tests.frontends.kernels import execute
from tests.frontends.lowering import built, tl
from tests.frontends.programs import TILELANG
from tests.support import CHECKOUT, write

torch = pytest.importorskip("torch")
stands_in = pytest.mark.skipif(bool(find_spec("torch_npu")), reason="torch_npu is installed")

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

@T.prim_func
def simt(X: T.Tensor((32,), "int32")):
    with T.Kernel(1), T.SimtVF(threads=32):
        X[T.get_thread_binding()] = 1
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setattr(tl.env, "TILELANG_CACHE_DIR", str(tmp_path / "cache"))
    return execute(tmp_path, KERNELS)


def test_an_output_is_allocated_and_shows_what_was_not_written(kernels):
    with ptoas_check.simulate():
        kernel = kernels["lazy"]()
        y = kernel(torch.arange(3.0))
        with pytest.raises(ValueError, match="takes 1 input, not 2"):
            kernel(y, y)
    assert (y[:3].tolist(), y[3:].isnan().tolist()) == ([0, 1, 2], [True] * 3)
    assert "@pto.jit" in kernel.get_kernel_source()


def test_a_call_is_validated_as_on_a_device(kernels):
    x = torch.ones(2)
    with ptoas_check.simulate():
        kernel = kernels["lazy"]("int32")
        with pytest.raises(ValueError, match="`X` must hold int32, but it holds float32"):
            kernel(x)
        bits = x.view(torch.uint32)
        assert kernel(bits, stream=0, skip_tensor_validation=True)[0] == 0x3F800000


def test_the_default_target_outlasts_an_inner_block(kernels):
    with ptoas_check.simulate():
        with ptoas_check.simulate():
            pass
        assert kernels["lazy"]()(torch.ones(1))[0] == 1


def test_a_tuned_function_runs_and_keeps_no_kernel(kernels, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # the tuner writes a log
    configs = [{"dtype": "float32"}]
    tuned = tl.autotune(configs=configs)(tl.jit(kernels["sigmoid"], out_idx=1))
    x = torch.randn(4)
    with ptoas_check.simulate():
        torch.testing.assert_close(tuned()(x), x.sigmoid())
    assert (tuned._tuner_cache, tl.autotuner.AutoTuner._memory_cache) == ({}, {})


@stands_in
def test_a_module_moves_to_the_device():
    with ptoas_check.simulate():
        layer = torch.nn.Linear(2, 3).npu().to("npu")
        assert layer(torch.ones(2, device="npu")).shape == (3,)
    assert not hasattr(layer, "npu")


def test_arguments_are_written_in_place(kernels):
    y = torch.zeros(4, dtype=torch.bfloat16)
    with ptoas_check.simulate():
        (kernel,) = tl.par_compile([kernels["head"]("bfloat16")], target="pto", executor="process")
        kernel(y, torch.ones(2, dtype=torch.bfloat16))
    assert y.tolist() == [1, 1, 0, 0]


def test_an_illegal_kernel_is_refused_when_it_is_compiled(tmp_path):
    with ptoas_check.simulate(), pytest.raises(IllegalKernelError, match="lane-count"):
        tl.compile(built(tmp_path, TILELANG["size"]), target="pto")


def test_simt_code_compiles_and_is_refused_when_it_is_called(kernels):
    with ptoas_check.simulate():
        kernel = tl.compile(kernels["simt"], target="pto")
        with pytest.raises(IllegalKernelError, match="SIMT code"):
            kernel(torch.zeros(32, dtype=torch.int32))


@stands_in
def test_a_transfer_is_a_copy():
    from tilelang.ascend.target import check_ascend_availability

    host = torch.zeros(2)
    with ptoas_check.simulate():
        import torch_npu

        moved = [host.npu(), host.to("npu:0"), host.to(device=torch.device("npu")), host.cpu()]
        for tensor in moved:
            tensor += torch.ones(2, device="npu")
        torch_npu.npu.synchronize()
        assert check_ascend_availability()
    assert [each.tolist() for each in (host, *moved)] == [[0, 0], *[[1, 1]] * 4]


@stands_in
def test_everything_is_undone_and_nothing_is_cached(kernels, tmp_path):
    eager, was_cached = kernels["eager"], tl.env.is_cache_enabled()
    with pytest.raises(KeyError), ptoas_check.simulate():
        with ptoas_check.simulate():
            pass
        assert eager(torch.ones(3, dtype=torch.int32).npu()).tolist() == [1, 2, 3]
        raise KeyError
    assert (eager._kernel_cache, tl.env.is_cache_enabled()) == ({}, was_cached)
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []
    assert not (hasattr(torch, "npu") or hasattr(torch.Tensor, "npu") or find_spec("torch_npu"))
    with pytest.raises(RuntimeError, match="npu"):
        torch.device("npu")


@stands_in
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
