"""Runs the examples of the pages on the commands, the editor and CI."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from ptoas_check import Settings, check_text, resolve_settings
from ptoas_check.frontends.static.check import MAX_PYTHON_CHARACTERS
from ptoas_check.rules.loader import MAX_RULES_BYTES
from ptoas_check.validator.ir.parser.scanner import MAX_NESTING
from ptoas_check.validator.source import MAX_FILE_BYTES
from tests.docs.test_pages import blocks
from tests.integrations.editor import Editor
from tests.support import CHECKOUT, HAZARDOUS, ILLEGAL, TILELANG, run, write

COMMANDS, INTEGRATIONS = "docs/commands.md", "docs/integrations.md"
PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def text_of(page):
    return (CHECKOUT / page).read_text(encoding="utf-8")


def section(page, heading):
    return text_of(page).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def first_cells(text):
    return re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)


def shell(script):
    options = {"env": {**os.environ, "PATH": PATH}, "capture_output": True, "text": True}
    return subprocess.run(["sh", "-ec", script], check=False, **options)


def test_the_stated_limits_are_those_of_the_code():
    def stated(page):
        return re.findall(r"\| (\d[\d,]*\d|\d)( \wiB)?[^|]*\|$", section(page, "Limits"), re.M)

    units = {"": 1, " MiB": 1 << 20, " GiB": 1 << 30}
    numbers = [int(n.replace(",", "")) * units[u] for n, u in stated(COMMANDS)]
    assert numbers == [MAX_FILE_BYTES, MAX_PYTHON_CHARACTERS, MAX_NESTING, MAX_RULES_BYTES]


@pytest.mark.parametrize("command", ["check", "run", "profile", "lower", "merge", "lsp"])
def test_every_flag_is_described(command):
    flags = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", run(command, "--help").out))
    pages = "".join(map(text_of, (COMMANDS, "docs/running.md", "docs/lowering.md")))
    assert flags
    assert [flag for flag in flags if flag not in pages] == []


def test_the_checking_example():
    done = run(*shlex.split(blocks(COMMANDS, "sh")[0])[1:])
    assert (done.status, "3 files checked" in done.out) == (0, True)


def test_the_keys_of_the_json_report():
    report = json.loads(run(*shlex.split(blocks(COMMANDS, "sh")[1])[1:]).out)
    described = re.findall(r"\w+", " ".join(first_cells(section(COMMANDS, "The JSON report"))))
    assert sorted(described) == sorted(report["files"][0]["diagnostics"][0])


@pytest.mark.slow
def test_the_rules_commands():
    cells = (re.sub(r"`| \[.*", "", cell) for cell in first_cells(section(COMMANDS, "Rules")))
    commands = [cell for cell in cells if re.match(r"rules (?!drift|export --)", cell)]
    assert len(commands) > 5
    assert [command for command in commands if run(*command.split()).status] == []


@pytest.mark.slow
def test_the_export_formats():
    table = section(COMMANDS, "Rules").partition("`rules export --format`")[2]
    formats = [cell.split("`")[1] for cell in first_cells(table)]
    outputs = {run("rules", "export", "--format", name)[:2] for name in formats}
    assert [status for status, _ in outputs] == [0, 0, 0, 0]


@pytest.mark.parametrize("page", [COMMANDS, INTEGRATIONS])
def test_the_project_settings(page, tmp_path):
    write(tmp_path / "pyproject.toml", blocks(page, "toml")[0])
    wanted = Settings(ptoas="0.60", ignore=("unaligned-offset",), warnings_as_errors=True)
    assert resolve_settings() == wanted
    assert run(write(tmp_path / "k.pto", HAZARDOUS)).status == 0


@pytest.mark.parametrize("language", ["python", "mlir"])
def test_the_suppressions(language):
    statement = blocks(COMMANDS, language)[0].strip()
    if language == "python":
        text, path = TILELANG.replace("x = T.vmi.vload(source[0], size=64)", statement), "k.py"
    else:
        loading = re.sub(r"%x = .*", statement, HAZARDOUS.replace("%c0", "%c3"))
        text, path = re.sub(r".*vstore.*\n", "", loading), "k.pto"
    unsilenced = check_text(text.replace("ptoas-check:", ""), path=path)
    assert [found.code for found in unsilenced.diagnostics] == re.findall(
        r"ignore\[([\w-]+)", statement
    )
    assert check_text(text, path=path).diagnostics == ()


@pytest.mark.slow
def test_the_workflow_steps(tmp_path):
    annotate, scan = re.findall(r"- run: (.*)", text_of(INTEGRATIONS))
    done = shell(annotate)
    assert done.returncode == 1
    assert "file=examples/mistakes/to_half.pto,line=6," in done.stdout
    assert shell(scan).returncode == 1
    (uploaded,) = re.findall(r"sarif_file: (.*)", text_of(INTEGRATIONS))
    results = json.loads((tmp_path / uploaded).read_text())["runs"][0]["results"]
    assert len(results) == len(done.stdout.splitlines())


@pytest.mark.slow
def test_the_pytest_examples(tmp_path):
    illegal = TILELANG.replace("size=64", "size=32")
    # The import hook refuses the module before it runs, so this needs no TileLang.
    write(tmp_path / "kernels.py", illegal)
    write(tmp_path / "test_kernels.py", "def test_builds():\n    import kernels\n")
    assert (
        "error[lane-count]"
        in shell(f"{blocks(INTEGRATIONS, 'sh')[0].strip()} test_kernels.py").stdout
    )
    write(tmp_path / "pyproject.toml", blocks(INTEGRATIONS, "toml")[1])
    assert "error[lane-count]" in shell("pytest test_kernels.py").stdout


@pytest.mark.slow
def test_both_editors_start_a_server_that_answers(tmp_path):
    tomllib = pytest.importorskip("tomllib")
    helix = tomllib.loads(blocks(INTEGRATIONS, "toml")[-1])["language-server"]["ptoas-check"]
    neovim = re.findall(r'"(.*?)"', re.search(r"cmd = \{.*\}", blocks(INTEGRATIONS, "lua")[0])[0])
    assert neovim == [helix["command"], *helix["args"]]
    editor = Editor(command=[shutil.which(neovim[0], path=PATH), *neovim[1:]])
    found = editor.open((tmp_path / "k.pto").as_uri(), ILLEGAL)
    editor.quit()
    assert [each.code for each in found] == ["element-type"]
