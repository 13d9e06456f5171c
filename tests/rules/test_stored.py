"""What users stored with an earlier release still opens whole. Never edit a file in `stored/`."""

import gzip
import json
from pathlib import Path

import pytest

from ptoas_check import Settings, load_rules, lower, resolve_settings
from ptoas_check.rules.table import FORMAT, full_name
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, TILELANG, faults, run, write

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


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    data = gzip.decompress((STORED / f"format-{request.param}.json.gz").read_bytes())
    return write(tmp_path / "rules.json", data)


def test_a_stored_rules_file_keeps_all_its_ops_and_rules(stored):
    written, rules = json.loads(stored.read_bytes()), load_rules(stored)
    assert set(rules.op_names) == set(map(full_name, written["ops"]))
    assert set(rules.codes) >= set(written["rules"])
    assert run("rules", "validate", stored).status == 0


def test_a_stored_rules_file_drives_every_layer(stored, tmp_path):
    assert faults(ILLEGAL, rules=str(stored)) == [("element-type", 5)]
    assert faults(HAZARDOUS, rules=str(stored))[0] == ("unaligned-offset", 4)
    assert "pto.vexp" in lower(LEGAL, settings=Settings(rules=str(stored)))
    kernel = write(tmp_path / "kernel.py", TILELANG.replace("float32", "int32"))
    assert run("--rules", stored, kernel).out.startswith("error[element-type]")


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
