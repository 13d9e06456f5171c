"""Random legal programs give the same bytes before and after lowering."""

import numpy as np
import pytest

from tests.backend.harness import run_lowered, run_vmi
from tests.backend.programs import RandomKernel


@pytest.mark.parametrize("seed", range(60))
def test_lowering_keeps_every_byte(seed):
    kernel = RandomKernel(seed)
    _, want = run_vmi(kernel.text, *kernel.arguments)
    _, got = run_lowered(kernel.text, *kernel.arguments)
    assert not np.array_equal(want, kernel.arguments[1])
    np.testing.assert_array_equal(got, want)
