"""Tests a TileLang kernel against torch, with no NPU. Run it with `pytest examples/simulate`."""

import pytest

import ptoas_check

pytest.importorskip("tilelang")

import torch
from rmsnorm import rmsnorm

pytestmark = pytest.mark.filterwarnings("error:(?s).*warning\\[")

FP8_MAX = 448


@pytest.fixture(autouse=True, scope="module")
def on_the_cpu():
    """`pytest --ptoas-cpu` does the same for tests that do not ask for it."""
    with ptoas_check.simulate():
        yield


def reference(x, weight, scale):
    normalised = torch.nn.functional.rms_norm(x.float(), x.shape[1:], weight, eps=1e-6)
    return (normalised * scale).clamp(-FP8_MAX, FP8_MAX).to(torch.float8_e4m3fn)


@pytest.mark.parametrize(("rows", "scale"), [(1, 1.0), (16, 32.0), (37, 32.0), (8, 1000.0)])
def test_rmsnorm(rows, scale):
    torch.manual_seed(0)
    x, weight = torch.randn(rows, 1024, dtype=torch.bfloat16), torch.randn(1024)

    y = rmsnorm(1024)(x.npu(), weight.npu(), scale).cpu()

    # The sums are taken in another order, so a rare value rounds to the next FP8 number.
    steps = y.view(torch.uint8).int() - reference(x, weight, scale).view(torch.uint8).int()
    assert steps.abs().max() <= 1
    assert steps.count_nonzero() <= y.numel() // 1000
