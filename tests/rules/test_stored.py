"""What users stored with an earlier release still opens whole. Never edit a file in `stored/`."""

import gzip
import json
from pathlib import Path

import pytest

from ptoas_check import RulesError, Settings, load_rules, lower, resolve_settings
from ptoas_check.rules.table import full_name
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, TILELANG, faults, kernel, run, write

STORED = Path(__file__).with_name("stored")
CONFIGURATION = """\
[tool.ptoas-check]
profile = "internal"
ptoas = "0.60"
stage = "verifier"
target = "a3"
rules = "rules.json"
select = ["lane-count", "element-type"]
ignore = ["dropped-mask"]
warnings-as-errors = true
"""


@pytest.fixture
def stored(tmp_path):
    data = gzip.decompress((STORED / "format-1.json.gz").read_bytes())
    return write(tmp_path / "rules.json", data)


def edited(stored, change):
    document = json.loads(stored.read_bytes())
    change(document)
    return str(write(stored, json.dumps(document)))


def test_a_stored_rules_file_keeps_all_its_ops_and_rules(stored):
    written, rules = json.loads(stored.read_bytes()), load_rules(stored)
    assert set(rules.op_names) == set(map(full_name, written["ops"]))
    assert set(rules.codes) >= set(written["rules"])
    assert run("rules", "validate", stored).status == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_stored_rules_file_opens_in_each_encoding_of_its_time(stored, encoding):
    text = stored.read_text("utf-8").replace("make the two types agree", "让两个类型一致")
    rules = load_rules(write(stored, text.encode(encoding)))
    assert rules.rule("type-mismatch").help == "让两个类型一致"


def test_a_stored_rules_file_drives_every_layer(stored, tmp_path):
    assert faults(ILLEGAL, rules=str(stored)) == [("element-type", 5)]
    assert faults(HAZARDOUS, rules=str(stored))[0] == ("unaligned-offset", 4)
    assert "pto.vexp" in lower(LEGAL, settings=Settings(rules=str(stored)))
    kernel = write(tmp_path / "kernel.py", TILELANG.replace("float32", "int32"))
    assert run("--rules", stored, kernel).out.startswith("error[element-type]")


def test_a_stored_rules_file_keeps_its_own_verdicts(stored):
    wide = kernel("%z = vselr %x, %y : vreg<128xf32>, vreg<128xui32> -> vreg<128xf32>")
    assert [code for code, _ in faults(wide, ptoas="next")] == ["shape-lowering"]
    assert faults(wide, ptoas="next", rules=str(stored)) == []
    assert [code for code, _ in faults(wide, ptoas="0.60", rules=str(stored))] == ["shape-lowering"]


def test_an_edited_file_with_its_own_versions_and_fewer_names(stored):
    def change(rules):
        text = json.dumps(rules).replace('"0.60"', '"ours"').replace("short_lanes", "few_lanes")
        rules.update(json.loads(text.replace("BLOCK_BYTES", "ROW_BYTES")))
        old, new = rules["versions"].values()
        rules["versions"] = {"ours": old, "between": old, "next": new}
        del rules["ops"]["addf"]

    path, merge = edited(stored, change), LEGAL.replace("vexp %x", 'vexp %x {pmode = "merge"}')
    verdicts = [faults(merge, rules=path, ptoas=name) for name in ("ours", "between", "next")]
    assert verdicts == [[("merge-mode", 5)], [], [("merge-mode", 5)]]
    assert "pto.vexp" in lower(LEGAL, settings=Settings(rules=path))


def test_a_check_that_never_fires_still_loads_and_validate_names_it(stored):
    check = {"element-type": "T.kind != 'flaot'"}
    path = edited(stored, lambda rules: rules["ops"]["vexp"].update(require=check))
    assert faults(LEGAL, rules=path) == []
    assert "did you mean `float`?" in run("rules", "validate", path).err


def test_sorted_keys_of_format_1_are_named_as_the_cause(stored):
    write(stored, json.dumps(json.loads(stored.read_bytes()), sort_keys=True))
    with pytest.raises(RulesError, match="do not sort them"):
        load_rules(stored)


def test_no_released_rule_code_is_gone(stored):
    assert set(load_rules().codes) >= set(load_rules(stored).codes)


def test_a_stored_configuration_keeps_every_setting(tmp_path):
    write(tmp_path / "pyproject.toml", CONFIGURATION)
    assert resolve_settings(tmp_path / "kernel.pto") == Settings(
        profile="internal",
        ptoas="0.60",
        stage="verifier",
        target="a3",
        rules=str(tmp_path / "rules.json"),
        select=("lane-count", "element-type"),
        ignore=("dropped-mask",),
        warnings_as_errors=True,
    )
