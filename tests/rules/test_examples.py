"""Runs the passing and the failing example of every rule."""

import pytest

from ptoas_check import check_text, load_rules
from ptoas_check.catalogue.codes import example_settings, example_source

RULES = load_rules()
# The examples of these stages are Python or whole modules; the tests of the frontends run them.
IN_IR = [code for code in RULES.codes if RULES.rule(code).stage not in ("trace", "merge")]
CHECKED = [code for code in IN_IR if RULES.rule(code).stage != "backend"]


def diagnostics(rule, statements):
    settings = example_settings(rule)
    source = example_source(statements, RULES, settings)
    return check_text(source.text, path=source.path, settings=settings).diagnostics


@pytest.mark.parametrize("code", IN_IR)
def test_passing_example_is_clean(code):
    rule = RULES.rule(code)
    assert diagnostics(rule, rule.passes) == ()


@pytest.mark.parametrize("code", CHECKED)
def test_failing_example_breaks_its_rule_alone(code):
    rule = RULES.rule(code)
    severity = "warning" if rule.stage == "hazard" else "error"
    (found,) = diagnostics(rule, rule.fails)
    assert (found.code, found.severity) == (code, severity)
    assert found.help
