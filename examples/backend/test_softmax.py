"""Tests a kernel against NumPy, with no NPU. Run it with `pytest examples/backend`."""

from pathlib import Path

import numpy as np
import pytest

import ptoas_check

KERNEL = Path(__file__).with_name("softmax.pto")


def softmax(x):
    exp = np.exp(x - x.max(axis=1, keepdims=True))
    return exp / exp.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("cols", [1, 64, 100, 128])
@pytest.mark.parametrize("lowered", [False, True])
def test_softmax(cols, lowered):
    kernel = ptoas_check.lower(KERNEL) if lowered else KERNEL
    x = np.random.default_rng(0).normal(0, 5, (4, 128)).astype(np.float32)

    _, y = ptoas_check.run(kernel, x, np.empty_like(x), len(x), cols)

    np.testing.assert_allclose(y[:, :cols], softmax(x[:, :cols]), rtol=1e-5)
    assert not y[:, cols:].any()
