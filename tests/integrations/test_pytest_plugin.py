"""The pytest plugin, in a user's own test run."""

import sys
from importlib.util import find_spec

import pytest

from tests.support import TILELANG, spawn, write

USERS_TESTS = """\
import runpy

def test_legal():
    runpy.run_path("legal.py", run_name="__main__")

def test_illegal():
    runpy.run_path("illegal.py", run_name="__main__")
"""


def users_run(folder, *arguments):
    # The plugin is named outright, so that this works with and without its entry point.
    command = [sys.executable, "-m", "pytest", "-p", "ptoas_check.pytest_plugin"]
    return spawn(*arguments, command=command, cwd=folder, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})


@pytest.mark.skipif(not find_spec("tilelang"), reason="needs TileLang")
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


@pytest.mark.skipif(not find_spec("tilelang"), reason="needs TileLang")
def test_a_kernel_in_the_test_module_warns_and_asserts_are_still_rewritten(tmp_path):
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
