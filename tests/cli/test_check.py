"""`ptoas-check check`: what it reads, what it prints and how it exits."""

import io
import json
import os

import pytest

from ptoas_check import __version__
from ptoas_check.cli import common
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, kernel, run, spawn, write

TILE = "!pto.tile_buf<vec, 1x64xi32>"
#: The gather at line 2 cannot be checked without a target.
UNCHECKED = f"""\
func.func @f(%t: {TILE}) {{
pto.tgatherb ins(%t, %t : {TILE}, {TILE}) outs(%t : {TILE})
return
}}"""


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checked(*arguments):
    return [file["path"] for file in json.loads(run(*arguments, "--format", "json").out)["files"]]


@pytest.mark.parametrize(
    ("text", "status", "summary"),
    [
        (LEGAL, 0, "no errors"),
        (HAZARDOUS, 0, "no errors, 2 warnings"),
        (ILLEGAL, 1, "1 error"),
        (LEGAL[:-4], 1, "1 error"),
        ("\0", 2, "1 error"),
    ],
    ids=["legal", "hazardous", "illegal", "truncated", "binary"],
)
def test_exit_status(tmp_path, text, status, summary):
    path = write(tmp_path / "k.pto", text)
    done = run(path)
    assert (done.status, done.err) == (status, "")
    assert done.out.endswith(f"1 file checked: {summary}\n")
    assert run("check", path) == done


@pytest.mark.parametrize(
    "arguments",
    [
        *((), ("check",), ("--format", "xml", "."), ("--prof", "public", ".")),
        *(("--stage", "late", "."), ("--max-unchecked", "-1", "."), ("--timeout", "1", ".")),
        *(("--trace", "--timeout", "0", "."), ("--trace", "--timeout", "nan", ".")),
    ],
)
def test_wrong_usage(arguments):
    done = run(*arguments)
    assert (done.status, done.out) == (2, "")
    assert done.err


def test_help_and_version():
    assert run("--version") == (0, f"ptoas-check {__version__}\n", "")
    for command in ("check", "rules", "run", "lower", "merge", "lsp"):
        assert f"\n  {command} " in run("--help").out
        assert run(command, "--help").out.startswith(f"usage: ptoas-check {command}")


def test_misspelt_command_gets_a_suggestion():
    done = run("rule", "list")
    assert done.status == 2
    assert "did you mean `rules`" in done.err


def test_unreadable_file_does_not_stop_the_others(tmp_path):
    write(tmp_path / "k.pto", ILLEGAL)
    done = run("missing.pto", "k.pto")
    assert done.status == 2
    assert "no such file or directory" in done.out
    assert "k.pto:5:5" in done.out


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(ILLEGAL.encode("utf-16"))))
    done = run("-")
    assert done.status == 1
    assert "--> <stdin>:5:5" in done.out


def test_folders_are_walked_in_order_and_each_file_once(tmp_path):
    for name in ("b.pto", "a/z.MLIR", "a/notes.txt", "c.mlir", "-odd.pto"):
        write(tmp_path / name, LEGAL)
    os.symlink(tmp_path, tmp_path / "a/loop")
    assert checked("c.mlir", ".", "b.pto") == ["c.mlir", "-odd.pto", "a/z.MLIR", "b.pto"]
    assert run("--", "-odd.pto").status == 0


def test_ignored_files_and_environments_are_left_out_unless_named(tmp_path):
    names = (
        "src/k.pto",
        "src/a.gen.pto",
        "src/keep.gen.pto",
        "build/k.pto",
        "env/k.pto",
        ".git/k.pto",
    )
    for name in names:
        write(tmp_path / name, LEGAL)
    write(tmp_path / "env/pyvenv.cfg", "")
    write(tmp_path / ".gitignore", "# made\r\nbuild/\r\n*.gen.pto\r\n!keep.gen.pto\r\n!\r\n")
    assert checked(".") == checked("src") == ["src/k.pto", "src/keep.gen.pto"]
    assert checked("build", "src/a.gen.pto") == ["build/k.pto", "src/a.gen.pto"]


@pytest.mark.slow
def test_many_files_keep_their_order(tmp_path):
    names = [f"{number:03}.pto" for number in range(240)]
    for number, name in enumerate(names):
        write(tmp_path / name, LEGAL if number % 7 else ILLEGAL)
    files = json.loads(spawn(".", "--format", "json").out)["files"]
    assert [file["path"] for file in files] == names
    assert [file["path"] for file in files if file["diagnostics"]] == names[::7]


def test_verbose_says_what_was_not_checked(tmp_path):
    write(tmp_path / "k.pto", UNCHECKED)
    assert run("k.pto").out == "1 file checked: no errors, 1 op unchecked\n"
    assert run("k.pto", "-v").out.startswith("unchecked: k.pto:2:1: the target is not known\n")


def test_verbose_lists_and_counts_unknown_addresses(tmp_path):
    write(tmp_path / "k.pto", LEGAL)
    *listed, summary = run("k.pto", "-v", "--max-unchecked", 0).out.splitlines()
    places = [line.split(": ")[:2] for line in listed]
    assert places == [["unknown address", "k.pto:4:5"], ["unknown address", "k.pto:6:5"]]
    assert summary == "1 file checked: no errors, 2 addresses unknown"


def test_output_is_written_whole_or_not_at_all(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    path = write(tmp_path / "out", "old")
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(common.UsageError, match="no space left"):
        common.write_output(str(path), "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out", "old")]


def test_max_unchecked(tmp_path, monkeypatch):
    for name in ("a/k.pto", "a/l.pto", "b/k.pto"):
        write(tmp_path / name, UNCHECKED)
    assert run(".", "--max-unchecked", 3) == run(".")
    done = run(".", "--max-unchecked", 2, "--format", "json")
    assert (done.status, len(json.loads(done.out)["files"])) == (1, 3)
    assert "too many unchecked ops: 3, above 2" in done.err
    write(tmp_path / "a/pyproject.toml", "[tool.ptoas-check]\nmax-unchecked = 2")
    assert run(".").status == 0
    write(tmp_path / "b/pyproject.toml", "[tool.ptoas-check]\nmax-unchecked = 0")
    assert (run(".").status, run("a").status, run(".", "--max-unchecked", 3).status) == (1, 0, 0)
    monkeypatch.setenv("PTOAS_CHECK_MAX_UNCHECKED", "0")
    assert run("a").status == 1


def test_unchecked_ops_are_notices_and_notes(tmp_path):
    write(tmp_path / "k.pto", UNCHECKED)
    done = run("k.pto", "--format", "github")
    assert done.status == 0
    assert done.out.startswith("::notice title=ptoas-check (unchecked),file=k.pto,line=2,")
    (result,) = json.loads(run("k.pto", "--format", "sarif").out)["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("unchecked", "note")
    assert "the target is not known" in result["message"]["text"]


def test_the_hint_to_name_a_release_is_given_once(tmp_path):
    for name in ("a.pto", "b.pto"):
        write(tmp_path / name, kernel("%y = vcvt %x : vreg<64xf8E4M3FN> -> vreg<64xf16>"))
    write(tmp_path / "c.pto", ILLEGAL)
    assert run(".").out.count("--ptoas installed") == 1
    assert "hint" not in run(".", "--ptoas", "0.76").out + run("c.pto").out


def test_a_notebook_is_named_as_one(tmp_path):
    done = run(write(tmp_path / "k.ipynb", '{"cells": [], "nbformat": 4}'))
    assert done.status == 2
    assert "it is a Jupyter notebook" in done.out
