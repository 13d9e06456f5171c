"""Random legal programs give the same bytes before and after lowering."""

import numpy as np
import pytest

from tests.backend.harness import SETTINGS, run_lowered, run_vmi
from tests.backend.programs import RandomKernel


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_lowering_keeps_every_byte(seed):
    """Unless 0.60 is named, an unknown offset gets the unaligned instructions."""
    kernel, settings = RandomKernel(seed), SETTINGS._replace(ptoas="any" if seed % 2 else "0.60")
    _, want = run_vmi(kernel.text, *kernel.arguments, settings=settings)
    _, got = run_lowered(kernel.text, *kernel.arguments, settings=settings)
    assert not np.array_equal(want, kernel.arguments[1])
    np.testing.assert_array_equal(got, want)
