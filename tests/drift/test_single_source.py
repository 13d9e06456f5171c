"""With one entry gone from a copy of the rules, every layer changes its verdict."""

import pytest

from ptoas_check import Settings
from ptoas_check.drift.agreement import verdicts
from ptoas_check.drift.cases import case_of
from ptoas_check.drift.layers import LAYERS
from tests.support import changed_rules

EXPONENTIAL = "%y = vexp %x : vreg<128xf16> -> vreg<128xf16>"
WIDENING = "%y = vcvt %x : vreg<128xbf16> -> vreg<128xf32>"


def without_a_lane_count(rules):
    rules["sets"]["lanes"].remove(128)


def without_an_element_type(rules):
    rules["sets"]["ieee"].remove("f16")


def without_a_memory_space(rules):
    rules["sets"]["vector_spaces"] = ["l1"]


def without_a_conversion(rules):
    rules["conversions"] = [
        row for row in rules["conversions"] if "T.bits < U.bits" not in str(row)
    ]
    next(row for row in rules["conversions"] if row["to"] == "f32")["from"].remove("bf16")


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.name)
@pytest.mark.parametrize(
    ("change", "statement", "code"),
    [
        (without_a_lane_count, EXPONENTIAL, "lane-count"),
        (without_an_element_type, EXPONENTIAL, "element-type"),
        (without_a_memory_space, EXPONENTIAL, "memory-space"),
        (without_a_conversion, WIDENING, "conversion"),
    ],
)
@pytest.mark.slow
def test_a_changed_rule_reaches_the_layer(layer, change, statement, code, tmp_path):
    if not layer.is_available:
        pytest.skip(f"needs {layer.needs}")
    case = case_of(f"pto.vmi.{statement.split()[2]}", statement, Settings())

    def verdict(settings):
        ((_, given),) = verdicts([case], [layer], settings)
        return given[layer.name].errors

    assert verdict(Settings()) == set()
    assert verdict(Settings(rules=changed_rules(tmp_path, change))) == {code}
