import pytest

from tests.backend.harness import run_lowered, run_vmi


@pytest.fixture(params=[run_vmi, run_lowered], ids=["vmi", "lowered"])
def run(request):
    """Holds the interpreter and the lowering to the same reference."""
    return request.param
