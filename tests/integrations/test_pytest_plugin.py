"""The pytest plugin, in a user's own test run."""

import sys
from importlib.util import find_spec

import pytest

from tests.support import TILELANG, spawn, write

pytestmark = pytest.mark.slow
needs_tilelang = pytest.mark.skipif(not find_spec("tilelang"), reason="needs TileLang")

USERS_TESTS = """\
import runpy

def test_legal():
    runpy.run_path("legal.py", run_name="__main__")

def test_illegal():
    runpy.run_path("illegal.py", run_name="__main__")
"""
KERNEL_TESTS = """\
import tilelang
import tilelang.ascend.language as T
import torch

def kernel(lanes, target="pto"):
    @T.prim_func
    def main(X: T.Tensor((192,), "float32")):
        with T.Kernel(1):
            x = T.alloc_shared((192,), "float32")
            T.copy(X, x)
            with T.SimdVF():
                T.vmi.vstore(T.vmi.vload(x[0], size=lanes), x[128])
            T.copy(x, X)
    return tilelang.compile(main, target=target)

def test_legal():
    kernel(64)
"""


def users_run(folder, *arguments):
    # The plugin is named outright, so that this works with and without its entry point.
    command = [sys.executable, "-m", "pytest", "-p", "ptoas_check.pytest_plugin"]
    return spawn(*arguments, command=command, cwd=folder, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})


@needs_tilelang
def test_flag_fails_the_test_that_builds_an_illegal_kernel(tmp_path):
    write(tmp_path / "legal.py", TILELANG)
    write(tmp_path / "illegal.py", TILELANG.replace("size=64", "size=32"))
    write(tmp_path / "test_kernels.py", USERS_TESTS)
    done = users_run(tmp_path, "--ptoas-check")
    assert " 1 failed, 1 passed" in done.out
    assert "FAILED test_kernels.py::test_illegal" in done.out
    failure = done.out.partition("FAILURES")[2].partition("short test summary")[0]
    assert "test_kernels.py:7: in test_illegal" in failure
    assert failure.count("error[lane-count]") == 1
    assert len(failure.splitlines()) < 25


@needs_tilelang
def test_a_kernel_in_the_test_module_warns_and_asserts_are_still_rewritten(tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.ptoas-check]\nptoas = "0.60"')
    hazardous = TILELANG.replace("source[0]", "source[3]")
    write(tmp_path / "test_kernels.py", f"{hazardous}\ndef test_sum():\n    assert 1 + 1 == 3\n")
    done = users_run(tmp_path, "--ptoas-check")
    assert "unaligned-offset" in done.out.partition("warnings summary")[2]
    assert "assert (1 + 1) == 3" in done.out


def test_faulty_settings_are_a_usage_error(tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.ptoas-check]\nprofile = "private"')
    write(tmp_path / "test_nothing.py", "def test_nothing(): pass")
    assert users_run(tmp_path).status == 0
    done = users_run(tmp_path, "--ptoas-check")
    assert done.status == pytest.ExitCode.USAGE_ERROR
    assert "profile cannot be `private`" in done.err


@pytest.mark.parametrize("importer", ["conftest.py", "tests/conftest.py", "tests/test_k.py"])
def test_a_module_is_checked_whoever_imports_it(tmp_path, importer):
    write(tmp_path / "kernels.py", TILELANG.replace("size=64", "size=32"))
    write(tmp_path / importer, "import kernels")
    done = users_run(tmp_path, "--ptoas-check")
    assert done.status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    assert "kernels.py:11:17" in done.out + done.err
    assert len((done.out + done.err).splitlines()) < 40


@needs_tilelang
def test_an_illegal_test_fails_alone(tmp_path):
    more = """
def test_by_a_helper():
    kernel(32)

def test_never_built():
    @tilelang.jit(target="pto")
    def unused():
        with T.Kernel(1), T.SimdVF():
            T.vmi.vbrc(T.float32(0), size=48)
"""
    write(tmp_path / "test_k.py", KERNEL_TESTS + more)
    done = users_run(tmp_path, "--ptoas-check", "--ptoas-cpu")
    assert " 2 failed, 1 passed" in done.out
    assert "any PTOAS release; those of TileLang for PTOAS 0.64 and later" in done.out


@needs_tilelang
def test_a_warning_is_printed_once(tmp_path):
    more = """
def test_first():
    @T.prim_func
    def main(X: T.Tensor((128,), "float32")):
        with T.Kernel(1):
            x = T.alloc_shared((128,), "float32")
            with T.SimdVF():
                T.simd.vsts(x[0], T.simd.vdup(1.0, "float32"))
                T.simd.vsts(x[64], T.simd.vld(x[0]))  # no barrier
            T.copy(x, X)
    tilelang.compile(main)(torch.zeros(128).npu())
"""
    write(tmp_path / "test_k.py", KERNEL_TESTS + more)
    done = users_run(tmp_path, "--ptoas-check", "--ptoas-cpu")
    assert (done.out.count("warning["), done.out.count("# no barrier")) == (1, 1)


@needs_tilelang
def test_a_refusal_of_tilelang_is_shown_as_the_fault_behind_it(tmp_path):
    write(tmp_path / "test_k.py", KERNEL_TESTS + "def test_no_target():\n    kernel(64, None)\n")
    done = users_run(tmp_path, "--ptoas-cpu")
    assert " 1 failed, 1 passed" in done.out and "error[wrong-target]" in done.out


@needs_tilelang
def test_the_nan_trap_is_an_option_of_the_cpu_model(tmp_path):
    more = """
def test_overflow():
    @T.prim_func
    def main(X: T.Tensor((1,), "float32")):
        with T.Kernel(1):
            X[0] = X[0] * X[0]
    tilelang.compile(main)(torch.tensor([1e30]).npu())
"""
    write(tmp_path / "test_k.py", KERNEL_TESTS + more)
    assert users_run(tmp_path, "--ptoas-trap-nan").status == pytest.ExitCode.USAGE_ERROR
    done = users_run(tmp_path, "--ptoas-cpu", "--ptoas-trap-nan")
    assert " 1 failed, 1 passed" in done.out and "error[non-finite]" in done.out


@needs_tilelang
def test_a_kernel_that_needs_a_device_is_a_skip(tmp_path):
    more = """
def test_cube():
    @T.prim_func
    def main(A: T.Tensor((16, 16), "float16"), C: T.Tensor((16, 16), "float32")):
        with T.Kernel(1):
            a, c = T.alloc_l1((16, 16), "float16"), T.alloc_l0c((16, 16), "float32")
            T.copy(A, a)
            T.gemm(a, a, c, transpose_B=True, clear_accum=True)
            T.copy(c, C)
    tilelang.compile(main, out_idx=1)(torch.ones(16, 16).half().npu())
"""
    write(tmp_path / "test_k.py", KERNEL_TESTS + more)
    done = users_run(tmp_path, "--ptoas-cpu", "-rs")
    assert (done.status, " 1 passed, 1 skipped" in done.out) == (0, True)
    assert "1 test needs a device" in done.out
    assert "cube code" in done.out.partition("SKIPPED")[2]
