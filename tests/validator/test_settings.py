"""Where settings come from, and what silences a diagnostic."""

import pytest

from ptoas_check import Settings, SettingsError, resolve_settings
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, TILELANG, diagnose, faults, run, write

ODD_LANES = LEGAL.replace("64x", "32x")


def project(folder, table):
    return write(folder / "pyproject.toml", f"[tool.ptoas-check]\n{table}\n").with_name("k.pto")


def test_flag_beats_variable_beats_project(tmp_path, monkeypatch):
    path = project(tmp_path, 'profile = "internal"\nptoas = "next"\nstage = "verifier"')
    monkeypatch.setenv("PTOAS_CHECK_PTOAS", "0.60")
    monkeypatch.setenv("PTOAS_CHECK_STAGE", "verifier")
    assert resolve_settings(path, stage="lowering") == Settings("internal", "0.60", "lowering")


def test_each_file_takes_its_nearest_project(tmp_path):
    write(project(tmp_path / "loose", 'profile = "internal"'), ODD_LANES)
    write(tmp_path / "loose/sub/pyproject.toml", "[project]\nname = 'uses-ptoas-check'")
    write(tmp_path / "loose/sub/k.pto", ODD_LANES)
    write(project(tmp_path / "loose/strict", ""), ODD_LANES)
    done = run(tmp_path, "--stage", "verifier", "--format", "github")
    (line,) = done.out.splitlines()
    assert "strict" in line


def test_lists_truth_and_paths(tmp_path, monkeypatch):
    path = project(tmp_path, 'ignore = ["rounding"]\nwarnings-as-errors = true\nrules = "r.json"')
    monkeypatch.setenv("PTOAS_CHECK_SELECT", "lane-count, saturate")
    assert resolve_settings(path) == Settings(
        rules=str(tmp_path / "r.json"),
        select=("lane-count", "saturate"),
        ignore=("rounding",),
        warnings_as_errors=True,
    )


def test_project_file_as_windows_saves_it(tmp_path):
    text = '# 设置\r\n[tool.ptoas-check]\r\nptoas = "next"\r\n'
    write(tmp_path / "pyproject.toml", text.encode("utf-8-sig"))
    assert resolve_settings(tmp_path / "k.pto").ptoas == "next"


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('profil = "public"', "did you mean `profile`"),
        ("ptoas = 0.60", "in quotes"),
        ('ptoas = "0.6"', "choose from auto, any, 0.60, next"),
        ("ignore = [1]", "list of rule codes"),
        ('ignore = ["lane-cont"]', "did you mean `lane-count`"),
        ('warnings-as-errors = "maybe"', "true or false"),
        ('target = "a9"', "choose from a2"),
        ('exclude = "build"', "list of file patterns"),
        ('exclude = ["{a,b"]', "`{a,b` is not a file pattern"),
        ('exclude = ["[z-a]"]', "`[z-a]` is not a file pattern"),
        ('extend-exclude = ["build"]', "did you mean `exclude`"),
        ('per-file-ignores = ["k.pto"]', "must be a table"),
        ('per-file-ignores = { k.pto = ["rounding"] }', "`k` must be a list of rule codes"),
        ('per-file-ignores = { "*.pto" = ["roundng"] }', "did you mean `rounding`"),
        ("max-unchecked = true", "whole number"),
        ("profile = ", "not valid TOML"),
        ('rules = "missing.json"', "missing.json"),
    ],
)
def test_wrong_setting_is_wrong_usage(tmp_path, table, words):
    done = run(write(project(tmp_path, table), LEGAL))
    assert (done.status, done.out) == (2, "")
    assert words in done.err


def test_unknown_setting_in_the_api():
    with pytest.raises(SettingsError, match="`lanes`"):
        resolve_settings(lanes="64")


def test_select_and_ignore():
    text = ILLEGAL.replace("constant 0", "constant 3")
    assert faults(text, select=("element-type",)) == [("element-type", 5)]
    assert faults(text, ignore=("unaligned-offset",)) == [("element-type", 5)]
    assert faults(text, select=("element-type",), ignore=("element-type",)) == []


def test_warnings_as_errors(tmp_path):
    assert {found.severity for found in diagnose(HAZARDOUS, warnings_as_errors=True)} == {"error"}
    path = write(project(tmp_path, "warnings-as-errors = true"), HAZARDOUS)
    assert run(path).status == 1
    assert run(path, "--no-warnings-as-errors").status == 0


def commented(comment, line=5, text=ILLEGAL):
    lines = text.split("\n")
    lines[line - 1] += f"  {comment}"
    return "\n".join(lines)


@pytest.mark.parametrize(
    "comment",
    [
        "// ptoas-check: ignore[element-type]",
        "//ptoas-check:ignore[rounding, element-type] 原因",
        "// known to be wrong // ptoas-check: ignore[element-type]",
        "// ptoas-check: ignore",
    ],
)
def test_comment_silences_its_line(comment):
    assert faults(commented(comment)) == []
    assert faults(commented(comment, line=4)) == [("element-type", 5)]


@pytest.mark.parametrize(
    "comment",
    [
        "// ptoas-check: ignore[rounding]",
        "// ptoas-check: ignore[element]",
        "// ptoas-check: ignore[]",
        "// ptoas-check: ignored",
        "// ptoas-check: ignore-next-line",
        "// ptoas-check: ignore(rounding)",
        "// ptoas-check: ignore=rounding",
    ],
)
def test_comment_silences_only_what_it_names(comment):
    assert faults(commented(comment)) == [("element-type", 5)]


def test_comment_may_be_on_any_line_of_a_statement():
    text = ILLEGAL.replace("vexp %x :", "vexp %x\n :")
    assert faults(commented("// ptoas-check: ignore[element-type]", 6, text)) == []


def test_text_that_cannot_be_read_is_never_silenced():
    broken = commented("// ptoas-check: ignore", text=LEGAL.replace("vexp %x :", "vexp %x"))
    assert faults(broken, ignore=("syntax",), select=("rounding",)) == [("syntax", 5)]


def test_compiler_is_no_setting_of_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("PTOAS_CHECK_COMPILER", "ascend")
    assert resolve_settings().compiler == "pto"
    with pytest.raises(SettingsError, match="no setting `compiler`"):
        resolve_settings(project(tmp_path, 'compiler = "ascend"'))


def test_the_default_release_is_the_installed_one_or_those_of_the_frontend(tmp_path):
    halves = "low, high = T.vmi.vunzip(x)\n            y = T.vmi.vzip(low, high, T.float32)"
    path = write(tmp_path / "k.py", TILELANG.replace("y = T.vmi.vexp(x)", halves))
    assert run(path).out == "1 file checked: no errors (PTOAS 0.64 and later)\n"
    assert "warning[op-version]" in run(path, "--ptoas", "any").out
    write(tmp_path / "site/ptoas-0.60.dist-info/METADATA", "")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        done = run(path)
    assert (done.status, "error[op-version]" in done.out) == (1, True)
    assert done.out.endswith("(the installed PTOAS 0.60)\n")
