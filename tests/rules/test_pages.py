"""The examples of docs/changing-the-rules.md and docs/versions.md."""

import json
import re
import shlex

import pytest

from ptoas_check import load_rules, resolve_settings
from tests.support import CHECKOUT, faults, run, write


def blocks(page, language):
    text = (CHECKOUT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def worked_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "my-rules.json", blocks("changing-the-rules.md", "json")[0])
    return write(tmp_path / "k.pto", blocks("changing-the-rules.md", "mlir")[0])


@pytest.mark.slow
def test_the_worked_example_adds_an_op(worked_example):
    command, said = blocks("changing-the-rules.md", "console")[0].splitlines()
    done = run(*command.split()[2:])
    assert (done.status, done.out.splitlines()[0]) == (1, said)
    legal = worked_example.read_text().replace("si32", "f32")
    assert faults(legal, rules="my-rules.json", ptoas="next") == []
    assert faults(legal, ptoas="next") == [("unknown-op", 2)]


@pytest.mark.slow
def test_the_commands_on_files(worked_example):
    lines = blocks("changing-the-rules.md", "sh")[0].splitlines()
    valid, changed, exported = (run(*shlex.split(line, comments=True)[1:]) for line in lines)
    assert "my-rules.json is valid" in valid.out
    assert changed.out.split()[:2] == ["+", "$.ops.vrsqrt:"]
    assert exported.status == 0
    assert "extends" not in json.loads(worked_example.with_name("whole.json").read_bytes())


def test_pinning_a_release(tmp_path):
    write(tmp_path / "pyproject.toml", blocks("versions.md", "toml")[0])
    settings = resolve_settings(tmp_path / "k.pto")
    assert settings.load_rules().timeline.enclosing_versions(settings.ptoas) == ("0.60", "next")


def test_the_page_names_the_commits_and_the_newest_release():
    text, rules = (CHECKOUT / "docs/versions.md").read_text(encoding="utf-8"), load_rules()
    assert all(version.commit in text for version in rules.versions.values())
    assert f"to `{rules.timeline.points[-2]}`" in text
