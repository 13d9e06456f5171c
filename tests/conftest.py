"""Keeps the user's settings and caches out of the tests, and the tests out of them."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("PTOAS_CHECK_") or name in ("NO_COLOR", "FORCE_COLOR"):
                patch.delenv(name)
        patch.setenv("PTOAS_CHECK_CACHE_DIR", str(tmp_path_factory.mktemp("cache") / "entries"))
        yield


@pytest.fixture(autouse=True, scope="session")
def interruptible_children():
    """A run in the background ignores Ctrl-C, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
