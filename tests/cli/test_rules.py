"""`ptoas-check rules`."""

import json
from types import SimpleNamespace

import pytest

from ptoas_check import Settings, load_rules
from ptoas_check.catalogue.ops import only_in
from ptoas_check.catalogue.samples import legal_samples, target_for
from ptoas_check.rules.versions import Timeline
from tests.support import changed_rules, run, write

RULES = load_rules()


def rows(*arguments):
    done = run("rules", *arguments)
    assert (done.status, done.err) == (0, "")
    return [line.split() for line in done.out.splitlines() if line]


def test_overview():
    assert rows()[0][:2] == [str(len(RULES.op_names)), "ops"]


def test_list_has_every_op_and_code():
    first_words = {row[0] for row in rows("list")}
    assert first_words >= {
        *(name.removeprefix("pto.vmi.") for name in RULES.op_names),
        *RULES.codes,
    }
    assert "vzip" not in {row[0] for row in rows("list", "--ptoas", "0.60")}


@pytest.mark.slow
def test_show():
    out = run("rules", "show", "vexp").out
    assert "%result = vexp %source : vreg<64xf32> -> vreg<64xf32>" in out
    assert "`T` is one of `f32`, `f16`." in out
    assert ["optional", "operand", "mask", "mask<N,G,L>"] in rows("show", "vexp")
    assert run("rules", "show", "pto.vmi.vexp").out == run("rules", "show", "T.vmi.vexp").out == out
    assert ["ieee", "f32,", "f16"] in rows("show", "vexp")
    assert ["REGISTER_BITS", "2048"] in rows("show", "vsstb")  # by way of `one_register`
    assert rows("show", "tgatherb")[0] == ["pto.tgatherb"]


@pytest.mark.slow
def test_every_op_has_a_use_that_the_verifier_takes():
    def has_sample(op):
        names = RULES.timeline.named(op.versions)
        choices = (Settings(ptoas=v, stage="verifier", target=target_for(op)) for v in names)
        return any(legal_samples(op, RULES, settings) for settings in choices)

    assert [name for name in RULES.op_names if not has_sample(RULES.op(name))] == []


@pytest.mark.parametrize(
    ("facts", "remark"),
    [
        ({"0.60": True, "next": True}, ""),
        ({"0.60": True, "0.61": False}, "PTOAS 0.60"),
        ({"0.63": False, "0.64": True}, "PTOAS 0.64 to next"),
        ({"0.63": False, "0.64": True, "0.66": True, "0.67": False}, "PTOAS 0.64 to 0.66"),
        ({"0.60": True, "0.64": False}, "PTOAS 0.60, perhaps 0.61 to 0.63"),
    ],
)
def test_a_remark_names_the_releases_that_have_an_entry(facts, remark):
    timeline = Timeline(RULES.versions, dict.fromkeys(RULES.timeline.points, ()))
    assert only_in(SimpleNamespace(timeline=timeline), *timeline.resolve(facts)) == remark


def test_explain_shows_the_real_message():
    assert "// error: `%x` would have 32 lanes" in run("rules", "explain", "lane-count").out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("show", "vad"), "did you mean `vadd`?"),
        (("show", "vrsqrt"), "`vrsqrt`; divide by `vsqrt`"),
        (("show", "T.vmi.vlog"), "use `vln`"),
        (("explain", "unchecked"), "could not be checked"),
        (("list", "--ptoas", "0.1.9"), "did you mean `vmi-0.1.9`?"),
        (("list", "--ptoas", "0.7"), "did you mean `0.70`?"),
        (("show", "lane-count"), "rules explain lane-count"),
        (("explain", "lanecount"), "did you mean `lane-count`?"),
        (("explain", "vadd"), "rules show vadd"),
        (("diff", "0.60", "0.59"), "choose from auto, any, 0.60, next"),
        (("conversions", "--ptoas", "9"), "ptoas cannot be `9`"),
    ],
)
def test_misspelling_gets_a_suggestion(arguments, words):
    done = run("rules", *arguments)
    assert (done.status, done.out) == (2, "")
    assert words in done.err


def test_types():
    assert ["si8", "8", "signed", "integer"] in rows("types")


def test_conversions():
    def cell(source, result, version):
        table = rows("conversions", "--ptoas", version)
        header = next(row for row in table if row[0] == "From" and result in row)
        row = next(row for row in table[table.index(header) :] if row[0] == source)
        return row[header.index(result)]

    assert cell("f16", "f32", "0.60") == "yes"
    assert cell("si16", "f32", "0.60") == "(yes)"
    assert cell("f32", "ui8", "0.60") == "."
    assert (cell("f16", "bf16", "0.60"), cell("f16", "bf16", "next")) == (".", "r1")


def test_diff():
    old, new = run("rules", "diff", "0.60", "next").out.split("Only in PTOAS next")
    assert "`addf`" in old
    assert "`vzip`" in new
    assert ["f16", "bf16", "does", "not", "exist"] in [line.split()[:5] for line in new.split("\n")]
    assert run("rules", "diff", "next", "next").out == "No rule differs.\n"


def test_diff_says_what_is_only_not_known():
    lines = run("rules", "diff", "0.60", "0.76").out.splitlines()
    assert any("descending-ramp" in line and line.endswith("not known") for line in lines)


def test_diff_does_not_date_a_change_between_two_releases():
    out = run("rules", "diff", "0.70", "0.72").out
    assert "Perhaps only in PTOAS 0.70" in out
    assert "Only in" not in out


@pytest.mark.slow
def test_diff_of_two_files(tmp_path):
    changes = {"sets": {"lanes": [1, 2, 4, 8, 32, 64, 128, 256]}, "ops": {"vexp": {"summary": "e"}}}
    mine = write(tmp_path / "mine.json", json.dumps({"format": 2, "extends": "builtin", **changes}))
    assert [" ".join(row) for row in rows("diff", "builtin", mine)] == [
        "+ $.sets.lanes[4]: 32",
        '- $.ops.vexp.summary: "the exponential"',
        '+ $.ops.vexp.summary: "e"',
    ]
    assert run("rules", "diff", mine, mine).out == "No rule differs.\n"
    assert "cannot read" in run("rules", "diff", mine, tmp_path / "gone.json").err


def test_versions_lists_each_release_with_its_evidence():
    listed = {row[0]: " ".join(row[1:]) for row in rows("versions")}
    assert listed["next"].endswith("read from its source, and not run")
    assert listed["0.76"].startswith("0.60 to next a user published")
    assert listed["vmi-0.1.6"].startswith("0.60 built from")


@pytest.mark.slow
def test_validate():
    assert run("rules", "validate").out.startswith("the built-in rules file is valid")


@pytest.mark.slow
def test_another_rules_file_before_or_after_the_subcommand(tmp_path):
    path = changed_rules(
        tmp_path, lambda rules: rules["ops"]["vexp"].update(summary="\x1b[2Jgrows")
    )
    before, after = run("rules", "--rules", path, "list"), run("rules", "list", "--rules", path)
    assert before == after
    assert "\\x1b[2Jgrows" in before.out
