"""Runs the examples of the page on lowering."""

import doctest
import shlex

from tests.docs.test_pages import blocks
from tests.support import CHECKOUT, run


def test_the_commands_that_lower(tmp_path, monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    commands = map(shlex.split, blocks("docs/lowering.md", "sh")[0].splitlines())
    expected = "pto.vlds", "pto.ub.vgather", "llvm.hivm.VGATHER.b32"
    for (_, *arguments, output), word in zip(commands, expected, strict=True):
        assert run(*arguments, tmp_path / output).status == 0
        assert word in (tmp_path / output).read_text()


def test_the_python_example(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    outcome = doctest.testfile(str(CHECKOUT / "docs/lowering.md"), module_relative=False)
    assert (outcome.failed, outcome.attempted) == (0, 2)
