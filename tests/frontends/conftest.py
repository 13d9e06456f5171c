"""Keeps the hook, and the modules that a test imports, from reaching the next test."""

import sys

import pytest

import ptoas_check


@pytest.fixture(autouse=True)
def _no_hook_is_left():
    yield
    ptoas_check.uninstall()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder that is current, and that modules can be imported from."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
