"""Follows the tutorial step by step, and holds the page on the profile to the product."""

import doctest
import re
import runpy
from pathlib import Path

import pytest

from ptoas_check import Profile, load_rules
from tests.docs.test_guides import first_cells, section, shell, text_of
from tests.frontends.kernels import needs_tilelang
from tests.support import CHECKOUT

PROFILE = "docs/profile.md"


def side(diff, dropped):
    return "".join(line[1:] for line in diff.splitlines(True) if line[0] != dropped)


@needs_tilelang
@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, kernel, commands = text_of("docs/tutorial.md"), Path("silu.py"), []
    names = iter(re.findall(r"Save this as `(.*?)`", page))
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "python":
            Path(next(names)).write_text(text)
        elif language == "diff":
            assert kernel.read_text().count(side(text, "+")) == 1
            kernel.write_text(kernel.read_text().replace(side(text, "+"), side(text, "-")))
        else:
            command, _, shown = text.removeprefix("$ ").partition("\n")
            printed = shell(command).stdout
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
            commands.append(command)
    assert text_of("examples/tutorial/silu.py").endswith(kernel.read_text())
    (test,) = (command for command in commands if command.startswith("pytest"))
    assert shell(test).returncode == 0


@needs_tilelang
@pytest.mark.slow
def test_the_picture_shows_what_the_profile_says(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    drawing = runpy.run_path("docs/picture.py")
    assert drawing["PROFILE_PICTURE"].read_text(encoding="utf-8") == drawing["profile_picture"]()


def test_each_field_of_a_profile_is_described():
    described = re.findall(r"\w+", " ".join(first_cells(section(PROFILE, "The report"))))
    assert sorted(described) == sorted(Profile._fields)


def test_the_stated_figures_are_those_of_the_rules():
    model, pipeline = section(PROFILE, "The model"), load_rules().pipeline
    words = "{start} cycles to start and {drain} to drain", "window of {window}", "{cores} cores"
    assert [text for text in words if text.format(**vars(pipeline)) not in model] == []
