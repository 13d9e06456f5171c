"""The examples and the figures of docs/running.md."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from ptoas_check import load_rules
from ptoas_check.backend import archives
from ptoas_check.backend.interpreter import machine, options
from ptoas_check.backend.target import instructions
from tests.support import CHECKOUT, run

PAGE = CHECKOUT / "docs" / "running.md"
TEXT = PAGE.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL))


def test_the_python_example():
    outcome = doctest.testfile(str(PAGE), module_relative=False)
    assert (outcome.failed, outcome.attempted > 3) == (0, True)


@pytest.mark.slow
def test_the_shell_examples():
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = {"env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", blocks("sh")], check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
    assert done.stdout.endswith("\n0.25\n")


@pytest.mark.slow
def test_the_tilelang_commands():
    pytest.importorskip("tilelang")
    np.savez("in.npz", in0=np.ones((2, 128), "f4"), in1=np.ones((2, 128), "f4"))
    ran, lowered = (run(*shlex.split(line)[1:]) for line in blocks("console").splitlines()[:2])
    assert (ran.status, lowered.status) == (0, 0)
    assert set(np.load("out.npz")["out1"].view("f4")) == {1 / 128}
    assert "pto.vmi.vcadd" in lowered.out


def test_the_ptodsl_command(tmp_path):
    pytest.importorskip("ptodsl")
    assert run(*shlex.split(blocks("console").splitlines()[2])[1:]).status == 0
    assert "pto.vcmax" in (tmp_path / "scale_rows.pto").read_text()


def test_its_codes_exist():
    listed = set(re.findall(r"^\| `([a-z]+(?:-[a-z]+)+)` \|", TEXT, re.MULTILINE))
    assert "uninitialised-read" in listed
    assert listed <= set(load_rules().codes)


def test_every_flag_of_run_is_described():
    own = run("run", "--help").out.partition("settings:")[0].partition("--help")[2]
    assert [flag for flag in re.findall(r"--[a-z-]+", own) if f"`{flag}" not in TEXT] == []


def test_its_limits_are_those_of_the_code():
    stated = re.findall(r"\| (\d[\d,]*\d|\d)( GiB)?[^|]*\|$", TEXT.partition("## Limits")[2], re.M)
    assert [int(number.replace(",", "")) << 30 * bool(unit) for number, unit in stated] == [
        *(options.MAX_STEPS, options.MAX_CORES, machine.MAX_DEPTH),
        *(instructions.MAX_LANES, archives.MAX_INPUT_BYTES),
    ]
