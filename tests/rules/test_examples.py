"""Runs the passing and the failing example of every rule."""

import pytest

from ptoas_check import load_rules
from ptoas_check.catalogue.codes import check_example

RULES = load_rules()
# The examples of these stages are Python or whole modules; the tests of the frontends run them.
IN_IR = [code for code in RULES.codes if RULES.rule(code).stage not in ("trace", "merge")]
CHECKED = [code for code in IN_IR if RULES.rule(code).stage != "backend"]


@pytest.mark.parametrize("code", IN_IR)
def test_passing_example_is_clean(code):
    rule = RULES.rule(code)
    assert check_example(rule, rule.passes).diagnostics == ()


@pytest.mark.parametrize("code", CHECKED)
def test_failing_example_breaks_its_rule_alone(code):
    rule = RULES.rule(code)
    severity = "warning" if rule.stage == "hazard" else "error"
    (found,) = check_example(rule, rule.fails).diagnostics
    assert (found.code, found.severity) == (code, severity)
    assert found.help
