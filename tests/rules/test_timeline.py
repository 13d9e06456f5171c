"""Releases and further versions, between the two whose rules are known."""

import json
import sys

import pytest

from ptoas_check import Settings, SettingsError, check_text, load_rules
from ptoas_check.rules.versions import described
from tests.support import kernel, write

V, M, P = "vreg<64xf32>", "mask<64xpred>", "ptr<f32, ub>"
MERGE = f'%y = vexp %x {{pmode = "merge"}} : {V} -> {V}'
UNZIP = f"%a, %b = vunzip %x : {V} -> vreg<64xui16>, vreg<64xui16>"
REPEAT_STRIDE = f"vstore %x, %p[%c0], %block, %repeat, %m : {V}, {P}, {M}"
WIDE_SELECT = "%z = vselr %x, %y : vreg<128xf32>, vreg<128xui32> -> vreg<128xf32>"
BYTE_OFFSETS = f"%y = vgatherb %p, %o, %m : {P}, vreg<64xui32>, {M} -> {V}"
MASKED_CONVERSION = f"%y = vcvt %x, %m : vreg<64xf16>, {M} -> {V}"
SHORT_SUM = "%y = vcmax %x, %m {group = 1} : vreg<8xf32>, mask<8xpred> -> vreg<1xf32>"
SHORT_SCATTER = f"vscatter %x, %p, %o, %m : vreg<8xf32>, {P}, vreg<8xui32>, mask<8xpred>"


def report(statement, ptoas, rules=None):
    text = kernel(statement).replace("%block: index, %repeat: index", "%block: i16, %repeat: i16")
    return check_text(text, settings=Settings(ptoas=ptoas, rules=rules))


def verdict(statement, ptoas, rules=None):
    found = report(statement, ptoas, rules)
    severities = {each.severity for each in found.diagnostics}
    is_open = any("not known" in gap.reason for gap in found.unchecked)
    return min(severities, default="unchecked" if is_open else "clean")


@pytest.mark.parametrize(
    ("statement", "ptoas", "expected"),
    [
        (MERGE, "0.76", "error"),
        (MERGE, "vmi-0.1.9", "error"),
        (UNZIP, "vmi-0.1.6", "error"),
        (UNZIP, "0.61", "warning"),
        (UNZIP, "0.64", "clean"),
        (UNZIP, "0.69", "clean"),
        (UNZIP, "0.78.1", "clean"),
        (UNZIP, ">=0.64", "clean"),
        (MASKED_CONVERSION, "0.64", "error"),
        (MASKED_CONVERSION, "0.78", "warning"),
        (MASKED_CONVERSION, "0.79", "clean"),
        (SHORT_SUM, "0.60", "error"),
        (SHORT_SUM, "vmi-0.1.9", "unchecked"),
        (SHORT_SUM, "0.61", "unchecked"),
        (UNZIP, "vmi-0.1.7", "warning"),
        (UNZIP, "vmi-0.1.12", "warning"),
        (UNZIP, "0.90", "clean"),
        (REPEAT_STRIDE, "0.60", "clean"),
        (REPEAT_STRIDE, "0.63", "warning"),
        (REPEAT_STRIDE, "0.64", "error"),
        (REPEAT_STRIDE, ">=0.60", "warning"),
        (REPEAT_STRIDE, ">=0.66", "error"),
        (BYTE_OFFSETS, "0.76", "warning"),
        (BYTE_OFFSETS, "next", "unchecked"),
    ],
)
def test_a_release_is_checked_as_its_neighbours(statement, ptoas, expected):
    assert verdict(statement, ptoas) == expected


@pytest.mark.parametrize(
    ("statement", "ptoas", "note"),
    [
        (WIDE_SELECT, "0.60", "every known version of PTOAS has this limit"),
        (SHORT_SCATTER, "0.60", "this holds for PTOAS 0.60; it is gone in 0.64"),
        (BYTE_OFFSETS, "any", "this holds for PTOAS 0.60; whether it holds for next is not known"),
        (REPEAT_STRIDE, "any", "this holds for PTOAS 0.64 and next; it does not hold for 0.60"),
        (
            MASKED_CONVERSION,
            "0.76",
            "this holds for PTOAS 0.60; it is gone in next; whether it holds for 0.76 is not known",
        ),
    ],
)
def test_a_note_says_how_the_other_versions_stand(statement, ptoas, note):
    assert report(statement, ptoas).diagnostics[0].notes[0] == note


@pytest.mark.parametrize(
    "name", ["0.59", "vmi-0.1.3", "latest", "", "0.61+", ">=", ">=any", "9" * 5000]
)
def test_another_name_is_refused_with_the_choices(name):
    with pytest.raises(SettingsError, match=r"next, installed, or a release from 0\.60 or vmi-0"):
        Settings(ptoas=name).load_rules()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Takes PTOAS out of the environment, and gives a function that puts one release in."""
    monkeypatch.setattr(sys, "path", [path for path in sys.path if "-packages" not in path])

    def install(distribution):
        write(tmp_path / f"{distribution}.dist-info/METADATA", "")
        sys.path.insert(0, str(tmp_path))

    return install


@pytest.mark.parametrize("setting", ["installed", "auto"])
@pytest.mark.parametrize(
    ("distribution", "release"),
    [("ptoas-0.64.dev3+g12ab", "0.64"), ("ptoas_vmi-0.1.6", "vmi-0.1.6")],
)
def test_the_installed_release_is_found(install, setting, distribution, release):
    install(distribution)
    settings = Settings(ptoas=setting)
    assert (settings.with_release(">=0.70").ptoas, settings.names_release) == (release, True)
    assert described(release) == f"the installed PTOAS {release}"


@pytest.mark.parametrize("distribution", ["ptoas_check-0.76", "ptoas-0.1.1"])
def test_auto_without_a_known_release_is_the_range_of_the_frontend(install, distribution):
    install(distribution)
    settings = Settings(ptoas="auto")
    assert (settings.with_release().ptoas, settings.names_release) == ("any", False)
    assert settings.with_release(">=0.64").ptoas == ">=0.64"


def test_any_keeps_its_meaning_beside_an_installed_release(install):
    install("ptoas-0.76")
    assert Settings(ptoas="any").with_release(">=0.64").ptoas == "any"


@pytest.mark.usefixtures("install")
def test_installed_without_ptoas_says_what_to_write():
    with pytest.raises(SettingsError, match=r"pre-commit.*`--ptoas 0\.76`"):
        Settings(ptoas="installed").load_rules()


@pytest.mark.parametrize(
    ("choice", "versions"),
    [
        ("0.60", ["0.60"]),
        *((name, ["0.60", "next"]) for name in ("0.70", ">=0.60", ">=0.70", "any")),
    ],
)
def test_the_versions_around_a_choice(choice, versions):
    assert list(load_rules().timeline.enclosing_versions(choice)) == versions


@pytest.fixture(scope="module")
def three_versions(tmp_path_factory):
    """0.71 is new. It has `vunzip`, 32 lanes and one more type and space, and lacks 2 lanes."""
    from_middle = {"0.60": False, "0.71": True}
    changes = {
        "format": 2,
        "extends": "builtin",
        "versions": {"0.71": {"summary": "a third", "commit": "0000000", "evidence": "read"}},
        "elements": {"f32r": {"bits": 32, "kind": "float", "versions": from_middle}},
        "spaces": {"far": {"summary": "far", "versions": {"0.71": True, "next": "unknown"}}},
        "ops": {"vunzip": {"versions": {"0.71": True}}},
        "templates": {
            "laid_out": {
                "require": {
                    "lane-count": [
                        {"that": "N in lanes", "versions": {"0.60": True, "0.71": False}},
                        {"that": "N != 2 and (N in lanes or N == 32)", "versions": from_middle},
                    ]
                }
            }
        },
    }
    return str(write(tmp_path_factory.mktemp("rules") / "three.json", json.dumps(changes)))


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        pytest.param(MERGE, "error error error error", id="both neighbours refuse"),
        pytest.param(UNZIP, "error clean clean warning", id="a dated op"),
        pytest.param(MASKED_CONVERSION, "error warning clean warning", id="an undated limit"),
        pytest.param(BYTE_OFFSETS, "error warning unchecked warning", id="an unmeasured limit"),
        pytest.param(
            "%y = vcvt %x : vreg<128xf8E5M2> -> vreg<128xbf16>",
            "error warning clean warning",
            id="a conversion",
        ),
        pytest.param(
            "%y = vload %p[%c0] : ptr<f32r, ub> -> vreg<64xf32r>",
            "error clean clean warning",
            id="an element",
        ),
        pytest.param(
            "%y = vbrc %s : f32 -> vreg<32xf32>", "error clean clean warning", id="a new lane count"
        ),
        pytest.param(
            "%y = vbrc %s : f32 -> vreg<2xf32>", "clean error error warning", id="an old lane count"
        ),
        pytest.param(SHORT_SUM, "error clean clean warning", id="a layout"),
    ],
)
@pytest.mark.slow
def test_a_third_version(three_versions, statement, expected):
    found = [verdict(statement, name, three_versions) for name in ("0.60", "0.71", "next", "any")]
    assert found == expected.split()


def test_a_third_version_takes_its_place_by_number(three_versions):
    rules = load_rules(three_versions)
    assert list(rules.versions) == ["0.60", "0.71", "next"]
    assert [rules.exists(name, "far") for name in rules.versions] == [True, True, None]
