"""The benchmarks time real work: legal programs, every op of which is checked."""

import sys

import pytest

from benchmarks.timing import Command, cost
from benchmarks.workloads import TILELANG_KERNELS, generic_module, nested_loops
from ptoas_check import check_text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "text", "element"),
    [
        ("k.mlir", generic_module(2000), ("f32", "si32")),
        ("k.pto", nested_loops(20, 2), ("f32", "si64")),
        *(("k.py", text, ("float32", "int32")) for text in TILELANG_KERNELS.values()),
    ],
    ids=["ir", "loops", *TILELANG_KERNELS],
)
def test_workload_is_legal_and_fully_checked(path, text, element):
    report = check_text(text, path=path)
    assert (report.diagnostics, report.unchecked) == ((), ())
    assert not check_text(text.replace(*element), path=path).ok


def test_command_that_fails_is_not_timed():
    with pytest.raises(SystemExit, match="stopped early"):
        cost(Command([sys.executable, "-c", "exit('stopped early')"]))
