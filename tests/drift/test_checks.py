"""Each drift check passes on a few ops, and fails on a planted drift. CI runs them on all ops."""

import shutil
import sys
from importlib.util import find_spec

import pytest

from ptoas_check import Settings, load_rules, running
from ptoas_check.catalogue import generated
from ptoas_check.drift.agreement import agreement, missing_programs, verdicts
from ptoas_check.drift.cases import case_of, cases_for, nested
from ptoas_check.drift.frontends import differences
from ptoas_check.drift.layers import LAYERS, LayerVerdict
from ptoas_check.drift.nesting import NESTINGS
from ptoas_check.frontends.tilelang.tir.translator import Translator
from tests.support import CHECKOUT, changed_rules, run, write

pytestmark = pytest.mark.slow
RULES = load_rules()
SETTINGS = Settings(ptoas="any", compiler="pto")
IN_PROCESS = [layer for layer in LAYERS if layer.needs is None or layer.name == "TileLang pass"]
needs_ptodsl = pytest.mark.skipif(not find_spec("ptodsl"), reason="needs PTODSL")


@pytest.fixture(autouse=True)
def one_generated_file(monkeypatch):
    """The reference takes seconds to make, and has a test of its own."""
    monkeypatch.delitem(generated.MAKERS, "docs/rules.md")


def cases(op, settings=None, thorough=False):
    return list(cases_for([RULES.op(f"pto.vmi.{op}")], settings or SETTINGS, thorough))


def test_the_layers_agree():
    done = run("rules", "drift", "vexp", "vintlv", "vgather", "tgatherb", "pto.vmula")
    assert (done.status, done.err) == (0, "")
    tallies = [line.split() for line in done.out.splitlines() if line.endswith("refused")]
    assert len(tallies) == sum(layer.is_available for layer in LAYERS)
    assert all(int(words[-4]) and int(words[-2]) for words in tallies)


@pytest.mark.parametrize("op", ["vexp", "vaddc", "vsts", "plt_b16"])
def test_a_physical_op_reaches_every_layer(op):
    programs = cases_for([RULES.op(f"pto.{op}")], SETTINGS)
    counts, drifts = agreement(programs, IN_PROCESS, SETTINGS)
    assert drifts == []
    assert [layer.name for layer in IN_PROCESS if not counts[layer.name, True]] == []
    assert op != "vexp" or all(counts[layer.name, False] for layer in IN_PROCESS)


@pytest.mark.parametrize("op", ["vldus", "vstus", "pstu"])
def test_an_op_of_an_unaligned_stream_has_a_legal_program(op):
    programs = list(cases_for([RULES.op(f"pto.{op}")], SETTINGS))
    assert any(case.is_legal and "ptodsl" in case.texts for case in programs)
    assert agreement(programs, IN_PROCESS, SETTINGS).drifts == []


def test_thorough_tries_every_element_type():
    statements = " ".join(case.title for case in cases("vexp", thorough=True))
    assert [name for name in RULES.elements if f"x{name}>" not in statements] == []
    assert len(cases("vexp")) < len(RULES.elements)


def test_a_pass_that_skips_an_op_is_a_drift(monkeypatch):
    real = Translator._intrinsic
    monkeypatch.setattr(
        Translator, "_intrinsic", lambda *a: [] if a[1].op.name == "tl.vmi.vexp" else real(*a)
    )
    drifts = agreement(cases("vexp"), IN_PROCESS, SETTINGS).drifts
    assert drifts
    assert all("; the TileLang pass accepts it" in drift for drift in drifts)


@pytest.mark.parametrize(
    ("verdict", "words"),
    [
        (LayerVerdict(warnings=frozenset(["rounding"])), "accepts it and warns of rounding"),
        (LayerVerdict(unchecked=2), "accepts it and leaves 2 unchecked"),
    ],
)
@pytest.mark.parametrize("layer", LAYERS[2:], ids=lambda layer: layer.name)
def test_another_warning_or_unchecked_count_is_a_drift(layer, verdict, words):
    case = case_of("pto.vmi.vexp", "%y = vexp %x : vreg<64xf32> -> vreg<64xf32>", SETTINGS)
    layers = [LAYERS[0], layer._replace(check=lambda *_: verdict)]
    (drift,) = agreement([case], layers, SETTINGS).drifts
    assert drift.endswith(f"the IR checker accepts it; the {layer.name} {words}")


def test_a_backend_with_settings_of_its_own_is_a_drift(monkeypatch):
    check = running.check_source
    monkeypatch.setattr(
        running, "check_source", lambda text, _: check(text, SETTINGS._replace(profile="internal"))
    )
    drifts = agreement(cases("vexp"), IN_PROCESS, SETTINGS).drifts
    assert {drift.rpartition(": ")[2] for drift in drifts} == {
        "the IR checker gives lane-count; the backend accepts it"
    }


@pytest.mark.parametrize("language", ["ptodsl", "tilelang"])
def test_an_op_that_cannot_be_written_is_a_drift(language, tmp_path):
    def change(rules):
        entry = rules["surfaces"][language]["functions"]["vexp"]
        entry["takes"] = "source, mask, extra:_, *, pmode?"

    settings = SETTINGS._replace(rules=changed_rules(tmp_path, change))
    rules = settings.load_rules()
    (drift,) = missing_programs([rules.op("pto.vmi.vexp")], cases("vexp", settings), rules)
    assert drift.lower() == f"no use of `vexp` could be written in {language}"


def without_an_op(surface):
    del surface["functions"]["vsqrt"]
    surface.get("vectorised", {}).pop("tirx.sqrt", None)


def without_an_argument(surface):
    entry = surface["functions"]["vci"]
    entry["takes"] = entry["takes"].replace(", order?", "")


def without_a_dtype(surface):
    del surface["dtypes"]["float16"]


@pytest.mark.parametrize("language", [pytest.param("ptodsl", marks=needs_ptodsl), "tilelang"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (without_an_op, "the op `vsqrt`"),
        (without_an_argument, "the argument `vci.order`"),
        (without_a_dtype, "the dtype `float16`"),
    ],
)
def test_what_a_frontend_has_and_the_rules_lack_is_named(language, change, words, tmp_path):
    assert differences(RULES, language) == []
    path = changed_rules(tmp_path, lambda rules: change(rules["surfaces"][language]))
    (drift,) = differences(load_rules(path), language)
    assert words in drift


def test_a_stale_generated_file_is_a_drift(monkeypatch, tmp_path):
    schema = (CHECKOUT / "rules/vmi.schema.json").read_text(encoding="utf-8")
    write(tmp_path / "rules/vmi.schema.json", schema.replace("format", "formats"))
    monkeypatch.setattr(generated, "ROOT", tmp_path)
    done = run("rules", "drift", "addf")
    assert done.status == 1
    assert done.out.startswith("drift: the generated files\n  rules/vmi.schema.json is stale")


def test_a_name_in_a_rules_file_never_becomes_code(tmp_path):
    def change(rules):
        surface = rules["surfaces"]["tilelang"]
        surface["dtypes"] = {"float32 or exit()": "f32", **surface["dtypes"]}

    written = cases("vexp", SETTINGS._replace(rules=changed_rules(tmp_path, change)))
    kernels = [case.texts["tilelang"] for case in written if "tilelang" in case.texts]
    assert kernels
    assert not any("exit()" in text for text in kernels)


def compiler(folder, script):
    """A stand-in for `ptoas`, which shows the comparison and nothing about the real one."""
    head = f"#!{sys.executable}\nimport sys\ntext = open(sys.argv[-3]).read()\n"
    path = write(folder / "ptoas", head + script)
    path.chmod(0o755)
    return path


def test_each_disagreement_with_ptoas_is_listed(tmp_path):
    ptoas = compiler(tmp_path, "sys.exit('error: no \\x1b[2Jf16' if 'xf16' in text else 0)")
    done = run("rules", "drift", "vexp", "--ptoas", "0.60", "--ptoas-bin", ptoas)
    assert done.status == 1
    assert "xf16>`: the IR checker accepts it; ptoas says: error: no \\x1b[2Jf16\n" in done.out
    assert "the IR checker gives element-type; ptoas compiles it\n" in done.out


@pytest.mark.skipif(not shutil.which("ptoas"), reason="needs `ptoas` on PATH")
def test_the_real_ptoas_agrees():
    assert run("rules", "drift", "vexp", "vcvt", "--ptoas-bin", "ptoas").status == 0


def test_a_missing_ptoas_is_wrong_usage(tmp_path):
    done = run("rules", "drift", "--ptoas-bin", tmp_path / "ptoas")
    assert (done.status, done.out) == (2, "")
    assert "no such program" in done.err


@pytest.mark.parametrize(
    ("statement", "is_drift"),
    [
        ("%y = vexp %x : vreg<64xf32> -> vreg<64xf32>", True),
        ("%y = vcvt %x : vreg<128xf16> -> vreg<128xbf16>", False),
    ],
)
def test_a_frontend_may_refuse_only_what_some_version_does(statement, is_drift):
    refusing = LAYERS[-1]._replace(check=lambda *_: LayerVerdict(frozenset(["frontend-refusal"])))
    case = case_of(f"pto.vmi.{statement.split()[2]}", statement, SETTINGS)
    found = agreement([case], [LAYERS[0], refusing], SETTINGS)
    assert bool(found.drifts) == is_drift


@pytest.mark.parametrize("place", NESTINGS)
def test_the_layers_agree_in_control_flow(place):
    """The conversion's result does not fit the loop or the branch that carries its source."""
    exponential, widening = (
        nested(case_of(f"pto.vmi.{op}", f"%y = {op} %x : {types}", SETTINGS), place, SETTINGS)
        for op, types in (
            ("vexp", "vreg<64xf32> -> vreg<64xf32>"),
            ("vcvt", "vreg<64xf16> -> vreg<64xf32>"),
        )
    )
    (_, legal), (_, carried) = verdicts([exponential, widening], IN_PROCESS, SETTINGS)
    expected = LayerVerdict(frozenset(() if place == "in a function" else ["type-mismatch"]))
    assert legal == {layer.name: LayerVerdict() for layer in IN_PROCESS}
    assert len(carried) >= len(IN_PROCESS) - 1  # TileLang itself may refuse to build it
    assert carried == dict.fromkeys(carried, expected)


def test_an_op_that_the_backend_cannot_lower_is_a_drift(tmp_path):
    path = changed_rules(tmp_path, lambda rules: rules["vpto"]["instructions"].update(vexp="f32"))
    settings = SETTINGS._replace(rules=path)
    drifts = agreement(cases("vexp", settings), LAYERS[:2], settings).drifts
    assert drifts
    assert all("f16" in each and each.endswith("backend gives not-implemented") for each in drifts)
