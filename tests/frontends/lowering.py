"""Runs the real TileLang."""

import pytest

from tests.frontends.kernels import execute

tl = pytest.importorskip("tilelang", reason="TileLang is not installed")


def built(folder, text):
    return execute(folder, text)["kernel"]


def module_of(function):
    return tl.tvm.IRModule({"main": function})


def lowered(function):
    """The source that TileLang generates."""
    with tl.tvm.target.Target({"kind": "ascend", "keys": ["pto", "ascend"]}):
        return tl.lower(function, target="pto").kernel_source
