"""The generated files: current, and usable by the tools that they are for."""

import json
import shutil
import subprocess
from itertools import product

import jsonschema
import pytest

from ptoas_check import load_rules
from ptoas_check.catalogue.document import Listing, Table, markdown
from ptoas_check.catalogue.generated import stale_files
from tests.support import CHECKOUT, changed_rules, run, write


@pytest.mark.slow
def test_committed_files_are_current():
    assert not stale_files(), "run `python -m ptoas_check.catalogue`"


@pytest.mark.slow
def test_schema_takes_the_rules_and_refuses_a_stray_key():
    schema = json.loads(run("rules", "schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    document = json.loads((CHECKOUT / "rules/vmi.json").read_bytes())
    jsonschema.validate(document, schema)
    document["ops"]["vadd"]["requires"] = {}
    with pytest.raises(jsonschema.ValidationError, match="requires"):
        jsonschema.validate(document, schema)


def test_json_export_has_templates_and_conversions_spelt_out():
    exported = json.loads(run("rules", "export", "--format", "tables").out)
    assert list(exported["ops"]) == list(load_rules().op_names)
    (vadd,) = exported["ops"]["pto.vmi.vadd"]["cases"]
    assert vadd["operands"]["mask"] == {
        "pattern": "mask<N,G,L>",
        "optional": True,
        "repeats": False,
    }
    assert "element-type" in [check["code"] for check in vadd["requires"]]
    widening = {"ptoas": "0.60", "from": "f16", "to": "f32"}
    assert {**widening, "rounding": [], "saturate": [], "lowers": True} in exported["conversions"]


def test_markdown_keeps_text_as_text():
    blocks = [
        "<script> [a](b) `vreg<1xf32>`",
        Table(("Rule", "Unused"), [("`a | b`", "")]),
        Listing(["```"]),
    ]
    assert markdown(blocks).split("\n\n") == [
        "\\<script> \\[a](b) `vreg<1xf32>`",
        "| Rule |\n| --- |\n| `a \\| b` |",
        "```mlir\n    ```\n```\n",
    ]


PRINTER = """
#include "vmi.h"
#include "vmi.h"
#include <iostream>
using namespace ptoas_check;
static_assert(isPublicLaneCount(64) && !isPublicLaneCount(32));
static_assert(findElement("si8")->sign == Sign::Signed);
static_assert(findConversion("0.60", "f32", "f16")->saturate == "SAT NOSAT");
int main() {
  for (auto &e : kElements) std::cout << e.name << ' ' << e.bits << '\\n';
  for (auto version : kVersions) for (auto &a : kElements) for (auto &b : kElements) {
    auto *found = findConversion(version, a.name, b.name);
    std::cout << (!found ? "-" : found->lowers == Lowers::Yes ? "y" : "n");
  }
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_cpp_header_compiles_and_holds_the_tables(tmp_path):
    awkward = '"}; /* ??/ \\ 元素'
    path = changed_rules(
        tmp_path, lambda rules: rules["elements"].update({awkward: {"bits": 8, "kind": "int"}})
    )
    export = ("rules", "export", "--format", "cpp", "--rules", path, "-o", tmp_path / "vmi.h")
    assert run(*export).status == 0
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    source, program = write(tmp_path / "main.cpp", PRINTER), tmp_path / "main"
    subprocess.run(["g++", *flags, source, "-o", program], check=True)
    *elements, matrix = subprocess.check_output([program]).decode().split("\n")
    rules = load_rules(path)
    assert elements == [f"{name} {element.bits}" for name, element in rules.elements.items()]
    found = [rules.conversion(*key) for key in product(rules.versions, *[rules.elements] * 2)]
    assert matrix == "".join("y" if c.lowers else "n" if c.exists else "-" for c in found)
