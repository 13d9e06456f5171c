"""Seeded properties of the engine, over ops and types drawn from the rules file."""

from functools import cache

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ptoas_check import Settings, check_op, load_rules
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.samples import legal_samples
from tests.support import diagnose, kernel

RULES = load_rules()
PUBLIC_OPS = [n for n in RULES.op_names if n.startswith("pto.vmi.") and not RULES.op(n).legacy]
VERIFIER = Settings(ptoas="next", stage="verifier")


@cache
def samples(name):
    return legal_samples(RULES.op(name), RULES, VERIFIER)


@st.composite
def instances(draw):
    """A legal use of an op, with up to two of its parts changed."""
    sample = draw(st.sampled_from(samples(draw(st.sampled_from(PUBLIC_OPS)))))
    choice = dict(sample.choice)
    for name in draw(st.lists(st.sampled_from(list(choice)), max_size=2)):
        choice[name] = draw(st.sampled_from(sample.shape.domains[name]))
    return sample.shape.instance(choice) or sample.instance


def checked(op, operands=None, results=None, settings=VERIFIER):
    return check_op(
        op.rule.name,
        operands or {role: str(type) for role, type in op.operands},
        attributes=op.attributes,
        results=[str(type) for _, type in op.results] if results is None else results,
        settings=settings,
    )


def errors(diagnostics):
    return {found.code for found in diagnostics if found.severity == "error"}


@pytest.mark.slow
@settings(max_examples=300)
@given(instances(), st.data())
def test_knowing_less_never_makes_a_legal_op_illegal(op, data):
    def blurred(type):
        fields = {"vreg": ["lanes", "element"], "mask": ["lanes"], "ptr": ["element", "space"]}
        hidden = data.draw(st.sampled_from([None, "all", *fields.get(type.kind, [])]))
        return None if hidden == "all" else str(type._replace(**{hidden: None}) if hidden else type)

    operands = {role: blurred(type) for role, type in op.operands}
    results = [blurred(type) for _, type in op.results]
    assert errors(checked(op).diagnostics) or not errors(checked(op, operands, results).diagnostics)


@pytest.mark.slow
@settings(max_examples=300)
@given(instances())
def test_text_and_api_give_one_verdict(op):
    # In text, an attribute such as `group` gives the operands the roles of its own form.
    selectors = {form.selector for form in op.rule.assembly.forms} & op.attributes.keys()
    assume(not selectors or op.form.selector in selectors)
    from_text = errors(diagnose(kernel(statement(op)), **VERIFIER._asdict()))
    assume("result-count" not in from_text)  # the API adds the results that are left out
    from_api = errors(checked(op).diagnostics)
    # The loads and stores around the statement can add faults, but only to an illegal op.
    assert from_api <= from_text
    assert bool(from_api) == bool(from_text)


@pytest.mark.slow
@settings(max_examples=300)
@given(instances())
def test_error_under_any_version_is_an_error_under_each(op):
    def is_refused(version):
        return bool(errors(checked(op, settings=VERIFIER._replace(ptoas=version)).diagnostics))

    assert is_refused("any") == all(map(is_refused, RULES.versions))


@pytest.mark.slow
@settings(max_examples=300)
@given(instances())
def test_looser_settings_never_add_an_error(op):
    strict = errors(diagnose(kernel(statement(op)), ptoas="0.60"))
    loose = errors(
        diagnose(kernel(statement(op)), ptoas="0.60", profile="internal", stage="verifier")
    )
    assert strict or not loose
