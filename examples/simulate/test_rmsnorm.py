"""Tests a TileLang kernel against torch, with no NPU. Run it with `pytest examples/simulate`."""

import pytest

import ptoas_check

pytest.importorskip("tilelang")

import torch
from rmsnorm import rmsnorm

pytestmark = pytest.mark.filterwarnings("error::ptoas_check.KernelWarning")


@pytest.fixture(autouse=True, scope="module")
def on_the_cpu():
    """`pytest --ptoas-cpu` does the same for tests that do not ask for it."""
    with ptoas_check.simulate():
        yield


@pytest.mark.parametrize("rows", [1, 64, 200])
def test_rmsnorm(rows):
    torch.manual_seed(0)
    x = torch.randn(rows, 1024, dtype=torch.bfloat16, device="npu")
    weight = torch.randn(1024, device="npu")

    expected = torch.nn.functional.rms_norm(x.float(), (1024,), weight, eps=1e-6)
    torch.testing.assert_close(rmsnorm(x, weight), expected.bfloat16())
