"""Which files a folder check takes, compared with git and with Ruff."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from ptoas_check import resolve_settings
from ptoas_check.cli.walk import files_in
from tests.support import CHECKOUT, HAZARDOUS, ILLEGAL, TILELANG, run, spawn, write

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
needs_ruff = pytest.mark.skipif(not find_spec("ruff"), reason="needs Ruff")

FILES = [
    f"{folder}{name}.py"
    for folder in ("", "src/", "src/gen/", "src/gen/old/", "gen/", "tests/", "tests/a b/")
    for name in ("k", "test_k", "k1.gen")
]
GIT_LINES = [
    *("*", "!*/", "!*.py", "*.py", "gen", "gen/", "/gen", "!gen", "!gen/", "src/*", "!src/gen"),
    *("src/**", "**/old", "src/**/k.py", "!k.py", "/k.py", "k?.gen.py", "[kt]*", "k.py/", "!src"),
    *("!/tests", "*/", "a b", "# k.py", "!", "/*", "!*.gen.py", "src/gen/*.py", "k.py  "),
]
RUFF_PATTERNS = [
    *("gen", "gen/", "./gen", "src/gen", "src/*.py", "src/**/k.py", "**/old", "**/k.py", "k.py"),
    *("test_*.py", "*.gen.py", "tests/*", "tests/**", "{src,gen}/k.py", "k?.gen.py", "[s-t]*.py"),
    *("*/k.py", "/gen", "gen/old", "src/../gen", "tests/a b", "**/{gen,tests}/*", "K.py", "s*c"),
    *("src/[!k]*.py", "./*pytest*"),
]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for name in FILES:
        write(tmp_path / name, "import os\n")
    return tmp_path


def git(*arguments):
    return subprocess.check_output(["git", *arguments], stderr=subprocess.DEVNULL).decode()


def taken_by_git():
    names = git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    return sorted(name for name in names if name.endswith(".py"))


def checked(*arguments):
    return [file["path"] for file in json.loads(run(*arguments, "--format", "json").out)["files"]]


def settings(folder, table):
    write(folder / "pyproject.toml", f"[tool.ptoas-check]\n{table}\n")


@needs_git
@pytest.mark.slow
def test_the_files_are_those_that_git_takes_and_without_git_none_is_lost(tree, monkeypatch):
    git("init")
    choose = random.Random(1)
    for _ in range(40):
        for folder in ("", "src"):
            lines = choose.sample(GIT_LINES, choose.randint(0, 4))
            write(tree / folder / ".gitignore", "\n".join(lines))
        expected = taken_by_git()
        assert sorted(files_in(["."])) == expected
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "")
            assert set(files_in(["."])) >= set(expected)


def test_an_allow_list_outside_a_repository(tree):
    write(tree / ".gitignore", "*\n!*/\n!*.py\n*.gen.py\n")
    assert sorted(checked(".")) == sorted(name for name in FILES if ".gen." not in name)


@needs_git
def test_tracked_files_are_taken_and_each_repository_has_its_own_ignores(tree):
    git("init")
    git("init", "tests")
    git("add", "src/gen/k.py")
    write(tree / ".gitignore", "gen/\n*k.py\n")
    write(tree / "tests/.git/info/exclude", "*.gen.py\ntest_*")
    inner = ["tests/a b/k.py", "tests/k.py"]
    assert checked(".") == ["k1.gen.py", "src/gen/k.py", "src/k1.gen.py", *inner]
    assert checked("src") == ["src/gen/k.py", "src/k1.gen.py"]
    assert checked("gen") == ["gen/k.py", "gen/k1.gen.py", "gen/test_k.py"]


def ruff(tree, *arguments):
    command = [sys.executable, "-m", "ruff", "check", "--no-cache"]
    return spawn(*arguments, command=command, cwd=tree).out


def relative(paths):
    return sorted(map(os.path.relpath, paths))


@pytest.mark.slow
@needs_ruff
@pytest.mark.parametrize("pattern", [*RUFF_PATTERNS, "!src/**.py", "!k.py"])
def test_patterns_match_as_in_ruff(tree, pattern):
    # One run of Ruff shows both: it reports the unused import of each file that it checks.
    def reported(table):
        write(tree / "pyproject.toml", table)
        found = json.loads(ruff(tree, "--select", "F401", "--output-format", "json"))
        return relative(each["filename"] for each in found)

    expected = reported(f"[tool.ruff]\nexclude = ['{pattern}']")
    settings(tree, f"exclude = ['{pattern}']")
    assert sorted(files_in(["."])) == expected
    expected = reported(f"[tool.ruff.lint.per-file-ignores]\n'{pattern}' = ['F401']")
    settings(tree, f"per-file-ignores = {{ '{pattern}' = ['rounding'] }}")
    assert sorted(name for name in FILES if not resolve_settings(name).ignore) == expected


def test_what_is_named_is_checked_unless_exclusion_is_forced(tree):
    settings(tree, "exclude = ['src/gen', 'test_*']")
    named = ["src/gen/old/k.py", "test_k.py", "k.py"]
    assert checked(*named) == named
    assert checked("src/gen/old") == ["src/gen/old/k.py", "src/gen/old/k1.gen.py"]
    assert checked("--force-exclude", "src/gen/old", *named) == ["k.py"]
    assert run("--force-exclude", "test_k.py") == (0, "0 files checked\n", "")


def test_a_pattern_does_not_match_the_folders_above_the_project(tree, monkeypatch):
    project = tree / "tester/kernels"
    settings(project, "exclude = ['*test*']")
    write(project / "k.pto", ILLEGAL)
    write(project / "test_k.pto", ILLEGAL)
    monkeypatch.chdir(project)
    done = run(".")
    assert (done.status, done.out.splitlines()[-1]) == (1, "1 file checked: 1 error")


def test_a_check_of_nothing_is_no_success(tree):
    settings(tree, "exclude = ['*.py']")
    done = run("src")
    assert (done.status, done.out) == (2, "0 files checked\n")
    assert "src has no .py, .pto or .mlir file" in done.err


def test_a_linked_folder_is_named_if_its_files_are_passed_over(tree):
    write(tree / "gen/k.pto", ILLEGAL)
    (tree / "src/outside").symlink_to(tree / "gen")
    (tree / "src/inside").symlink_to(tree / "src/gen")
    done = run("src")
    assert (done.status, done.err.count("is a link")) == (0, 1)
    assert "src/outside is a link to a folder" in done.err
    assert run("src", "src/outside").status == 1


def test_patterns_start_at_the_nearest_project(tree, monkeypatch):
    settings(tree, "exclude = ['k.py', 'tests', 'gen/*']")
    settings(tree / "src", "exclude = ['gen/old', '*_k.py', '*.gen.py']")
    monkeypatch.chdir(tree / "gen")
    names = ["k1.gen.py", "src/gen/k.py", "src/k.py", "test_k.py"]
    assert checked("..") == [f"../{name}" for name in names]


def test_per_file_ignores_add_to_ignore(tree):
    settings(tree, "[tool.ptoas-check.per-file-ignores]\n'a/*' = ['element-type']\n'z.*' = ['ALL']")
    faulty = ILLEGAL + "// -----\n" + HAZARDOUS
    for name in ("a/k.pto", "a/z.pto", "b/k.pto"):
        write(tree / name, faulty)

    def codes(*flags):
        files = json.loads(run("a", "b", "--format", "json", *flags).out)["files"]
        return [{each["code"] for each in file["diagnostics"]} for file in files]

    assert codes() == [{"unaligned-offset"}, set(), {"unaligned-offset", "element-type"}]
    assert codes("--ignore", "unaligned-offset") == [set(), set(), {"element-type"}]


def test_the_example_of_the_manual(tree):
    page = (CHECKOUT / "docs/commands.md").read_text(encoding="utf-8")
    write(tree / "pyproject.toml", re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    for name in ("third_party/k.pto", "kernels/a_generated.py", "tests/test_refusals.py"):
        write(tree / name, TILELANG.replace("=64", "=32") if ".py" in name else ILLEGAL)
    write(tree / "legacy/old/k.pto", HAZARDOUS)
    assert run(".").out.startswith(f"{len(FILES) + 2} files checked: no errors")
